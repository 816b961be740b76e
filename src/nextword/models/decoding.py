"""From a user's decoding options to a search, for language models and translators alike."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from nextword.errors import NextwordError, log
from nextword.models.base import Model
from nextword.models.results import Output
from nextword.options import DecodeOptions
from nextword.search.beam import TraceStep, beam_search
from nextword.search.mixtures import Fusion, Mixture
from nextword.search.phrases import Phrases
from nextword.search.protocol import Predictor
from nextword.search.rules import Rules
from nextword.search.sampling import ARGMAX, Sampler, row_generators, sample, sample_steps
from nextword.text.tokens import END, Floats, Ids, Tokeniser, split_ids


def notice_unseen(tokeniser: Tokeniser, texts: Sequence[str]) -> None:
    if unseen := tokeniser.unseen_in(texts):
        more = f" and {len(unseen) - 8:,} more" if len(unseen) > 8 else ""
        log.warning(f"Not in the model's vocabulary, so read as unknown: {', '.join(map(repr, unseen[:8]))}{more}.")


def combined(model: Model, ensemble: Sequence[Model]) -> Predictor:
    """The model's predictor, or the average of it and the others'."""
    for other in ensemble:
        if other.settings["task"] != model.settings["task"]:
            raise NextwordError("An ensemble holds language models or translators, not both.")
        if other.tokenisers != model.tokenisers:
            raise NextwordError("The models of an ensemble must share a tokeniser. Train them with --tokens-from.")
    parts = [each.predictor for each in (model, *ensemble)]
    return Mixture(parts, [1 / len(parts)] * len(parts)) if ensemble else parts[0]


def fused(predictor: Predictor, model: Model, lm: Model | None, weight: float) -> Predictor:
    if lm is None:
        return predictor
    if lm.settings["task"] != "language model":
        raise NextwordError("--lm takes a language model, not a translator.")
    if lm.tokeniser != model.tokeniser:
        raise NextwordError("--lm must share the model's tokeniser. Train it with --tokens-from.")
    if not 0 <= weight <= 100:
        raise NextwordError(f"--lm-weight must be from 0 to 100, not {weight}.")
    return Fusion([predictor, lm.predictor], [1.0, weight])


@dataclass
class Search:
    """One request's search. `beam` is 1 for argmax and 0 for sampling."""

    model: Model
    predictor: Predictor
    options: DecodeOptions
    beam: int
    min_length: int

    def __post_init__(self) -> None:
        options = self.options
        self.banned = Phrases(self.model.tokeniser, options.ban) if options.ban else None
        self.sampler = ARGMAX
        if not self.beam:
            temperature = 1.0 if options.temperature is None else options.temperature
            self.sampler = Sampler(temperature, options.top_k, options.top_p or 1.0)

    def _rules(self, max_lengths: Sequence[int], required: Sequence[Sequence[str]] = ()) -> Rules:
        options, tokeniser = self.options, self.model.tokeniser
        phrases = [Phrases(tokeniser, texts) for texts in required] if any(required) else None
        if phrases:
            if unwritable := [text for each in phrases for text in each.unwritable]:
                raise NextwordError(f"The model cannot write {unwritable[0]!r}: it is not in its vocabulary.")
            max_lengths = [most + sum(map(len, each.tokens)) for most, each in zip(max_lengths, phrases)]
        most = [options.max_length or max(each, self.min_length) for each in max_lengths]
        return Rules(tokeniser, most, self.min_length, options.no_repeat, self.banned, phrases)

    def _generators(self, sources: Sequence[Ids], numbers: Sequence[int]) -> Sequence[np.random.Generator]:
        return () if self.sampler.greedy else row_generators(self.options.seed, sources, numbers)

    def steps(self, source: Ids, prompt: Ids, max_length: int, number: int) -> Iterator[int]:
        """One sample's tokens, as they are drawn."""
        rules, generators = self._rules([max_length]), self._generators([source], [number])
        for _, tokens in sample_steps(self.predictor, [source], prompt, rules, self.sampler, generators):
            yield int(tokens[0])

    def run(
        self,
        sources: Sequence[Ids],
        prompt: Ids,
        max_lengths: Sequence[int],
        required: Sequence[Sequence[str]] = (),
        count: int = 1,
        traces: list[list[TraceStep]] | None = None,
        first_number: int = 0,
    ) -> list[list[list[int]]]:
        """`count` outputs for each source: samples, or the best that differ as text."""
        if self.beam > 1 or any(required) or traces:
            rules = self._rules(max_lengths, required)
            penalty = self.options.length_penalty
            if penalty is None:
                penalty = 0.0 if self.model.settings.get("net", {}).get("textbook") else 1.0
            wanted = count if count == 1 or self.model.tokeniser.kind != "subword" else 2 * count
            found = beam_search(self.predictor, sources, prompt, rules, max(self.beam, 1), wanted, penalty, traces)
            if not all(found):
                raise NextwordError("No output can meet the required phrases, the bans and the length limits at once.")
            outputs = [[hypothesis.tokens for hypothesis in each] for each in found]
            return outputs if count == 1 else [self._distinct(each)[:count] for each in outputs]
        rows = [source for source in sources for _ in range(count)]
        generators = self._generators(rows, list(range(first_number, first_number + count)) * len(sources))
        rules = self._rules([most for most in max_lengths for _ in range(count)])
        drawn = sample(self.predictor, rows, prompt, rules, self.sampler, generators)
        return [drawn[start : start + count] for start in range(0, len(drawn), count)]

    def _distinct(self, outputs: list[list[int]]) -> list[list[int]]:
        by_text: dict[str, list[int]] = {}
        for tokens in outputs:
            by_text.setdefault(self.model.tokeniser.decode(without_end(tokens)), tokens)
        return list(by_text.values())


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
