"""The output head: from the vector h to the next token's distribution, the targets' scores, and the loss."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F


@dataclass(frozen=True)
class SoftmaxHead:
    """y = softmax(U h + b). The net holds U and b, as U is usually its embedding table.

    Training, validation, export and a GPU all reach y through `Net.head`, so another head replaces it there.
    """

    weight: Tensor  # U: [V, H]
    bias: Tensor  # b: [V]

    @property
    def width(self) -> int:
        return self.weight.size(1)

    def logits(self, hidden: Tensor) -> Tensor:
        return F.linear(hidden, self.weight, self.bias)

    def logprobs(self, hidden: Tensor) -> Tensor:
        """log y, from [..., H] to [..., V]."""
        return self.logits(hidden).float().log_softmax(-1)

    def scores(self, hidden: Tensor, targets: Tensor) -> Tensor:
        """log y[target], from [..., H] and [..., 1] to [..., 1]."""
        return self.logprobs(hidden).gather(-1, targets)

    def loss(self, hidden: Tensor, targets: Tensor, token_weights: Tensor, smoothing: float = 0.0) -> Tensor:
        """The sum over N tokens of weight * -log y[target], from [N, H], [N] and [N].

        Label smoothing shapes the gradient alone, so the value is always the plain cross-entropy.
        """
        return _CrossEntropy.apply(hidden, self.weight, self.bias, targets, token_weights, smoothing)

    def over(self, tokens: Tensor, corrections: Tensor | float = 0.0) -> "SoftmaxHead":
        """The head for a sample or a shortlist of the vocabulary. `corrections` are added to its logits."""
        weight = F.embedding(tokens, self.weight, sparse=self.weight.is_cpu)
        return SoftmaxHead(weight, self.bias.index_select(0, tokens) + corrections)


class _CrossEntropy(torch.autograd.Function):
    """The gradient of the logits is softmax minus the target, so one [N, V] array serves both passes."""

    @staticmethod
    def forward(
        context: Any,
        hidden: Tensor,
        weight: Tensor,
        bias: Tensor,
        targets: Tensor,
        token_weights: Tensor,
        smoothing: float,
    ) -> Tensor:
        error = SoftmaxHead(weight, bias).logits(hidden)
        error = torch.softmax(error, 1, dtype=error.dtype)
        target_probability = error.gather(1, targets[:, None]).float()
        if smoothing:
            error.sub_(smoothing / len(weight))
        target_error = target_probability - (1 - smoothing) - smoothing / len(weight)
        error.scatter_(1, targets[:, None], target_error.to(error.dtype))
        context.save_for_backward(error, hidden, weight, token_weights)
        return -(target_probability[:, 0].clamp_(min=1e-30).log_() * token_weights).sum()

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        error, hidden, weight, token_weights = context.saved_tensors
        token_weights = (token_weights * gradients[0])[:, None]
        hidden_gradient = (error @ weight.to(error.dtype)) * token_weights
        weight_gradient = error.T @ (hidden * token_weights).to(error.dtype)
        bias_gradient = token_weights.to(error.dtype).T @ error
        return hidden_gradient, weight_gradient, bias_gradient[0], None, None, None
