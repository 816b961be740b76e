"""A neural cache (Grave et al. 2017): what followed a like state in the recent text is likely to follow again."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from nextword.nets.base import Tensors
from nextword.nets.head import SoftmaxHead
from nextword.storage.state import NEVER, StateTensor


@dataclass(frozen=True)
class Cache:
    """The numbers that are fitted on validation, as the model folder records them."""

    tokens: int
    sharpness: float  # θ
    doubt: float = 1.0  # d
    share: float = 1.0  # λ: the most probability that the cache can take from the softmax.


class Recall(NamedTuple):
    weights: Tensor  # [B, T, M]: after each token, the probability that the cache gives each follower.
    followers: Tensor  # [B, M]
    later_keys: Tensor
    later_words: Tensor

    def of_targets(self, targets: Tensor) -> Tensor:
        """[B, T]: the probability that the cache gives each target."""
        return (self.weights * (self.followers[:, None] == targets[:, :, None])).sum(2)


@dataclass(frozen=True)
class CacheHead:
    """A head on top of the softmax. Each recent state has the score w = exp(θ (its correlation with h - 1)).

    The token that followed it gets the probability λ w / (d + the sum of w), and the softmax gets the rest.
    So a cache that holds nothing like h has little say.
    """

    softmax: SoftmaxHead
    cache: Cache

    def declare_state(self) -> tuple[StateTensor, ...]:
        """The last N vectors h, normalised, and the token that was read to make each."""
        keys = StateTensor("cache.keys", ("B", "N", self.softmax.width))
        return keys, StateTensor("cache.words", ("B", "N"), "int64", padding=-1)

    def recall(self, hidden: Tensor, tokens: Tensor, state: Tensors) -> Recall:
        """`hidden` [B, T, H] is h after each of `tokens` [B, T]. There are M = N + T - 1 followers."""
        cache, width = self.cache, self.softmax.width
        queries = F.layer_norm(hidden, (width,)) * width**-0.5
        keys, words = torch.cat([state[0], queries], 1), torch.cat([state[1], tokens], 1)
        distance = _places_left(words).unsqueeze(1) - _places_left(tokens).unsqueeze(2)
        earlier = (distance >= 1).float()
        masked = (distance < 0).float() + (distance >= cache.tokens + 1).float() + (words < 0).float().unsqueeze(1)
        bias = masked * NEVER + (1 - earlier) * math.log(cache.doubt)  # A state's match with itself is the doubt.
        weights = torch.softmax((queries * cache.sharpness) @ keys.transpose(1, 2) + bias, -1)
        weights = weights * (earlier * cache.share)
        return Recall(weights[:, :, :-1], words[:, 1:], keys[:, -cache.tokens :], words[:, -cache.tokens :])


def _places_left(tokens: Tensor) -> Tensor:
    """[1, T]: how many tokens follow each."""
    places = torch.ones_like(tokens[:1]).float().cumsum(1)
    return places[:, -1:] - places
