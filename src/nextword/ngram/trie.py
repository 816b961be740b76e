"""The n-gram store: for each order, a table of rows that can be mapped straight from a file.

A row holds an n-gram's last word and log10 probability and, below the top order, its log10 back-off and
where its continuations begin in the next table. One more row closes each table. Unigram i is word i, and
word 0 is the end symbol as a prediction and the start symbol as a context.

A few continuations are scanned. Many are found through a hash index, whose entries are only hints: every
answer is checked against the row's word, within its context's range, so a lookup is exact.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from nextword.errors import NextwordError
from nextword.ngram.machine import GOLDEN, address_of, bucket, inline, kernel, prefetch, uints_at
from nextword.threads import map_threads

WORD, LOGPROB, BACKOFF, CHILD = range(4)
ROWS, COUNT, WIDTH, INDEX, SLOTS, BITS = range(6)  # The columns of `Trie.layout`, which kernels read.
SCANNED = 8  # Continuations up to this many have no index entries.


def new_level(count: int, top: bool) -> np.ndarray:
    return np.zeros((count + 1, 2 if top else 4), np.uint32)


def floats(level: np.ndarray, column: int) -> np.ndarray:
    return level.view(np.float32)[:-1, column]


def keep_rows(level: np.ndarray, kept: np.ndarray | None, kept_children: np.ndarray | None) -> np.ndarray:
    """A level with only the `kept` rows, pointing into a next level with only `kept_children`. None is all."""
    if kept is not None:
        level = level.compress(np.append(kept, True), 0)
    if kept_children is not None:
        before = np.zeros(len(kept_children) + 1, np.uint32)
        np.cumsum(kept_children, dtype=np.uint32, out=before[1:])
        level[:, CHILD] = before[level[:, CHILD]]
    return level


def parents(level: np.ndarray) -> np.ndarray:
    """For each row of the next level, its context's row in this one."""
    return np.repeat(np.arange(len(level) - 1, dtype=np.uint32), np.diff(level[:, CHILD]))


class Trie:
    def __init__(self, levels: Sequence[np.ndarray], indexes: Sequence[np.ndarray]) -> None:
        self.levels, self.indexes = list(levels), list(indexes)
        self.order, self.size = len(levels), len(levels[0]) - 1
        self.counts = [len(level) - 1 for level in levels]
        self.layout = np.array(
            [
                (
                    level.ctypes.data,
                    len(level) - 1,
                    level.shape[1],
                    index.ctypes.data,
                    len(index),
                    self.size.bit_length(),
                )
                for level, index in zip(levels, indexes)
            ],
            np.int64,
        )

    @classmethod
    def build(cls, levels: Sequence[np.ndarray], threads: int) -> Self:
        """Checks the levels, and indexes them."""
        return cls(levels, map_threads(lambda n: index_level(levels, n), range(len(levels)), threads))

    def files(self) -> dict[str, np.ndarray]:
        tables = {f"{n}-grams.rows": level for n, level in enumerate(self.levels, 1)}
        return tables | {f"{n}-grams.index": index for n, index in enumerate(self.indexes, 1) if len(index)}

    @classmethod
    def from_files(cls, files: Mapping[str, Any], counts: Sequence[int]) -> Self:
        levels, indexes = [], []
        for n, count in enumerate(counts, 1):
            width, data = 2 if n == len(counts) else 4, files.get(f"{n}-grams.rows", b"")
            index = files.get(f"{n}-grams.index", b"")
            if count < 0 or memoryview(data).nbytes != 4 * width * (count + 1) or memoryview(index).nbytes % 4:
                raise NextwordError(f"The model is damaged: its {n}-grams do not match their count.")
            levels.append(np.frombuffer(data, np.uint32).reshape(-1, width))
            indexes.append(np.frombuffer(index, np.uint32))
        return cls(levels, indexes)


def index_level(levels: Sequence[np.ndarray], depth: int) -> np.ndarray:
    """The index of `levels[depth]`, which is checked on the way."""
    size, level = len(levels[0]) - 1, levels[depth]
    contexts = levels[depth - 1] if depth else np.array([[0, 0, 0, 0], [0, 0, 0, size]], np.uint32)
    if (entries := _check(contexts, level, size)) < 0:
        raise NextwordError(f"The {depth + 1}-grams are inconsistent, or hold a value that is not a number.")
    index = np.zeros(entries * 5 // 3 + 1 if entries and depth else 0, np.uint32)
    if len(index):
        _index(contexts, level, index, size.bit_length())
    return index


@kernel
def _check(contexts: np.ndarray, level: np.ndarray, size: int) -> Any:
    """How many rows need an index entry; -1 if anything is out of range."""
    context_values, values = contexts.view(np.float32), level.view(np.float32)
    entries, sound = 0, contexts[0, CHILD] == 0 and contexts[-1, CHILD] == len(level) - 1
    for context in range(len(contexts) - 1):
        span: Any = np.int64(contexts[context + 1, CHILD]) - np.int64(contexts[context, CHILD])
        sound &= (0 <= span <= size) & (context_values[context, BACKOFF] < np.inf)
        entries += span if span > SCANNED else 0
    for node in range(len(level) - 1):
        sound &= (level[node, WORD] < size) & (values[node, LOGPROB] <= 0)
    return entries if sound else -1


@inline
def hash_of(begin: int, word: int) -> Any:
    """Its top half picks a slot. An entry is the low half's upper bits, over the row's offset plus one."""
    mixed = (np.int64(begin) << 32 | word) * GOLDEN
    return (mixed ^ (mixed >> 32) & 0xFFFFFFFF) * GOLDEN


@kernel
def _index(contexts: np.ndarray, level: np.ndarray, index: np.ndarray, bits: int) -> None:
    slots, entries, waiting = np.zeros(32, np.int64), np.zeros(32, np.uint32), 0  # Entries wait for their slots.
    for context in range(len(contexts)):
        last = context + 1 == len(contexts)  # Here the queue is emptied.
        begin = np.int64(contexts[context, CHILD])
        span = 32 if last else np.int64(contexts[context + 1, CHILD]) - begin
        for offset in range(span if span > SCANNED else 0):
            waiting = (waiting + 1) & 31
            if entries[waiting]:
                slot = slots[waiting]
                while index[slot]:
                    slot = slot + 1 if slot + 1 < len(index) else 0
                index[slot] = entries[waiting]
            if not last:
                mixed = hash_of(begin, level[begin + offset, WORD])
                slots[waiting], entries[waiting] = bucket(mixed, len(index)), mixed >> bits << bits | offset + 1
                prefetch(address_of(index) + 4 * slots[waiting])


@inline
def children(layout: np.ndarray, depth: int, node: int) -> Any:
    """The range of a row's continuations, within the next table whatever the file holds."""
    rows = uints_at(layout[depth, ROWS])
    end = min(np.int64(rows[4 * node + 4 + CHILD]), layout[depth + 1, COUNT])
    return min(np.int64(rows[4 * node + CHILD]), end), end


@inline
def fetch_slot(layout: np.ndarray, depth: int, begin: int, word: int) -> None:
    """Readies the cache for `fetch_rows`."""
    prefetch(layout[depth, INDEX] + 4 * bucket(hash_of(begin, word), layout[depth, SLOTS]))


@inline
def fetch_rows(layout: np.ndarray, depth: int, begin: int, end: int, word: int) -> None:
    """Readies the cache for `find`: the rows of a short range, or the row that one of the first slots hints at."""
    slots, bits, size = layout[depth, SLOTS], layout[depth, BITS], 4 * layout[depth, WIDTH]
    if end - begin > SCANNED and slots:
        mixed, offset = hash_of(begin, word), 1 << 32
        for probe in range(4):
            entry = uints_at(layout[depth, INDEX])[min(bucket(mixed, slots) + probe, slots - 1)]
            offset = min(offset, entry ^ (mixed & 0xFFFFFFFF) >> bits << bits)
        begin += offset - 1 if offset >> bits == 0 else 0
        end = begin + 1
    prefetch(layout[depth, ROWS] + size * begin)
    prefetch(layout[depth, ROWS] + size * (begin + end) // 2)
    prefetch(layout[depth, ROWS] + size * end + 12)


@inline
def find(layout: np.ndarray, depth: int, begin: int, end: int, word: int) -> Any:
    """The row of table `depth`, from `begin` up to `end`, that holds `word`; or -1."""
    rows, width, found = uints_at(layout[depth, ROWS]), layout[depth, WIDTH], -1
    if end - begin <= SCANNED:
        for node in range(begin, end):
            found = node if rows[node * width] == word else found
    else:
        index, slots, bits = uints_at(layout[depth, INDEX]), layout[depth, SLOTS], layout[depth, BITS]
        mixed = hash_of(begin, word)
        slot = bucket(mixed, slots)
        for _ in range(slots):
            offset = np.int64(index[slot]) ^ (mixed & 0xFFFFFFFF) >> bits << bits
            if not index[slot]:
                break
            if 0 < offset <= end - begin and rows[(begin + offset - 1) * width] == word:
                found = begin + offset - 1
                break
            slot = slot + 1 if slot + 1 < slots else 0
    return found
