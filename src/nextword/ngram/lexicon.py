"""Word ids straight from UTF-8 bytes. It cuts words as `Words` does, with no Python in the loop."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from nextword import limits
from nextword.errors import NextwordError
from nextword.ngram.machine import GOLDEN, address_of, bucket, bytes_at, inline, kernel, load8, trailing_zeros
from nextword.text.conventions import Conventions
from nextword.text.spaces import UNICODE_SPACES, nfc
from nextword.text.tokens import END, RESERVED, UNKNOWN, UNKNOWN_WORD, Ids, commonest
from nextword.text.words import Words

_ONES, _HIGH_BITS = 0x0101010101010101, -0x7F7F7F7F7F7F7F80
_SPACE_CODES = np.array([int.from_bytes(space.encode(), "little") for space in UNICODE_SPACES])


def padded(chunk: bytes) -> np.ndarray:
    """A chunk that ends in LF, with room to read eight bytes at any place in it."""
    return np.frombuffer(chunk + bytes(8), np.uint8)


def _with_ascii_spaces(chunk: bytes) -> bytes:
    """The chunk with plain spaces over the bytes of Unicode's others."""
    if chunk.isascii():
        return chunk
    text = padded(chunk).copy()
    return text[:-8].tobytes() if _blank_out(text, _SPACE_CODES) else chunk


@kernel
def _blank_out(text: np.ndarray, codes: np.ndarray) -> Any:
    """`codes` are characters of two or three bytes, the first byte lowest. Gives how many were found."""
    found, at = 0, 0
    while at < len(text) - 8:
        eight = load8(address_of(text) + at)
        if not eight & _HIGH_BITS:
            at += 8
            continue
        if text[at] == 0xC2 or 0xE1 <= text[at] <= 0xE3:
            size = 2 if text[at] == 0xC2 else 3
            for code in codes:
                if code == eight & (1 << 8 * size) - 1:
                    for offset in range(size):
                        text[at + offset] = 32
                    found += 1
        at += 1
    return found


@inline
def is_space(byte: int) -> Any:
    return byte == 32 or 9 <= byte <= 13


@inline
def word_end(at: int) -> Any:
    """The address of the first space from `at` on, found eight bytes at a time."""
    while True:
        eight = load8(at)
        low = (eight - 33 * _ONES) & ~eight & _HIGH_BITS  # Marks the first byte under 33.
        if low == 0:
            at += 8
        else:
            at += trailing_zeros(low) >> 3
            if is_space(bytes_at(at)[0]):
                return at
            at += 1


@inline
def _eight(at: int, left: int) -> Any:
    return load8(at) & (-1 if left >= 8 else (1 << 8 * left) - 1)


@inline
def find_slot(slots: np.ndarray, spellings: int, start: int, length: int) -> Any:
    """The slot that holds a word, or the free one where it belongs.

    A slot has a word's first eight bytes, its length << 32 | its id, and where the whole word is spelled.
    """
    head = _eight(start, length)
    mixed = (head + length) * GOLDEN
    for offset in range(8, length, 8):
        mixed = ((mixed ^ mixed >> 29) + _eight(start + offset, length - offset)) * GOLDEN
    slot = bucket((mixed ^ mixed >> 29) * GOLDEN, len(slots))
    while slots[slot, 1]:
        if slots[slot, 0] == head and slots[slot, 1] >> 32 == length:
            offset, other = 8, spellings + slots[slot, 2]
            while offset < length and _eight(start + offset, length - offset) == _eight(
                other + offset, length - offset
            ):
                offset += 8
            if offset >= length:
                break
        slot = slot + 1 if slot + 1 < len(slots) else 0
    return slot


@kernel
def _fill(slots: np.ndarray, spellings: np.ndarray, size: int, ids: np.ndarray) -> None:
    at = base = address_of(spellings)
    for token in ids:
        if at >= base + size:
            return
        end = word_end(at)
        slot = find_slot(slots, base, at, end - at)
        if not slots[slot, 1]:
            slots[slot, 0], slots[slot, 1], slots[slot, 2] = _eight(at, end - at), (end - at) << 32 | token, at - base
        at = end + 1


@kernel
def _scan(text: np.ndarray, slots: np.ndarray, spellings: np.ndarray, ids: np.ndarray, misses: np.ndarray) -> Any:
    """Writes the text's ids, and for each word not found its place, start and length. Gives the two counts."""
    at = base = address_of(text)
    stop, spelled, count, missed = base + len(text) - 8, address_of(spellings), 0, 0
    while at < stop:
        byte = bytes_at(at)[0]
        if not is_space(byte):
            end = word_end(at)
            entry = slots[find_slot(slots, spelled, at, end - at), 1]
            ids[count] = entry & 0xFFFFFFFF if entry else UNKNOWN
            if not entry:
                misses[missed, 0], misses[missed, 1], misses[missed, 2] = count, at - base, end - at
                missed += 1
            count += 1
            at, byte = end, bytes_at(end)[0]
        if byte == 10:
            ids[count] = END
            count += 1
        at += 1
    return count, missed


@kernel
def _learn(
    text: np.ndarray,
    misses: np.ndarray,
    slots: np.ndarray,
    spellings: np.ndarray,
    size: int,
    words: int,
    ids: np.ndarray,
) -> Any:
    """Gives the missed words new ids. Returns the new sizes of the spellings and of the vocabulary."""
    for place, start, length in misses:
        at = address_of(text) + start
        slot = find_slot(slots, address_of(spellings), at, length)
        if not slots[slot, 1]:
            slots[slot, 0], slots[slot, 1], slots[slot, 2] = _eight(at, length), np.int64(length) << 32 | words, size
            for offset in range(length):
                spellings[size + offset] = text[start + offset]
            spellings[size + length] = 10
            size, words = size + length + 1, words + 1
        ids[place] = slots[slot, 1] & 0xFFFFFFFF
    return size, words


@kernel
def _not_ascii(text: np.ndarray, misses: np.ndarray) -> Any:
    found = np.zeros(len(misses), np.bool_)
    for index in range(len(misses)):
        for at in range(misses[index, 1], misses[index, 1] + misses[index, 2]):
            found[index] |= text[at] > 127
    return found


class Lexicon:
    """A hash table of words. A lookup compares the whole word, so it is exact."""

    def __init__(self, words: bytes, ids: Ids, more_words: int = 0, more_bytes: int = 0) -> None:
        """`words` has one on each line, and `ids` their ids. There is room for so many more."""
        self.size, self.count = len(words), len(ids)
        self.spellings = np.zeros(2 * (len(words) + more_bytes) + 8, np.uint8)
        self.spellings[: len(words)] = np.frombuffer(words, np.uint8)
        self.slots = np.zeros((3 * (len(ids) + more_words) + 8, 3), np.int64)
        _fill(self.slots, self.spellings, self.size, ids.astype(np.int64))

    @classmethod
    def of(cls, words: Words) -> Self:
        return cls(words.data, np.arange(RESERVED, len(words)))

    @property
    def words(self) -> bytes:
        return self.spellings[: self.size].tobytes()

    def scan(self, text: np.ndarray) -> tuple[Ids, Ids]:
        ids, misses = np.empty(len(text), np.int32), np.empty((len(text) // 2, 3), np.int32)
        count, missed = _scan(text, self.slots, self.spellings, ids, misses)
        return ids[:count], misses[:missed]

    def encode(self, chunk: bytes, words: Words) -> Ids:
        """The same as `words.encode` on the chunk's lines."""
        if words.conventions.unicode_spaces:
            chunk = _with_ascii_spaces(chunk)
        ids, misses = self.scan(text := padded(chunk))
        if len(misses):  # These may yet match by NFC.
            for place, start, length in misses[_not_ascii(text, misses)].tolist():
                ids[place] = words.find(chunk[start : start + length])
        return ids


def read_words(chunks: Iterable[bytes]) -> tuple[list[Ids], list[str]]:
    """The chunks' ids, numbered from 2 as the words first come, and those words. Any kind of space parts them."""
    lexicon, parts = Lexicon(b"", np.arange(0)), []
    for chunk in chunks:
        ids, misses = lexicon.scan(text := padded(_with_ascii_spaces(chunk)))
        letters = int(misses[:, 2].sum()) + len(misses)
        crowded = 2 * (lexicon.count + len(misses)) > len(lexicon.slots)
        if crowded or lexicon.size + letters + 8 > len(lexicon.spellings):
            lexicon = Lexicon(lexicon.words, RESERVED + np.arange(lexicon.count), len(misses), letters)
        lexicon.size, words = _learn(
            text, misses, lexicon.slots, lexicon.spellings, lexicon.size, RESERVED + lexicon.count, ids
        )
        lexicon.count = words - RESERVED
        if words > limits.VOCABULARY:
            raise NextwordError(
                f"The text has over {limits.VOCABULARY:,} distinct words. Give --vocab, or --tokens subword."
            )
        parts.append(ids.copy())
    return parts, lexicon.words.decode().split("\n")[:-1]


def choose_words(
    parts: list[Ids], seen: list[str], size: int | None, min_count: int, conventions: Conventions
) -> Words:
    """The vocabulary that `Words.train` would give, with `parts` renumbered to it in place."""
    counts = np.zeros(RESERVED + len(seen), np.int64)
    for part in parts:
        _tally(part, counts)
    seen, totals = [word if word.isascii() else nfc(word) for word in seen], Counter[str]()
    for word, count in zip(seen, counts[RESERVED:].tolist()):
        totals[word] = totals.get(word, 0) + count
    del totals[UNKNOWN_WORD]
    kept = commonest(totals, size, min_count)
    ids = dict(zip(kept, range(RESERVED, RESERVED + len(kept))))
    renumber = np.array([END, UNKNOWN, *(ids.get(word, UNKNOWN) for word in seen)], np.int32)
    for part in parts:
        part[:] = renumber.take(part)
    return Words.of(kept, conventions)


@kernel
def _tally(ids: np.ndarray, counts: np.ndarray) -> None:
    for token in ids:
        counts[token] += 1
