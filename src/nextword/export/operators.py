"""What each PyTorch operation that the nets use becomes in ONNX. A rule takes the graph, then the arguments."""

from typing import Any

import numpy as np
from onnx import TensorProto

from nextword.export.tracing import TYPES, Graph, Rule, Value

_FAR = 2**62


def _plain(operator: str) -> Rule:
    return lambda g, *inputs: g(operator, *inputs)


def _binary(operator: str, swapped: bool = False) -> Rule:
    def rule(g: Graph, x: Any, y: Any) -> str:
        if isinstance(y, int | float):
            y = np.array(y, x.example.numpy().dtype)
        return g(operator, y, x) if swapped else g(operator, x, y)

    return rule


def _shape(g: Graph, sizes: Any) -> Any:
    if all(isinstance(size, int) for size in sizes):
        return list(sizes)
    return g("Concat", *([size] if isinstance(size, int) else size for size in sizes), axis=0)


def _transpose(g: Graph, x: Value, first: int, second: int) -> str:
    order = list(range(x.example.ndim))
    order[first], order[second] = order[second], order[first]
    return g("Transpose", x, perm=order)


def _slice(g: Graph, x: Value, index: slice | tuple[slice, ...]) -> str:
    slices = index if isinstance(index, tuple) else (index,)
    cuts = [(each.start or 0, _FAR if each.stop is None else each.stop, axis) for axis, each in enumerate(slices)]
    return g("Slice", x, *map(list, zip(*cuts)))


def _linear(g: Graph, x: Value, weight: Any, bias: Any = None) -> str:
    if x.example.ndim == 2 and bias is not None:
        return g("Gemm", x, weight, bias, transB=1)
    product = g("MatMul", x, g("Transpose", weight))
    return product if bias is None else g("Add", product, bias)


def _layer_norm(g: Graph, x: Value, shape: tuple[int, ...], weight: Any, bias: Any, eps: float) -> str:
    affine = [np.ones(shape, np.float32)] if weight is None else [weight, bias]
    return g("LayerNormalization", x, *affine, epsilon=eps)


def _recurrent(operator: str, gates: tuple[int, ...], **attributes: Any) -> Rule:
    """`gates` lists PyTorch's gates in the order that ONNX wants. ONNX puts time first."""

    def rule(g: Graph, x: Value, state: Any, weights: Any, *_: Any) -> list[str]:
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
    "matmul": _plain("MatMul"),
    "tanh": _plain("Tanh"),
    "sigmoid": _plain("Sigmoid"),
    "relu": _plain("Relu"),
    "sin": _plain("Sin"),
    "cos": _plain("Cos"),
    "detach": lambda g, x: x.name,
    "type_as": lambda g, x, other: g("Cast", x, to=TYPES[other.example.dtype]),
    "float": lambda g, x: g("Cast", x, to=TensorProto.FLOAT),
    "size": lambda g, x, axis: g("Shape", x, start=axis, end=axis + 1),
    "reshape": lambda g, x, *sizes: g("Reshape", x, _shape(g, sizes)),
    "reshape_as": lambda g, x, other: g("Reshape", x, g("Shape", other)),
    "unflatten": lambda g, x, last_axis, sizes: g("Reshape", x, [0] * last_axis + list(sizes)),
    "squeeze": lambda g, x, axis: g("Squeeze", x, [axis]),
    "unsqueeze": lambda g, x, axis: g("Unsqueeze", x, [axis]),
    "transpose": _transpose,
    "permute": lambda g, x, *order: g("Transpose", x, perm=order),
    "getitem": _slice,
    "select": lambda g, x, axis, index: g("Gather", x, index, axis=axis),
    "gather": lambda g, x, axis, index: g("GatherElements", x, index, axis=axis),
    "chunk": lambda g, x, count, axis: g.many(count, "Split", x, axis=axis, num_outputs=count),
    "cat": lambda g, parts, axis: g("Concat", *parts, axis=axis),
    "sum": lambda g, x, axis: g("ReduceSum", x, [axis], keepdims=0),
    "cumsum": lambda g, x, axis: g("CumSum", x, axis),
    "ones_like": lambda g, x: _filled(g, g("Shape", x), x.example.numpy().dtype.type(1)),
    "softmax": lambda g, x, axis: g("Softmax", x, axis=axis),
    "log_softmax": lambda g, x, axis: g("LogSoftmax", x, axis=axis),
    "topk": lambda g, x, count: g.many(2, "TopK", x, count),
    "embedding": lambda g, tokens, weight, **_: g("Gather", weight, tokens),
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
