"""Token log-probabilities for a chunk of lines, and their sums by line or by record."""

import gc
import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, repeat
from typing import NamedTuple

import numpy as np

from nextword import limits
from nextword.formats.blocks import Block, LineBlock
from nextword.formats.chunks import count_lines, join_lines
from nextword.models.results import Score, Surprisal
from nextword.search.words import WordReader
from nextword.text.spaces import SPACE, split_words
from nextword.text.tokens import UNKNOWN, Floats, Ids, line_starts


class Passage(NamedTuple):
    """Lines to score. With `firsts`, they are records: each has one score, and none depends on another."""

    chunk: bytes
    firsts: Ids | None = None  # Each record's first line.
    block: Block | LineBlock | None = None  # That they came from.


def passage_of(block: Block | LineBlock, stream: bool, lines_apart: bool) -> Passage:
    """A record's blank lines count only in running text. `lines_apart` makes each plain line a record."""
    if isinstance(block, LineBlock):
        return Passage(block.chunk, np.arange(count_lines(block.chunk)) if stream and lines_apart else None, block)
    lines: list[str] = []
    firsts = []
    for text in block.texts:
        firsts.append(len(lines))
        own = text.split("\n")
        lines += own if stream else [line for line in own if line.strip(SPACE)] or [""]
    return Passage(join_lines(lines, limits.RECORD_BYTES), np.array(firsts), block)


class Columns(NamedTuple):
    """An entry for each line, or for each record."""

    logprob: Floats
    tokens: Ids
    oov: Ids
    zero_probability_tokens: Ids


@dataclass
class Scored:
    chunk: bytes  # The lines.
    ids: Ids
    logprobs: Floats
    firsts: Ids | None = None  # As in a `Passage`.
    block: Block | LineBlock | None = None
    with_end: bool = True  # Whether the end symbols count.
    words: list[list[Surprisal]] | None = None  # For each line.

    @cached_property
    def starts(self) -> Ids:
        """Where each line begins in `ids`, and last where they stop."""
        return line_starts(self.ids)

    @cached_property
    def _first_lines(self) -> Ids:
        """Of each record, and last the number of lines."""
        lines = len(self.starts) - 1
        return np.arange(lines + 1) if self.firsts is None else np.append(self.firsts, lines)

    @cached_property
    def bounds(self) -> Ids:
        """Where each record begins in `ids`, and last where they stop."""
        return self.starts if self.firsts is None else self.starts[self._first_lines]

    def _count(self, flags: np.ndarray) -> Ids:
        return np.diff(np.searchsorted(np.flatnonzero(flags), self.bounds))

    @cached_property
    def columns(self) -> Columns:
        logprobs, tokens = self.logprobs.astype(float), np.diff(self.bounds)
        if not self.with_end:
            logprobs[self.starts[1:] - 1] = 0
            tokens -= np.diff(self._first_lines)
        totals = np.add.reduceat(logprobs, self.bounds[:-1])
        return Columns(totals, tokens, self._count(self.ids == UNKNOWN), self._count(logprobs == -math.inf))

    def scores(self) -> list[Score]:
        words = self.words
        if words and self.firsts is not None:
            words = [[word for line in words[a:b] for word in line] for a, b in pairwise(self._first_lines.tolist())]
        rows = zip(*(column.tolist() for column in self.columns), words or repeat(None))
        if collecting := gc.isenabled():
            gc.disable()  # On millions of lines, its passes over the results cost more than an n-gram model does.
        try:
            return list(map(tuple.__new__, repeat(Score), rows))  # Twice as fast as calling Score.
        finally:
            if collecting:
                gc.enable()

    def add_words(self, reader: WordReader, lines: list[str], breaks: list[Floats] | None) -> None:
        tokeniser, self.words = reader.tokeniser, []
        for index, (line, start, stop) in enumerate(zip(lines, self.starts, self.starts[1:])):
            ids = self.ids[start:stop]
            bits = reader.surprisals(ids, self.logprobs[start:stop], breaks[index] if breaks else None)
            names = split_words(tokeniser.as_read(line)) if tokeniser.spaced else map(tokeniser.label, ids)
            self.words.append(list(map(Surprisal, names, bits)))
