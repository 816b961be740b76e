"""The three operations that every model offers: start a state, step it with a token, and select rows of it.

States can also be joined, so that unlike requests go on as one batch.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nextword.text.tokens import END, START, Floats, Ids, pad, split_ids
from nextword.threads import stop_if_abandoned

NOTHING: Ids = np.zeros(0, np.int64)


class Step(NamedTuple):
    logprobs: Floats  # [rows, V]; or [rows, best], likeliest first; or the candidates'. The caller may write to it.
    tokens: Ids | None  # Whose those are, unless they are every token's.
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
    def step(self, state: Any, tokens: Ids, best: int | None = None, candidates: Ids | None = None) -> Step:
        """Reads a token into each row, and gives the log-probabilities of the next.

        They are those of the `candidates`, [rows, C] or [C] for all rows; or else of the `best` few; or else of all.
        """

    @abstractmethod
    def select(self, state: Any, rows: Ids) -> Any:
        """The state of `rows`, [G, K]. Each new group draws on one old group, and groups keep their order."""

    @abstractmethod
    def join(self, states: Sequence[Any]) -> Any:
        """One state with the groups of all these, in order. K is the same in each; histories and sources may differ."""

    def without_cache(self) -> "Predictor":
        """The model for a search that favours likely tokens, as argmax, a beam and a narrowed sampler do.

        A cache raises the probability of whatever has just been said. Such a search then says it again,
        which raises it further.
        """
        return self

    def score_lines(self, ids: Ids, sources: Sequence[Ids] | None = None) -> Floats:
        """Each token's log-probability, with a fresh state for each line. Families do this in one pass."""
        lines = split_ids(ids)
        targets = pad(lines)
        state, columns = self.start(sources or lines, NOTHING), []
        for tokens, following in zip(np.ascontiguousarray(shifted_right(targets).T), targets.T):
            stop_if_abandoned()
            step = self.step(state, tokens)
            columns.append(step.logprobs[np.arange(len(lines)), following])
            state = step.state
        return np.concatenate([row[: len(line)] for row, line in zip(np.array(columns).T, lines)])

    def score_stream(self, ids: Ids, carried: Any = None) -> tuple[Floats, Any]:
        """The same for running text. Pass the second result back in to go on from where this stopped."""
        raise NotImplementedError


def source_width(length: int) -> int:
    """What a source is padded to for the encoder. Among sources of one width, each gets the sums that it has alone."""
    step = 4 if length <= 24 else 1 << (length - 1).bit_length() - 2
    return -(-length // step) * step


def shifted_right(targets: Ids) -> Ids:
    """The inputs from which targets [B, T] are predicted: the start symbol, then all but the last of them."""
    inputs = np.full(targets.shape, START, np.int64)
    inputs[:, 1:] = targets[:, :-1]
    return inputs


def for_each_row(candidates: Ids, rows: int) -> Ids:
    """[rows, C], from that or from [C]."""
    return np.array(np.broadcast_to(candidates, (rows, candidates.shape[-1])), np.int64, order="C")


def narrow(logprobs: Floats, state: Any, best: int | None, candidates: Ids | None = None) -> Step:
    """A `Step` from whole distributions."""
    if candidates is not None:
        tokens = for_each_row(candidates, len(logprobs))
    elif best is not None:
        tokens = best_columns(logprobs, best)
    else:
        return Step(logprobs, None, logprobs[:, END], state)
    return Step(np.take_along_axis(logprobs, tokens, 1), tokens, logprobs[:, END], state)


def best_columns(scores: Floats, count: int) -> Ids:
    """[rows, count]: where each row's largest scores are, largest first."""
    if scores.shape[1] <= max(count, 128):
        return (-scores).argsort(1, kind="stable")[:, :count]
    columns = np.sort(np.argpartition(scores, -count, 1)[:, -count:], 1)
    return np.take_along_axis(columns, (-np.take_along_axis(scores, columns, 1)).argsort(1, kind="stable"), 1)
