"""Counts the n-grams of each order in turn, with no comparison sort.

Take the text's positions sorted by the n-gram that starts there. Dealing them out, in that order, by the
word to their left leaves them sorted by (n+1)-gram. The same pass finds each n-gram's distinct left words,
which Kneser-Ney needs, and links each (n+1)-gram to its suffix.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from nextword.ngram.machine import address_of, kernel, prefetch
from nextword.text.tokens import END, Ids
from nextword.threads import map_threads

_AHEAD = 32


@dataclass
class Counts:
    """The distinct n-grams of one order, sorted."""

    words: Ids  # The last word of each.
    suffixes: Ids  # Each one less its first word, in the order below.
    starts: Ids  # Its raw count is starts[i + 1] - starts[i].
    adjusted: Ids  # Distinct words to its left. Where it can have none, its raw count.
    children: Ids  # For each n-gram of the order below, where its continuations begin here.


def count_orders(
    text: Ids, size: int, order: int, stream: bool, threads: int, reserve: Callable[[int], None]
) -> Iterator[Counts]:
    """`text` is `END`, then each line with its `END`. `reserve` hears of each large allocation beforehand."""
    starts, positions = _by_word(text, size)
    words = np.arange(size, dtype=np.uint32)
    counts = Counts(words, np.zeros(size, np.uint32), starts, np.diff(starts), np.array([0, size], np.uint32))
    shares = range(threads)
    first = 0  # The n-grams before this one begin with the start symbol, so nothing is to their left.
    for n in range(1, order):
        reserve(8 * len(positions))
        cuts = np.searchsorted(starts, np.linspace(starts[first], starts[-1], threads + 1).astype(np.uint32))
        cuts[0], cuts[-1] = first, len(words)
        lefts, tallies = np.empty(len(positions), np.uint32), np.zeros((threads, size, 3), np.uint32)
        map_threads(
            partial(_look_left, text, positions, starts, lefts, counts.adjusted, cuts, tallies), shares, threads
        )
        # In running text, the last n-gram's last occurrence is the one that nothing follows.
        last = np.flatnonzero(positions == len(text) - n) if stream else positions[:0]
        final = int(np.searchsorted(starts, last[0], "right")) - 1 if len(last) else -1
        yield counts
        del counts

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
        made = longer, new_words, suffixes, new_starts
        map_threads(partial(_deal, positions, starts, lefts, words, made, cuts, tallies), shares, threads)
        del lefts
        positions = longer
        children = buckets if n == 1 else _link(words, starts, new_starts, stream, final)
        words, starts, first = new_words, new_starts, 0 if stream else int(buckets[END + 1])
        counts = Counts(words, suffixes, starts, np.diff(starts), children)
    del text
    yield counts


@kernel
def _by_word(text: np.ndarray, size: int) -> Any:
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
def _look_left(
    text: Ids, positions: Ids, starts: Ids, lefts: Ids, adjusted: Ids, cuts: Ids, tallies: Ids, share: int
) -> None:
    """`tally` gets, for each word: its occurrences to the left, the n-grams it is left of, and the last of those."""
    first, stop, tally = cuts[share], cuts[share + 1], tallies[share]
    last, nothing = int(np.int64(starts[stop])) - 1, len(tally)
    for item in range(starts[first], last + 1):
        prefetch(address_of(text) + 4 * np.int64(positions[min(item + _AHEAD, last)]) - 4)
        lefts[item] = text[np.int64(positions[item]) - 1] if positions[item] else nothing
    for node in range(first, stop):
        distinct = 0
        for item in range(starts[node], starts[node + 1]):
            word = lefts[item]
            if word != nothing:
                new = tally[word, 2] != node + 1
                tally[word, 0] += 1
                tally[word, 1] += new
                tally[word, 2] = node + 1
                distinct += new
        if distinct:
            adjusted[node] = distinct


@kernel
def _deal(
    positions: Ids, starts: Ids, lefts: Ids, words: Ids, made: tuple[Ids, ...], cuts: Ids, cursors: Ids, share: int
) -> None:
    longer, new_words, suffixes, new_starts = made
    cursor = cursors[share]
    for node in range(cuts[share], cuts[share + 1]):
        for item in range(starts[node], starts[node + 1]):
            word = lefts[item]
            if word != len(cursor):
                place = cursor[word, 0]
                cursor[word, 0] = place + 1
                if len(longer):
                    longer[place] = positions[item] - 1
                if cursor[word, 2] != node + 1:
                    new = cursor[word, 1]
                    cursor[word, 1], cursor[word, 2] = new + 1, node + 1
                    new_words[new], suffixes[new], new_starts[new] = words[node], node, place


@kernel
def _link(words: np.ndarray, starts: np.ndarray, child_starts: np.ndarray, stream: bool, final: int) -> Any:
    """Both orders are sorted alike, and an n-gram occurs as often as its continuations do together."""
    children, child, occurrences = np.empty(len(words) + 1, np.uint32), 0, 0
    for node in range(len(words)):
        children[node] = child
        if stream or words[node] != END:
            occurrences += int(np.int64(starts[node + 1]) - starts[node]) - (node == final)
            while child_starts[child] < occurrences:
                child += 1
    children[-1] = child
    return children
