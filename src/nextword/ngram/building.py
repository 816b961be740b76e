"""Builds a trie from n-grams that come in any order, an order at a time."""

from typing import Any, NamedTuple

import numpy as np

from nextword.ngram.lookup import last_logprobs, rows_of
from nextword.ngram.machine import address_of, kernel, prefetch
from nextword.ngram.trie import BACKOFF, CHILD, LOGPROB, WORD, Trie, floats, index_level, keep_rows, new_level
from nextword.text.tokens import END, Floats, Ids
from nextword.threads import even_ranges, map_threads


class Entries(NamedTuple):
    contexts: Ids  # Rows of the order below; -1 where the context is not there.
    words: Ids
    logprobs: Floats
    backoffs: Floats
    orphans: Ids  # The n-grams whose context is not there, in full.


class Builder:
    def __init__(self, logprobs: Floats, backoffs: Floats, order: int, threads: int) -> None:
        self.order, self.threads, self.repeats = order, threads, 0
        level = new_level(len(logprobs), top=order == 1)
        level[:-1, WORD], floats(level, LOGPROB)[:] = np.arange(len(logprobs)), logprobs
        if order > 1:
            floats(level, BACKOFF)[:] = backoffs
        self.trie = Trie.build([level], 1)

    def place(self, ngrams: Ids, logprobs: Floats, backoffs: Floats) -> Entries:
        """Finds the contexts of some n-grams of the next order. Threads may call this at once."""
        contexts = rows_of(self.trie, ngrams[:, :-1])
        return Entries(contexts, ngrams[:, -1].copy(), logprobs, backoffs, ngrams[np.flatnonzero(contexts < 0)])

    def add_order(self, parts: list[Entries]) -> None:
        """Of an n-gram that comes twice, the first is kept."""
        if any(len(part.orphans) for part in parts):
            self._adopt(parts)
        contexts = self.trie.levels[-1]
        count, size = sum(len(part.words) for part in parts), self.trie.size
        level, cursors = (
            new_level(count, top=self.trie.order + 1 == self.order),
            np.zeros(len(contexts) + 1, np.uint32),
        )
        ranges = even_ranges(len(contexts) - 1, self.threads)  # Each thread takes its own contexts' n-grams.

        def tally(span: tuple[int, int]) -> None:
            for part in parts:
                _tally(part.contexts, *span, cursors[2:])

        def deal(span: tuple[int, int]) -> None:
            for part in parts:
                _deal(
                    part.contexts,
                    *span,
                    cursors[1:],
                    part.words,
                    part.logprobs.view(np.uint32),
                    part.backoffs.view(np.uint32),
                    level,
                )

        map_threads(tally, ranges, self.threads)
        np.cumsum(cursors, out=cursors)
        map_threads(deal, ranges, self.threads)
        contexts[:, CHILD] = cursors[:-1]
        kept = _first_comers(cursors[:-1], level, size)
        if not kept.all():
            self.repeats += int((~kept).sum())
            keep_rows(contexts, None, kept)
            level = keep_rows(level, kept, None)
        levels = [*self.trie.levels, level]
        self.trie = Trie(levels, [*self.trie.indexes, index_level(levels, len(levels) - 1)])

    def _adopt(self, parts: list[Entries]) -> None:
        """Adds the missing contexts, with the probabilities that backing off gives them and no back-off."""
        orphans = np.concatenate([part.orphans for part in parts])
        for n in range(2, orphans.shape[1]):
            missing = np.unique(orphans[rows_of(self.trie, orphans[:, :n]) < 0, :n], axis=0)
            if not len(missing):
                continue
            contexts = rows_of(self.trie, missing[:, :-1])
            missing, contexts = missing[np.argsort(contexts)], np.sort(contexts)
            levels = self.trie.levels
            places, rows = levels[n - 2][contexts + 1, CHILD].astype(int), new_level(len(missing), top=False)
            rows[:-1, WORD], rows[:-1, CHILD] = missing[:, -1], levels[n - 1][places, CHILD]
            floats(rows, LOGPROB)[:] = np.minimum(last_logprobs(self.trie, missing), 0)
            levels[n - 1] = np.insert(levels[n - 1], places, rows[:-1], 0)
            levels[n - 2][:, CHILD] += np.searchsorted(contexts, np.arange(len(levels[n - 2]))).astype(np.uint32)
            self.trie = Trie.build(levels, self.threads)
            for part in parts if n == len(levels) else ():
                part.contexts[:] += np.searchsorted(places, part.contexts, "right")
        for part in parts:
            part.contexts[part.contexts < 0] = rows_of(self.trie, part.orphans[:, :-1])


@kernel
def _tally(contexts: np.ndarray, first: int, stop: int, counts: np.ndarray) -> None:
    for item in range(len(contexts)):
        prefetch(address_of(counts) + 4 * contexts[min(item + 32, len(contexts) - 1)])
        if first <= contexts[item] < stop:
            counts[contexts[item]] += 1


@kernel
def _deal(
    contexts: np.ndarray,
    first: int,
    stop: int,
    cursors: np.ndarray,
    words: np.ndarray,
    logprobs: np.ndarray,
    backoffs: np.ndarray,
    level: np.ndarray,
) -> None:
    own, count = np.empty(len(contexts), np.int64), 0
    for item in range(len(contexts)):
        own[count] = item
        count += (first <= contexts[item]) & (contexts[item] < stop)
    for turn in range(count):
        prefetch(address_of(cursors) + 4 * contexts[own[min(turn + 48, count - 1)]])
        prefetch(address_of(level) + 4 * level.shape[1] * np.int64(cursors[contexts[own[min(turn + 24, count - 1)]]]))
        item = own[turn]
        node = cursors[contexts[item]]
        cursors[contexts[item]] = node + 1
        level[node, WORD], level[node, LOGPROB] = words[item], logprobs[item]
        if level.shape[1] > BACKOFF and words[item] != END:  # Nothing follows the end symbol.
            level[node, BACKOFF] = backoffs[item]


@kernel
def _first_comers(starts: np.ndarray, level: np.ndarray, size: int) -> Any:
    kept, last_context = np.ones(len(level) - 1, np.bool_), np.zeros(size, np.uint32)
    for context in range(len(starts) - 1):
        if starts[context + 1] - starts[context] > 1:
            for node in range(starts[context], starts[context + 1]):
                kept[node] = last_context[level[node, WORD]] != context + 1
                last_context[level[node, WORD]] = context + 1
    return kept
