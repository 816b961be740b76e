"""What every net shares: tokens in through an embedding, a declared state, and an output head."""

from typing import TypeAlias

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from nextword.nets.head import SoftmaxHead
from nextword.storage.net_config import NetConfig
from nextword.storage.state import StateTensor

Tensors: TypeAlias = tuple[Tensor, ...]

# Marks a function that the exporter writes as one ONNX operator, without looking inside.
primitive = torch.overrides.wrap_torch_function(lambda *arguments: arguments)


def drop(x: Tensor, rate: float) -> Tensor:
    """Dropout, at a rate that is rounded to 256ths."""
    threshold = round(rate * 256)
    mask = _random_bytes(x).ge_(threshold)
    return x * mask.to(x.dtype).mul_(256 / (256 - threshold))


def _random_bytes(x: Tensor) -> Tensor:
    """A number from 0 to 255 for each unit. To cut them from 64-bit integers costs a tenth of a draw for each."""
    if x.device.type not in ("cpu", "cuda"):  # Apple's GPU cannot draw all 64 bits in every version of PyTorch.
        return torch.randint(256, x.shape, dtype=torch.int32, device=x.device)
    integers = torch.empty((x.numel() + 7) // 8, dtype=torch.int64, device=x.device).random_(-(2**63), None)
    return integers.view(torch.uint8)[: x.numel()].view(x.shape)


def zero_state(declared: tuple[StateTensor, ...], rows: int, device: torch.device) -> Tensors:
    """The declared tensors as they are before any text."""
    return tuple(
        torch.zeros(each.shape(rows, each.initial_length), dtype=getattr(torch, each.dtype), device=device)
        for each in declared
    )


class Dropout(nn.Module):
    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, x: Tensor) -> Tensor:
        return drop(x, self.rate) if self.training and self.rate else x


class Embedding(nn.Module):
    """e(t), from [B, T] to [B, T, E]."""

    def __init__(self, size: int, config: NetConfig) -> None:
        super().__init__()
        self.scale = config.embedding_scale
        self.weight = nn.Parameter(torch.randn(size, config.embedding) * 0.5 / config.embedding**0.5)

    def forward(self, tokens: Tensor) -> Tensor:
        return F.embedding(tokens, self.weight, sparse=self.weight.is_cpu) * self.scale


class Net(nn.Module):
    """A net maps tokens and a state to the vectors h from which its head predicts what follows.

    State is a tuple of tensors with a row for each sequence. A translator's `encode` also gives a memory,
    with a row for each source; several sequences in a row may share one. A net declares both, and the runtime
    starts, pads and joins them by that declaration alone.
    """

    def __init__(self, config: NetConfig, textbook_width: int) -> None:
        super().__init__()
        self.config = config
        self.embedding = Embedding(config.vocabulary, config)
        if config.source_vocabulary and not config.shared_embedding:
            self.source_embedding = Embedding(config.source_vocabulary, config)
        if config.textbook:
            self.untied = nn.Parameter(torch.randn(config.vocabulary, textbook_width) * 0.02)
        self.output_bias = nn.Parameter(torch.zeros(config.vocabulary))
        self.dropout = Dropout(config.dropout)

    @property
    def output_weight(self) -> Tensor:
        return self.untied if self.config.textbook else self.embedding.weight

    @property
    def head(self) -> SoftmaxHead:
        return SoftmaxHead(self.output_weight, self.output_bias)

    @property
    def device(self) -> torch.device:
        return self.output_bias.device

    def embed_source(self, source: Tensor) -> Tensor:
        return (self.embedding if self.config.shared_embedding else self.source_embedding)(source)

    def declare_state(self) -> tuple[StateTensor, ...]:
        raise NotImplementedError

    def declare_memory(self) -> tuple[StateTensor, ...]:
        return ()

    def initial_state(self, rows: int) -> Tensors:
        """A language model's state before any text."""
        return zero_state(self.declare_state(), rows, self.device)

    def encode(self, source: Tensor, lengths: Tensor) -> tuple[Tensors, Tensors]:
        """A translator's first state and its memory, from [B, S] and [B]."""
        raise NotImplementedError

    def forward(self, tokens: Tensor, state: Tensors, memory: Tensors = ()) -> tuple[Tensor, Tensors]:
        """h for every position and the state after the last, from [B, T]."""
        raise NotImplementedError
