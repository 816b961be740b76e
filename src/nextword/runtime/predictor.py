"""A net behind the three operations. `on_cpu.py` and `on_device.py` supply the engine, whose arrays stay its own."""

import itertools
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from nextword.runtime.joining import Filler, join_tensors
from nextword.search.protocol import Predictor, shifted_right, source_width
from nextword.storage.net_config import NetConfig
from nextword.storage.state import StateLayout
from nextword.text.tokens import START, Floats, Ids, pad, split_ids
from nextword.threads import map_threads, stop_if_abandoned, stream_threads

_FEW_TOKENS = 128  # So few do not repay a second thread.


class NetState(NamedTuple):
    parts: Sequence[Any]  # A row for each branch.
    memory: Sequence[Any]  # A row for each group.
    groups: int

    @property
    def rows_per_group(self) -> int:
        return len(self.parts[0]) // self.groups


class NetPredictor(Predictor):
    batch_tokens: ClassVar[int]
    stretch: ClassVar[int]  # A longer text goes through the net in stretches, with the state carried over.
    logits: ClassVar[int]  # Computed at once.

    def __init__(self, config: NetConfig, layout: StateLayout, full: Filler, threads: int) -> None:
        """`full` makes one of the engine's arrays, as `numpy.full` does."""
        self.size, self.translates = config.vocabulary, bool(config.source_vocabulary)
        self.layout, self.full, self.threads = layout, full, threads

    @abstractmethod
    def _encode(self, source: Ids, lengths: Ids) -> Sequence[Any]:
        """The state's parts and then the memory's, from [B, S] and [B]."""

    @abstractmethod
    def _forward(self, state: NetState, tokens: Ids) -> tuple[Any, Sequence[Any]]:
        """h for [B, T], and the state's parts after it."""

    @abstractmethod
    def _output(self, hidden: Any, targets: Ids) -> Floats:
        """The head's score for each target, from [N, E] and [N, 1] to [N]."""

    @abstractmethod
    def _take(self, arrays: Sequence[Any], rows: Ids) -> list[Any]: ...

    @abstractmethod
    def _side_by_side(self, arrays: list[Any]) -> Any: ...

    @abstractmethod
    def on_host(self, array: Any) -> Floats: ...

    @abstractmethod
    def whole_step(self, state: NetState, tokens: Ids) -> tuple[Floats, Floats, NetState]:
        """A step's log-probabilities [B, V], the h [B, H] that they came from, and the next state."""

    def _begin(self, sources: Sequence[Ids]) -> NetState:
        """The state before any token, with a row for each source."""
        rows, declared = len(sources), self.layout.state
        if not self.translates:
            zeros = [self.full(each.shape(rows, each.initial_length), 0, each.dtype) for each in declared]
            return NetState(zeros, (), rows)
        states = []  # Each source is read at the width that it has alone, so that its neighbours change nothing.
        for width, group in itertools.groupby(sources, lambda source: source_width(len(source))):
            stop_if_abandoned()
            run = list(group)
            tensors = self._encode(pad(run, width), np.array([len(source) for source in run], np.int64))
            states.append(NetState(tensors[: len(declared)], tensors[len(declared) :], len(run)))
        return self.join(states)

    def read(self, state: NetState, tokens: Ids) -> Iterator[tuple[Ids, Any, NetState]]:
        """Each stretch of [B, T], its h, and the state after it."""
        for start in range(0, tokens.shape[1], self.stretch):
            stop_if_abandoned()
            stretch = np.ascontiguousarray(tokens[:, start : start + self.stretch], np.int64)
            hidden, parts = self._forward(state, stretch)
            state = state._replace(parts=parts)
            yield stretch, hidden, state

    def _logprobs(self, hidden: Any, targets: Ids) -> Floats:
        rows, targets = max(32, self.logits // self.size), targets.astype(np.int64)[:, None]
        logprobs = []
        for start in range(0, len(hidden), rows):
            stop_if_abandoned()
            logprobs.append(self._output(hidden[start : start + rows], targets[start : start + rows]))
        return np.concatenate(logprobs)

    def start(self, sources: Sequence[Ids], history: Ids) -> NetState:
        if len(sources) > 1 and not self.translates:  # Every row is the same, so the history is read once.
            return self.select(self.start(sources[:1], history), np.zeros((len(sources), 1), int))
        state = self._begin(sources)
        if len(history):
            for *_, after in self.read(state, np.tile(history, (state.groups, 1))):
                state = after
        return state

    def select(self, state: NetState, rows: Ids) -> NetState:
        memory = state.memory
        if memory and len(rows) != state.groups:
            memory = self._take(memory, rows[:, 0] // state.rows_per_group)
        return NetState(self._take(state.parts, rows.ravel()), memory, len(rows))

    def join(self, states: Sequence[NetState]) -> NetState:
        if len(states) == 1:
            return states[0]
        if states[0].memory and len({state.rows_per_group for state in states}) > 1:
            raise ValueError("To be joined, states need the same number of rows in each group.")
        parts = join_tensors([state.parts for state in states], self.layout.state, self.full, pad_start=True)
        memory = join_tensors([state.memory for state in states], self.layout.memory, self.full, pad_start=False)
        return NetState(parts, memory, sum(state.groups for state in states))

    def hidden_states(self, lines: Sequence[Ids], sources: Sequence[Ids]) -> Any:
        """The h that predicts each token of each line, end to end: [tokens, H]."""
        inputs = shifted_right(pad(lines))
        hidden = self._side_by_side([hidden for _, hidden, _ in self.read(self._begin(sources), inputs)])
        mask = np.arange(inputs.shape[1]) < np.array([len(line) for line in lines])[:, None]
        return hidden[mask]

    def score_lines(self, ids: Ids, sources: Sequence[Ids] | None = None) -> Floats:
        lines = split_ids(ids)
        sizes = [max(len(line), len(source)) for line, source in zip(lines, sources or lines)]
        scores: list[Floats] = [np.zeros(0, np.float32)] * len(lines)

        def score(rows: list[int]) -> None:
            if not sources and sizes[rows[0]] > self.batch_tokens:  # It is alone, and its h may not fit in memory.
                scores[rows[0]] = self.score_stream(lines[rows[0]])[0]
                return
            rows.sort(key=lambda row: len(sources[row]) if sources else 0)
            batch = [lines[row] for row in rows]
            hidden = self.hidden_states(batch, [sources[row] for row in rows] if sources else batch)
            logprobs = self._logprobs(hidden, np.concatenate(batch))
            for row, part in zip(rows, np.split(logprobs, np.cumsum([len(line) for line in batch]))):
                scores[row] = part

        tokens_per_thread = 3 * sum(sizes) // (2 * self.threads)  # With room for padding.
        batch_tokens = min(self.batch_tokens, max(_FEW_TOKENS, tokens_per_thread))
        map_threads(score, _length_sorted(sizes, batch_tokens), self.threads)
        return np.concatenate(scores)

    def score_stream(
        self, ids: Ids, carried: Any = None, watch: Callable[[Floats, Ids, Ids], None] | None = None
    ) -> tuple[Floats, Any]:
        """`watch` is shown each stretch in turn: its h [1, T, H], its tokens [1, T] and their targets [T]."""
        state, last = carried or (self._begin([ids]), START)

        def stretches() -> Iterator[tuple[Any, Ids]]:
            nonlocal state
            for index, (tokens, hidden, after) in enumerate(self.read(state, np.append(last, ids[:-1])[None])):
                state, targets = after, ids[index * self.stretch : (index + 1) * self.stretch]
                yield hidden[0], targets
                if watch:
                    watch(self.on_host(hidden), tokens, targets)

        threads = self.threads if len(ids) > self.stretch else 1
        scores = np.concatenate(list(stream_threads(lambda pair: self._logprobs(*pair), stretches(), threads)))
        return scores, (state, ids[-1])


def _length_sorted(lengths: Sequence[int], tokens: int) -> list[list[int]]:
    """Indices in batches of similar length that hold at most `tokens` with their padding, longest first."""
    order = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True)
    batches, start = [], 0
    while start < len(order):
        stop = start + max(1, tokens // lengths[order[start]])
        batches.append(order[start:stop])
        start = stop
    return batches
