"""A neural cache (Grave et al. 2017): what followed a like state in the recent text is likely to follow again."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from nextword.nets.base import Tensors
from nextword.search.protocol import NEVER


@dataclass(frozen=True)
class Cache:
    """Each of the last `tokens` states has the score w = exp(sharpness (its correlation with h - 1)).

    The token that followed it gets the probability share w / (doubt + the sum of w), and the net's distribution
    gets the rest. So a cache that holds nothing like h has little say.
    """

    tokens: int
    sharpness: float
    doubt: float = 1.0
    share: float = 1.0

    def recall(self, hidden: Tensor, tokens: Tensor, keys: Tensor, words: Tensor, width: int) -> Tensors:
        """Probabilities [B, T, M] for followers [B, M], and then the next keys and words.

        `hidden` [B, T, H] is h after each of `tokens`. `keys` [B, N, H] and `words` [B, N] are the same for the
        text before those. M is N + T - 1, and `width` is H.
        """
        queries = F.layer_norm(hidden, (width,)) * width**-0.5
        keys, words = torch.cat([keys, queries], 1), torch.cat([words, tokens], 1)
        distance = _to_the_end(words).unsqueeze(1) - _to_the_end(tokens).unsqueeze(2)
        earlier = (distance >= 1).float()
        outside = (distance < 0).float() + (distance >= self.tokens + 1).float()
        bias = outside * NEVER + (1 - earlier) * math.log(self.doubt)  # A state's match with itself is the doubt.
        weights = torch.softmax((queries * self.sharpness) @ keys.transpose(1, 2) + bias, -1) * (earlier * self.share)
        return weights[:, :, :-1], words[:, 1:], keys[:, -self.tokens :], words[:, -self.tokens :]


def _to_the_end(tokens: Tensor) -> Tensor:
    """[1, T]: how many tokens follow each."""
    ones = torch.ones_like(tokens[:1]).float()
    return ones.sum(1).unsqueeze(1) - ones.cumsum(1)
