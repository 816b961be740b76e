"""A net in PyTorch, on a GPU. Its state stays there, and a step sends the host only what it was asked for."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from nextword.nets import NetConfig, build_net
from nextword.runtime.predictor import NetPredictor, NetState
from nextword.search.protocol import Step, for_each_row, narrow
from nextword.storage.state import StateLayout
from nextword.text.tokens import END, Floats, Ids

_LOCK = threading.RLock()  # cuDNN's settings are shared by all threads.


@contextmanager
def _in_float32() -> Iterator[None]:
    """By default cuDNN's recurrent kernels round to 10 bits, and scores would differ from a CPU's."""
    with _LOCK, torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


class DevicePredictor(NetPredictor):
    batch_tokens, stretch, logits = 16_384, 512, 1 << 26

    def __init__(self, weights: bytes, config: NetConfig, device: torch.device) -> None:
        with torch.random.fork_rng(devices=[]):  # A new net draws its weights, which must not move the caller's stream.
            self.net, self.device = build_net(config), device
        self.net.load_state_dict(safetensors.torch.load(weights))
        self.net.to(device).eval()
        super().__init__(
            config, StateLayout(self.net.declare_state(), self.net.declare_memory()), self._full, threads=1
        )

    def _full(self, shape: tuple[int, ...], value: float, dtype: str) -> Tensor:
        return torch.full(shape, value, dtype=getattr(torch, dtype), device=self.device)

    def _ids(self, ids: Any) -> Tensor:
        return torch.tensor(np.ascontiguousarray(ids), dtype=torch.int64, device=self.device)

    @_in_float32()
    def _encode(self, source: Ids, lengths: Ids) -> Sequence[Tensor]:
        state, memory = self.net.encode(self._ids(source), self._ids(lengths))
        return *state, *memory

    @_in_float32()
    def _forward(self, state: NetState, tokens: Ids) -> tuple[Tensor, Sequence[Tensor]]:
        return self.net(self._ids(tokens), tuple(state.parts), tuple(state.memory))

    @_in_float32()
    def _output(self, hidden: Tensor, targets: Ids) -> Floats:
        return self.on_host(self.net.head.scores(hidden, self._ids(targets))[:, 0])

    def _take(self, arrays: Sequence[Tensor], rows: Ids) -> list[Tensor]:
        places = self._ids(rows)
        return [array[places] for array in arrays]

    def _side_by_side(self, arrays: list[Tensor]) -> Tensor:
        return torch.cat(arrays, 1)

    def on_host(self, array: Tensor) -> Floats:
        return array.cpu().numpy()

    @_in_float32()
    def _step(self, state: NetState, tokens: Ids) -> tuple[Tensor, Tensor, NetState]:
        hidden, parts = self._forward(state, tokens[:, None])
        return self.net.head.logprobs(hidden[:, 0]), hidden[:, 0], state._replace(parts=parts)

    def whole_step(self, state: NetState, tokens: Ids) -> tuple[Floats, Floats, NetState]:
        logprobs, hidden, state = self._step(state, tokens)
        return self.on_host(logprobs), self.on_host(hidden), state

    def step(self, state: NetState, tokens: Ids, best: int | None = None, candidates: Ids | None = None) -> Step:
        logprobs, _, state = self._step(state, tokens)
        if candidates is not None:
            ids = self._ids(for_each_row(candidates, len(tokens)))
            chosen = logprobs.gather(1, ids)
        elif best is not None:
            chosen, ids = logprobs.topk(min(best, self.size))
        else:
            return narrow(self.on_host(logprobs), state, None)
        return Step(self.on_host(chosen), self.on_host(ids), self.on_host(logprobs[:, END]), state)
