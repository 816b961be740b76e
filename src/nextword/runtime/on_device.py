"""A net behind the three operations, on a GPU. Its state stays there; a step sends the host what it was asked for."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from nextword.nets import NetConfig, build_net
from nextword.nets.base import Tensors
from nextword.runtime.predictor import length_sorted
from nextword.search.protocol import Predictor, Step
from nextword.text.tokens import END, Floats, Ids, pad, split_ids

_BATCH_TOKENS, _STRETCH = 16_384, 512
_LOGITS = 1 << 26  # Computed at once.
_LOCK = threading.RLock()  # cuDNN's settings are shared by all threads.


class DeviceState(NamedTuple):
    parts: Tensors  # A row for each branch.
    memory: Tensors  # A row for each group.


@contextmanager
def _in_float32() -> Iterator[None]:
    """By default cuDNN's recurrent kernels round to 10 bits, and scores would differ from a CPU's."""
    with _LOCK, torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


class DevicePredictor(Predictor):
    def __init__(self, weights: bytes, config: Mapping[str, Any], device: torch.device) -> None:
        self.net, self.device, self.size = build_net(NetConfig(**config)), device, config["vocabulary"]
        self.net.load_state_dict(safetensors.torch.load(weights))
        self.net.to(device).eval()

    def _ids(self, ids: Any) -> Tensor:
        return torch.tensor(np.ascontiguousarray(ids), dtype=torch.int64, device=self.device)

    def _begin(self, sources: Sequence[Ids]) -> DeviceState:
        if not self.net.config.source_vocabulary:
            return DeviceState(self.net.initial_state(len(sources)), ())
        return DeviceState(*self.net.encode(self._ids(pad(sources)), self._ids([len(each) for each in sources])))

    def _read(self, state: DeviceState, tokens: Ids) -> tuple[Tensor, DeviceState]:
        """h for [B, T], and the state after it."""
        parts, stretches = state.parts, []
        for stretch in self._ids(tokens).split(_STRETCH, 1):
            hidden, parts = self.net(stretch, parts, state.memory)
            stretches.append(hidden)
        return torch.cat(stretches, 1), state._replace(parts=parts)

    @_in_float32()
    def start(self, sources: Sequence[Ids], history: Ids) -> DeviceState:
        state = self._begin(sources)
        return self._read(state, np.tile(history, (len(sources), 1)))[1] if len(history) else state

    @_in_float32()
    def step(self, state: DeviceState, tokens: Ids, best: int | None = None) -> Step:
        hidden, state = self._read(state, tokens[:, None])
        logprobs = self.net.logits(hidden[:, 0]).log_softmax(1)
        if best is None:
            every = logprobs.cpu().numpy()
            return Step(every, None, every[:, END], state)
        values, ids = logprobs.topk(min(best, self.size))
        return Step(values.cpu().numpy(), ids.cpu().numpy(), logprobs[:, END].cpu().numpy(), state)

    def select(self, state: DeviceState, rows: Ids) -> DeviceState:
        memory, flat = state.memory, self._ids(rows.ravel())
        if memory and len(rows) != len(memory[0]):
            groups = self._ids(rows[:, 0] // (len(state.parts[0]) // len(memory[0])))
            memory = tuple(part[groups] for part in memory)
        return DeviceState(tuple(part[flat] for part in state.parts), memory)

    def _logprobs(self, hidden: Tensor, targets: Ids) -> Floats:
        rows = max(1, _LOGITS // self.size)
        pairs = zip(hidden.split(rows), self._ids(targets[:, None]).split(rows))
        return torch.cat([self.net.logits(h).log_softmax(1).gather(1, ids)[:, 0] for h, ids in pairs]).cpu().numpy()

    @_in_float32()
    def score_lines(self, ids: Ids, sources: Sequence[Ids] | None = None) -> Floats:
        lines = split_ids(ids)
        sources, scores = sources or lines, dict[int, Floats]()
        for rows in length_sorted([max(len(line), len(source)) for line, source in zip(lines, sources)], _BATCH_TOKENS):
            batch = [lines[row] for row in rows]
            lengths = np.array([len(line) for line in batch])
            hidden, _ = self._read(self._begin([sources[row] for row in rows]), np.roll(pad(batch), 1, 1))
            places = self._ids(np.flatnonzero(np.arange(hidden.size(1)) < lengths[:, None]))
            logprobs = self._logprobs(hidden.flatten(0, 1)[places], np.concatenate(batch))
            scores.update(zip(rows, np.split(logprobs, np.cumsum(lengths))))
        return np.concatenate([scores[row] for row in range(len(lines))])

    @_in_float32()
    def score_stream(self, ids: Ids, carried: Any = None) -> tuple[Floats, Any]:
        state, last = carried or (self._begin([ids]), END)
        inputs, scores = np.concatenate([[last], ids[:-1]])[None], []
        for at in range(0, len(ids), _BATCH_TOKENS):
            hidden, state = self._read(state, inputs[:, at : at + _BATCH_TOKENS])
            scores.append(self._logprobs(hidden[0], ids[at : at + _BATCH_TOKENS]))
        return np.concatenate(scores), (state, ids[-1])
