"""The update rule: AdamW, or Muon for the hidden matrices and AdamW for the rest, on one flat vector of weights."""

from collections import defaultdict
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from nextword.nets import Net
from nextword.storage.manifest import Plan

_MAX_GRADIENT_NORM = 1.0
_BETAS = (0.9, 0.98)
_FUSED_CLIPPING = ("cpu", "cuda")  # Devices whose fused AdamW obeys `grad_scale` in every version of PyTorch.


class _Group(NamedTuple):
    """One stretch of each flat vector."""

    weights: Tensor
    gradient: Tensor
    momentum: Tensor
    variance: Tensor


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
        if plan.muon_learning_rate:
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

    def step(self, schedule: float) -> bool:
        """Updates at `schedule` times the peak learning rate. False, with no update, if the gradient is not finite."""
        norm = float(self.gradient.dot(self.gradient)) ** 0.5
        if not norm < float("inf"):
            self.gradient.zero_()
            return False
        clipping = max(1.0, norm / _MAX_GRADIENT_NORM)  # What the gradient is to be divided by.
        vectors = (self.weights, self.gradient, self.momentum, self.variance)
        *matrices, decayed, plain = map(_Group, *(vector.split(self.sizes) for vector in vectors))
        for shape, group in zip(self.shapes, matrices):
            self._muon(group, shape, schedule * self.plan.muon_learning_rate, clipping)
        self._adamw(decayed, self.steps[0], schedule * self.plan.learning_rate, self.plan.weight_decay, clipping)
        self._adamw(plain, self.steps[1], schedule * self.plan.learning_rate, 0.0, clipping)
        self.gradient.zero_()
        return True

    def _muon(self, group: _Group, shape: tuple[int, ...], learning_rate: float, clipping: float) -> None:
        """`shape` is [matrices, rows, columns]."""
        group.momentum.mul_(_BETAS[0]).add_(group.gradient, alpha=1 / clipping)
        nesterov = group.gradient.add_(group.momentum, alpha=_BETAS[0] * clipping)
        update = orthogonalise(nesterov.view(shape).to(self.dtype))
        group.weights.mul_(1 - learning_rate * self.plan.weight_decay / 2)
        group.weights.view(shape).add_(update, alpha=-learning_rate * 0.2 * max(shape[1:]) ** 0.5)

    def _adamw(self, group: _Group, steps: Tensor, learning_rate: float, weight_decay: float, clipping: float) -> None:
        grad_scale = None
        if self.weights.device.type in _FUSED_CLIPPING:  # This saves a pass over the gradient.
            grad_scale = self.weights.new_tensor(clipping)
        else:
            group.gradient.div_(clipping)
        # The functional form: the optimiser classes import the compiler, which takes a second.
        adamw(
            [group.weights], [group.gradient], [group.momentum], [group.variance], [], [steps],
            fused=True, grad_scale=grad_scale, amsgrad=False, maximize=False,
            beta1=_BETAS[0], beta2=_BETAS[1], lr=learning_rate, weight_decay=weight_decay, eps=1e-8,
        )  # fmt: skip
