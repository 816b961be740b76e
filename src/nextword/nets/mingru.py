"""minGRU (Feng et al. 2024): the gates see the input alone, so a sequence is one parallel scan."""

from typing import Any

import torch
from torch import Tensor

from nextword.nets.base import Tensors, primitive
from nextword.nets.family import FamilyDefaults
from nextword.nets.recurrence import Recurrence


class MinGRU(Recurrence):
    gates = 2

    def terms(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """h(t) = (1 - z) h(t-1) + z n, where z = sigmoid(W_z e(t)) and n = W_n e(t): gives 1 - z and z n."""
        gate, n = self.from_input(x).chunk(2, -1)
        z = torch.sigmoid(gate)
        return 1 - z, z * n

    def cell(self, x: Tensor, state: Tensors) -> Tensors:
        keep, add = self.terms(x)
        return (keep * state[0] + add,)

    def sequence(self, x: Tensor, state: Tensors) -> tuple[Tensor, Tensors]:
        output = linear_scan(*self.terms(x), state[0])
        return output, (output.select(1, -1),)


@primitive
def linear_scan(keep: Tensor, add: Tensor, first: Tensor) -> Tensor:
    """h(t) = keep(t) h(t-1) + add(t) for every t, from two [B, T, H] and h(0) of [B, H]."""
    return _Scan.apply(keep, add, first.to(add.dtype))


def _scan(keep: Tensor, h: Tensor) -> Tensor:
    """Scans `h` in place in log T rounds: join neighbours, scan the half as long, and fill in the rest."""
    if (length := h.size(1)) > 1:
        paired = length - length % 2
        odd = h[:, 1::2].addcmul_(keep[:, 1::2], h[:, :paired:2])
        _scan(keep[:, 1::2] * keep[:, :paired:2], odd)
        h[:, 2::2].addcmul_(keep[:, 2::2], h[:, 1:-1:2])
    return h


class _Scan(torch.autograd.Function):
    """The gradient of a scan is the same scan, run from the end."""

    @staticmethod
    def forward(context: Any, keep: Tensor, add: Tensor, first: Tensor) -> Tensor:
        h = add.clone()
        h[:, 0].addcmul_(keep[:, 0], first)
        context.save_for_backward(keep, _scan(keep, h), first)
        return h

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensors:
        keep, h, first = context.saved_tensors
        total = _scan(keep.roll(-1, 1).flip(1), gradients[0].flip(1)).flip(1)
        return total * torch.cat([first[:, None], h[:, :-1]], 1), total, total[:, 0] * keep[:, 0]


FAMILY = MinGRU
# Without gates that see the state, a wide net soon learns the text by heart.
DEFAULTS = FamilyDefaults(learning_rate=0.003, layers=2, tokens_per_weight=8, width_ceiling=0.3, dropout_scale=1.3)
