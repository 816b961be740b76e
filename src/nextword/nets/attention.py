"""Attention (Bahdanau et al. 2015; Luong et al. 2015; Vaswani et al. 2017), and the block that follows it."""

import torch
from torch import Tensor, nn

from nextword.nets.base import Dropout
from nextword.search.protocol import NEVER
from nextword.storage.net_config import NetConfig


def attend(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor, heads: int, width: int) -> Tensor:
    """softmax(Q K + bias) V, from [B, T, E], keys [G, A, E/A, S] and values [G, A, S, E/A].

    Where G is less than B, each run of B/G rows shares its keys, as the branches of a beam do.
    """
    split = queries.reshape(keys.size(0), -1, heads, width // heads).transpose(1, 2)
    weights = torch.softmax(split @ keys + bias, -1)
    return (weights @ values).transpose(1, 2).reshape_as(queries)


def present(source: Tensor, lengths: Tensor) -> Tensor:
    """[B, S]: 1 at a token, 0 at padding."""
    return (torch.ones_like(source).cumsum(1) <= lengths.unsqueeze(1)).float()


def padding_bias(mask: Tensor) -> Tensor:
    return ((1 - mask) * NEVER).unsqueeze(1).unsqueeze(1)


class Attention(nn.Module):
    """A heads, each with its own view of the queries, keys and values."""

    def __init__(self, config: NetConfig) -> None:
        super().__init__()
        self.heads, self.width = config.heads, config.embedding
        self.query = nn.Linear(self.width, self.width, bias=False)
        self.key_value = nn.Linear(self.width, 2 * self.width, bias=False)
        self.output = nn.Linear(self.width, self.width, bias=False)

    def remember(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The keys and values of [B, S, E]."""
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

    def enter(self, x: Tensor) -> Tensor:
        return x if self.norm_last else self.norm(x)

    def leave(self, x: Tensor, change: Tensor) -> Tensor:
        x = x + self.dropout(change)
        return self.norm(x) if self.norm_last else x


class FeedForward(Block):
    def __init__(self, config: NetConfig, width: int) -> None:
        super().__init__(config)
        self.widen, self.narrow = nn.Linear(config.embedding, width), nn.Linear(width, config.embedding)

    def forward(self, x: Tensor) -> Tensor:
        return self.leave(x, self.narrow(torch.relu(self.widen(self.enter(x)))))


class SourceAttention(Block):
    def __init__(self, config: NetConfig) -> None:
        super().__init__(config)
        self.attention = Attention(config)

    def forward(self, x: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
        return self.leave(x, self.attention(self.enter(x), keys, values, bias))
