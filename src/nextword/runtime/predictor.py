"""A net behind the three operations. `on_cpu.py` and `on_device.py` supply the engine, whose arrays stay its own."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from nextword.search.protocol import Predictor
from nextword.storage.net_config import NetConfig
from nextword.text.tokens import END, Floats, Ids, pad, split_ids
from nextword.threads import map_threads, stream_threads

_FEW_TOKENS = 128  # So few do not repay a second thread.


class NetState(NamedTuple):
    parts: Sequence[Any]  # A row for each branch.
    memory: Sequence[Any]  # A row for each group.
    groups: int


class NetPredictor(Predictor):
    batch_tokens: ClassVar[int]
    stretch: ClassVar[int]  # A longer text goes through the net in stretches, with the state carried over.
    logits: ClassVar[int]  # Computed at once.

    def __init__(self, config: NetConfig, threads: int) -> None:
        self.size, self.translates, self.threads = config.vocabulary, bool(config.source_vocabulary), threads

    @abstractmethod
    def _begin(self, sources: Sequence[Ids], stepping: bool = False) -> NetState:
        """The state before any token, with a row for each source."""

    @abstractmethod
    def _forward(self, state: NetState, tokens: Ids) -> tuple[Any, Sequence[Any]]:
        """h for [B, T], and the state's parts after it."""

    @abstractmethod
    def _output(self, hidden: Any, targets: Ids) -> Floats:
        """log softmax(U h + b)[target], from [N, E] and [N, 1] to [N]."""

    @abstractmethod
    def _take(self, arrays: Sequence[Any], rows: Ids) -> list[Any]: ...

    @abstractmethod
    def _side_by_side(self, arrays: list[Any]) -> Any: ...

    @abstractmethod
    def on_host(self, array: Any) -> Floats: ...

    @abstractmethod
    def whole_step(self, state: NetState, tokens: Ids) -> tuple[Floats, Floats, NetState]:
        """A step's log-probabilities [B, V], the h [B, H] that they came from, and the next state."""

    def read(self, state: NetState, tokens: Ids) -> Iterator[tuple[Ids, Any, NetState]]:
        """Each stretch of [B, T], its h, and the state after it."""
        for start in range(0, tokens.shape[1], self.stretch):
            stretch = np.ascontiguousarray(tokens[:, start : start + self.stretch], np.int64)
            hidden, parts = self._forward(state, stretch)
            state = state._replace(parts=parts)
            yield stretch, hidden, state

    def _logprobs(self, hidden: Any, targets: Ids) -> Floats:
        rows, targets = max(32, self.logits // self.size), targets.astype(np.int64)[:, None]
        return np.concatenate(
            [self._output(hidden[at : at + rows], targets[at : at + rows]) for at in range(0, len(hidden), rows)]
        )

    def start(self, sources: Sequence[Ids], history: Ids) -> NetState:
        shared = len(sources) > 1 and not self.translates
        state = self._begin(sources[:1] if shared else sources, stepping=True)
        if len(history):
            for *_, after in self.read(state, np.tile(history, (state.groups, 1))):
                state = after
        return self.select(state, np.zeros((len(sources), 1), int)) if shared else state

    def select(self, state: NetState, rows: Ids) -> NetState:
        memory = state.memory
        if memory and len(rows) != state.groups:
            memory = self._take(memory, rows[:, 0] // (len(state.parts[0]) // state.groups))
        return NetState(self._take(state.parts, rows.ravel()), memory, len(rows))

    def hidden_states(self, lines: Sequence[Ids], sources: Sequence[Ids]) -> Any:
        """The h that predicts each token of each line, end to end: [tokens, H]."""
        inputs = np.roll(pad(lines), 1, 1)  # The last column is all `END`, which also starts a line.
        hidden = self._side_by_side([hidden for _, hidden, _ in self.read(self._begin(sources), inputs)])
        return hidden[np.arange(inputs.shape[1]) < np.array([len(line) for line in lines])[:, None]]

    def score_lines(self, ids: Ids, sources: Sequence[Ids] | None = None) -> Floats:
        lines = split_ids(ids)
        sizes = [max(len(line), len(source)) for line, source in zip(lines, sources or lines)]
        scores: list[Floats] = [np.zeros(0, np.float32)] * len(lines)

        def score(rows: list[int]) -> None:
            rows.sort(key=lambda row: len(sources[row]) if sources else 0)
            batch = [lines[row] for row in rows]
            hidden = self.hidden_states(batch, [sources[row] for row in rows] if sources else batch)
            logprobs = self._logprobs(hidden, np.concatenate(batch))
            for row, part in zip(rows, np.split(logprobs, np.cumsum([len(line) for line in batch]))):
                scores[row] = part

        share = 3 * sum(sizes) // (2 * self.threads)  # With room for padding.
        map_threads(score, _length_sorted(sizes, min(self.batch_tokens, max(_FEW_TOKENS, share))), self.threads)
        return np.concatenate(scores)

    def score_stream(
        self, ids: Ids, carried: Any = None, watch: Callable[[Floats, Ids, Ids], None] | None = None
    ) -> tuple[Floats, Any]:
        """`watch` is shown each stretch in turn: its h [1, T, H], its tokens [1, T] and their targets [T]."""
        state, last = carried or (self._begin([ids]), END)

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
