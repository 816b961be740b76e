"""Attention (Bahdanau et al. 2015; Luong et al. 2015; Vaswani et al. 2017), and the block that follows it."""

import torch
from torch import Tensor, nn

from nextword.nets.base import Dropout
from nextword.storage.net_config import NetConfig
from nextword.storage.state import NEVER, StateTensor

SOURCE_BIAS = StateTensor("source.bias", ("G", 1, 1, "S"), padding=NEVER)  # What `padding_bias` gives.


def declare_keys_and_values(name: str, heads: int, width: int, rows: str, length: str) -> tuple[StateTensor, ...]:
    """The tensors that `attend` reads."""
    keys = StateTensor(f"{name}.keys", (rows, heads, width // heads, length))
    values = StateTensor(f"{name}.values", (rows, heads, length, width // heads))
    return keys, values


def attend(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor, heads: int, width: int) -> Tensor:
    """softmax(Q K + bias) V, from [B, T, E], keys [G, A, E/A, S] and values [G, A, S, E/A].

    Where G is less than B, each run of B/G rows shares its keys, as the branches of a beam do.
    """
    split = queries.reshape(keys.size(0), -1, heads, width // heads).transpose(1, 2)
    weights = torch.softmax(split @ keys + bias, -1)
    return (weights @ values).transpose(1, 2).reshape_as(queries)


def source_mask(source: Tensor, lengths: Tensor) -> Tensor:
    """[B, S]: 1 at a token, 0 at padding."""
    return (torch.ones_like(source).cumsum(1) <= lengths.unsqueeze(1)).float()


def padding_bias(mask: Tensor) -> Tensor:
    """What to add to attention's scores so that padding gets no weight, from [B, S] to [B, 1, 1, S]."""
    return ((1 - mask) * NEVER).unsqueeze(1).unsqueeze(1)


class Attention(nn.Module):
    """A heads, each with its own view of the queries, keys and values."""

    def __init__(self, config: NetConfig) -> None:
        super().__init__()
        self.heads, self.width = config.heads, config.embedding
        self.query = nn.Linear(self.width, self.width, bias=False)
        self.key_value = nn.Linear(self.width, 2 * self.width, bias=False)
        self.output = nn.Linear(self.width, self.width, bias=False)

    def keys_and_values(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """From [B, S, E] to [B, A, E/A, S] and [B, A, S, E/A]. The keys carry the factor 1 / sqrt(E/A)."""
        size = self.width // self.heads
        keys, values = self.key_value(x).unflatten(2, (2 * self.heads, size)).chunk(2, 2)
        return (keys * size**-0.5).permute(0, 2, 3, 1), values.transpose(1, 2)

    def forward(self, x: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
        return self.output(attend(self.query(x), keys, values, bias, self.heads, self.width))


class Block(nn.Module):
    """x + f(norm(x)); in the textbook Transformer, norm(x + f(x))."""

    def __init__(self, config: NetConfig) -> None:
        super().__init__()
        self.norm, self.norm_last = nn.LayerNorm(config.embedding), config.textbook
        self.dropout = Dropout(config.dropout)

    def sublayer_input(self, x: Tensor) -> Tensor:
        return x if self.norm_last else self.norm(x)

    def add_residual(self, x: Tensor, change: Tensor) -> Tensor:
        x = x + self.dropout(change)
        return self.norm(x) if self.norm_last else x


class FeedForward(Block):
    def __init__(self, config: NetConfig, width: int) -> None:
        super().__init__(config)
        self.widen, self.narrow = nn.Linear(config.embedding, width), nn.Linear(width, config.embedding)

    def forward(self, x: Tensor) -> Tensor:
        hidden = torch.relu(self.widen(self.sublayer_input(x)))
        return self.add_residual(x, self.narrow(hidden))


class SourceAttention(Block):
    def __init__(self, config: NetConfig) -> None:
        super().__init__(config)
        self.attention = Attention(config)

    def forward(self, x: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
        return self.add_residual(x, self.attention(self.sublayer_input(x), keys, values, bias))
