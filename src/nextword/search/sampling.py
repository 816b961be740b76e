"""Argmax, and sampling with temperature, top-k and top-p (Holtzman et al. 2020)."""

import itertools
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from nextword.search.protocol import Predictor, best_columns
from nextword.search.rules import Rules
from nextword.text.tokens import END, Floats, Ids
from nextword.threads import stop_if_abandoned

_BLOCK = 128


@dataclass(frozen=True)
class Sampler:
    temperature: float = 1.0
    top_k: int | None = None
    top_p: float = 1.0

    @property
    def greedy(self) -> bool:
        return self.top_k == 1 or self.temperature == 0

    @property
    def favours_likely_tokens(self) -> bool:
        """Whether it draws them more often than the model says that they come."""
        return self.temperature < 1 or bool(self.top_k) or self.top_p < 1

    def weights(self, logprobs: Floats) -> Floats:
        """Each column's chance, up to a factor. `logprobs` is sorted if top-k or top-p applies."""
        weights = logprobs - np.maximum(logprobs.max(1, keepdims=True), -1e30)
        if self.temperature != 1:
            weights *= min(1 / self.temperature, 1e30)
        np.exp(weights, out=weights)
        if self.top_k:
            weights[:, self.top_k :] = 0
        if self.top_p < 1:
            sums = weights.cumsum(1, dtype=np.float64)
            weights[:, 1:] *= sums[:, :-1] < (self.top_p - 1e-6) * sums[:, -1:]
        return weights


ARGMAX = Sampler(top_k=1)


def row_generators(seed: int | None, sources: Sequence[Ids], numbers: Sequence[int]) -> list[np.random.Generator]:
    """A generator for each row, from its own source and sample number, so that the batch does not matter."""
    seed = int(np.random.default_rng().integers(2**63)) if seed is None else seed
    checksums = [zlib.crc32(source.astype(np.int32).tobytes()) for source in sources]
    return [np.random.default_rng([seed, checksum, number]) for checksum, number in zip(checksums, numbers)]


def _draw(weights: Floats, uniforms: Floats) -> Ids:
    """A column of each row. A running sum is slow, so a wide row first draws a block of columns."""
    width, rows = weights.shape[1], np.arange(len(weights))
    if width <= 4 * _BLOCK:
        sums = weights.cumsum(1, dtype=np.float64)
        return (sums > uniforms[:, :1] * sums[:, -1:]).argmax(1)
    first = _BLOCK * _draw(np.add.reduceat(weights, np.arange(0, width, _BLOCK), 1), uniforms)
    columns = first[:, None] + np.arange(_BLOCK)
    inside = weights[rows[:, None], np.minimum(columns, width - 1)] * (columns < width)
    return first + _draw(inside, np.roll(uniforms, -1, 1))


def _allowed_of_all(logprobs: Floats, sampler: Sampler) -> tuple[Floats, Ids | None]:
    """The columns of [rows, V] that the sampler draws from, sorted if it needs that, and their tokens."""
    if sampler.greedy or sampler.top_k:
        ids = best_columns(logprobs, 1 if sampler.greedy else sampler.top_k or 1)
    elif sampler.top_p < 1:
        ids = np.argsort(-logprobs, 1)
    else:
        return logprobs, None
    return np.take_along_axis(logprobs, ids, 1), ids


def _allowed_of_best(logprobs: Floats, ids: Ids, sampler: Sampler, rules: Rules, may_end: bool) -> tuple[Floats, Ids]:
    """The same from a step's best few tokens, some of which the rules may forbid."""
    logprobs += rules.penalty.take(ids)
    if not may_end:
        logprobs[ids == END] = -np.inf
    if sampler.greedy:
        return logprobs, ids
    order = best_columns(logprobs, sampler.top_k or 1)
    return np.take_along_axis(logprobs, order, 1), np.take_along_axis(ids, order, 1)


def _tokens_at(columns: Ids, logprobs: Floats, ids: Ids | None, may_be_stuck: bool) -> Ids:
    """Each row's token in its chosen column. Where nothing is allowed, the line ends."""
    if ids is None:
        return columns
    places = columns + np.arange(0, ids.size, ids.shape[1])
    tokens = ids.take(places)
    if may_be_stuck:
        tokens[logprobs.take(places) == -np.inf] = END
    return tokens


def sample_steps(
    model: Predictor,
    sources: Sequence[Ids],
    prompt: Ids,
    rules: Rules,
    sampler: Sampler,
    generators: Sequence[np.random.Generator] = (),
) -> Iterator[tuple[Ids, Ids]]:
    """At each step, the rows still being written and their new tokens. `prompt` begins with the start symbol."""
    if sampler.favours_likely_tokens:
        model = model.without_cache()
    greedy, every_token = sampler.greedy, rules.need_every_token
    top_k = 1 if greedy else sampler.top_k
    state = model.start(sources, prompt[:-1])
    rows = np.arange(len(sources))
    tokens = np.full(len(rows), prompt[-1], np.int64)
    written = np.zeros((len(rows), 0), np.int64)  # Kept up only if the rules read it.
    unfinished: np.ndarray | None = None  # Which rows have not ended; None is all.
    limits = set(rules.max_lengths.tolist())
    for length in itertools.count():
        stop_if_abandoned()
        too_short = length < rules.min_length
        best = top_k + len(rules.never) + too_short if top_k and not every_token else None
        logprobs, ids, _, state = model.step(state, tokens, best)
        if ids is None:
            rules.restrict(logprobs, written if every_token else np.empty((0, length), int), prompt, rows)
            logprobs, ids = _allowed_of_all(logprobs, sampler)
        else:
            logprobs, ids = _allowed_of_best(logprobs, ids, sampler, rules, not too_short)

        if greedy:
            columns = logprobs.argmax(1)
        else:
            uniforms = np.array([generators[row].random(3) for row in rows.tolist()])
            columns = _draw(sampler.weights(logprobs), uniforms)
        tokens = _tokens_at(columns, logprobs, ids, may_be_stuck=every_token or too_short or not greedy)
        yield (rows, tokens) if unfinished is None else (rows[unfinished], tokens[unfinished])

        if every_token:
            written = np.concatenate([written, tokens[:, None]], 1)
        if length + 1 in limits or END in tokens.tolist():
            goes_on = (tokens != END) & (rules.max_lengths[rows] > length + 1)
            unfinished = goes_on if unfinished is None else unfinished & goes_on
            if not len(kept := np.flatnonzero(unfinished)):
                return
            if 4 * len(kept) <= 3 * len(rows):  # Copying the state costs more than carrying a few finished rows.
                state, unfinished = model.select(state, kept[:, None]), None
                rows, tokens, written = rows[kept], tokens[kept], written[kept]


def sample(
    model: Predictor,
    sources: Sequence[Ids],
    prompt: Ids,
    rules: Rules,
    sampler: Sampler,
    generators: Sequence[np.random.Generator] = (),
) -> list[list[int]]:
    """Each row's tokens, with the end symbol unless the length limit stopped it."""
    outputs: list[list[int]] = [[] for _ in sources]
    for rows, tokens in sample_steps(model, sources, prompt, rules, sampler, generators):
        for row, token in zip(rows.tolist(), tokens.tolist()):
            outputs[row].append(token)
    return outputs
