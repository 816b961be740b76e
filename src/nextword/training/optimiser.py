"""The update rule: AdamW, or Muon for the hidden matrices and AdamW for the rest, on one flat vector of weights."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from nextword.nets import Net
from nextword.storage.manifest import Plan

_CLIP, _BETAS = 1.0, (0.9, 0.98)


def orthogonalise(matrices: Tensor) -> Tensor:
    """Brings every singular value of each [rows, columns] near 1, by Newton-Schulz (Jordan et al. 2024)."""
    tall = matrices.size(1) > matrices.size(2)
    x = matrices.mT if tall else matrices
    x = x / (torch.linalg.vector_norm(x, dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.mT if tall else x


class Optimiser:
    """Lays the net's parameters and gradients end to end, so that most of a step is a few large operations."""

    def __init__(self, net: Net, plan: Plan, dtype: torch.dtype) -> None:
        self.plan, self.dtype = plan, dtype
        hidden: dict[tuple[int, ...], list[Tensor]] = defaultdict(list)
        if plan.muon_rate:
            for module in net.modules():
                if isinstance(module, nn.Linear):
                    hidden[tuple(module.weight.shape)].append(module.weight)
        matrices = [matrix for group in hidden.values() for matrix in group]
        others = [each for each in net.parameters() if not any(each is matrix for matrix in matrices)]
        decayed, plain = [each for each in others if each.ndim > 1], [each for each in others if each.ndim == 1]
        parameters = matrices + decayed + plain
        self.weights = torch.cat([each.detach().flatten() for each in parameters])
        self.gradient = torch.zeros_like(self.weights)
        sizes = [each.numel() for each in parameters]
        for each, weights, gradient in zip(parameters, self.weights.split(sizes), self.gradient.split(sizes)):
            each.data, each.grad = weights.view_as(each), gradient.view_as(each)
        self.momentum, self.variance = torch.zeros_like(self.weights), torch.zeros_like(self.weights)
        self.shapes = [(len(group), *shape) for shape, group in hidden.items()]
        groups: list[Any] = [*hidden.values(), decayed, plain]
        self.sizes = [sum(each.numel() for each in group) for group in groups]
        self.steps = self.weights.new_zeros(2)

    def step(self, pace: float) -> bool:
        """Updates the weights at `pace` times the peak rate. False, with no update, if the gradient is not finite."""
        plan = self.plan
        norm = float(self.gradient.dot(self.gradient)) ** 0.5
        if not norm < float("inf"):
            self.gradient.zero_()
            return False
        excess = max(1.0, norm / _CLIP)
        groups = list(zip(*(x.split(self.sizes) for x in (self.weights, self.gradient, self.momentum, self.variance))))
        for shape, (weights, gradient, momentum, _) in zip(self.shapes, groups):
            momentum.mul_(_BETAS[0]).add_(gradient, alpha=1 / excess)
            ahead = gradient.add_(momentum, alpha=_BETAS[0] * excess)
            update = orthogonalise(ahead.view(shape).to(self.dtype))
            rate = pace * plan.muon_rate
            weights.mul_(1 - rate * plan.decay / 2).view(shape).add_(update, alpha=-rate * 0.2 * max(shape[1:]) ** 0.5)
        # The functional form: the optimiser classes import the compiler, which takes a second.
        for (weights, gradient, momentum, variance), steps, decay in zip(groups[-2:], self.steps, (plan.decay, 0.0)):
            adamw(
                [weights], [gradient], [momentum], [variance], [], [steps],
                fused=True, grad_scale=self.weights.new_tensor(excess), amsgrad=False, maximize=False,
                beta1=_BETAS[0], beta2=_BETAS[1], lr=pace * plan.rate, weight_decay=decay, eps=1e-8,
            )  # fmt: skip
        self.gradient.zero_()
        return True
