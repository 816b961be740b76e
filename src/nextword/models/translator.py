"""A translator, with strings in and out."""

import bisect
import itertools
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, overload

import numpy as np

from nextword import limits
from nextword.errors import NextwordError, log, plural
from nextword.formats.lines import Text, TextFile, join_lines, name_of, one_line, read_lines, split_lines
from nextword.formats.pairs import Pairs, aligned_lines, pairs_name, read_pairs
from nextword.metrics.translation import Quality, judge
from nextword.models.base import Model
from nextword.models.decoding import Search, combined, fused, notice_unseen, outputs_of, without_end
from nextword.models.results import Output, Results
from nextword.models.scoring import Scored
from nextword.options import LM_WEIGHT, DecodeOptions, Hardware, check_count
from nextword.search.beam import TraceStep
from nextword.search.phrases import holds
from nextword.search.protocol import source_width
from nextword.search.words import WordReader
from nextword.storage.folder import Saved
from nextword.text.spaces import SPACE, nfc
from nextword.text.tokens import END, Floats, Ids, Tokeniser, split_ids
from nextword.threads import even_ranges, map_threads

BEAM = 5
_WIDEST_FAST_BEAM = 64
_LINES, _ROWS, _SOURCE_TOKENS = 160, 400, 4096  # The most in a batch; a row is a branch.
_FEW_LINES = 12  # So few do not repay a second thread.


class Translator(Model):
    def __init__(self, saved: Saved, hardware: Hardware | None = None) -> None:
        super().__init__(saved, hardware)
        shared = self.settings["source_tokens"] == self.settings["tokens"]
        self.source_tokeniser = self.tokeniser if shared else self._unpack_tokeniser("source_tokens")
        # Whether the symbol error rate counts what stands between spaces, rather than characters.
        self.errs_by_words = self.tokeniser.spaced and not self.settings["target_is_one_word"]
        self._ratio, self._slack = (self.settings["output_length"][key] for key in ("ratio", "slack"))

    @property
    def tokenisers(self) -> list[Tokeniser]:
        return [self.source_tokeniser, self.tokeniser]

    def _sources(self, lines: list[str], first_line: int = 1, notices: bool = True) -> list[Ids]:
        lines = split_lines(join_lines(lines)) if lines else []
        if notices:
            notice_unseen(self.source_tokeniser, lines)
        sources = split_ids(self.source_tokeniser.encode(lines, threads=self.threads))
        for index, source in enumerate(sources):
            if len(source) > limits.SOURCE_TOKENS:
                log.warning(
                    f"Line {first_line + index:,} has {len(source):,} tokens, and only the first "
                    f"{limits.SOURCE_TOKENS:,} are read. Split it into sentences."
                )
                sources[index] = np.append(source[: limits.SOURCE_TOKENS - 1], END)
        return sources

    @overload
    def translate(self, sources: str, **options: Any) -> Output: ...
    @overload
    def translate(self, sources: Text, **options: Any) -> list[Output]: ...
    def translate(
        self,
        sources: Any,
        *,
        n_best: int | None = None,
        prefix: str = "",
        glossary: Mapping[str, str] | None = None,
        ensemble: Sequence[Model] = (),
        lm: Model | None = None,
        lm_weight: float = LM_WEIGHT,
        attention: bool = False,
        trace: bool = False,
        first_line: int = 1,
        notices: bool = True,
        **options: Any,
    ) -> Any:
        """Each line's translation, by a beam of 5 unless `options`, those of `DecodeOptions`, say otherwise.

        Every output begins with `prefix`. Where a source holds a key of `glossary`, its output holds the value.
        The `notices`, of unknown words and outputs cut short, number the lines from `first_line`.
        """
        lines = _lines(sources)
        chosen = DecodeOptions.of(options)
        count = 1 if n_best is None else check_count("n_best", n_best, limits.BEAM)
        if chosen.samples and (glossary or trace):
            raise NextwordError("--glossary and --trace need beam search, so they cannot go with sampling.")
        scorer = combined(self, ensemble)
        beam = 0 if chosen.samples else max(chosen.beam or BEAM, count)
        # The speed-ups were checked on plain search alone.
        constrained = bool(ensemble or lm or prefix or glossary or chosen.require or chosen.ban or chosen.no_repeat)
        plain = 0 < beam <= _WIDEST_FAST_BEAM and not (constrained or chosen.exact or trace)
        predictor = self.net.fast if plain else fused(scorer, self, lm, lm_weight)
        search = Search(
            self, predictor, chosen, beam, int(not prefix) if chosen.min_length is None else chosen.min_length
        )
        encoded, forced = self._sources(lines, first_line, notices), self._prefix(prefix)
        prompt = np.array([END, *forced])
        written: list[list[list[int]]] = [[[]] for _ in lines]
        traces: list[list[TraceStep]] = [[] for _ in lines]

        def run(rows: list[int]) -> None:
            batch = [encoded[row] for row in rows]
            most = [math.ceil(self._ratio * len(source)) + self._slack for source in batch]
            required = (
                [self._required(lines[row], chosen.require, glossary, prefix) for row in rows] if constrained else ()
            )
            found = search.run(batch, prompt, most, required, count, [traces[row] for row in rows] if trace else None)
            for row, outputs in zip(rows, found):
                written[row] = [forced + tokens for tokens in outputs]

        rows = min(_LINES, _ROWS // max(beam, count))
        map_threads(
            run, _batches(encoded, rows if predictor is self.net.fast else rows // 2, self.threads), self.threads
        )
        if notices and not chosen.max_length:
            _notice_stopped([first_line + row for row, (best, *_) in enumerate(written) if best and best[-1] != END])

        flat = [tokens for outputs in written for tokens in outputs]
        texts = [self.tokeniser.decode(without_end(tokens)) for tokens in flat]
        owners = [source for source, outputs in zip(encoded, written) for _ in outputs]
        every, results = iter(outputs_of(self.tokeniser, scorer, texts, flat, owners)), Results[Output]()
        for source, outputs, steps in zip(encoded, written, traces):
            group = list(itertools.islice(every, len(outputs)))
            results.append(best := group[0])
            if n_best:
                best.alternatives = group
            if trace:
                best.trace = steps
            if attention and best.ids:
                best.attention = self.net.on_cpu.attention(source, np.array(best.ids))
                best.source_tokens = list(map(self.source_tokeniser.label, source))
        return results[0] if isinstance(sources, str) else results

    def _prefix(self, prefix: str) -> list[int]:
        if not prefix:
            return []
        if unseen := self.tokeniser.unseen(prefix):
            raise NextwordError(f"The model cannot write {unseen[0]!r}: it is not in its vocabulary.")
        return list(self.tokeniser.encode([one_line(prefix)])[:-1].tolist())

    def _required(self, line: str, always: Sequence[str], glossary: Mapping[str, str] | None, prefix: str) -> list[str]:
        line, spaced = nfc(line), self.source_tokeniser.spaced
        terms = [target for source, target in (glossary or {}).items() if source and holds(line, nfc(source), spaced)]
        return [each for each in dict.fromkeys([*always, *terms]) if each and not holds(nfc(prefix), nfc(each))]

    def score(self, sources: Any, targets: Any, words: bool = False) -> Any:
        """log P(target | source) for given translations: a `Score` for two strings, or a list for two lists."""
        lines, references = _lines(sources), _lines(targets)
        if len(lines) != len(references):
            raise NextwordError(f"There are {plural(len(lines), 'source')} but {plural(len(references), 'target')}.")
        if not lines:
            return []
        chunk, encoded = join_lines(references), self._sources(lines)
        ids = self.tokeniser.encode(split_lines(chunk))
        scored = Scored(chunk, ids, self.predictor.score_lines(ids, encoded))
        if words:
            reader = WordReader(self.predictor, self.tokeniser)
            breaks = None if reader.tokens_are_words else reader.break_logprobs(split_ids(ids), False, None, encoded)[0]
            scored.add_words(reader, split_lines(chunk), breaks)
        return scored.scores()[0] if isinstance(sources, str) else Results(scored.scores())

    def evaluate(self, pairs: Pairs | Text, *references: Text, **options: Any) -> Quality:
        """BLEU, chrF and error rates: on pairs, or on a source text and one or more reference texts."""
        rows: Iterable[tuple[str, ...]]
        if references:
            rows, name = aligned_lines(pairs, *references), name_of(pairs)  # type: ignore[arg-type]
        else:
            rows, name = read_pairs(pairs), pairs_name(pairs)  # type: ignore[arg-type]
        cleaned = ([nfc(line).strip(SPACE) for line in row] for row in rows)
        numbered = [(number, row) for number, row in enumerate(cleaned, 1) if row[0] and any(row[1:])]
        if not numbered:
            raise NextwordError(f"There is no text in {name}.")
        outputs = self.translate([row[0] for _, row in numbered], **options)
        return judge(numbered, [output.text for output in outputs], self.errs_by_words)

    def hidden_states(self, source: str, target: str) -> Floats:
        """[1 + tokens, H]: the decoder's vector h before each token of the target, and before its end."""
        return self.net.on_cpu.hidden_states(
            [self.tokeniser.encode([one_line(target)])], self._sources([one_line(source)])
        )


def _notice_stopped(lines: list[int]) -> None:
    if lines:
        numbers = ", ".join(f"{number:,}" for number in lines[:20]) + (", ..." if len(lines) > 20 else "")
        log.warning(f"{plural(len(lines), 'translation')} reached the length limit (--max-length): line {numbers}.")


def _lines(text: Any) -> list[str]:
    if isinstance(text, os.PathLike | TextFile):
        return list(read_lines(text))
    return [one_line(line) for line in ([text] if isinstance(text, str) else text)]


def _batches(sources: list[Ids], most: int, threads: int) -> list[list[int]]:
    """The lines that are not blank. A batch has one padded width, unless there are too few lines to fill those."""
    order = sorted((row for row, each in enumerate(sources) if len(each) > 1), key=lambda row: len(sources[row]))
    lengths = [len(sources[row]) for row in order]
    if 0 < len(order) <= most and len(order) * lengths[-1] <= _SOURCE_TOKENS:
        work = list(itertools.accumulate(length**1.5 for length in lengths))  # A long line also takes more steps.
        parts = min(threads, -(-len(order) // _FEW_LINES))
        cuts = [0, *(bisect.bisect(work, work[-1] * part / parts) for part in range(1, parts)), len(order)]
        return [order[start:stop] for start, stop in itertools.pairwise(cuts) if start < stop]
    most, batches = min(most, -(-len(sources) // threads)), []
    for width, group in itertools.groupby(order, lambda row: source_width(len(sources[row]))):
        rows = list(group)
        parts = -(-len(rows) // max(1, min(most, _SOURCE_TOKENS // width)))
        batches += [rows[start:stop] for start, stop in even_ranges(len(rows), parts)]
    # Short steps fight over the interpreter's lock, so the small batches run beside the largest, not each other.
    batches.sort(key=lambda rows: len(rows) * len(sources[rows[-1]]), reverse=True)
    return batches[:1] + sorted(batches[1:], key=lambda rows: len(rows) > most // 4)
