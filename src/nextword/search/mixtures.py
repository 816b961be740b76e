"""Several models as one: a weighted sum of probabilities, or of log-probabilities."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nextword.search.protocol import Predictor, Step, for_each_row, narrow
from nextword.text.tokens import UNKNOWN, Floats, Ids


class Mixture(Predictor):
    """p = the sum of weight * p over the parts: an interpolation, or with equal weights an ensemble."""

    def __init__(self, parts: Sequence[Predictor], weights: Sequence[float]) -> None:
        self.parts, self.weights, self.size = parts, weights, parts[0].size

    def combine(self, logprobs: Sequence[Floats]) -> Floats:
        top = np.maximum(np.maximum.reduce(logprobs), -1e30)
        with np.errstate(divide="ignore"):
            return top + np.log(sum(weight * np.exp(part - top) for weight, part in zip(self.weights, logprobs)))

    def start(self, sources: Sequence[Ids], history: Ids) -> list[Any]:
        return [part.start(sources, history) for part in self.parts]

    def step(self, state: list[Any], tokens: Ids, best: int | None = None, candidates: Ids | None = None) -> Step:
        steps = [part.step(own, tokens, None, candidates) for part, own in zip(self.parts, state)]
        logprobs, state = self.combine([step.logprobs for step in steps]), [step.state for step in steps]
        if candidates is None:
            return narrow(logprobs, state, best)
        return Step(logprobs, steps[0].tokens, self.combine([step.end for step in steps]), state)

    def select(self, state: list[Any], rows: Ids) -> list[Any]:
        return [part.select(own, rows) for part, own in zip(self.parts, state)]

    def join(self, states: Sequence[list[Any]]) -> list[Any]:
        return [part.join(own) for part, own in zip(self.parts, zip(*states))]

    def without_cache(self) -> Predictor:
        return type(self)([part.without_cache() for part in self.parts], self.weights)

    def score_lines(self, ids: Ids, sources: Sequence[Ids] | None = None) -> Floats:
        return self.combine([part.score_lines(ids, sources) for part in self.parts])

    def score_stream(self, ids: Ids, carried: Any = None) -> tuple[Floats, Any]:
        results = [part.score_stream(ids, own) for part, own in zip(self.parts, carried or [None] * len(self.parts))]
        return self.combine([logprobs for logprobs, _ in results]), [own for _, own in results]


class Fusion(Mixture):
    """score = the sum of weight * log p over the parts: shallow fusion (Gulcehre et al. 2015)."""

    def combine(self, logprobs: Sequence[Floats]) -> Floats:
        return np.add.reduce([weight * part for weight, part in zip(self.weights, logprobs) if weight])


class Widened(Predictor):
    """A word model over a larger vocabulary. Its unknown word's probability is shared by the words it lacks."""

    def __init__(self, model: Predictor, own_ids: Ids) -> None:
        self.model, self.own_ids, self.size = model, own_ids, len(own_ids)
        lacking = own_ids == UNKNOWN
        self.log_fractions = np.where(lacking, -np.log(lacking.sum()), 0).astype(np.float32)

    def start(self, sources: Sequence[Ids], history: Ids) -> Any:
        return self.model.start(sources, self.own_ids[history])

    def step(self, state: Any, tokens: Ids, best: int | None = None, candidates: Ids | None = None) -> Step:
        own_tokens = self.own_ids[tokens].astype(np.int64)
        if candidates is None:
            step = self.model.step(state, own_tokens)
            return narrow(step.logprobs[:, self.own_ids] + self.log_fractions, step.state, best)
        candidates = for_each_row(candidates, len(tokens))
        step = self.model.step(state, own_tokens, candidates=self.own_ids[candidates])
        return Step(step.logprobs + self.log_fractions[candidates], candidates, step.end, step.state)

    def select(self, state: Any, rows: Ids) -> Any:
        return self.model.select(state, rows)

    def join(self, states: Sequence[Any]) -> Any:
        return self.model.join(states)

    def without_cache(self) -> Predictor:
        model = self.model.without_cache()
        return self if model is self.model else Widened(model, self.own_ids)

    def score_lines(self, ids: Ids, sources: Sequence[Ids] | None = None) -> Floats:
        return self.model.score_lines(self.own_ids[ids]) + self.log_fractions[ids]

    def score_stream(self, ids: Ids, carried: Any = None) -> tuple[Floats, Any]:
        logprobs, carried = self.model.score_stream(self.own_ids[ids], carried)
        return logprobs + self.log_fractions[ids], carried


def fit_weights(logprobs: Floats) -> list[float]:
    """The weights that make a text likeliest, by expectation-maximisation, from [parts, tokens]."""
    top = logprobs.max(0)
    likelihoods = np.exp(logprobs[:, top > -np.inf].astype(np.float64) - top[top > -np.inf])
    weights = np.full(len(logprobs), 1 / len(logprobs))
    for _ in range(2_000 if likelihoods.size else 0):
        before, weights = weights, weights * (likelihoods @ (1 / (weights @ likelihoods))) / likelihoods.shape[1]
        if np.abs(weights - before).max() < 1e-7:
            break
    return [float(weight) for weight in weights / weights.sum()]
