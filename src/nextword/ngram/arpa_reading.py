"""Reads an ARPA file leniently: any preamble, spacing and order, and missing back-offs or contexts."""

import itertools
import re
import zlib
from collections.abc import Iterator
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from nextword import limits
from nextword.errors import NextwordError, log, plural
from nextword.formats.chunks import count_lines
from nextword.formats.files import TextFile
from nextword.ngram import arpa_names
from nextword.ngram.building import Builder, Entries
from nextword.ngram.lexicon import Lexicon, find_slot, is_space, padded, word_end
from nextword.ngram.machine import address_of, bytes_at, inline, kernel, load8, trailing_zeros
from nextword.ngram.trie import Trie
from nextword.text.conventions import Conventions
from nextword.text.tokens import END, RESERVED, UNKNOWN, Tokeniser
from nextword.text.words import Words
from nextword.threads import stream_threads

_HEADING = re.compile(rb"\\(?:data\\|end\\|(\d+)-grams:)[ \t\r]*\n")
_COUNT = re.compile(rb"\s*ngram\s+(\d+)\s*=\s*(\d+)\s*")
_IRSTLM_KINDS = (b"iARPA", b"qARPA")  # Interpolated, and quantised.
_ABSENT = -100.0  # The log10 probability of a control symbol that the file lacks, as in KenLM.
_PREAMBLE, _DATA, _END = -1, 0, -2
_POWERS = 10.0 ** np.arange(-300, 301)
_FAULTS = {
    1: "is not an entry of a log-probability, {n} and perhaps a back-off",
    2: "has a word that is not among the 1-grams",
}
Piece = tuple[int, int, bytes]  # A section, the number of a line, and whole lines from that one on.


def _pieces(file: TextFile) -> Iterator[Piece]:
    section, number = _PREAMBLE, 1
    for chunk in file.chunks(limits.STREAM_LINE_BYTES):
        start, at = 0, chunk.find(b"\\")
        while at >= 0:
            line = chunk.rfind(b"\n", 0, at) + 1
            if (heading := _HEADING.match(chunk, at)) and not chunk[line:at].strip():
                opens_data = heading[0].startswith(b"\\data")
                if opens_data or section != _PREAMBLE:
                    yield section, number, chunk[start:line]
                    number, start = number + count_lines(chunk[start:line]) + 1, heading.end()
                    section = int(heading[1]) if heading[1] else _DATA if opens_data else _END
                    if section == _END:
                        return
            at = chunk.find(b"\\", chunk.find(b"\n", at))
        yield section, number, chunk[start:]
        number += count_lines(chunk[start:])
        if section == _PREAMBLE and number > 10_000:
            break
    if section == _PREAMBLE:
        raise NextwordError(f"{file} is neither a model folder nor an ARPA file: it has no \\data\\ line.")
    raise NextwordError(f"{file} is cut short: it stops at line {number - 1:,}, with no \\end\\.")


def read_arpa(path: Path, encoding: str, threads: int) -> tuple[Trie, Tokeniser]:
    if path.is_file():
        with open(path, "rb") as opened:
            if opened.read(32).startswith(b"mmap lm "):
                raise NextwordError(f"{path} is a KenLM binary file. Use the ARPA file that it was built from.")
    file = TextFile(path, encoding)
    sections = itertools.groupby(_pieces(file), itemgetter(0))
    tokeniser, counts = _read_header(file, (_lines(next(sections, (0, ()))[1]) for _ in range(2)))
    order = max(n for n, count in counts.items() if count)
    builder = None
    for n, pieces in sections:
        if n != (builder.trie.order + 1 if builder else 1) and not order < n <= max(counts):
            raise NextwordError(
                f"{file}, line {next(pieces)[1] - 1:,}, begins {n}-grams that are out of turn or have no count."
            )
        if builder is None:
            entries = [(number, line.split()) for number, line in _lines(pieces) if line.strip()]
            found, last = len(entries), entries[-1][0] if entries else 0
            tokeniser, lexicon, logprobs, backoffs = _read_unigrams(file, entries, tokeniser)
            builder = Builder(logprobs, backoffs, order, threads)
        else:
            parts = list(stream_threads(partial(_read_entries, file, lexicon, builder), pieces, threads))
            found, last = sum(part[1] for part in parts), parts[-1][2]
            if n <= order:
                builder.add_order([part[0] for part in parts if part[0]])
            del parts
        if found < counts.get(n, 0) or (found and n > order):
            raise NextwordError(
                f"{file} promises {plural(counts.get(n, 0), f'{n}-gram')}, but has {found:,} by line {last:,}."
            )
    if builder is None or tokeniser is None or builder.trie.order < order:
        raise NextwordError(f"{file} is cut short: it has no {builder.trie.order + 1 if builder else 1}-grams.")
    if builder.repeats:
        log.warning(f"{file} repeats {plural(builder.repeats, 'n-gram')}. The first of each is used.")
    return builder.trie, tokeniser


def _lines(pieces: Any) -> Iterator[tuple[int, bytes]]:
    for _, number, text in pieces:
        yield from enumerate(text.split(b"\n")[:-1], number)


def _read_header(
    file: TextFile, sections: Iterator[Iterator[tuple[int, bytes]]]
) -> tuple[Tokeniser | None, dict[int, int]]:
    tokeniser, counts = None, {}
    for number, line in next(sections):
        if (kind := line.strip()) in _IRSTLM_KINDS:
            raise NextwordError(
                f"{file} is IRSTLM's {kind.decode()} format, whose numbers are not those of an ARPA file. "
                "Convert it with IRSTLM: compile-lm --text=yes FILE lm.arpa"
            )
        try:
            tokeniser = tokeniser or arpa_names.tokeniser_in(line)
        except (ValueError, KeyError, TypeError, zlib.error):
            raise NextwordError(f"{file}, line {number:,}, has a damaged tokeniser.") from None
    for number, line in next(sections):
        if found := _COUNT.fullmatch(line):
            counts[int(found[1])] = int(found[2])
        elif line.strip():
            raise NextwordError(f"{file}, line {number:,}, is not a count such as 'ngram 1=5'.")
    if not counts.get(1) or max(counts) > limits.ORDER:
        raise NextwordError(f"{file} must have 1-grams, and an order of at most {limits.ORDER}.")
    return tokeniser, counts


def _read_unigrams(
    file: TextFile, entries: list[tuple[int, list[bytes]]], tokeniser: Tokeniser | None
) -> tuple[Tokeniser, Lexicon, np.ndarray, np.ndarray]:
    """The vocabulary, a lexicon in which the start symbol's id is V, and each word's two values."""
    values: dict[bytes, tuple[float, float]] = {}
    for number, fields in entries:
        try:
            logprob, backoff = map(float, [fields[0], *(fields[2:] or [b"0"])])
            if not (logprob < np.inf and backoff < np.inf):
                raise ValueError
            values.setdefault(fields[1], (min(logprob, 0), backoff))
        except (ValueError, IndexError):
            raise NextwordError(f"{file}, line {number:,}, {_FAULTS[1].format(n='1 word')}.") from None
    unknown = b"<UNK>" if b"<UNK>" in values and arpa_names.UNKNOWN not in values else arpa_names.UNKNOWN
    controls = [arpa_names.END, unknown, arpa_names.START]
    if tokeniser is None:
        tokeniser = Words(
            b"".join([word + b"\n" for word in values if word not in controls]), Conventions(unknown=unknown.decode())
        )
        words = tokeniser.data.split(b"\n")[:-1]
    else:
        words = arpa_names.names_of(tokeniser)[RESERVED:]
    names = [*controls[:2], *words, controls[2]]
    logprobs, backoffs = np.array([values.get(name, (_ABSENT, 0)) for name in names], np.float32).T
    backoffs[END] = backoffs[-1]
    lexicon = Lexicon(b"\n".join([*names, arpa_names.UNKNOWN, b""]), np.append(np.arange(len(names)), UNKNOWN))
    return tokeniser, lexicon, logprobs[:-1], backoffs[:-1]


def _read_entries(file: TextFile, lexicon: Lexicon, builder: Builder, piece: Piece) -> tuple[Entries | None, int, int]:
    """The entries, how many lines had one, and the last line's number."""
    n, number, text = piece
    lines = count_lines(text)
    ngrams, logprobs, backoffs = (
        np.empty((lines, n), np.int32),
        np.empty(lines, np.float32),
        np.empty(lines, np.float32),
    )
    kept, found, line, fault = _parse(
        padded(text), lexicon.slots, lexicon.spellings, builder.trie.size, ngrams, logprobs, backoffs
    )
    if fault:
        raise NextwordError(
            f"{file}, line {number + line:,}, {_FAULTS[fault].format(n=plural(n, 'word'))}. Is it cut short?"
        )
    usable = kept and n == builder.trie.order + 1
    return (
        builder.place(ngrams[:kept], logprobs[:kept], backoffs[:kept]) if usable else None,
        found,
        number + lines - 1,
    )


@inline
def _skip_spaces(at: int) -> Any:
    while bytes_at(at)[0] != 10 and is_space(bytes_at(at)[0]):
        at += 1
    return at


@inline
def _number(at: int) -> Any:
    """The number at an address, or NaN; and the address after it."""
    text, digits, exponent, value = bytes_at(at), 0, 0, 0.0
    place = np.int64(text[0] == 45 or text[0] == 43)
    while 48 <= text[place] <= 57:
        value, digits, place = value * 10 + (text[place] - 48), digits + 1, place + 1
    if text[place] == 46:
        place += 1
        count = 8
        while count == 8:  # Up to eight decimals at once: pairs, then fours, then all.
            eight = load8(at + place) ^ 0x3030303030303030
            others = (eight | eight + 0x0606060606060606) & -0x0F0F0F0F0F0F0F10
            count = trailing_zeros(others) >> 3
            if count:
                eight <<= 64 - 8 * count
                eight = (eight * 10 + (eight >> 8)) & 0x00FF00FF00FF00FF
                eight = (eight * 100 + (eight >> 16)) & 0x0000FFFF0000FFFF
                value = value * _POWERS[300 + count] + ((eight * 10_000 + (eight >> 32)) & 0xFFFFFFFF)
            digits, exponent, place = digits + count, exponent - count, place + count
    if digits and text[place] | 32 == 101:
        sign, power = -1 if text[place + 1] == 45 else 1, 0
        place += 1 + (text[place + 1] == 45 or text[place + 1] == 43)
        while 48 <= text[place] <= 57:
            power, place = min(power * 10 + (text[place] - 48), 1000), place + 1
        exponent += sign * power
    result = value * _POWERS[300 + max(-300, min(300, exponent))] if digits and is_space(text[place]) else np.nan
    if not digits and text[0] == 45 and text[1] | 32 == 105 and text[2] | 32 == 110 and text[3] | 32 == 102:
        result, place = np.inf, word_end(at) - at
    return -result if text[0] == 45 else result, at + place


@kernel
def _parse(
    text: np.ndarray,
    slots: np.ndarray,
    spellings: np.ndarray,
    start_id: int,
    ngrams: np.ndarray,
    logprobs: np.ndarray,
    backoffs: np.ndarray,
) -> Any:
    """Gives the entries kept, the entries seen, the line reached and its fault, if any."""
    at, spelled, kept, found, n = address_of(text), address_of(spellings), 0, 0, ngrams.shape[1]
    for line in range(len(ngrams)):
        at = _skip_spaces(at)
        if bytes_at(at)[0] != 10:
            logprob, at = _number(at)
            reachable = True  # No text has a start symbol after a word, or a word after its end.
            for column in range(n):
                at = _skip_spaces(at)
                if bytes_at(at)[0] == 10 or not logprob < np.inf:
                    return kept, found, line, 1
                end = word_end(at)
                entry = slots[find_slot(slots, spelled, at, end - at), 1]
                if not entry:
                    return kept, found, line, 2
                word, at = entry & 0xFFFFFFFF, end
                reachable &= (word != start_id or column == 0) & (word != END or column == n - 1)
                ngrams[kept, column] = END if word == start_id else word
            at, backoff = _skip_spaces(at), 0.0
            if bytes_at(at)[0] != 10:
                backoff, at = _number(at)
                at = _skip_spaces(at)
                if bytes_at(at)[0] != 10 or not backoff < 1e30:
                    return kept, found, line, 1
            logprobs[kept], backoffs[kept] = min(logprob, 0.0), backoff
            kept, found = kept + reachable, found + 1
        at += 1
    return kept, found, 0, 0
