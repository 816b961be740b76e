"""The three operations that every model offers: start a state, step it with a token, and select rows of it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nextword.text.tokens import END, Floats, Ids, pad, split_ids

NOTHING: Ids = np.zeros(0, np.int64)
NEVER = -1e9  # Added to a score before a softmax, this gives a weight of exactly 0.


class Step(NamedTuple):
    logprobs: Floats  # [rows, V]; or [rows, best], likeliest first. The caller may write to it.
    tokens: Ids | None  # [rows, best]: whose those are.
    end: Floats  # [rows]: the end symbol's.
    state: Any


class Predictor(ABC):
    """Given what came before, what comes next? A state holds G groups of K rows: a beam for each source.

    States are never changed in place, so one predictor serves many threads.
    """

    size: int  # V

    @abstractmethod
    def start(self, sources: Sequence[Ids], history: Ids) -> Any:
        """A group of one row for each source, after reading `history`. A language model only counts them."""

    @abstractmethod
    def step(self, state: Any, tokens: Ids, best: int | None = None) -> Step:
        """Reads a token into each row, and gives the log-probabilities of all next tokens or the `best` few."""

    @abstractmethod
    def select(self, state: Any, rows: Ids) -> Any:
        """The state of `rows`, [G, K]. Each new group draws on one old group, and groups keep their order."""

    def score_lines(self, ids: Ids, sources: Sequence[Ids] | None = None) -> Floats:
        """Each token's log-probability, with a fresh state for each line. Families do this in one pass."""
        lines = split_ids(ids)
        targets = pad(lines)
        state, tokens, columns = self.start(sources or lines, NOTHING), np.full(len(lines), END), []
        for following in targets.T:
            step = self.step(state, tokens)
            columns.append(step.logprobs[np.arange(len(lines)), following])
            state, tokens = step.state, np.ascontiguousarray(following)
        return np.concatenate([row[: len(line)] for row, line in zip(np.array(columns).T, lines)])

    def score_stream(self, ids: Ids, carried: Any = None) -> tuple[Floats, Any]:
        """The same for running text. Pass the second result back in to go on from where this stopped."""
        raise NotImplementedError


def source_width(length: int) -> int:
    """What a source is padded to for the encoder. Among sources of one width, each gets the sums that it has alone."""
    step = 4 if length <= 24 else 1 << (length - 1).bit_length() - 2
    return -(-length // step) * step


def narrow(logprobs: Floats, state: Any, best: int | None) -> Step:
    """A `Step` from whole distributions."""
    if best is None:
        return Step(logprobs, None, logprobs[:, END], state)
    tokens = best_columns(logprobs, best)
    return Step(np.take_along_axis(logprobs, tokens, 1), tokens, logprobs[:, END], state)


def best_columns(scores: Floats, count: int) -> Ids:
    """[rows, count]: where each row's largest scores are, largest first."""
    if scores.shape[1] <= max(count, 128):
        return (-scores).argsort(1, kind="stable")[:, :count]
    columns = np.sort(np.argpartition(scores, -count, 1)[:, -count:], 1)
    return np.take_along_axis(columns, (-np.take_along_axis(scores, columns, 1)).argsort(1, kind="stable"), 1)
