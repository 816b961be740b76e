"""Writes a trie as a strict ARPA file: tabs between fields, and a back-off on every line below the top order."""

import gzip
from typing import Any, BinaryIO

import numpy as np

from nextword.ngram import arpa_names
from nextword.ngram.lookup import spell
from nextword.ngram.machine import address_of, bytes_at, inline, kernel, load8, store8
from nextword.ngram.trie import BACKOFF, LOGPROB, Trie, floats
from nextword.text.tokens import END, Tokeniser
from nextword.threads import stream_threads

_BLOCK = 1 << 14
_ZERO = -99.0  # ARPA's stand-in for the logarithm of zero.


def write_arpa(trie: Trie, tokeniser: Tokeniser, file: BinaryIO, gzipped: bool, threads: int, note: str | None) -> None:
    """`note` becomes a comment."""
    names = [*arpa_names.names_of(tokeniser), arpa_names.START]
    spellings = np.frombuffer(b"".join(names) + bytes(8), np.uint8)
    offsets = np.cumsum([0, *map(len, names)])
    counts = [trie.size + 1, *trie.counts[1:]]
    if trie.order == 1:  # KenLM reads no model below order 2.
        counts.append(0)
    header = arpa_names.comment_for(tokeniser) + (f"# {note}\n" if note else "").encode() + b"\\data\\\n"
    jobs: list[bytes | tuple[int, int]] = [header + b"".join(b"ngram %d=%d\n" % each for each in enumerate(counts, 1))]
    for n, count in enumerate(counts, 1):
        jobs += [b"\n\\%d-grams:\n" % n, *((n, first) for first in range(0, count - (n == 1), _BLOCK))]
    jobs.append(b"\n\\end\\\n")

    def lines(n: int, first: int) -> np.ndarray:
        level, stop = trie.levels[n - 1], min(first + _BLOCK, trie.counts[n - 1])
        ngrams, logprobs = spell(trie, n, first, stop)[0], floats(level, LOGPROB)[first:stop].copy()
        backoffs = floats(level, BACKOFF)[first:stop].copy() if n < trie.order else np.zeros(stop - first, np.float32)
        if n > 1:
            ngrams[ngrams[:, 0] == END, 0] = trie.size
        elif first == 0:  # Row 0 is two symbols.
            ngrams, logprobs = np.insert(ngrams, 0, trie.size, 0), np.insert(logprobs, 0, _ZERO)
            backoffs = np.insert(backoffs, 1, 0)
        return _format(ngrams, logprobs, backoffs, n < len(counts), spellings, offsets)

    def render(job: bytes | tuple[int, int]) -> Any:
        data = job if isinstance(job, bytes) else lines(*job).data
        return gzip.compress(data, 2, mtime=0) if gzipped else data

    file.writelines(stream_threads(render, jobs, threads))


@inline
def _put_number(at: int, value: float) -> Any:
    """Writes up to seven decimals, which is all that a float32 logarithm has, and gives the next address."""
    scaled = np.int64(min(abs(np.float64(value)), 999.0) * 1e7 + 0.5) if value > -np.inf else np.int64(-_ZERO * 1e7)
    out = bytes_at(at)
    out[0] = 45
    size = np.int64(value < 0 and scaled > 0)
    if scaled >= 10**8:
        if scaled >= 10**9:
            out[size] = 48 + scaled // 10**9
            size += 1
        out[size] = 48 + scaled // 10**8 % 10
        size += 1
    # Eight digits at once: split into halves, quarters and single bytes.
    rest = np.uint64(scaled) % np.uint64(10**8)
    halves = np.int64(rest // np.uint64(10_000) | rest % np.uint64(10_000) << np.uint64(32))
    high = (halves * 10_486 >> 20) & 0x7F0000007F
    quarters = (halves - 100 * high) << 16 | high
    high = (quarters * 103 >> 10) & 0x000F000F000F000F
    digits = (quarters - 10 * high) << 8 | high
    out[size] = 48 + (digits & 0xFF)
    store8(at + size + 1, (digits | 0x3030303030303030) & ~0xFF | 46)
    size += 9
    while out[size - 1] == 48:
        size -= 1
    return at + size - (out[size - 1] == 46)


@kernel
def _format(
    ngrams: np.ndarray,
    logprobs: np.ndarray,
    backoffs: np.ndarray,
    with_backoffs: bool,
    spellings: np.ndarray,
    offsets: np.ndarray,
) -> Any:
    size = 32 * len(ngrams) + 16
    for word in ngrams.ravel():
        if not 0 <= word < len(offsets) - 1:
            raise IndexError("A token id is outside the vocabulary.")
        size += offsets[word + 1] - offsets[word] + 1
    text = np.empty(size, np.uint8)
    at, spelled = address_of(text), address_of(spellings)
    for row in range(len(ngrams)):
        at = _put_number(at, logprobs[row])
        for column in range(ngrams.shape[1]):
            bytes_at(at)[0] = 32 if column else 9
            start = offsets[ngrams[row, column]]
            length = offsets[ngrams[row, column] + 1] - start
            store8(at + 1, load8(spelled + start))
            for offset in range(8, length, 8):
                store8(at + 1 + offset, load8(spelled + start + offset))
            at += 1 + length
        if with_backoffs:
            bytes_at(at)[0] = 9
            at = _put_number(at + 1, backoffs[row])
        bytes_at(at)[0] = 10
        at += 1
    return text[: at - address_of(text)]
