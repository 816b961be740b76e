"""What every net shares: tokens in through an embedding, and logits out through one matrix."""

from typing import TypeAlias

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from nextword.storage.net_config import NetConfig

Tensors: TypeAlias = tuple[Tensor, ...]

# Marks a function that the exporter writes as one ONNX operator, without looking inside.
primitive = torch.overrides.wrap_torch_function(lambda *arguments: arguments)


def drop(x: Tensor, rate: float) -> Tensor:
    """Dropout with a mask cut from 64-bit integers: a tenth of the cost of a draw per unit."""
    threshold = round(rate * 256)
    words = torch.empty((x.numel() + 7) // 8, dtype=torch.int64, device=x.device).random_(-(2**63), None)
    draws = words.view(torch.uint8)[: x.numel()].view(x.shape)
    return x * draws.ge_(threshold).to(x.dtype).mul_(256 / (256 - threshold))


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
    """A net maps tokens and a state to the vectors h from which y = softmax(U h + b) predicts what follows.

    State is a tuple of tensors with a row for each sequence. A translator's `encode` also gives a memory,
    with a row for each source; several sequences in a row may share one.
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

    def embed_source(self, source: Tensor) -> Tensor:
        return (self.embedding if self.config.shared_embedding else self.source_embedding)(source)

    def initial_state(self, rows: int) -> Tensors:
        """A language model's state before any text. It is all zeros."""
        raise NotImplementedError

    def encode(self, source: Tensor, lengths: Tensor) -> tuple[Tensors, Tensors]:
        """A translator's first state and its memory, from [B, S] and [B]."""
        raise NotImplementedError

    def forward(self, tokens: Tensor, state: Tensors, memory: Tensors = ()) -> tuple[Tensor, Tensors]:
        """h for every position and the state after the last, from [B, T]."""
        raise NotImplementedError

    def logits(self, hidden: Tensor) -> Tensor:
        return F.linear(hidden, self.output_weight, self.output_bias)

    def zeros(self, *shape: int) -> Tensor:
        return self.output_bias.new_zeros(shape)
