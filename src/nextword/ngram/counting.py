"""Counts the n-grams of each order in turn, with no comparison sort.

Take the text's positions sorted by the n-gram that starts there. Dealing them out, in that order, by the
word to their left leaves them sorted by (n+1)-gram. The same pass finds each n-gram's distinct left words,
which Kneser-Ney needs, and links each (n+1)-gram to its suffix.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from nextword.ngram.machine import address_of, kernel, prefetch
from nextword.parallel import map_threads
from nextword.text.tokens import END, Ids

_AHEAD = 32


@dataclass
class Counts:
    """The distinct n-grams of one order, sorted."""

    words: Ids  # The last word of each.
    suffixes: Ids  # Each one less its first word, in the order below.
    starts: Ids  # Its raw count is starts[i + 1] - starts[i].
    adjusted: Ids  # Distinct words to its left. Where it can have none, its raw count.
    children: Ids  # For each n-gram of the order below, where its continuations begin here.


def count_orders(text: Ids, size: int, order: int, stream: bool, threads: int, reserve: Callable[[int], None]) -> Iterator[Counts]:
    """`text` is `END`, then each line with its `END`. `reserve` hears of each large allocation beforehand."""
    starts, positions = _by_word(text, size)
    words = np.arange(size, dtype=np.uint32)
    counts = Counts(words, np.zeros(size, np.uint32), starts, np.diff(starts), np.array([0, size], np.uint32))
    first = 0  # The n-grams before this one begin with the start symbol, so nothing is to their left.
    for n in range(1, order):
        reserve(8 * len(positions))
        cuts = np.searchsorted(starts, np.linspace(starts[first], starts[-1], threads + 1).astype(np.uint32))
        cuts[0], cuts[-1] = first, len(words)
        lefts, tallies = np.empty(len(positions), np.uint32), np.zeros((threads, size, 3), np.uint32)
        shared = text, positions, starts, lefts, counts.adjusted
        map_threads(lambda t: _look_left(*shared, cuts[t], cuts[t + 1], tallies[t]), range(threads), threads)  # noqa: B023
        # In running text, the last n-gram's last occurrence is the one that nothing follows.
        final = np.searchsorted(starts, np.flatnonzero(positions == len(text) - n), "right") - 1 if stream and n > 1 else []
        yield counts

        # Each word's bucket holds each thread's share in turn.
        totals = tallies[:, :, :2].transpose(1, 0, 2).reshape(-1, 2)
        ends = totals.cumsum(0, dtype=np.uint32)
        tallies[:, :, :2] = (ends - totals).reshape(size, threads, 2).transpose(1, 0, 2)
        tallies[:, :, 2] = 0
        items, distinct = ends[-1].tolist()
        buckets = np.append(tallies[0, :, 1], np.uint32(distinct))
        reserve(36 * distinct)
        longer = np.empty(items if n + 1 < order else 0, np.uint32)
        new_words, suffixes, new_starts = (np.empty(distinct + extra, np.uint32) for extra in (0, 0, 1))
        new_starts[-1] = items
        shared = positions, starts, lefts, words, longer, new_words, suffixes, new_starts  # type: ignore[assignment]
        map_threads(lambda t: _deal(*shared, cuts[t], cuts[t + 1], tallies[t]), range(threads), threads)  # noqa: B023
        del shared, lefts
        children = buckets if n == 1 else _link(words, starts, new_starts, stream, final[0] if len(final) else -1)
        positions, words, starts, first = longer, new_words, new_starts, 0 if stream else int(buckets[END + 1])
        counts = Counts(words, suffixes, starts, np.diff(starts), children)
    yield counts


@kernel
def _by_word(text: Any, size: Any) -> Any:
    starts, positions = np.zeros(size + 2, np.uint32), np.empty(len(text) - 1, np.uint32)
    for at in range(1, len(text)):
        starts[text[at] + 2] += 1
    for word in range(1, size + 2):
        starts[word] += starts[word - 1]
    for at in range(1, len(text)):
        positions[starts[text[at] + 1]] = at
        starts[text[at] + 1] += 1
    return starts[:-1], positions


@kernel
def _look_left(text: Any, positions: Any, starts: Any, lefts: Any, adjusted: Any, first: Any, stop: Any, tally: Any) -> None:
    """`tally` gets, for each word: its occurrences to the left, the n-grams it is left of, and the last of those."""
    last, nothing = np.int64(starts[stop]) - 1, len(tally)
    for item in range(starts[first], last + 1):
        prefetch(address_of(text) + 4 * np.int64(positions[min(item + _AHEAD, last)]) - 4)
        lefts[item] = text[positions[item] - 1] if positions[item] else nothing
    for node in range(first, stop):
        distinct = 0
        for item in range(starts[node], starts[node + 1]):
            if (word := lefts[item]) != nothing:
                new = tally[word, 2] != node + 1
                tally[word, 0] += 1
                tally[word, 1] += new
                tally[word, 2] = node + 1
                distinct += new
        if distinct:
            adjusted[node] = distinct


@kernel
def _deal(
    positions: Any, starts: Any, lefts: Any, words: Any, longer: Any, new_words: Any, suffixes: Any, new_starts: Any,
    first: Any, stop: Any, cursor: Any,
) -> None:  # fmt: skip
    for node in range(first, stop):
        for item in range(starts[node], starts[node + 1]):
            if (word := lefts[item]) != len(cursor):
                place = cursor[word, 0]
                cursor[word, 0] = place + 1
                if len(longer):
                    longer[place] = positions[item] - 1
                if cursor[word, 2] != node + 1:
                    new = cursor[word, 1]
                    cursor[word, 1], cursor[word, 2] = new + 1, node + 1
                    new_words[new], suffixes[new], new_starts[new] = words[node], node, place


@kernel
def _link(words: Any, starts: Any, child_starts: Any, stream: Any, final: Any) -> Any:
    """Both orders are sorted alike, and an n-gram occurs as often as its continuations do together."""
    children, child, occurrences = np.empty(len(words) + 1, np.uint32), 0, 0
    for node in range(len(words)):
        children[node] = child
        if stream or words[node] != END:
            occurrences += np.int64(starts[node + 1]) - np.int64(starts[node]) - (node == final)
            while child_starts[child] < occurrences:
                child += 1
    children[-1] = child
    return children
