"""A net as files: its weights, and graphs that refer to them. docs/format.md describes the graphs."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import safetensors.torch
import torch
from onnx import TensorProto
from torch import Tensor

from nextword.export.checking import Inputs, check_graph, example_inputs
from nextword.export.operators import RULES
from nextword.export.tracing import TYPES, WEIGHTS_FILE, Graph, Value
from nextword.nets import Net
from nextword.nets.base import Tensors
from nextword.nets.cache import Cache, CacheHead
from nextword.nets.recurrence import Recurrence
from nextword.runtime.sessions import Sessions
from nextword.storage.state import STATE_FILE, StateLayout, StateTensor
from nextword.text.tokens import END


def store(tensors: dict[str, Tensor], file: str) -> tuple[bytes, dict[int, TensorProto]]:
    """A safetensors file, and an ONNX reference into it for each tensor."""
    data = safetensors.torch.save({name: tensor.clone().contiguous() for name, tensor in tensors.items()})
    start = 8 + int.from_bytes(data[:8], "little")
    stored = {}
    for name, entry in json.loads(data[8:start]).items():
        begin, end = entry["data_offsets"]
        tensor = tensors[name]
        reference = TensorProto(
            name=name, dims=tensor.shape, data_type=TYPES[tensor.dtype], data_location=TensorProto.EXTERNAL
        )
        for key, value in {"location": file, "offset": start + begin, "length": end - begin}.items():
            reference.external_data.add(key=key, value=str(value))
        stored[tensor.data_ptr()] = reference
    return data, stored


@torch.no_grad()
def export(net: Net, cache: Cache | None = None) -> dict[str, bytes]:
    """The weights, the declared state, and the graphs, each checked against PyTorch at sizes it was not traced at."""
    weights, stored = store(net.state_dict(), WEIGHTS_FILE)
    cache_state = CacheHead(net.head, cache).declare_state() if cache else ()
    files = {
        WEIGHTS_FILE: weights,
        STATE_FILE: StateLayout(net.declare_state(), net.declare_memory(), cache_state).to_json(),
    }

    computations: dict[str, Callable[[Net, Inputs], dict[str, Tensor]]] = {}
    if net.config.source_vocabulary:
        computations["encode"] = encode
    computations |= {"sequence": sequence, "output": output, "step": step}
    if cache:
        computations["cache"] = partial(recall, cache)

    traced_at, checked_at = example_inputs(net, 2, 3), example_inputs(net, 3, 5)
    for name, compute in computations.items():
        graph = Graph(RULES, stored)
        if name == "step":
            _write_step(graph, net, traced_at)
        else:
            write_outputs(graph, compute(net, GraphInputs(graph, traced_at)))
        files[f"{name}.onnx"] = graph.serialise()
        inputs = checked_at.of_one_token() if name == "step" else checked_at
        check_graph(name, Sessions(files, optimise=False).get(name), compute, net, inputs)
    return files


# What each graph computes. These run on a graph's values to write it, and on tensors to check it.


def encode(net: Net, inputs: Inputs) -> dict[str, Tensor]:
    state, memory = net.encode(inputs.get("source"), inputs.get("lengths"))
    return numbered("state", state) | numbered("memory", memory)


def sequence(net: Net, inputs: Inputs) -> dict[str, Tensor]:
    tokens = inputs.get("tokens")
    state = inputs.declared("state", net.declare_state())
    hidden, state = net(tokens, state, inputs.declared("memory", net.declare_memory()))
    return {"hidden": hidden} | numbered("next", state)


def output(net: Net, inputs: Inputs) -> dict[str, Tensor]:
    return {"logprobs": net.head.scores(inputs.get("hidden", "one_hidden"), inputs.get("targets"))}


def step(net: Net, inputs: Inputs) -> dict[str, Tensor]:
    outputs = sequence(net, inputs)
    hidden = outputs.pop("hidden").squeeze(1)
    outputs["logprobs"] = net.head.logprobs(hidden)
    if not net.config.source_vocabulary:
        outputs["hidden"] = hidden
    return outputs


def recall(cache: Cache, net: Net, inputs: Inputs) -> dict[str, Tensor]:
    hidden, tokens = inputs.get("hidden"), inputs.get("tokens")
    return CacheHead(net.head, cache).recall(hidden, tokens, (inputs.get("keys"), inputs.get("words")))._asdict()


def numbered(name: str, tensors: Tensors) -> dict[str, Tensor]:
    return {f"{name}{index}": tensor for index, tensor in enumerate(tensors)}


class GraphInputs(Inputs):
    """Each input that is asked for becomes one of the graph's. With `one_token`, T is fixed at 1."""

    def __init__(self, graph: Graph, inputs: Inputs, one_token: bool = False) -> None:
        super().__init__((inputs.of_one_token() if one_token else inputs).examples)
        self.graph, self.one_token = graph, one_token

    def get(self, name: str, example: str | None = None) -> Any:
        shape: list[Any] | None = ["rows", 1] if self.one_token and name == "tokens" else None
        return self.graph.input(name, super().get(name, example), shape)

    def declared(self, role: str, tensors: tuple[StateTensor, ...]) -> Tensors:
        values = []
        for index, tensor in enumerate(tensors):
            shape = [axis if isinstance(axis, int) else None for axis in tensor.axes[1:]]
            rows = "rows" if role == "state" else None
            values.append(self.graph.input(f"{role}{index}", self.examples[f"{role}{index}"], [rows, *shape]))
        return tuple(values)


def write_outputs(graph: Graph, outputs: dict[str, Tensor]) -> None:
    for name, value in outputs.items():
        graph.output(name, value)


def _write_step(graph: Graph, net: Net, examples: Inputs) -> None:
    with stepwise(net):
        outputs = step(net, GraphInputs(graph, examples, one_token=True))
    logprobs = outputs.pop("logprobs")
    write_outputs(graph, outputs)
    write_choices(graph, logprobs)
    if net.declare_memory():
        graph.output("attention", graph.last["softmax"])


def write_choices(graph: Graph, logprobs: Any, to_tokens: Callable[[Value], str] | None = None) -> None:
    """A step's outputs for search. `to_tokens` maps columns to tokens, where the columns are a shortlist."""
    count = graph.input("best", torch.ones(1, dtype=torch.int64), [1])
    count.example = 1
    best, tokens = logprobs.topk(count)
    graph.output("logprobs", logprobs)
    graph.output("best_logprobs", best)
    graph.output("best_tokens", Value(graph, to_tokens(tokens), tokens.example) if to_tokens else tokens)
    graph.output("end", logprobs.select(1, END))


@contextmanager
def stepwise(net: Net) -> Iterator[None]:
    """Meanwhile, recurrent layers run their `cell` on one token, in place of their fused kernel."""
    layers = [module for module in net.modules() if isinstance(module, Recurrence)]
    for layer in layers:
        layer.stepwise = True
    try:
        yield
    finally:
        for layer in layers:
            layer.stepwise = False
