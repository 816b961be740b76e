"""A net's exported graphs, on ONNX Runtime."""

import itertools
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from nextword import limits
from nextword.runtime.predictor import NetPredictor, NetState
from nextword.runtime.sessions import Sessions
from nextword.search.protocol import NEVER, Step, source_width
from nextword.storage.net_config import NetConfig
from nextword.text.tokens import END, Floats, Ids, pad

_LARGE_OUTPUT = 1 << 20  # Weights in an output layer that repays a second thread for one row.
_STATE_NAMES, _MEMORY_NAMES = ([f"{name}{at}" for at in range(4 * limits.LAYERS)] for name in ("state", "memory"))


@lru_cache
def _count(value: int) -> Ids:
    return np.array([value], np.int64)


class OnnxPredictor(NetPredictor):
    """With `fast`, a step can only be asked for its best few tokens."""

    batch_tokens, stretch, logits = 1024, 256, 1 << 21

    def __init__(self, sessions: Sessions, config: NetConfig, threads: int, fast: bool = False) -> None:
        super().__init__(config, threads)
        self.sessions = sessions
        self.encode_graph, self.step_graph = ("encode-fast", "step-fast") if fast else ("encode", "step")
        large = self.size * config.embedding > _LARGE_OUTPUT and not self.translates
        self._state_inputs: list[Any] | None = None
        self._step_threads = threads if large else 1

    @cached_property
    def _stepper(self) -> Any:
        return self.sessions.get(self.step_graph, self._step_threads)

    def _begin(self, sources: Sequence[Ids], stepping: bool = False) -> NetState:
        if self._state_inputs is None:  # Whichever graph is in use tells the state's shapes.
            session = self._stepper if stepping else self.sessions.get("sequence")
            self._state_inputs = [each for each in session.get_inputs() if each.name.startswith("state")]
        inputs = self._state_inputs
        if not self.translates:
            parts = []
            for each in inputs:  # All zeros. A free axis starts empty, or with the one position before any text.
                counts = each.type == "tensor(int64)"
                shape = [size if isinstance(size, int) else int(counts) for size in each.shape[1:]]
                parts.append(np.zeros((len(sources), *shape), np.int64 if counts else np.float32))
            return NetState(parts, (), len(sources))
        outputs = self._encode(sources)
        return NetState(outputs[: len(inputs)], outputs[len(inputs) :], len(sources))

    def _encode(self, sources: Sequence[Ids]) -> list[np.ndarray]:
        """Each source is read at the width that it has alone, so that its neighbours change nothing."""
        encoder, runs = self.sessions.get(self.encode_graph), []
        for width, group in itertools.groupby(sources, lambda source: source_width(len(source))):
            run = list(group)
            lengths = np.array([len(source) for source in run], np.int64)
            runs.append(encoder.run(None, {"source": pad(run, width), "lengths": lengths}))
        return [_joined(parts) for parts in zip(*runs)]

    def _feed(self, state: NetState, tokens: Ids) -> dict[str, np.ndarray]:
        feed = dict(zip(_STATE_NAMES, state.parts), tokens=tokens)
        feed.update(zip(_MEMORY_NAMES, state.memory))
        return feed

    def _forward(self, state: NetState, tokens: Ids) -> tuple[Floats, list[np.ndarray]]:
        hidden, *parts = self.sessions.get("sequence").run(None, self._feed(state, tokens))
        return hidden, parts

    def _output(self, hidden: Floats, targets: Ids) -> Floats:
        return self.sessions.get("output").run(None, {"hidden": hidden, "targets": targets})[0][:, 0]

    def _take(self, arrays: Sequence[np.ndarray], rows: Ids) -> list[np.ndarray]:
        return [array.take(rows, 0) for array in arrays]

    def _side_by_side(self, arrays: list[Floats]) -> Floats:
        return np.concatenate(arrays, 1)

    def on_host(self, array: Floats) -> Floats:
        return array

    @cached_property
    def _asked(self) -> dict[str, list[str]]:
        """For each use of a step, the outputs that it asks for. The next state comes last."""
        state = [each.name for each in self._stepper.get_outputs() if each.name.startswith("next")]
        return {
            "all": ["logprobs", *state],
            "best": ["best_logprobs", "best_tokens", "end", *state],
            "whole": ["logprobs", "hidden", *state],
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

    def whole_step(self, state: NetState, tokens: Ids) -> tuple[Floats, Floats, NetState]:
        feed = self._feed(state, tokens[:, None]) | {"best": _count(1)}
        logprobs, hidden, *parts = self._stepper.run(self._asked["whole"], feed)
        return logprobs, hidden, NetState(parts, state.memory, state.groups)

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
    joined, row = np.full((sum(map(len, parts)), *shape), NEVER if is_bias else 0, parts[0].dtype), 0
    for part in parts:
        joined[slice(row, row := row + len(part)), *map(slice, part.shape[1:])] = part
    return joined
