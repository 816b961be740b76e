"""A net in PyTorch, on a GPU. Its state stays there, and a step sends the host only what it was asked for."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from nextword.nets import NetConfig, build_net
from nextword.runtime.predictor import NetPredictor, NetState
from nextword.search.protocol import Step
from nextword.text.tokens import END, Floats, Ids, pad

_LOCK = threading.RLock()  # cuDNN's settings are shared by all threads.


@contextmanager
def _in_float32() -> Iterator[None]:
    """By default cuDNN's recurrent kernels round to 10 bits, and scores would differ from a CPU's."""
    with _LOCK, torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


class DevicePredictor(NetPredictor):
    batch_tokens, stretch, logits = 16_384, 512, 1 << 26

    def __init__(self, weights: bytes, config: Mapping[str, Any], device: torch.device) -> None:
        super().__init__(config, threads=1)
        self.net, self.device = build_net(NetConfig(**config)), device
        self.net.load_state_dict(safetensors.torch.load(weights))
        self.net.to(device).eval()

    def _ids(self, ids: Any) -> Tensor:
        return torch.tensor(np.ascontiguousarray(ids), dtype=torch.int64, device=self.device)

    @_in_float32()
    def _begin(self, sources: Sequence[Ids], stepping: bool = False) -> NetState:
        if not self.translates:
            return NetState(self.net.initial_state(len(sources)), (), len(sources))
        lengths = [len(each) for each in sources]
        return NetState(*self.net.encode(self._ids(pad(sources)), self._ids(lengths)), len(sources))

    @_in_float32()
    def _forward(self, state: NetState, tokens: Ids) -> tuple[Tensor, Sequence[Tensor]]:
        return self.net(self._ids(tokens), tuple(state.parts), tuple(state.memory))

    @_in_float32()
    def _output(self, hidden: Tensor, targets: Ids) -> Floats:
        return self.net.logits(hidden).log_softmax(1).gather(1, self._ids(targets))[:, 0].cpu().numpy()

    def _take(self, arrays: Sequence[Tensor], rows: Ids) -> list[Tensor]:
        places = self._ids(rows)
        return [array[places] for array in arrays]

    def _side_by_side(self, arrays: list[Tensor]) -> Tensor:
        return torch.cat(arrays, 1)

    @_in_float32()
    def step(self, state: NetState, tokens: Ids, best: int | None = None) -> Step:
        hidden, parts = self._forward(state, tokens[:, None])
        logprobs, state = self.net.logits(hidden[:, 0]).log_softmax(1), state._replace(parts=parts)
        if best is None:
            every = logprobs.cpu().numpy()
            return Step(every, None, every[:, END], state)
        values, ids = logprobs.topk(min(best, self.size))
        return Step(values.cpu().numpy(), ids.cpu().numpy(), logprobs[:, END].cpu().numpy(), state)
