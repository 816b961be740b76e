"""New tries from old: entropy pruning (Stolcke 1998), and one back-off model for a mixture."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from nextword.ngram.building import Builder, Entries
from nextword.ngram.lookup import LN10, last_logprobs, rows_of, spell
from nextword.ngram.trie import BACKOFF, LOGPROB, Trie, floats, keep_rows, parents
from nextword.text.tokens import END, UNKNOWN, Floats, Ids
from nextword.threads import map_threads

_BLOCK = 1 << 16
Result = TypeVar("Result")


def _by_blocks(trie: Trie, n: int, function: Callable[[Ids], Result], threads: int) -> list[Result]:
    """`function` of the n-grams of order n, as [count, n], a block at a time. There is at least one block."""
    count = trie.counts[n - 1]
    firsts = range(0, max(count, 1), _BLOCK)
    return map_threads(lambda first: function(spell(trie, n, first, min(first + _BLOCK, count))[0]), firsts, threads)


def _masses(trie: Trie, n: int, threads: int) -> tuple[Ids, Floats, Floats, Floats, Floats]:
    """For each n-gram cw: c's row, p(w|c) and p(w|c'). For each c: what its n-grams leave of 1, under both."""
    contexts = parents(trie.levels[n - 2])
    own = np.exp(floats(trie.levels[n - 1], LOGPROB).astype(float) * LN10)
    lower = np.concatenate(_by_blocks(trie, n, lambda ngrams: last_logprobs(trie, ngrams[:, 1:]), threads))
    lower = np.exp(lower.astype(float) * LN10)
    left, left_lower = (1 - np.bincount(contexts, each, trie.counts[n - 2]) for each in (own, lower))
    return contexts, own, lower, np.maximum(left, 0), np.maximum(left_lower, 0)


def renormalise(trie: Trie, threads: int) -> None:
    """Sets the back-offs, in place, so that every distribution sums to 1."""
    for n in range(2, trie.order + 1):
        *_, left, left_lower = _masses(trie, n, threads)
        with np.errstate(divide="ignore", invalid="ignore"):
            floats(trie.levels[n - 2], BACKOFF)[:] = np.where(
                left_lower > 1e-9, np.log10(np.maximum(left, 1e-30) / left_lower), 0
            )


def importances(trie: Trie, threads: int) -> list[Floats]:
    """For each n-gram from order 2 up, the relative entropy that dropping it alone would cost.

    An n-gram is worth at least as much as any that it begins or ends, so those never outlive it.
    """
    worths, chance = [], np.exp(floats(trie.levels[0], LOGPROB).astype(float) * LN10)  # P(c), by the chain rule.
    for n in range(2, trie.order + 1):
        contexts, own, lower, left, left_lower = _masses(trie, n, threads)
        left, left_lower = np.maximum(left, 1e-12)[contexts], np.maximum(left_lower, 1e-12)[contexts]
        backoff_after = np.log((left + own) / (left_lower + lower))
        loss = own * (np.log(np.maximum(own, 1e-300) / np.maximum(lower, 1e-300)) - backoff_after)
        loss += left * (np.log(left / left_lower) - backoff_after)
        worths.append((chance[contexts] * loss).astype(np.float32))
        chance = chance[contexts] * own
    for n in range(trie.order, 2, -1):
        suffixes = np.concatenate(_by_blocks(trie, n, lambda ngrams: rows_of(trie, ngrams[:, 1:]), threads))
        above = np.nextafter(worths[n - 2], np.float32(np.inf))
        np.maximum.at(worths[n - 3], parents(trie.levels[n - 2]), above)
        np.maximum.at(worths[n - 3], suffixes[suffixes >= 0], above[suffixes >= 0])
    return worths


def keep_best(trie: Trie, worths: Sequence[Floats], count: int, threads: int) -> Trie:
    """The trie with its unigrams and the `count` longer n-grams of most worth. Its back-offs are stale."""
    every = np.concatenate(worths)
    kept = np.zeros(len(every), bool)
    if count > 0:
        kept[np.argpartition(every, -count)[-count:]] = True
    masks = [np.ones(trie.size, bool), *np.split(kept, np.cumsum(trie.counts[1:-1]).astype(int))]
    levels = [keep_rows(level, mask, below) for level, mask, below in zip(trie.levels, masks, [*masks[1:], None])]
    while len(levels) > 1 and len(levels[-1]) == 1:  # An order with nothing left goes.
        levels[-2:] = [levels[-2][:, :2].copy()]
    return Trie.build(levels, threads)


def prune_to_size(trie: Trie, count: int, room: float, threads: int) -> Trie:
    """The trie with at most `count` n-grams above its unigrams, in at most `room` bytes."""

    def size(trie: Trie) -> int:
        return sum(table.nbytes for table in trie.files().values()) - trie.levels[0].nbytes

    longer = sum(trie.counts[1:])
    if trie.order == 1 or (count >= longer and size(trie) <= room):
        return trie
    worths, count = importances(trie, threads), int(min(count, longer, room / 8))
    while size(pruned := keep_best(trie, worths, count, threads)) > room and count:
        count = int(count * 0.998 * room / size(pruned))
    renormalise(pruned, threads)
    return pruned


def merge(tries: Sequence[Trie], own_ids: Sequence[Ids], weights: Sequence[float], threads: int) -> Trie:
    """Every n-gram of any part gets its exact mixed probability; the rest back off, which is approximate.

    `own_ids` gives each part's id for every word of the joint vocabulary.
    """
    size, order = len(own_ids[0]), max(trie.order for trie in tries)
    shares = [np.where(ids == UNKNOWN, 1 / np.count_nonzero(ids == UNKNOWN), 1) for ids in own_ids]

    def mixed(ngrams: Ids) -> Floats:
        total = sum(
            weight * share[ngrams[:, -1]] * np.exp(last_logprobs(trie, ids[ngrams]).astype(float) * LN10)
            for trie, ids, share, weight in zip(tries, own_ids, shares, weights)
        )
        with np.errstate(divide="ignore"):
            return np.minimum(np.log10(total), 0).astype(np.float32)

    builder = Builder(mixed(np.arange(size)[:, None]), np.zeros(size, np.float32), order, threads)
    for n in range(2, order + 1):
        parts = []
        for trie, ids in zip(tries, own_ids):
            joint = np.zeros(trie.size, np.int32)
            joint[ids], joint[[END, UNKNOWN]] = np.arange(size), [END, UNKNOWN]

            def place(ngrams: Ids, joint: Ids = joint) -> Entries:
                return builder.place(joint[ngrams], mixed(joint[ngrams]), np.zeros(len(ngrams), np.float32))

            parts += _by_blocks(trie, n, place, threads) if n <= trie.order else []
        builder.add_order(parts)
    renormalise(builder.trie, threads)
    return builder.trie
