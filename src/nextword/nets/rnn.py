"""The simple recurrent net (Elman 1990; as a language model, Mikolov et al. 2010)."""

import torch
from torch import Tensor

from nextword.nets.base import Tensors
from nextword.nets.family import FamilyDefaults
from nextword.nets.recurrence import FusedRecurrence, activate


class Elman(FusedRecurrence):
    def cell(self, x: Tensor, state: Tensors) -> Tensors:
        """h(t) = f(W_h h(t-1) + W_e e(t) + b1), where b1 is the sum of the two layers' biases."""
        return (activate(self.from_state(state[0]) + self.from_input(x), self.config.activation),)

    def sequence(self, x: Tensor, state: Tensors) -> tuple[Tensor, Tensors]:
        weights, *settings = self.kernel_arguments()
        if self.config.activation == "tanh":
            output, h = torch.rnn_tanh(x, state[0].unsqueeze(0), weights, *settings)  # type: ignore[call-overload]
            return output, (h.squeeze(0),)
        # The kernel knows only tanh. As sigmoid(a) = (1 + tanh(a / 2)) / 2, run it on u = 2h - 1.
        w_e, w_h, b_e, b_h = weights
        halved = [w_e / 2, w_h / 4, b_e / 2, b_h / 2 + w_h.sum(1) / 4]
        output, u = torch.rnn_tanh(x, 2 * state[0].unsqueeze(0) - 1, halved, *settings)  # type: ignore[call-overload]
        return (output + 1) / 2, ((u.squeeze(0) + 1) / 2,)


FAMILY = Elman
OPTIONS = ["activation"]
DEFAULTS = FamilyDefaults(learning_rate=0.0022, translator_learning_rate=0.002, width_ceiling=0.35)
