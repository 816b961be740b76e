"""A net's exported graphs, on ONNX Runtime."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from nextword.runtime.predictor import NetPredictor, NetState
from nextword.runtime.sessions import Sessions
from nextword.search.protocol import Step, narrow, shifted_right
from nextword.storage.net_config import NetConfig
from nextword.storage.state import SHORTLIST_MEMORY, StateLayout
from nextword.text.tokens import Floats, Ids
from nextword.threads import stop_if_abandoned

_LARGE_OUTPUT = 1 << 20  # Weights in an output layer that repays a second thread for one row.


@lru_cache
def _count(value: int) -> Ids:
    return np.array([value], np.int64)


class OnnxPredictor(NetPredictor):
    """With `fast`, a step can only be asked for its best few tokens."""

    batch_tokens, stretch, logits = 1024, 256, 1 << 21

    def __init__(
        self, sessions: Sessions, config: NetConfig, layout: StateLayout, threads: int, fast: bool = False
    ) -> None:
        if fast:
            layout = replace(layout, memory=layout.memory + SHORTLIST_MEMORY)
        super().__init__(config, layout, np.full, threads)
        self.sessions, self.fast = sessions, fast
        self.encode_graph, self.step_graph = ("encode-fast", "step-fast") if fast else ("encode", "step")
        large = self.size * config.embedding > _LARGE_OUTPUT and not self.translates
        self._step_threads = threads if large else 1
        self._state_names = [f"state{index}" for index in range(len(layout.state))]
        self._memory_names = [f"memory{index}" for index in range(len(layout.memory))]
        # For each use of a step, the outputs that it asks for.
        next_state = [f"next{index}" for index in range(len(layout.state))]
        self._for_all = ["logprobs", *next_state]
        self._for_best = ["best_logprobs", "best_tokens", "end", *next_state]
        self._for_cache = ["logprobs", "hidden", *next_state]
        self._for_attention = ["attention", *next_state]

    @cached_property
    def _stepper(self) -> Any:
        return self.sessions.get(self.step_graph, self._step_threads)

    def _encode(self, source: Ids, lengths: Ids) -> list[np.ndarray]:
        return self.sessions.get(self.encode_graph).run(None, {"source": source, "lengths": lengths})

    def _feed(self, state: NetState, tokens: Ids) -> dict[str, np.ndarray]:
        feed = dict(zip(self._state_names, state.parts), tokens=tokens)
        feed.update(zip(self._memory_names, state.memory))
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

    def _run_step(self, outputs: list[str], state: NetState, tokens: Ids, best: int = 1) -> list[np.ndarray]:
        feed = self._feed(state, tokens[:, None])
        feed["best"] = _count(best)
        return self._stepper.run(outputs, feed)

    def step(self, state: NetState, tokens: Ids, best: int | None = None, candidates: Ids | None = None) -> Step:
        if best is not None and candidates is None:
            logprobs, ids, end, *parts = self._run_step(self._for_best, state, tokens, min(best, self.size))
            return Step(logprobs, ids, end, NetState(parts, state.memory, state.groups))
        if self.fast:
            raise ValueError("The fast graphs score a shortlist, so they can only be asked for their best tokens.")
        logprobs, *parts = self._run_step(self._for_all, state, tokens)
        return narrow(logprobs, NetState(parts, state.memory, state.groups), None, candidates)

    def whole_step(self, state: NetState, tokens: Ids) -> tuple[Floats, Floats, NetState]:
        logprobs, hidden, *parts = self._run_step(self._for_cache, state, tokens)
        return logprobs, hidden, NetState(parts, state.memory, state.groups)

    def attention(self, source: Ids, target: Ids) -> Floats | None:
        """[T, S]: the last attention layer's weights as each target token is predicted, averaged over heads."""
        state, rows = self._begin([source]), []
        if not state.memory:
            return None
        for tokens in shifted_right(target[None]).T:
            stop_if_abandoned()
            weights, *parts = self._run_step(self._for_attention, state, tokens)
            state = state._replace(parts=parts)
            rows.append(weights[0, :, 0, : len(source)].mean(0))
        return np.array(rows)
