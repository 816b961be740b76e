"""A translator's quality against references: BLEU, chrF, exact match and edit distance."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from nextword.metrics.overlap import References, bleu, chrf
from nextword.text.spaces import SPACE, nfc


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


class Question(NamedTuple):
    line: int
    source: str
    references: list[str]


def questions_of(rows: Iterable[Sequence[str]], merge_sources: bool) -> list[Question]:
    """From rows of a source and its references. A blank reference is a missing one.

    With `merge_sources`, rows with one source are one question, as where a lexicon lists two pronunciations.
    """
    questions: dict[str | int, Question] = {}
    for number, row in enumerate(rows, 1):
        source, *references = (nfc(line).strip(SPACE) for line in row)
        if source and any(references):
            question = questions.setdefault(source if merge_sources else number, Question(number, source, []))
            question.references.extend(filter(None, references))
    return list(questions.values())


def exact_match(outputs: Sequence[str], references: References) -> float:
    """The per cent of outputs that are one of their references, but for the spaces between words."""
    right = sum(output.split() in map(str.split, own) for output, own in zip(outputs, references))
    return 100 * right / len(outputs)


def judge(questions: Sequence[Question], outputs: Sequence[str], by_words: bool) -> Quality:
    """`by_words` says whether the error rate counts what stands between spaces, rather than characters."""
    from rapidfuzz.distance import Levenshtein

    items, symbols = [], str.split if by_words else list
    for (number, source, own), output in zip(questions, outputs):
        errors, nearest = min((Levenshtein.distance(symbols(output), symbols(each)), each) for each in own)
        items.append(Item(number, source, output, nearest, errors, len(symbols(nearest))))
    references = [question.references for question in questions]
    words, characters = bleu(outputs, references), chrf(outputs, references)
    error_rate = sum(item.errors for item in items) / max(1, sum(item.symbols for item in items))
    return Quality(
        bleu=words.score,
        chrf=characters.score,
        exact_match=exact_match(outputs, references),
        symbol_error_rate=100 * min(1.0, error_rate),
        lines=len(items),
        symbols="words" if by_words else "characters",
        bleu_signature=words.signature,
        chrf_signature=characters.signature,
        items=sorted(items, key=lambda item: (-item.errors / max(1, item.symbols), item.line)),
    )
