"""Cross-entropy through the output layer, over the whole vocabulary or a sample of it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from nextword.text.tokens import Floats, Ids


class ColumnSampler:
    """Picks the output columns for a step: the batch's targets, and other words by frequency^0.5.

    The others are drawn by priority sampling (Duffield et al. 2007), which gives a fixed number of columns.
    With minus the log of its chance of inclusion added to each logit, a softmax over the columns is best
    served by the same weights as the full one (Bengio and Senecal 2008).
    """

    def __init__(self, counts: Ids, columns: int, tokens: float) -> None:
        self.weights = np.sqrt(counts + 0.1, dtype=np.float32)
        self.absent = np.exp(-tokens * counts / counts.sum()).astype(np.float32)  # From a batch's targets.
        self.columns = columns

    def draw(self, targets: Ids, random: np.random.Generator) -> tuple[Ids, Floats, Ids]:
        """The columns, their corrections, and the targets' places among them."""
        priority = self.weights / (1 - random.random(len(self.weights), np.float32))
        priority[targets] = np.inf
        count = max(self.columns, 256 * (int(np.isinf(priority).sum()) // 256 + 2))
        if count >= len(priority):
            return np.arange(len(priority)), np.zeros_like(priority), targets
        ranked = np.argpartition(priority, -count - 1)[-count - 1 :]
        columns = np.sort(ranked[1:])
        undrawn = np.maximum(0, 1 - self.weights[columns] / priority[ranked[0]])
        return columns, -np.log(1 - undrawn * self.absent[columns]), np.searchsorted(columns, targets)


def cross_entropy(
    hidden: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, shares: Tensor, smoothing: float = 0.0
) -> Tensor:
    """The sum over N rows of share * -log softmax(U h + b)[target], from [N, E], [V, E], [V], [N] and [N].

    Label smoothing shapes the gradient alone, so the value is always the plain cross-entropy.
    """
    return _CrossEntropy.apply(hidden, weight, bias, targets, shares, smoothing)


class _CrossEntropy(torch.autograd.Function):
    """The gradient of the logits is softmax minus the target, so one [N, V] array serves both passes."""

    @staticmethod
    def forward(
        context: Any, hidden: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, shares: Tensor, smoothing: float
    ) -> Tensor:
        error = F.linear(hidden, weight, bias)
        error = torch.softmax(error, 1, dtype=error.dtype)
        right = error.gather(1, targets[:, None]).float()
        if smoothing:
            error.sub_(smoothing / len(weight))
        error.scatter_(1, targets[:, None], (right - (1 - smoothing) - smoothing / len(weight)).to(error.dtype))
        context.save_for_backward(error, hidden, weight, shares)
        return -(right[:, 0].clamp_(min=1e-30).log_() * shares).sum()

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        error, hidden, weight, shares = context.saved_tensors
        shares = (shares * gradients[0])[:, None]
        for_hidden = (error @ weight.to(error.dtype)) * shares
        for_weight = error.T @ (hidden * shares).to(error.dtype)
        for_bias = shares.to(error.dtype).T @ error
        return for_hidden, for_weight, for_bias[0], None, None, None
