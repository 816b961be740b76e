"""What each PyTorch operation that the nets use becomes in ONNX. A rule takes the graph, then the arguments.

A rule names every argument that it obeys, by PyTorch's name, and refuses any value of one that it would ignore.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from nextword.export.tracing import TYPES, Graph, Rule, Value, refuse

_FAR = 2**62


def _plain(operator: str) -> Rule:
    return lambda g, x: g(operator, x)


def _is_float(item: Any) -> bool:
    example = item.example if isinstance(item, Value) else item
    return example.is_floating_point() if isinstance(example, Tensor) else isinstance(example, float)


def _binary(operator: str, swapped: bool = False) -> Rule:
    def rule(g: Graph, x: Any, y: Any) -> str:
        of_integers = not any(_is_float(each) for each in (x, y))
        if operator == "Div" and of_integers:
            refuse("a division of integers")
        if isinstance(y, float) and not _is_float(x):
            refuse("arithmetic between integers and a float; call float() first")
        if isinstance(y, int | float):
            y = np.array(y, np.float32 if _is_float(x) else np.int64)
        return g(operator, y, x) if swapped else g(operator, x, y)

    return rule


def _shape(g: Graph, sizes: Any) -> Any:
    if all(isinstance(size, int) for size in sizes):
        return list(sizes)
    return g("Concat", *([size] if isinstance(size, int) else size for size in sizes), axis=0)


def _reshape(g: Graph, x: Value, *sizes: Any) -> str:
    if not all(isinstance(size, Value) or (isinstance(size, int) and size != 0) for size in sizes):
        refuse("reshape to a tuple, or to a size of 0")  # ONNX reads 0 as the size that was there.
    return g("Reshape", x, _shape(g, sizes))


def _unflatten(g: Graph, x: Value, dim: int, sizes: tuple[int, ...]) -> str:
    last = x.example.ndim - 1
    if dim not in (last, -1):
        refuse("unflatten on any axis but the last")
    return g("Reshape", x, [0] * last + list(sizes))


def _size(g: Graph, x: Value, dim: int) -> str:
    axis = dim % x.example.ndim
    return g("Shape", x, start=axis, end=axis + 1)


def _permute(g: Graph, x: Value, *order: int) -> str:
    if not all(isinstance(axis, int) for axis in order):
        refuse("permute by a tuple")
    return g("Transpose", x, perm=[axis % len(order) for axis in order])


def _cast(g: Graph, x: Value, dtype: torch.dtype) -> str:
    return x.name if x.example.dtype == dtype else g("Cast", x, to=TYPES[dtype])


def _transpose(g: Graph, x: Value, first: int, second: int) -> str:
    order = list(range(x.example.ndim))
    order[first], order[second] = order[second], order[first]
    return g("Transpose", x, perm=order)


def _slice(g: Graph, x: Value, index: slice | tuple[slice, ...]) -> str:
    slices = index if isinstance(index, tuple) else (index,)
    for each in slices:
        if not isinstance(each, slice):
            refuse("an index that is not a slice; use select or unsqueeze")
        if each.step not in (None, 1):
            refuse("a slice with a step")
        if not all(isinstance(bound, int | None) for bound in (each.start, each.stop)):
            refuse("a slice whose bounds are not constants")
    cuts = [(each.start or 0, _FAR if each.stop is None else each.stop, axis) for axis, each in enumerate(slices)]
    return g("Slice", x, *map(list, zip(*cuts)))


def _linear(g: Graph, x: Value, weight: Any, bias: Any = None) -> str:
    if x.example.ndim == 2 and bias is not None:
        return g("Gemm", x, weight, bias, transB=1)
    product = g("MatMul", x, g("Transpose", weight))
    return product if bias is None else g("Add", product, bias)


def _embedding(
    g: Graph,
    tokens: Value,
    weight: Any,
    padding_idx: int | None,
    max_norm: float | None,
    norm_type: float,
    scale_grad_by_freq: bool,
    sparse: bool,
) -> str:
    """All the options but `max_norm` shape the gradient alone."""
    if max_norm is not None:
        refuse("an embedding with max_norm")
    return g("Gather", weight, tokens)


def _layer_norm(g: Graph, x: Value, shape: tuple[int, ...], weight: Any, bias: Any, eps: float) -> str:
    scale = np.ones(shape, np.float32) if weight is None else weight
    return g("LayerNormalization", x, scale, *([] if bias is None else [bias]), axis=-len(shape), epsilon=eps)


def _recurrent(operator: str, gates: tuple[int, ...], **attributes: Any) -> Rule:
    """`gates` lists PyTorch's gates in the order that ONNX wants. ONNX puts time first."""

    def rule(g: Graph, x: Value, state: Any, weights: Any, *settings: Any) -> list[str]:
        if settings != (True, 1, 0.0, False, False, True):
            refuse(f"{operator} with other settings than those of `FusedRecurrence.kernel_arguments`")
        hidden = weights[1].size(1)

        def ordered(weight: Any) -> str:
            parts = g.many(len(gates), "Split", weight, num_outputs=len(gates))
            return g("Unsqueeze", g("Concat", *(parts[gate] for gate in gates), axis=0), [0])

        w, r, *biases = map(ordered, weights)
        state = state if isinstance(state, list) else [state]
        inputs = g("Transpose", x, perm=[1, 0, 2]), w, r, g("Concat", *biases, axis=1), "", *state
        output, *last = g.many(1 + len(state), operator, *inputs, hidden_size=hidden, **attributes)
        return [g("Transpose", g("Squeeze", output, [1]), perm=[1, 0, 2]), *last]

    return rule


def _scan(g: Graph, cell: Any, sequences: list[Value], state: tuple[Value, ...]) -> list[str]:
    """`cell(*a token of each sequence, state)` along axis 1: every first part of the state, then the last state."""
    examples = [part.example for part in state] + [each.example[:, 0] for each in sequences]

    def step(*inputs: Value) -> list[Value]:
        after = cell(*inputs[len(state) :], inputs[: len(state)])
        return [*after, after[0]]

    axes = {"num_scan_inputs": len(sequences), "scan_input_axes": [1] * len(sequences), "scan_output_axes": [1]}
    *last, outputs = g.many(len(state) + 1, "Scan", *state, *sequences, body=g.body(step, examples), **axes)
    return [outputs, *last]


def _linear_scan(g: Graph, keep: Value, add: Value, first: Value) -> str:
    return _scan(g, lambda keep, add, state: [keep * state[0] + add], [keep, add], (first,))[0]


def _filled(g: Graph, shape: str, value: np.generic) -> str:
    return g("Expand", value, shape)


RULES: dict[str, Rule] = {
    "add": _binary("Add"),
    "radd": _binary("Add"),
    "sub": _binary("Sub"),
    "rsub": _binary("Sub", swapped=True),
    "mul": _binary("Mul"),
    "rmul": _binary("Mul"),
    "truediv": _binary("Div"),
    "mod": _binary("Mod"),
    "lt": _binary("Less"),
    "le": _binary("LessOrEqual"),
    "ge": _binary("GreaterOrEqual"),
    "matmul": lambda g, x, y: g("MatMul", x, y),
    "tanh": _plain("Tanh"),
    "sigmoid": _plain("Sigmoid"),
    "relu": _plain("Relu"),
    "sin": _plain("Sin"),
    "cos": _plain("Cos"),
    "detach": lambda g, x: x.name,
    "type_as": lambda g, x, other: _cast(g, x, other.example.dtype),
    "float": lambda g, x: _cast(g, x, torch.float32),
    "size": _size,
    "reshape": _reshape,
    "reshape_as": lambda g, x, other: g("Reshape", x, g("Shape", other)),
    "unflatten": _unflatten,
    "squeeze": lambda g, x, dim: g("Squeeze", x, [dim]),
    "unsqueeze": lambda g, x, dim: g("Unsqueeze", x, [dim]),
    "transpose": _transpose,
    "permute": _permute,
    "getitem": _slice,
    "select": lambda g, x, dim, index: g("Gather", x, index, axis=dim),
    "gather": lambda g, x, dim, index: g("GatherElements", x, index, axis=dim),
    "chunk": lambda g, x, chunks, dim: g.many(chunks, "Split", x, axis=dim, num_outputs=chunks),
    "cat": lambda g, tensors, dim: g("Concat", *tensors, axis=dim),
    "sum": lambda g, x, dim: g("ReduceSum", x, [dim], keepdims=0),
    "cumsum": lambda g, x, dim: g("CumSum", x, dim),
    "ones_like": lambda g, x: _filled(g, g("Shape", x), x.example.numpy().dtype.type(1)),
    "softmax": lambda g, x, dim: g("Softmax", x, axis=dim),
    "log_softmax": lambda g, x, dim: g("LogSoftmax", x, axis=dim),
    "topk": lambda g, x, count: g.many(2, "TopK", x, count),
    "embedding": _embedding,
    "linear": _linear,
    "layer_norm": _layer_norm,
    "lstm": _recurrent("LSTM", (0, 3, 1, 2)),
    "gru": _recurrent("GRU", (1, 0, 2), linear_before_reset=1),
    "rnn_tanh": _recurrent("RNN", (0,)),
    "unroll": lambda g, cell, x, *state: _scan(g, cell, [x], state),
    "linear_scan": _linear_scan,
    "reverse": lambda g, x, lengths: g("ReverseSequence", x, lengths, batch_axis=0, time_axis=1),
    "blank": lambda g, x, width: _filled(g, _shape(g, [g("Shape", x, end=1), width]), np.float32(0)),
}
