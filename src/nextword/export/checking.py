"""Example inputs for a net's graphs, and the check that a graph computes what PyTorch does."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nextword.errors import NextwordError
from nextword.nets import Net
from nextword.nets.base import Tensors
from nextword.storage.state import StateTensor

_TOLERANCE = 1e-3
_NUDGE = 1e-5  # About a hundred times float32's rounding.


class Inputs:
    """Tensors by name, with a note of those that were asked for."""

    def __init__(self, examples: dict[str, Tensor]) -> None:
        self.examples = examples
        self.used: dict[str, Tensor] = {}

    def get(self, name: str, example: str | None = None) -> Tensor:
        """`example` names the tensor, where two graphs have unlike inputs of one name."""
        self.used[name] = self.examples[example or name]
        return self.used[name]

    def declared(self, role: str, tensors: tuple[StateTensor, ...]) -> Tensors:
        return tuple(self.get(f"{role}{index}") for index in range(len(tensors)))

    def of_one_token(self) -> "Inputs":
        return Inputs(self.examples | {"tokens": self.examples["tokens"][:, :1]})


def example_inputs(net: Net, rows: int, length: int) -> Inputs:
    """Random tokens and sources of unlike lengths, with the state that the net has after reading some."""
    generator = torch.Generator().manual_seed(0)

    def ids(size: int, columns: int) -> Tensor:
        return torch.randint(size, (rows, columns), generator=generator)

    examples = {}
    if net.config.source_vocabulary:
        examples["source"] = ids(net.config.source_vocabulary, length + 2)
        examples["lengths"] = length + 2 - torch.arange(rows)
        state, memory = net.encode(examples["source"], examples["lengths"])
    else:
        state, memory = net.initial_state(rows), ()
    history = ids(net.config.vocabulary, length)
    hidden, state = net(history, state, memory)
    for role, tensors, declared in (("state", state, net.declare_state()), ("memory", memory, net.declare_memory())):
        _check_declaration(role, tensors, declared)
        examples |= {f"{role}{index}": tensor for index, tensor in enumerate(tensors)}
    examples |= {"tokens": ids(net.config.vocabulary, length), "targets": ids(net.config.vocabulary, 1)}
    examples |= {"hidden": hidden, "one_hidden": hidden[:, 0]}
    examples |= {"keys": hidden[:, 1:].tanh() * hidden.size(2) ** -0.5, "words": history[:, 1:]}
    return Inputs(examples)


def _check_declaration(role: str, tensors: Tensors, declared: tuple[StateTensor, ...]) -> None:
    if len(tensors) != len(declared):
        raise NextwordError(f"The net declares {len(declared)} tensors of {role}, but has {len(tensors)}.")
    for tensor, each in zip(tensors, declared):
        fits = all(isinstance(axis, str) or axis == size for axis, size in zip(each.axes, tensor.shape))
        if not fits or tensor.ndim != len(each.axes) or tensor.dtype != getattr(torch, each.dtype):
            raise NextwordError(
                f"The net declares {each.name} as {each.dtype} {list(each.axes)}, "
                f"but it is {tensor.dtype} {list(tensor.shape)}."
            )


def check_graph(
    name: str, session: Any, compute: Callable[[Net, Inputs], dict[str, Tensor]], net: Net, examples: Inputs
) -> None:
    """Raises an error unless the graph that `session` runs gives what `compute` does."""
    inputs = Inputs(examples.examples)
    expected = compute(net, inputs)
    feed = {key: np.ascontiguousarray(tensor.numpy()) for key, tensor in inputs.used.items()}
    if any(each.name == "best" for each in session.get_inputs()):
        feed["best"] = np.ones(1, np.int64)
    try:
        found = session.run(list(expected), feed)
    except NextwordError as error:
        raise _disagreement(name, f"it does not run at another size ({error})") from None
    for (key, wanted), array in zip(expected.items(), found):
        if array.shape != wanted.shape:
            raise _disagreement(name, f"{key} has the shape {list(array.shape)}, not {list(wanted.shape)}")
        if np.allclose(array, wanted.numpy(), _TOLERANCE, _TOLERANCE, equal_nan=True):
            continue
        # Very large weights magnify rounding. A run must not be lost for that.
        rounding = float((compute(_nudged(net), inputs)[key] - wanted).abs().max())
        gap = float(np.abs(array - wanted.numpy()).max())
        if np.isfinite(rounding) and not gap <= 10 * rounding:
            raise _disagreement(name, f"{key} is off by {gap:.2g}")


def _nudged(net: Net) -> Net:
    """A copy whose weights differ by little more than rounding."""
    nudged, generator = copy.deepcopy(net), torch.Generator().manual_seed(0)
    for weight in nudged.parameters():
        weight.mul_(1 + _NUDGE * torch.randn(weight.shape, generator=generator))
    return nudged


def _disagreement(name: str, how: str) -> NextwordError:
    return NextwordError(
        f"The exported {name}.onnx disagrees with PyTorch: {how}. "
        "Look for a fault in the family's code, or in a rule of export/operators.py."
    )
