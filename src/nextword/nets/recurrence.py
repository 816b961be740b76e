"""A recurrent layer, and the language model that stacks such layers. A family supplies the cell."""

import warnings
from collections.abc import Callable
from typing import ClassVar

import torch
from torch import Tensor, nn

from nextword.nets.base import Dropout, Net, Tensors, drop, primitive
from nextword.storage.net_config import NetConfig
from nextword.storage.state import StateTensor

SKIP_GAIN = 3.0  # A cell's outputs are small beside the embeddings that they are added to.


@primitive
def unroll(cell: Callable[[Tensor, Tensors], Tensors], x: Tensor, *state: Tensor) -> Tensors:
    """A cell's outputs for [B, T, E], and then the parts of its last state."""
    outputs = []
    for token in x.unbind(1):
        state = cell(token, state)
        outputs.append(state[0])
    return torch.stack(outputs, 1), *state


class Recurrence(nn.Module):
    """`cell` is the equation for one token, and all that a family needs. A faster `sequence` must agree with it."""

    gates: ClassVar[int] = 1
    parts: ClassVar[int] = 1  # Tensors in the state.

    def __init__(self, inputs: int, hidden: int, config: NetConfig) -> None:
        super().__init__()
        self.hidden, self.config = hidden, config
        self.from_input = nn.Linear(inputs, self.gates * hidden)
        self.stepwise = False  # Set while every call has T = 1.

    def cell(self, x: Tensor, state: Tensors) -> Tensors:
        """The next state, whose first part is the output, from [B, E] and parts of [B, H]."""
        raise NotImplementedError

    def sequence(self, x: Tensor, state: Tensors) -> tuple[Tensor, Tensors]:
        """Every output and the last state, from [B, T, E]."""
        output, *last = unroll(self.cell, x, *state)
        return output, tuple(last)

    def forward(self, x: Tensor, state: Tensors) -> tuple[Tensor, Tensors]:
        if self.stepwise:
            state = self.cell(x.squeeze(1), state)
            return state[0].unsqueeze(1), state
        if self.from_input.weight.is_cuda:
            return self._sequence_on_cuda(x, state)
        return self.sequence(x, state)

    def _sequence_on_cuda(self, x: Tensor, state: Tensors) -> tuple[Tensor, Tensors]:
        """cuDNN wants one type throughout, and rounds its own products (TF32)."""
        with torch.autocast("cuda", enabled=False), warnings.catch_warnings():
            # It would also like the weights in one block. It copies them, which is cheap.
            warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous")
            return self.sequence(x.float(), tuple(part.float().contiguous() for part in state))


class FusedRecurrence(Recurrence):
    """A layer whose gates see the last output, and which PyTorch and ONNX each have as one operator."""

    def __init__(self, inputs: int, hidden: int, config: NetConfig) -> None:
        super().__init__(inputs, hidden, config)
        self.from_state = nn.Linear(hidden, self.gates * hidden)

    def kernel_arguments(self) -> tuple[list[Tensor], bool, int, float, bool, bool, bool]:
        """The weights, then: with biases, one layer, no dropout, training, one direction, batch first."""
        recurrent: Tensor = self.from_state.weight
        if self.training and self.config.weight_dropout:  # DropConnect (Merity et al. 2018).
            recurrent = drop(recurrent, self.config.weight_dropout)
        weights = [self.from_input.weight, recurrent, self.from_input.bias, self.from_state.bias]
        return weights, True, 1, 0.0, self.training, False, True


class Gain(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return SKIP_GAIN * x


class Stack(nn.Module):
    """L recurrent layers. In the textbook net each reads the one below.

    Otherwise each adds to a running sum of width E, which begins as `skip` times the embedding.
    """

    def __init__(self, layer: type[Recurrence], config: NetConfig, skip: float = 0.0) -> None:
        super().__init__()
        self.config, self.parts, self.skip = config, layer.parts, skip
        embedding, hidden = config.embedding, config.hidden
        widths = [hidden if config.textbook and index else embedding for index in range(config.layers)]
        self.layers = nn.ModuleList(layer(width, hidden, config) for width in widths)
        self.dropout = Dropout(config.dropout)
        if not config.textbook:
            self.norms = nn.ModuleList(nn.LayerNorm(embedding) for _ in widths[1:])
            self.projections = nn.ModuleList(
                Gain() if hidden == embedding else nn.Linear(hidden, embedding, bias=False) for _ in widths
            )

    def declare_state(self) -> tuple[StateTensor, ...]:
        names = [f"layer{layer}.part{part}" for layer in range(self.config.layers) for part in range(self.parts)]
        return tuple(StateTensor(name, ("B", self.config.hidden)) for name in names)

    def forward(self, x: Tensor, state: Tensors) -> tuple[Tensor, Tensors]:
        next_state: Tensors = ()
        for index, layer in enumerate(self.layers):
            residual = index > 0 and not self.config.textbook
            layer_input = self.norms[index - 1](x) if residual else x
            output, layer_state = layer(layer_input, state[index * self.parts : (index + 1) * self.parts])
            next_state += layer_state
            output = self.dropout(output)
            if not self.config.textbook:
                output = self.projections[index](output)
            if residual:
                x = x + output
            elif self.skip:
                x = self.skip * x + output
            else:
                x = output
        return x, next_state


class RecurrentLanguageNet(Net):
    def __init__(self, layer: type[Recurrence], config: NetConfig) -> None:
        super().__init__(config, config.hidden)
        self.stack = Stack(layer, config)

    def declare_state(self) -> tuple[StateTensor, ...]:
        return self.stack.declare_state()

    def forward(self, tokens: Tensor, state: Tensors, memory: Tensors = ()) -> tuple[Tensor, Tensors]:
        return self.stack(self.dropout(self.embedding(tokens)), state)


def activate(x: Tensor, name: str) -> Tensor:
    return torch.tanh(x) if name == "tanh" else torch.sigmoid(x)
