"""From a user's decoding options to a search, for language models and translators alike."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any, Self

import numpy as np

from nextword.errors import NextwordError
from nextword.models.base import Model
from nextword.models.results import Output
from nextword.options import LM_WEIGHT, DecodeKeywords, DecodeOptions
from nextword.options.decoding import BEAM
from nextword.search.beam import TraceStep, beam_search
from nextword.search.mixtures import Fusion, Mixture
from nextword.search.phrases import Phrases
from nextword.search.protocol import Predictor
from nextword.search.rules import BeamExtras, Rules
from nextword.search.sampling import ARGMAX, Sampler, row_generators, sample, sample_steps
from nextword.text.tokens import END, Floats, Ids, Tokeniser, split_ids

Trace = list[TraceStep]
_CHOICES = 2


class SearchKeywords(DecodeKeywords, total=False):
    """The decoding options, and the models that can join in."""

    ensemble: Model | Sequence[Model]
    lm: Model | None
    lm_weight: float


class Search:
    """One call's search: its options, and the predictor that they make of the model."""

    def __init__(
        self, model: Model, keywords: Mapping[str, Any], outputs: int, searches_by_default: bool, min_length: int = 0
    ) -> None:
        """`outputs` is how many are wanted for each source, and `min_length` is the default."""
        given = dict(keywords)
        self.scorer = _with_ensemble(model, given.pop("ensemble", None) or ())  # Gives the printed probabilities.
        self.predictor = _with_language_model(self.scorer, model, given.pop("lm", None), given.pop("lm_weight", None))
        self.options = options = DecodeOptions.of(given)
        self.tokeniser, self.outputs = model.tokeniser, outputs
        self.beam = options.beam_width(outputs, searches_by_default)
        self.min_length = min_length if options.min_length is None else options.min_length
        self.length_penalty = model.length_penalty if options.length_penalty is None else options.length_penalty
        self.banned = Phrases(model.tokeniser, options.ban) if options.ban else None
        self.no_repeat, self.must_find = options.no_repeat, True
        self.sampler = ARGMAX
        if not self.beam:
            temperature = 1.0 if options.temperature is None else options.temperature
            self.sampler = Sampler(temperature, options.top_k, options.top_p or 1.0)

    def on(self, predictor: Predictor) -> Self:
        search = copy.copy(self)
        search.predictor = predictor
        return search

    def after_prefix(self) -> Self:
        """The search for the rest of an output, which may be nothing."""
        search = copy.copy(self)
        search.min_length = self.options.min_length or 0
        return search

    def constrained(self, no_repeat: int | None) -> Self:
        """A beam search that gives several outputs to choose from, or none where the constraints cannot be met."""
        search = copy.copy(self)
        search.beam, search.outputs = max(self.beam, BEAM), max(self.outputs, _CHOICES)
        search.no_repeat, search.must_find = self.no_repeat or no_repeat, False
        return search

    def _rules(
        self, usual_lengths: Sequence[int], required: Sequence[Sequence[str]] = (), extras: BeamExtras | None = None
    ) -> Rules:
        phrases = None
        if any(required):
            phrases = [Phrases(self.tokeniser, texts) for texts in required]
            if unwritable := [text for each in phrases for text in each.unwritable]:
                raise NextwordError(f"The model cannot write {unwritable[0]!r}: it is not in its vocabulary.")
            usual_lengths = [length + sum(map(len, each.tokens)) for length, each in zip(usual_lengths, phrases)]
        usual_lengths = [max(length, self.min_length) for length in usual_lengths]
        max_lengths = [self.options.max_length or length for length in usual_lengths]
        return Rules(
            self.tokeniser, max_lengths, self.min_length, self.no_repeat, self.banned, phrases, usual_lengths, extras
        )

    def _generators(self, sources: Sequence[Ids], numbers: Sequence[int]) -> Sequence[np.random.Generator]:
        if self.sampler.greedy:
            return ()
        if self.options.seed is None:
            return np.random.default_rng().spawn(len(sources))
        return row_generators(self.options.seed, sources, numbers)

    def steps(self, source: Ids, prompt: Ids, usual_length: int, number: int) -> Iterator[int]:
        """The tokens of the sample of this `number`, as they are drawn."""
        rules, generators = self._rules([usual_length]), self._generators([source], [number])
        for _, tokens in sample_steps(self.predictor, [source], prompt, rules, self.sampler, generators):
            yield int(tokens[0])

    def draw(
        self, sources: Sequence[Ids], prompt: Ids, usual_lengths: Sequence[int], numbers: range
    ) -> list[list[list[int]]]:
        """For each source, the samples of these `numbers`. With a beam of 1, they are by argmax."""
        count = len(numbers)
        rows = [source for source in sources for _ in numbers]
        generators = self._generators(rows, list(numbers) * len(sources))
        rules = self._rules([length for length in usual_lengths for _ in numbers])
        drawn = sample(self.predictor, rows, prompt, rules, self.sampler, generators)
        return [drawn[start : start + count] for start in range(0, len(drawn), count)]

    def best(
        self,
        sources: Sequence[Ids],
        prompt: Ids,
        usual_lengths: Sequence[int],
        required: Sequence[Sequence[str]],
        traces: list[Trace] | None,
        with_beaten: bool = False,
        extras: BeamExtras | None = None,
    ) -> list[list[list[int]]]:
        """For each source, the best outputs of a beam search that differ as text, and perhaps some that they beat."""
        rules = self._rules(usual_lengths, required, extras)
        spellings_repeat = self.outputs > 1 and self.tokeniser.byte_tokens
        wanted = 2 * self.outputs if spellings_repeat else self.outputs
        found = beam_search(
            self.predictor, sources, prompt, rules, self.beam, wanted, self.length_penalty, traces, with_beaten
        )
        if self.must_find and not all(found):
            raise NextwordError("No output can meet the required phrases, the bans and the length limits at once.")
        outputs = [[hypothesis.tokens for hypothesis in hypotheses] for hypotheses in found]
        if not spellings_repeat:
            return outputs
        return [self._distinct(each)[: None if with_beaten else self.outputs] for each in outputs]

    def _distinct(self, outputs: list[list[int]]) -> list[list[int]]:
        by_text: dict[str, list[int]] = {}
        for tokens in outputs:
            by_text.setdefault(self.tokeniser.decode(without_end(tokens)), tokens)
        return list(by_text.values())


def _check_loaded(name: str, model: object) -> None:
    if not isinstance(model, Model):
        raise NextwordError(f"--{name} takes a loaded model, not {model!r}. Open it with nextword.load.")


def _with_ensemble(model: Model, ensemble: Any) -> Predictor:
    """The model's predictor, or the average of it and the others'."""
    others = list(ensemble) if isinstance(ensemble, list | tuple) else [ensemble]
    for other in others:
        _check_loaded("ensemble", other)
        if other.manifest.task != model.manifest.task:
            raise NextwordError("An ensemble holds language models or translators, not both.")
        if other.tokenisers != model.tokenisers:
            raise NextwordError("The models of an ensemble must share a tokeniser. Train them with --tokens-from.")
    parts = [each.predictor for each in (model, *others)]
    return Mixture(parts, [1 / len(parts)] * len(parts)) if others else model.predictor


def _with_language_model(predictor: Predictor, model: Model, lm: Model | None, weight: float | None) -> Predictor:
    if lm is None:
        return predictor
    _check_loaded("lm", lm)
    if lm.manifest.task != "language model":
        raise NextwordError("--lm takes a language model, not a translator.")
    if lm.tokeniser != model.tokeniser:
        raise NextwordError("--lm must share the model's tokeniser. Train it with --tokens-from.")
    weight = LM_WEIGHT if weight is None else weight
    if not (isinstance(weight, int | float) and 0 <= weight <= 100):
        raise NextwordError(f"--lm-weight must be from 0 to 100, not {weight!r}.")
    return Fusion([predictor, lm.predictor], [1.0, weight])


def without_end(tokens: list[int]) -> list[int]:
    return tokens[:-1] if tokens and tokens[-1] == END else tokens


def outputs_of(
    tokeniser: Tokeniser,
    scorer: Predictor,
    texts: Sequence[str],
    written: Sequence[list[int]],
    sources: Sequence[Ids] | None = None,
    before: Sequence[int] = (),
    stream: bool = False,
) -> list[Output]:
    """Outputs that are all scored together, when one of them is first asked. `before` is the prompt."""

    @cache
    def scores() -> list[Floats]:
        lines = [np.array([*before, *without_end(tokens), END]) for tokens in written]
        if stream:
            whole = [scorer.score_stream(line)[0] for line in lines]
        else:
            ids = np.concatenate(lines)
            whole = np.split(scorer.score_lines(ids, sources), np.cumsum(list(map(len, split_ids(ids)))))
        return [each[len(before) : len(before) + len(tokens)] for each, tokens in zip(whole, written)]

    def score(index: int) -> Floats:
        return scores()[index] if written[index] else np.zeros(0, np.float32)

    return [Output(text, ids, tokeniser, partial(score, at)) for at, (text, ids) in enumerate(zip(texts, written))]
