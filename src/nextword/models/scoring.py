"""Token log-probabilities for a chunk of lines, and their sums by line."""

import gc
import math
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat

import numpy as np

from nextword.models.results import Score, Surprisal
from nextword.search.words import WordReader
from nextword.text.spaces import split_words
from nextword.text.tokens import UNKNOWN, Floats, Ids, line_starts


@dataclass
class Scored:
    chunk: bytes  # The lines.
    ids: Ids
    logprobs: Floats
    with_end: bool = True  # Whether the end symbols count.
    words: list[list[Surprisal]] | None = None

    @cached_property
    def starts(self) -> Ids:
        return line_starts(self.ids)

    def _count(self, flags: np.ndarray) -> Ids:
        return np.diff(np.searchsorted(np.flatnonzero(flags), self.starts))

    @cached_property
    def columns(self) -> tuple[Floats, Ids, Ids, Ids]:
        """For each line: log-probability, tokens, unknown tokens, and tokens of probability zero."""
        logprobs = self.logprobs.astype(float)
        if not self.with_end:
            logprobs[self.starts[1:] - 1] = 0
        tokens = np.diff(self.starts) - (not self.with_end)
        totals = np.add.reduceat(logprobs, self.starts[:-1])
        return totals, tokens, self._count(self.ids == UNKNOWN), self._count(logprobs == -math.inf)

    def scores(self) -> list[Score]:
        rows = zip(*(column.tolist() for column in self.columns), self.words or repeat(None))
        if collecting := gc.isenabled():
            gc.disable()  # On millions of lines, its passes over the results cost more than an n-gram model does.
        try:
            return list(map(tuple.__new__, repeat(Score), rows))  # Twice as fast as calling Score.
        finally:
            if collecting:
                gc.enable()

    def add_words(self, reader: WordReader, lines: list[str], breaks: list[Floats] | None) -> None:
        self.words = []
        for index, (line, start, stop) in enumerate(zip(lines, self.starts, self.starts[1:])):
            ids = self.ids[start:stop]
            bits = reader.surprisals(ids, self.logprobs[start:stop], breaks[index] if breaks else None)
            names = (
                split_words(reader.tokeniser.as_read(line))
                if reader.tokeniser.spaced
                else map(reader.tokeniser.label, ids)
            )
            self.words.append(list(map(Surprisal, names, bits)))
