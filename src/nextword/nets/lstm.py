"""Long short-term memory (Hochreiter and Schmidhuber 1997; forget gate by Gers et al. 2000)."""

import torch
from torch import Tensor

from nextword.nets.base import Tensors
from nextword.nets.family import FamilyDefaults
from nextword.nets.recurrence import FusedRecurrence


class LSTM(FusedRecurrence):
    gates, parts = 4, 2

    def cell(self, x: Tensor, state: Tensors) -> Tensors:
        """c(t) = f c(t-1) + i g and h(t) = o tanh c(t), where i, f, g and o each see e(t) and h(t-1)."""
        h, c = state
        i, f, g, o = (self.from_input(x) + self.from_state(h)).chunk(4, -1)
        c = torch.sigmoid(f) * c + torch.sigmoid(i) * torch.tanh(g)
        return torch.sigmoid(o) * torch.tanh(c), c

    def sequence(self, x: Tensor, state: Tensors) -> tuple[Tensor, Tensors]:
        output, h, c = torch.lstm(x, [part.unsqueeze(0) for part in state], *self.kernel_arguments())
        return output, (h.squeeze(0), c.squeeze(0))


FAMILY = LSTM
DEFAULTS = FamilyDefaults(weight_decay_grows=True)
