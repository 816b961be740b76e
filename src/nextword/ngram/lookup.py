"""Queries on a trie. A token's log10 probability is that of the longest n-gram that ends in it, plus the
back-offs of the longer contexts. A context is the row of each n-gram that ends in the last token, or -1.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from nextword.ngram.machine import floats_at, inline, kernel, prefetch, uints_at
from nextword.ngram.trie import (
    BACKOFF,
    COUNT,
    LOGPROB,
    ROWS,
    SCANNED,
    WIDTH,
    Trie,
    children,
    fetch_rows,
    fetch_slot,
    find,
    floats,
)
from nextword.search.protocol import Predictor, Step, narrow
from nextword.text.tokens import END, START, Floats, Ids
from nextword.threads import stop_if_abandoned

LN10 = math.log(10)
_BLOCK, _AHEAD = 2048, 24
_FEW = 256  # More best tokens than this are picked from the whole distribution.


@inline
def _value(layout: np.ndarray, depth: int, node: int, column: int) -> Any:
    return floats_at(layout[depth, ROWS])[node * layout[depth, WIDTH] + column]


@kernel
def score(
    layout: np.ndarray, ids: np.ndarray, context: np.ndarray, use_start: bool, scale: float, out: np.ndarray
) -> Any:
    """Writes `scale` times each token's log10 probability, and moves `context` on. Gives the last match's length.

    It takes a block of tokens an order at a time, so that many cache misses are in flight at once.
    """
    matched, size = 1, min(_BLOCK, len(ids)) + _AHEAD + 1
    # The tokens whose context is in the trie; those contexts; and the queries into short and long ranges.
    places, nodes, queries = np.zeros(size, np.int64), np.zeros(size, np.int64), np.zeros((2, size, 4), np.int64)
    for first in range(0, len(ids), _BLOCK):
        stop, active, matched = min(first + _BLOCK, len(ids)), 0, 1
        for at in range(first, stop):
            if not 0 <= ids[at] < layout[0, COUNT]:
                raise IndexError("A token id is outside the vocabulary.")
            out[at] = _value(layout, 0, ids[at], LOGPROB)
            places[active], nodes[active] = at + 1, ids[at]
            active += use_start or ids[at] != END
        for depth in range(1, len(layout)):
            # The block's first token takes its context from before, and its last leaves one for later.
            carried, context[depth - 1] = context[depth - 1], -1
            if 0 <= carried < layout[depth - 1, COUNT]:
                places[active], nodes[active] = first, carried
                active += 1
            short = long = 0
            for item in range(active):
                at, node = places[item], nodes[item]
                if at == stop:
                    context[depth - 1] = node
                    continue
                out[at] += _value(layout, depth - 1, node, BACKOFF)
                begin, end = children(layout, depth - 1, node)
                wide = end - begin > SCANNED
                query = queries[np.int64(wide), long if wide else short]
                query[0], query[1], query[2], query[3] = at, begin, end, ids[at]
                long, short = long + wide, short + ((not wide) & (end > begin))
            active = 0
            for kind, count in enumerate((short, long)):
                for item in range(-2 * _AHEAD if count > 4 else 0, count):
                    far, near = item + 2 * _AHEAD, item + _AHEAD
                    if kind and far < count:
                        fetch_slot(layout, depth, queries[1, far, 1], queries[1, far, 3])
                    if 0 <= near < count:
                        fetch_rows(
                            layout, depth, queries[kind, near, 1], queries[kind, near, 2], queries[kind, near, 3]
                        )
                    if item >= 0:
                        at = queries[kind, item, 0]
                        node = find(layout, depth, queries[kind, item, 1], queries[kind, item, 2], ids[at])
                        if node >= 0:
                            out[at] = _value(layout, depth, node, LOGPROB)
                            places[active], nodes[active] = at + 1, node
                            active += 1
                            matched = depth + 1 if at == stop - 1 else matched
        for at in range(first, stop):
            out[at] *= scale
    return matched


@kernel
def _advance(layout: np.ndarray, contexts: np.ndarray, tokens: np.ndarray) -> Any:
    after = np.full_like(contexts, -1)
    for row in range(len(contexts)):
        if not 0 <= tokens[row] < layout[0, COUNT]:
            raise IndexError("A token id is outside the vocabulary.")
        after[row, 0] = tokens[row]
        for depth in range(1, len(layout) - 1):
            if contexts[row, depth - 1] >= 0:
                begin, end = children(layout, depth - 1, contexts[row, depth - 1])
                after[row, depth] = find(layout, depth, begin, end, tokens[row])
    return after


@kernel
def _distributions(layout: np.ndarray, contexts: np.ndarray, unigrams: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(contexts)):
        backoffs = np.zeros(len(layout), np.float32)  # What each order's probabilities are scaled by.
        for depth in range(len(layout) - 2, -1, -1):
            node = contexts[row, depth]
            backoffs[depth] = backoffs[depth + 1] + (_value(layout, depth, node, BACKOFF) if node >= 0 else 0)
        for word in range(len(unigrams)):
            out[row, word] = (unigrams[word] + backoffs[0]) * np.float32(LN10)
        for depth in range(1, len(layout)):
            if contexts[row, depth - 1] >= 0:
                begin, end = children(layout, depth - 1, contexts[row, depth - 1])
                for node in range(begin, end):
                    word = min(uints_at(layout[depth, ROWS])[node * layout[depth, WIDTH]], len(unigrams) - 1)
                    out[row, word] = (_value(layout, depth, node, LOGPROB) + backoffs[depth]) * np.float32(LN10)


@kernel
def _of_candidates(layout: np.ndarray, contexts: np.ndarray, candidates: np.ndarray, out: np.ndarray) -> None:
    """Tries each row's contexts from the shortest up. One that lacks the candidate adds its back-off."""
    for row in range(len(contexts)):
        for column in range(candidates.shape[1]):
            word = candidates[row, column]
            if not 0 <= word < layout[0, COUNT]:
                raise IndexError("A token id is outside the vocabulary.")
            out[row, column] = _value(layout, 0, word, LOGPROB)
            for depth in range(1, len(layout)):
                context = contexts[row, depth - 1]
                if context >= 0:
                    out[row, column] += _value(layout, depth - 1, context, BACKOFF)
                    begin, end = children(layout, depth - 1, context)
                    node = find(layout, depth, begin, end, word)
                    if node >= 0:
                        out[row, column] = _value(layout, depth, node, LOGPROB)
            out[row, column] *= LN10


@kernel
def _best(
    layout: np.ndarray,
    contexts: np.ndarray,
    ranked: np.ndarray,
    logprobs: np.ndarray,
    tokens: np.ndarray,
    ends: np.ndarray,
) -> None:
    """Each row's best tokens are among its contexts' continuations and the likeliest other unigrams."""
    seen, count = np.zeros(len(ranked), np.int32), tokens.shape[1]
    for row in range(len(contexts)):
        backoff, held = np.float32(0), 0
        for depth in range(len(layout) - 1, -1, -1):
            begin, end = 0, len(ranked) + 1  # The last turn among the unigrams is the end symbol's.
            if depth:
                if contexts[row, depth - 1] < 0:
                    continue
                begin, end = children(layout, depth - 1, contexts[row, depth - 1])
            while begin < end:
                node = begin if depth else ranked[begin] if begin < len(ranked) else END
                word = min(uints_at(layout[depth, ROWS])[node * layout[depth, WIDTH]], len(ranked) - 1)
                begin += 1
                if seen[word] == row + 1:
                    continue
                seen[word], value = row + 1, (_value(layout, depth, node, LOGPROB) + backoff) * np.float32(LN10)
                if word == END:
                    ends[row] = value
                if held < count or value > logprobs[row, count - 1]:
                    place, held = min(held, count - 1), held + 1
                    while place and logprobs[row, place - 1] < value:
                        logprobs[row, place], tokens[row, place] = logprobs[row, place - 1], tokens[row, place - 1]
                        place -= 1
                    logprobs[row, place], tokens[row, place] = value, word
                elif not depth:
                    begin = max(begin, len(ranked))
            if depth:
                backoff += _value(layout, depth - 1, contexts[row, depth - 1], BACKOFF)


@kernel
def _walk(layout: np.ndarray, ngrams: np.ndarray, nodes: np.ndarray) -> None:
    for row in range(len(ngrams)):
        nodes[row] = ngrams[row, 0]
    ranges = np.zeros((len(ngrams), 2), np.int64)
    for depth in range(1, ngrams.shape[1]):
        for row in range(len(ngrams)):
            prefetch(layout[depth - 1, ROWS] + 16 * nodes[min(row + _AHEAD, len(ngrams) - 1)] + 12)
            ranges[row, 0], ranges[row, 1] = children(layout, depth - 1, nodes[row]) if nodes[row] >= 0 else (0, 0)
        for row in range(len(ngrams)):
            far, near = min(row + 2 * _AHEAD, len(ngrams) - 1), min(row + _AHEAD, len(ngrams) - 1)
            fetch_slot(layout, depth, ranges[far, 0], ngrams[far, depth])
            fetch_rows(layout, depth, ranges[near, 0], ranges[near, 1], ngrams[near, depth])
            nodes[row] = find(layout, depth, ranges[row, 0], ranges[row, 1], ngrams[row, depth])


def rows_of(trie: Trie, ngrams: Ids) -> Ids:
    """The row of each n-gram of [count, n], or -1."""
    nodes = np.empty(len(ngrams), np.int64)
    _walk(trie.layout, np.ascontiguousarray(ngrams, np.int32), nodes)
    return nodes


def last_logprobs(trie: Trie, ngrams: Ids) -> Floats:
    """log10 P(last word | the words before it) for each n-gram of [count, n]."""
    n = min(ngrams.shape[1], trie.order)  # With the trie cut to this order, no context reaches the row above.
    ids = np.ascontiguousarray(ngrams[:, -n:], np.int32).ravel()
    score(trie.layout[:n], ids, np.full(n, -1), True, 1.0, out := np.empty(len(ids), np.float32))
    return out[n - 1 :: n]


def spell(trie: Trie, n: int, first: int, stop: int) -> tuple[Ids, Ids]:
    """The words of some rows of order n, as [count, n], and their contexts' rows."""
    nodes, columns, contexts = np.arange(first, stop), [], None
    for depth in range(n - 1, 0, -1):
        columns.append(trie.levels[depth][nodes, 0])
        nodes = _parents(trie.layout, depth, nodes)
        contexts = nodes if contexts is None else contexts
    return np.stack([nodes, *reversed(columns)], 1).astype(np.int32), nodes * 0 if contexts is None else contexts


@kernel
def _parents(layout: np.ndarray, depth: int, nodes: np.ndarray) -> Any:
    """The context of each of some ascending rows."""
    found, low, count = np.empty_like(nodes), 0, layout[depth - 1, COUNT]
    for item in range(len(nodes)):
        stride = 1
        while stride:  # Gallop forward, then close in.
            if low + stride < count and children(layout, depth - 1, low + stride)[0] <= nodes[item]:
                low, stride = low + stride, stride * 2
            else:
                stride //= 2
        found[item] = low
    return found


class NgramPredictor(Predictor):
    def __init__(self, trie: Trie) -> None:
        self.trie, self.size = trie, trie.size

    @cached_property
    def _unigrams(self) -> Floats:
        return floats(self.trie.levels[0], LOGPROB).copy()

    @cached_property
    def _ranked(self) -> Ids:
        return np.argsort(-self._unigrams, kind="stable")

    def context(self, start: bool = True) -> Ids:
        return np.array([START if start else -1] + [-1] * (self.trie.order - 1))

    def start(self, sources: Sequence[Ids], history: Ids) -> Ids:
        return np.tile(self.score_stream(history[-self.trie.order :], self.context(False))[1], (len(sources), 1))

    def step(self, state: Ids, tokens: Ids, best: int | None = None, candidates: Ids | None = None) -> Step:
        state = _advance(self.trie.layout, state, np.ascontiguousarray(tokens.ravel(), np.int64))
        if candidates is not None:
            with_end = np.full((len(state), candidates.shape[-1] + 1), END, np.int64)
            with_end[:, :-1] = candidates
            _of_candidates(self.trie.layout, state, with_end, out := np.empty(with_end.shape, np.float32))
            return Step(out[:, :-1], with_end[:, :-1], out[:, -1], state)
        if best is None or best > _FEW:
            _distributions(
                self.trie.layout, state, self._unigrams, out := np.empty((len(state), self.size), np.float32)
            )
            return narrow(out, state, best)
        shape = len(state), min(best, self.size)
        found = (np.full(shape, -np.inf, np.float32), np.zeros(shape, np.int64), np.zeros(len(state), np.float32))
        _best(self.trie.layout, state, self._ranked, *found)
        return Step(*found, state)

    def select(self, state: Ids, rows: Ids) -> Ids:
        return state.take(rows.ravel(), 0)

    def join(self, states: Sequence[Ids]) -> Ids:
        return np.concatenate(states)

    def score_lines(self, ids: Ids, sources: Sequence[Ids] | None = None, start: bool = True) -> Floats:
        """No n-gram goes on past an end symbol, so lines need no more care than running text."""
        return self.score_stream(ids, self.context(start), start)[0]

    def score_stream(self, ids: Ids, carried: Any = None, start: bool = True) -> tuple[Floats, Any]:
        stop_if_abandoned()
        context, out = self.context() if carried is None else carried.copy(), np.empty(len(ids), np.float32)
        score(self.trie.layout, np.ascontiguousarray(ids, np.int32), context, start, LN10, out)
        return out, context
