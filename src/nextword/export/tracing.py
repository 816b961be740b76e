"""Runs a net's PyTorch code on symbolic values, and writes down each operation as ONNX.

A value never reveals a size to Python, so no batch size or length can be frozen into a graph.
`operators.py` says what each PyTorch operation becomes. Whatever it does not cover is refused.
"""

import inspect
import itertools
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NoReturn

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor

from nextword.errors import NextwordError

OPSET = 18
WEIGHTS_FILE = "weights.safetensors"
TYPES = {
    torch.float32: TensorProto.FLOAT,
    torch.int64: TensorProto.INT64,
    torch.int8: TensorProto.INT8,
    torch.uint8: TensorProto.UINT8,
    torch.bool: TensorProto.BOOL,
}
Rule = Callable[..., Any]
_signature = lru_cache(256)(inspect.signature)


def refuse(what: str) -> NoReturn:
    raise NextwordError(f"The net cannot be exported: export/operators.py has no rule for {what}.")


class Value:
    """A tensor, or a size, of the graph. `example` tells its type and rank."""

    def __init__(self, graph: "Graph", name: str, example: Any) -> None:
        self.graph, self.name, self.example = graph, name, example

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        graph = next(each.graph for each in _leaves([args, list((kwargs or {}).values())]) if isinstance(each, Value))
        return graph.apply(function.__name__, function, args, kwargs or {})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self.graph.rules:
            refuse(name)
        return _method(name, name).__get__(self)

    def __bool__(self) -> bool:
        refuse("a branch on a tensor's value or size")

    def __len__(self) -> int:
        refuse("len, which would freeze a size")


def _method(name: str, rule: str) -> Any:
    function = getattr(Tensor, name)
    return lambda *args, **kwargs: args[0].graph.apply(rule, function, args, kwargs)


# Those with no rule are here too. Python would otherwise answer `x == 0` itself, and rebind `x += 1`.
_ARITHMETIC = ("add", "radd", "iadd", "sub", "rsub", "isub", "mul", "rmul", "imul", "truediv", "itruediv", "rtruediv")
for _name in (*_ARITHMETIC, "neg", "pow", "matmul", "mod", "lt", "le", "gt", "ge", "eq", "ne", "getitem", "setitem"):
    setattr(Value, f"__{_name}__", _method(f"__{_name}__", _name))


def _leaves(tree: Any) -> list[Any]:
    return [leaf for each in tree for leaf in _leaves(each)] if isinstance(tree, list | tuple) else [tree]


def _examples(tree: Any) -> Any:
    if isinstance(tree, list | tuple):
        return type(tree)(map(_examples, tree))
    if isinstance(tree, slice):
        return slice(*_examples([tree.start, tree.stop, tree.step]))
    return tree.example if isinstance(tree, Value) else tree


class Graph:
    """An ONNX graph being written. `stored` locates, by their address, the tensors in the weights file."""

    def __init__(self, rules: dict[str, Rule], stored: dict[int, TensorProto]) -> None:
        self.rules, self.stored = rules, stored
        self.proto = onnx.GraphProto(name="nextword")
        self.last: dict[str, Value] = {}  # The latest result of each operation.
        self._outputs: dict[str, str] = {}
        self._referred: set[str] = set()
        self._names = (f"v{number}" for number in itertools.count())

    def apply(self, name: str, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if name not in self.rules:
            refuse(name)
        try:
            _signature(self.rules[name]).bind(self, *args, **kwargs)
        except TypeError as error:
            refuse(f"{name} with these arguments ({error})")
        example = function(*_examples(args), **{key: _examples(value) for key, value in kwargs.items()})
        names = self.rules[name](self, *args, **kwargs)
        if isinstance(names, str):
            self.last[name] = Value(self, names, example)
            return self.last[name]
        return tuple(Value(self, *each) for each in zip(names, example))

    def name(self, item: Any) -> str:
        """The graph's name for a value, a weight or a constant."""
        if isinstance(item, str):
            return item
        if isinstance(item, Value):
            return item.name
        if isinstance(item, Tensor):
            stored = self.stored.get(item.data_ptr())
            if stored and tuple(stored.dims) == item.shape and item.is_contiguous():  # Not a view of it.
                if stored.name not in self._referred:
                    self._referred.add(stored.name)
                    self.proto.initializer.append(stored)
                return str(stored.name)
            item = item.detach().numpy()
        array = np.asarray(item, np.float32 if isinstance(item, float) else None)
        self.proto.initializer.append(numpy_helper.from_array(array, f"c{len(self.proto.initializer)}"))
        return str(self.proto.initializer[-1].name)

    def many(self, count: int, operator: str, *inputs: Any, **attributes: Any) -> list[str]:
        outputs = list(itertools.islice(self._names, count))
        self.proto.node.append(helper.make_node(operator, list(map(self.name, inputs)), outputs, **attributes))
        return outputs

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        return self.many(1, operator, *inputs, **attributes)[0]

    def body(self, function: Callable[..., Sequence[Value]], examples: Sequence[Tensor]) -> onnx.GraphProto:
        """What `function` does to values like the `examples`, as a loop's inner graph. It sees the outer weights."""
        first, inputs = len(self.proto.node), [Value(self, next(self._names), each) for each in examples]
        outputs = [Value(self, self("Identity", each), each.example) for each in function(*inputs)]
        ends = (
            [helper.make_tensor_value_info(each.name, TYPES[each.example.dtype], None) for each in values]
            for values in (inputs, outputs)
        )
        inner = helper.make_graph(self.proto.node[first:], "body", next(ends), next(ends))
        del self.proto.node[first:]
        return inner

    def input(self, name: str, example: Tensor, shape: list[int | str | None] | None = None) -> Any:
        shape = shape or [None] * example.ndim
        self.proto.input.append(helper.make_tensor_value_info(name, TYPES[example.dtype], shape))
        return Value(self, name, example)

    def output(self, name: str, value: Any) -> None:
        if value.name in self._outputs or not any(value.name in node.output for node in self.proto.node):
            value = Value(self, self("Identity", value), value.example)
        self._outputs[value.name] = name
        example = value.example
        self.proto.output.append(helper.make_tensor_value_info(name, TYPES[example.dtype], [None] * example.ndim))

    def serialise(self) -> bytes:
        for node in self.proto.node:  # An output is named where it is made, which saves a copy.
            node.input[:] = [self._outputs.get(name, name) for name in node.input]
            node.output[:] = [self._outputs.get(name, name) for name in node.output]
        domains = {node.domain for node in self.proto.node}
        opsets = [helper.make_opsetid(domain, 1 if domain else OPSET) for domain in sorted(domains)]
        return bytes(helper.make_model(self.proto, opset_imports=opsets, ir_version=9).SerializeToString())
