"""A translator, with strings in and out."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Unpack, cast, overload

import numpy as np

from nextword import limits
from nextword.errors import NextwordError, log, plural
from nextword.formats.chunks import join_lines, one_line, split_lines
from nextword.formats.lines import Text, name_of
from nextword.formats.pairs import Pairs, aligned_lines, pairs_name, read_pairs
from nextword.metrics.translation import Quality, judge, questions_of
from nextword.models.decoding import Search, SearchKeywords
from nextword.models.drafts import CUT_OFF, Draft, Drafter, Request, within_limit
from nextword.models.inputs import ReadKeywords, as_lines, as_pairs, as_text, is_list_of_strings, take_reading
from nextword.models.lines import LineWriter, line_scores, notice_warnings
from nextword.models.neural import NeuralModel
from nextword.models.readers import unpack_reader
from nextword.models.results import Output, Results, Score
from nextword.models.scoring import Scored
from nextword.models.tokenisers import unpack_tokeniser
from nextword.models.unknown import notice_unseen
from nextword.options import Hardware, check_count
from nextword.pipeline.lexicon import Lexicon
from nextword.pipeline.pairs import SentencePair, read_pair
from nextword.pipeline.reading import Reader
from nextword.pipeline.sentence import Line, Sentence
from nextword.pipeline.spans import NUMBERS, PATTERNS
from nextword.search.phrases import holds
from nextword.search.protocol import NOTHING
from nextword.search.words import WordReader
from nextword.storage.folder import Saved
from nextword.storage.manifest import TranslatorManifest
from nextword.text.spaces import nfc
from nextword.text.tokens import START, Floats, Ids, Tokeniser, split_ids

_WIDEST_FAST_BEAM = 64
_PROBES = ["3", "10", "12", "20", "25", "50", "100", "2010", "4718"]
_PROBE_TOKENS, _LEAST_DIGIT_PROBABILITY = 16, 0.05


class TranslateKeywords(SearchKeywords, total=False):
    n_best: int | None
    prefix: str  # Every line's output begins with it.
    glossary: Mapping[str, str] | None  # Where a source holds a key, its output has the value in its place.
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

    @property
    def translates_sentences(self) -> bool:
        """If not, it translates single words or rows of symbols, and each line goes to the net as it is."""
        pipeline = self.manifest.pipeline
        return pipeline.sentences if pipeline else not self.manifest.training.plan.by_exact_match

    @cached_property
    def reader(self) -> Reader | None:
        """How a translator of sentences reads a line."""
        if not self.translates_sentences:
            return None
        if self.manifest.pipeline:
            return unpack_reader(self.manifest.pipeline, self.saved.files, self.source_tokeniser)
        rewritten = ["digit"] if self._writes_digits() else NUMBERS  # "2" may well become "two".
        copied = [kind for kind in PATTERNS if kind not in rewritten]
        return Reader(Lexicon((), self.source_tokeniser), copied, False, _tags_in_tokens(self.tokeniser))

    def _writes_digits(self) -> bool:
        """Formats 1 and 2 do not record whether a model copies numbers or spells them out, so it is shown some."""
        ids = self.source_tokeniser.encode(_PROBES)
        digits = [token for token, piece in enumerate(self.tokeniser.pieces) if piece.strip()[:1].isdigit()]
        state = self.predictor.start(split_ids(ids), NOTHING)
        tokens = np.full(len(_PROBES), START)
        for _ in range(_PROBE_TOKENS):
            step = self.predictor.step(state, tokens)
            if np.exp(step.logprobs[:, digits]).sum(1).max() > _LEAST_DIGIT_PROBABILITY:
                return True
            state, tokens = step.state, step.logprobs.argmax(1)
        return False

    def read(self, line: str, glossary: Mapping[str, str] | None = None) -> Line:
        """The sentences that a line is translated in."""
        return self.reader.read(line, glossary) if self.reader else Line([Sentence(one_line(line))], ["", ""])

    @overload
    def translate(self, sources: str, **options: Unpack[TranslateKeywords]) -> Output: ...  # type: ignore[overload-overlap]
    @overload
    def translate(self, sources: Text, **options: Unpack[TranslateKeywords]) -> list[Output]: ...
    def translate(self, sources: Text, **options: Unpack[TranslateKeywords]) -> Output | list[Output]:
        """Each line's translation, sentence by sentence, by a beam of 5 unless the options say otherwise."""
        n_best, prefix, glossary = options.pop("n_best", None), options.pop("prefix", ""), options.pop("glossary", None)
        attention, trace = options.pop("attention", False), options.pop("trace", False)
        first_line = options.pop("first_line", 1)
        terms = {nfc(source): nfc(target) for source, target in (glossary or {}).items() if source.strip() and target}
        drafter = self._drafter(options, n_best, bool(prefix), bool(terms), trace)
        lines = [self.read(text, terms) for text in _texts(sources)]
        drafts = self._drafts(drafter, lines, prefix, terms)
        writer = LineWriter(drafter.search, self.source_tokeniser, lambda *ids: self.net.on_cpu.attention(*ids))
        results = Results(writer.outputs(lines, drafts, bool(n_best), attention))
        notice_unseen(self.source_tokeniser, [each[0].sentence.text for each in drafts])
        notice_warnings(results, first_line, at_limit=not drafter.search.options.max_length)
        return results[0] if isinstance(sources, str) else results

    def _drafter(
        self, keywords: Mapping[str, Any], n_best: int | None, prefix: bool, terms: bool, trace: bool
    ) -> Drafter:
        count = 1 if n_best is None else check_count("n_best", n_best, limits.BEAM)
        search = Search(self, keywords, count, searches_by_default=True, min_length=1)
        options = search.options
        if options.samples and (terms or trace):
            raise NextwordError("--glossary and --trace need beam search, so they cannot go with sampling.")
        # The speed-ups were checked on plain search alone.
        constrained = prefix or terms or options.require or options.ban or options.no_repeat
        alone = search.predictor is self.predictor
        is_fast = alone and 0 < search.beam <= _WIDEST_FAST_BEAM and not (constrained or options.exact or trace)
        fast = self.net.fast if is_fast else None
        return Drafter(
            search, fast, self.source_tokeniser, self.reader, self.manifest.output_length, trace, self.threads
        )

    def _drafts(self, drafter: Drafter, lines: list[Line], prefix: str, terms: Mapping[str, str]) -> list[list[Draft]]:
        """For each sentence of each line. The prefix goes to a line's first sentence."""
        forced, always = self._prefix(prefix), drafter.search.options.require
        if not (prefix or always or terms):
            return drafter.drafts([Request(sentence) for line in lines for sentence in line.sentences])
        requests: list[Request] = []
        several = []
        for line in lines:
            if len(line.sentences) > 1:
                several.append(range(len(requests), len(requests) + len(line.sentences)))
            for number, sentence in enumerate(line.sentences):
                required = self._required(sentence, always, terms, prefix) if len(line.sentences) == 1 else []
                as_given = sentence._replace(capitals=False) if prefix or always else sentence
                requests.append(Request(as_given, () if number else forced, required))
        drafts = drafter.drafts(requests)
        for rows, phrase in itertools.product(several, always):
            drafter.require_in_one(phrase, rows, requests, drafts)
        return drafts

    def _prefix(self, prefix: str) -> tuple[int, ...]:
        if not prefix:
            return ()
        if unseen := self.tokeniser.unseen(prefix):
            raise NextwordError(f"The model cannot write {unseen[0]!r}: it is not in its vocabulary.")
        return tuple(self.tokeniser.encode([one_line(prefix)])[:-1].tolist())

    def _required(self, sentence: Sentence, always: Sequence[str], terms: Mapping[str, str], prefix: str) -> list[str]:
        """The phrases that the search must write. In a translator of sentences, a term is a span instead."""
        phrases = list(always)
        if not self.reader:
            line, spaced = nfc(sentence.text), self.source_tokeniser.spaced
            phrases += [target for source, target in terms.items() if holds(line, source, spaced)]
        given = " ".join([nfc(prefix), *(span.text for span in sentence.spans)])
        return [phrase for phrase in dict.fromkeys(phrases) if not holds(given, nfc(phrase))]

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
        """Each pair is read as in training. A line's score is the sum over its sentences."""
        chunk = join_lines(targets)
        lines = [self._read_pair(*pair) for pair in zip(split_lines(join_lines(sources)), split_lines(chunk))]
        pairs = [pair for line in lines for pair in line]
        marked_sources, marked_targets = map(list, zip(*(pair.marked() for pair in pairs)))
        encoded, ids = self._sources(marked_sources), self.tokeniser.encode(marked_targets)
        scored = Scored(chunk, ids, self.predictor.score_lines(ids, encoded))
        if words:
            reader = WordReader(self.predictor, self.tokeniser)
            breaks = None if reader.tokens_are_words else reader.break_logprobs(split_ids(ids), False, None, encoded)[0]
            scored.add_words(reader, marked_targets, breaks)
        return line_scores(scored, lines)

    def _read_pair(self, source: str, target: str) -> list[SentencePair]:
        if self.reader and self.manifest.pipeline:
            return read_pair(self.reader, source, target)
        return [SentencePair(source, target, [])]

    def _sources(self, lines: list[str]) -> list[Ids]:
        notice_unseen(self.source_tokeniser, lines)
        sources = split_ids(self.source_tokeniser.encode(lines, threads=self.threads))
        for source in sources:
            if len(source) > limits.SOURCE_TOKENS:
                log.warning(f"A source has {len(source):,} tokens, and {CUT_OFF}. Split it into sentences.")
        return list(map(within_limit, sources))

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
        sources, targets = zip(*(pair.marked() for pair in self._read_pair(one_line(source), one_line(target))))
        return self.net.on_cpu.hidden_states(split_ids(self.tokeniser.encode(targets)), self._sources(list(sources)))


def _tags_in_tokens(tokeniser: Tokeniser) -> dict[str, str]:
    """The tags that a net of format 1 or 2 may have learned as text. If it met any often, it has a token for `</`."""
    if b"</" not in tokeniser.pieces:
        return {}
    names = [piece.decode() for piece in tokeniser.pieces if piece.isalpha()]
    return {tag: tag for name in names for tag in (f"<{name}>", f"</{name}>")}


def _texts(sources: Text) -> list[str]:
    """Strings keep their line breaks."""
    strings: Text = [sources] if isinstance(sources, str) else sources
    if not is_list_of_strings(strings):
        return as_lines(sources)
    join_lines(list(strings))  # Refuses what is too long, or is not Unicode.
    return [each.removeprefix("\ufeff") for each in strings]
