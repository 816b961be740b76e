"""A translator's quality against references: BLEU and chrF by sacreBLEU, exact match and edit distance."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

_BLOCK = 1_000


class Item(NamedTuple):
    line: int
    source: str
    output: str
    reference: str  # The nearest one.
    errors: int  # Symbols inserted, deleted or replaced.
    symbols: int  # In the reference.


@dataclass(frozen=True)
class Quality:
    """Every figure is from 0 to 100. `items` lists each line, worst first."""

    bleu: float
    chrf: float
    exact_match: float
    symbol_error_rate: float
    lines: int
    symbols: str  # What the error rate counts.
    bleu_signature: str
    chrf_signature: str
    items: list[Item] = field(repr=False)

    def to_json(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self) if each.repr}


def bleu(outputs: Sequence[str], references: Sequence[str]) -> float:
    from sacrebleu import BLEU

    return float(BLEU(force=True).corpus_score(outputs, [references]).score)


def _score(metric: Any, outputs: Sequence[str], columns: Sequence[Sequence[str | None]]) -> float:
    """`corpus_score`, in blocks: at once it would hold every reference's n-grams, at 15 kB a line."""
    statistics, counts = [], set()
    for at in range(0, len(outputs), _BLOCK):
        block = slice(at, at + _BLOCK)
        statistics += metric._extract_corpus_statistics(outputs[block], [column[block] for column in columns])
        counts.add(metric.num_refs)
    metric.num_refs = counts.pop() if len(counts) == 1 else -1  # For the signature; -1 says that it varies.
    return float(metric._aggregate_and_compute(statistics).score)


def judge(rows: Sequence[tuple[int, Sequence[str]]], outputs: Sequence[str], by_words: bool) -> Quality:
    """`rows` holds each line's number, then its source and references. A blank reference is a missing one."""
    from rapidfuzz.distance import Levenshtein
    from sacrebleu import BLEU, CHRF

    items, exact = [], 0
    symbols = str.split if by_words else list
    for (number, (source, *references)), output in zip(rows, outputs):
        errors, nearest = min(
            (Levenshtein.distance(symbols(output), symbols(each)), each) for each in references if each
        )
        items.append(Item(number, source, output, nearest, errors, len(symbols(nearest))))
        exact += output.split() == nearest.split()
    columns: Any = [[line or None for line in column] for column in zip(*(row[1:] for _, row in rows))]
    words, chrf = BLEU(force=True), CHRF()
    return Quality(
        bleu=min(100.0, _score(words, outputs, columns)),
        chrf=_score(chrf, outputs, columns),
        exact_match=100 * exact / len(items),
        symbol_error_rate=min(
            100.0, 100 * sum(item.errors for item in items) / max(1, sum(item.symbols for item in items))
        ),
        lines=len(items),
        symbols="words" if by_words else "characters",
        bleu_signature=str(words.get_signature()),
        chrf_signature=str(chrf.get_signature()),
        items=sorted(items, key=lambda item: (-item.errors / max(1, item.symbols), item.line)),
    )
