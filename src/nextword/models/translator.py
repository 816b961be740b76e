"""A translator, with strings in and out."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Unpack, cast, overload

import numpy as np

from nextword import limits
from nextword.errors import NextwordError, log, plural
from nextword.formats.chunks import join_lines, one_line, split_lines
from nextword.formats.lines import Text, name_of
from nextword.formats.pairs import Pairs, aligned_lines, pairs_name, read_pairs
from nextword.metrics.translation import Quality, judge, questions_of
from nextword.models.batching import source_batches
from nextword.models.decoding import Search, SearchKeywords, Trace, outputs_of, without_end
from nextword.models.inputs import ReadKeywords, as_lines, as_pairs, as_text, take_reading
from nextword.models.neural import NeuralModel
from nextword.models.results import Output, Results, Score
from nextword.models.scoring import Scored
from nextword.models.tokenisers import unpack_tokeniser
from nextword.models.unknown import notice_unseen
from nextword.options import Hardware, check_count
from nextword.search.phrases import holds
from nextword.search.words import WordReader
from nextword.storage.folder import Saved
from nextword.storage.manifest import TranslatorManifest
from nextword.text.spaces import nfc
from nextword.text.tokens import END, START, Floats, Ids, Tokeniser, split_ids
from nextword.threads import map_threads

_WIDEST_FAST_BEAM = 64
_LINES, _BRANCHES = 160, 400  # The most in a batch, on the fast path. Otherwise half as many.


class TranslateKeywords(SearchKeywords, total=False):
    n_best: int | None
    prefix: str  # Every output begins with it.
    glossary: Mapping[str, str] | None  # Where a source holds a key, its output holds the value.
    attention: bool
    trace: bool
    first_line: int  # The number that notices give to the first line.


class EvaluateKeywords(TranslateKeywords, ReadKeywords, total=False):
    pass


class Translator(NeuralModel):
    noun = "a translator"
    saved: Saved[TranslatorManifest]
    manifest: TranslatorManifest

    def __init__(self, saved: Saved[TranslatorManifest], hardware: Hardware) -> None:
        super().__init__(saved, hardware)
        self.source_tokeniser = self.tokeniser
        if self.manifest.source_tokens != self.manifest.tokens:
            self.source_tokeniser = unpack_tokeniser(self.manifest.source_tokens, saved.files)

    @property
    def tokenisers(self) -> list[Tokeniser]:
        return [self.source_tokeniser, self.tokeniser]

    def _sources(self, lines: list[str], first_line: int = 1) -> list[Ids]:
        lines = split_lines(join_lines(lines)) if lines else []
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
    def translate(self, sources: str, **options: Unpack[TranslateKeywords]) -> Output: ...  # type: ignore[overload-overlap]
    @overload
    def translate(self, sources: Text, **options: Unpack[TranslateKeywords]) -> list[Output]: ...
    def translate(self, sources: Text, **options: Unpack[TranslateKeywords]) -> Output | list[Output]:
        """Each line's translation, by a beam of 5 unless the options say otherwise."""
        n_best, prefix, glossary = options.pop("n_best", None), options.pop("prefix", ""), options.pop("glossary", None)
        attention, trace = options.pop("attention", False), options.pop("trace", False)
        first_line, lines = options.pop("first_line", 1), as_lines(sources)
        search = self._search(options, n_best, prefix, bool(glossary), trace)
        encoded = self._sources(lines, first_line)
        required = [self._required(line, search.options.require, glossary, prefix) for line in lines]
        traces = [Trace() for _ in lines] if trace else None
        written = self._write(search, encoded, self._prefix(prefix), required, traces)
        if not search.options.max_length:
            _notice_stopped([first_line + row for row, (best, *_) in enumerate(written) if best and best[-1] != END])
        results = Results[Output]()
        for row, outputs in enumerate(self._outputs(search, encoded, written)):
            results.append(best := outputs[0])
            best.alternatives = outputs if n_best else []
            best.trace = traces[row] if traces else None
            if attention and best.ids:
                best.attention = self.net.on_cpu.attention(encoded[row], np.array(best.ids))
                best.source_tokens = list(map(self.source_tokeniser.label, encoded[row]))
        return results[0] if isinstance(sources, str) else results

    def _search(self, keywords: Mapping[str, Any], n_best: int | None, prefix: str, terms: bool, trace: bool) -> Search:
        count = 1 if n_best is None else check_count("n_best", n_best, limits.BEAM)
        search = Search(self, keywords, count, searches_by_default=True, min_length=0 if prefix else 1)
        options = search.options
        if options.samples and (terms or trace):
            raise NextwordError("--glossary and --trace need beam search, so they cannot go with sampling.")
        # The speed-ups were checked on plain search alone.
        constrained = prefix or terms or options.require or options.ban or options.no_repeat
        alone = search.predictor is self.predictor
        if alone and 0 < search.beam <= _WIDEST_FAST_BEAM and not (constrained or options.exact or trace):
            search.predictor = self.net.fast
        return search

    def _write(
        self,
        search: Search,
        sources: list[Ids],
        forced: list[int],
        required: list[list[str]],
        traces: list[Trace] | None,
    ) -> list[list[list[int]]]:
        """The tokens of each source's outputs. A blank source has one output, of no tokens."""
        prompt, limit = np.array([START, *forced]), self.manifest.output_length
        written: list[list[list[int]]] = [[[]] for _ in sources]

        def write_batch(rows: list[int]) -> None:
            batch, phrases = [sources[row] for row in rows], [required[row] for row in rows]
            lengths = [math.ceil(limit.ratio * len(source)) + limit.slack for source in batch]
            if search.beam > 1 or any(phrases) or traces:
                found = search.best(batch, prompt, lengths, phrases, traces and [traces[row] for row in rows])
            else:
                found = search.draw(batch, prompt, lengths, range(search.outputs))
            for row, outputs in zip(rows, found):
                written[row] = [forced + tokens for tokens in outputs]

        max_lines = min(_LINES, _BRANCHES // max(search.beam, search.outputs))
        if search.predictor is not self.net.fast:
            max_lines //= 2
        map_threads(write_batch, source_batches(sources, max_lines, self.threads), self.threads)
        return written

    def _outputs(self, search: Search, sources: list[Ids], written: list[list[list[int]]]) -> list[list[Output]]:
        flat = [tokens for outputs in written for tokens in outputs]
        texts = [self.tokeniser.as_written(self.tokeniser.decode(without_end(tokens))) for tokens in flat]
        owners = [source for source, outputs in zip(sources, written) for _ in outputs]
        every = iter(outputs_of(self.tokeniser, search.scorer, texts, flat, owners))
        return [list(itertools.islice(every, len(outputs))) for outputs in written]

    def _prefix(self, prefix: str) -> list[int]:
        if not prefix:
            return []
        if unseen := self.tokeniser.unseen(prefix):
            raise NextwordError(f"The model cannot write {unseen[0]!r}: it is not in its vocabulary.")
        return list(self.tokeniser.encode([one_line(prefix)])[:-1].tolist())

    def _required(self, line: str, always: Sequence[str], glossary: Mapping[str, str] | None, prefix: str) -> list[str]:
        """The phrases that this line's translation must hold, and its prefix does not."""
        if not (always or glossary):
            return []
        line, spaced = nfc(line), self.source_tokeniser.spaced
        terms = [target for source, target in (glossary or {}).items() if source and holds(line, nfc(source), spaced)]
        return [each for each in dict.fromkeys([*always, *terms]) if each and not holds(nfc(prefix), nfc(each))]

    @overload
    def score(self, sources: str, targets: str, words: bool = False) -> Score: ...  # type: ignore[overload-overlap]
    @overload
    def score(self, sources: Text, targets: Text, words: bool = False) -> list[Score]: ...
    def score(self, sources: Text, targets: Text, words: bool = False) -> Score | list[Score]:
        """log P(target | source) for given translations: a `Score` for two strings, or a list for two lists."""
        lines, references = as_lines(sources), as_lines(targets)
        if len(lines) != len(references):
            raise NextwordError(f"There are {plural(len(lines), 'source')} but {plural(len(references), 'target')}.")
        scores = Results(self.score_pairs(lines, references, words).scores() if lines else [])
        return scores[0] if isinstance(sources, str) else scores

    def score_pairs(self, sources: list[str], targets: list[str], words: bool = False) -> Scored:
        chunk, encoded = join_lines(targets), self._sources(sources)
        ids = self.tokeniser.encode(split_lines(chunk))
        scored = Scored(chunk, ids, self.predictor.score_lines(ids, encoded))
        if words:
            reader = WordReader(self.predictor, self.tokeniser)
            breaks = None if reader.tokens_are_words else reader.break_logprobs(split_ids(ids), False, None, encoded)[0]
            scored.add_words(reader, split_lines(chunk), breaks)
        return scored

    def evaluate(self, pairs: Pairs | Text, *references: Text, **options: Unpack[EvaluateKeywords]) -> Quality:
        """BLEU, chrF and error rates: on pairs, or on a source text and one or more reference texts."""
        keywords: dict[str, Any] = dict(options)
        reading = take_reading(keywords)
        rows: Iterable[tuple[str, ...]]
        if references:
            rows, name = aligned_lines(*(as_text(text, **reading) for text in (pairs, *references))), name_of(pairs)
        else:
            table = self.as_pairs(cast(Pairs, pairs), **reading)
            rows, name = read_pairs(table), pairs_name(table)
        return self.judge(rows, lambda sources: self.translate(sources, **keywords), name)

    def as_pairs(self, pairs: Pairs, **reading: Any) -> Pairs:
        """The pairs, to be read in this model's direction where their columns are named by language."""
        source, target = self.manifest.languages or (None, None)
        return as_pairs(pairs, source_language=source, target_language=target, **reading)

    def judge(
        self, rows: Iterable[Sequence[str]], translate: Callable[[list[str]], list[Output]], name: str = "the pairs"
    ) -> Quality:
        """Measures what `translate` gives for rows of a source and its references, as suits this model's text."""
        questions = questions_of(rows, merge_sources=self.manifest.training.plan.by_exact_match)
        if not questions:
            raise NextwordError(f"There is no text in {name}.")
        outputs = translate([question.source for question in questions])
        by_words = self.tokeniser.spaced and not self.manifest.target_is_one_word
        return judge(questions, [output.text for output in outputs], by_words)

    def hidden_states(self, source: str, target: str) -> Floats:
        """[1 + tokens, H]: the decoder's vector h before each token of the target, and before its end."""
        targets, sources = [self.tokeniser.encode([one_line(target)])], self._sources([one_line(source)])
        return self.net.on_cpu.hidden_states(targets, sources)


def _notice_stopped(lines: list[int]) -> None:
    if lines:
        numbers = ", ".join(f"{number:,}" for number in lines[:20]) + (", ..." if len(lines) > 20 else "")
        log.warning(f"{plural(len(lines), 'translation')} reached the length limit (--max-length): line {numbers}.")
