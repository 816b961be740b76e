"""The gated recurrent unit (Cho et al. 2014), with the reset gate applied after the product."""

import torch
from torch import Tensor

from nextword.nets.base import Tensors
from nextword.nets.family import FamilyDefaults
from nextword.nets.recurrence import FusedRecurrence


class GRU(FusedRecurrence):
    gates = 3

    def cell(self, x: Tensor, state: Tensors) -> Tensors:
        """h(t) = (1 - z) n + z h(t-1), where n = tanh(W_e e(t) + r W_h h(t-1))."""
        (h,) = state
        input_r, input_z, input_n = self.from_input(x).chunk(3, -1)
        state_r, state_z, state_n = self.from_state(h).chunk(3, -1)
        r, z = torch.sigmoid(input_r + state_r), torch.sigmoid(input_z + state_z)
        n = torch.tanh(input_n + r * state_n)
        return (n + z * (h - n),)

    def sequence(self, x: Tensor, state: Tensors) -> tuple[Tensor, Tensors]:
        output, h = torch.gru(x, state[0].unsqueeze(0), *self.kernel_arguments())
        return output, (h.squeeze(0),)


FAMILY = GRU
DEFAULTS = FamilyDefaults(learning_rate=0.004, translator_learning_rate=0.003)
