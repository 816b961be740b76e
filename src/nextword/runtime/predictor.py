"""An exported net behind the three operations, on ONNX Runtime."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from nextword import limits
from nextword.parallel import map_threads, stream_threads
from nextword.runtime.sessions import Sessions
from nextword.search.protocol import Predictor, Step, source_width
from nextword.text.tokens import END, Floats, Ids, pad, split_ids

_NEVER = -1e9
_BATCH_TOKENS, _FEW_TOKENS = 1024, 128  # So few do not repay a second thread.
_STRETCH = 256  # A longer text goes through the net in stretches, with the state carried over.
_LOGITS = 1 << 21  # Logits computed at once.
_LARGE_OUTPUT = 1 << 20  # Weights in an output layer that repays a second thread for one row.
_STATE_NAMES = [f"state{index}" for index in range(2 * limits.LAYERS + 1)]


@lru_cache
def _count(value: int) -> Ids:
    return np.array([value], np.int64)


class NetState(NamedTuple):
    parts: list[np.ndarray]  # A row for each branch.
    memory: dict[str, np.ndarray]  # A row for each group.
    groups: int


class NetPredictor(Predictor):
    """With `fast`, a step can only be asked for its best few tokens."""

    def __init__(self, sessions: Sessions, config: Mapping[str, Any], threads: int, fast: bool = False) -> None:
        self.encode_graph, self.step_graph = ("encode-fast", "step-fast") if fast else ("encode", "step")
        self.sessions, self.threads = sessions, threads
        self.size, self.translates = config["vocabulary"], bool(config["source_vocabulary"])
        large = self.size * config["embedding"] > _LARGE_OUTPUT and not self.translates
        self._state_inputs: list[Any] | None = None
        self._step_threads = threads if large else 1

    @cached_property
    def _stepper(self) -> Any:
        return self.sessions.get(self.step_graph, self._step_threads)

    def _begin(self, sources: Sequence[Ids], session: Any) -> NetState:
        if self._state_inputs is None:  # Whichever graph is in use tells the state's shapes.
            self._state_inputs = [each for each in session.get_inputs() if each.name.startswith("state")]
        inputs = self._state_inputs
        if not self.translates:
            parts = []
            for each in inputs:  # All zeros. A free axis starts empty, or with the one position before any text.
                counts = each.type == "tensor(int64)"
                shape = [size if isinstance(size, int) else int(counts) for size in each.shape[1:]]
                parts.append(np.zeros((len(sources), *shape), np.int64 if counts else np.float32))
            return NetState(parts, {}, len(sources))
        outputs = self._encode(sources)
        memory = {f"memory{index}": part for index, part in enumerate(outputs[len(inputs) :])}
        return NetState(outputs[: len(inputs)], memory, len(sources))

    def _encode(self, sources: Sequence[Ids]) -> list[np.ndarray]:
        """Each source is read at the width that it has alone, so that its neighbours change nothing."""
        encoder, runs = self.sessions.get(self.encode_graph), []
        for width, group in itertools.groupby(sources, lambda source: source_width(len(source))):
            run = list(group)
            lengths = np.array([len(source) for source in run], np.int64)
            runs.append(encoder.run(None, {"source": pad(run, width), "lengths": lengths}))
        return [_joined(parts) for parts in zip(*runs)]

    def _feed(self, state: NetState, tokens: Ids) -> dict[str, np.ndarray]:
        return dict(zip(_STATE_NAMES, state.parts), tokens=tokens, **state.memory)

    def _read(self, state: NetState, tokens: Ids) -> Iterator[tuple[Floats, NetState]]:
        """h for each stretch of [B, T], and the state after it."""
        for start in range(0, tokens.shape[1], _STRETCH):
            stretch = np.ascontiguousarray(tokens[:, start : start + _STRETCH], np.int64)
            hidden, *parts = self.sessions.get("sequence").run(None, self._feed(state, stretch))
            state = state._replace(parts=parts)
            yield hidden, state

    def start(self, sources: Sequence[Ids], history: Ids) -> NetState:
        shared = len(sources) > 1 and not self.translates
        state = self._begin(sources[:1] if shared else sources, self._stepper)
        if len(history):
            for _, after in self._read(state, np.tile(history, (state.groups, 1))):
                state = after
        return self.select(state, np.zeros((len(sources), 1), int)) if shared else state

    @cached_property
    def _asked(self) -> dict[str, list[str]]:
        """For each use of a step, the outputs that it asks for. The next state comes last."""
        state = [each.name for each in self._stepper.get_outputs() if each.name.startswith("next")]
        return {
            "all": ["logprobs", *state],
            "best": ["best_logprobs", "best_tokens", "end", *state],
            "attention": ["attention", *state],
        }

    def step(self, state: NetState, tokens: Ids, best: int | None = None) -> Step:
        feed = self._feed(state, tokens[:, None])
        feed["best"] = _count(min(best or 1, self.size))
        if best is None:
            logprobs, *parts = self._stepper.run(self._asked["all"], feed)
            return Step(logprobs, None, logprobs[:, END], NetState(parts, state.memory, state.groups))
        logprobs, ids, end, *parts = self._stepper.run(self._asked["best"], feed)
        return Step(logprobs, ids, end, NetState(parts, state.memory, state.groups))

    def select(self, state: NetState, rows: Ids) -> NetState:
        memory = state.memory
        if memory and len(rows) != state.groups:
            groups = rows[:, 0] // (len(state.parts[0]) // state.groups)
            memory = {name: part.take(groups, 0) for name, part in memory.items()}
        flat = rows.ravel()
        return NetState([part.take(flat, 0) for part in state.parts], memory, len(rows))

    def _logprobs(self, hidden: Floats, targets: Ids) -> Floats:
        session, rows = self.sessions.get("output"), max(32, _LOGITS // self.size)
        targets = targets.astype(np.int64)[:, None]
        feeds = (
            {"hidden": hidden[at : at + rows], "targets": targets[at : at + rows]} for at in range(0, len(hidden), rows)
        )
        return np.concatenate([session.run(None, feed)[0][:, 0] for feed in feeds])

    def hidden_states(self, lines: Sequence[Ids], sources: Sequence[Ids]) -> Floats:
        """The h that predicts each token of each line, end to end: [tokens, H]."""
        inputs = np.roll(pad(lines), 1, 1)  # The last column is all `END`, which also starts a line.
        state = self._begin(sources, self.sessions.get("sequence"))
        hidden = np.concatenate([hidden for hidden, _ in self._read(state, inputs)], 1)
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

        tokens = min(_BATCH_TOKENS, max(_FEW_TOKENS, 3 * sum(sizes) // (2 * self.threads)))  # With room for padding.
        map_threads(score, length_sorted(sizes, tokens), self.threads)
        return np.concatenate(scores)

    def score_stream(self, ids: Ids, carried: Any = None) -> tuple[Floats, Any]:
        state, last = carried or (self._begin([ids], self.sessions.get("sequence")), END)

        def stretches() -> Iterator[tuple[Floats, Ids]]:
            nonlocal state
            for index, (hidden, after) in enumerate(self._read(state, np.concatenate([[last], ids[:-1]])[None])):
                state = after
                yield hidden[0], ids[index * _STRETCH : (index + 1) * _STRETCH]

        threads = self.threads if len(ids) > _STRETCH else 1
        scores = np.concatenate(list(stream_threads(lambda pair: self._logprobs(*pair), stretches(), threads)))
        return scores, (state, ids[-1])

    def attention(self, source: Ids, target: Ids) -> Floats | None:
        """[T, S]: the last attention layer's weights as each target token is predicted, averaged over heads."""
        state, session, rows = self.start([source], target[:0]), self._stepper, []
        if not state.memory:
            return None
        for token in np.roll(target, 1):
            feed = self._feed(state, np.array([[token]], np.int64)) | {"best": _count(1)}
            weights, *parts = session.run(self._asked["attention"], feed)
            state = state._replace(parts=parts)
            rows.append(weights[0, :, 0, : len(source)].mean(0))
        return np.array(rows)


def _joined(parts: Sequence[np.ndarray]) -> np.ndarray:
    """All the rows, padded to one shape. A bias, which has one long axis, is padded so that it shuts those places."""
    if len(parts) == 1:
        return parts[0]
    shape = [max(sizes) for sizes in zip(*(part.shape[1:] for part in parts))]
    is_bias = len(shape) > 1 and max(shape[:-1]) == 1
    joined, row = np.full((sum(map(len, parts)), *shape), _NEVER if is_bias else 0, parts[0].dtype), 0
    for part in parts:
        joined[slice(row, row := row + len(part)), *map(slice, part.shape[1:])] = part
    return joined


def length_sorted(lengths: Sequence[int], tokens: int) -> list[list[int]]:
    """Indices in batches of similar length that hold at most `tokens` with their padding, longest first."""
    order = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True)
    batches, start = [], 0
    while start < len(order):
        stop = start + max(1, tokens // lengths[order[start]])
        batches.append(order[start:stop])
        start = stop
    return batches
