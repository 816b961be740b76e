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

from nextword.export.operators import RULES
from nextword.export.tracing import TYPES, WEIGHTS_FILE, Graph, Value
from nextword.nets import Net
from nextword.nets.base import Tensors
from nextword.nets.cache import Cache
from nextword.nets.recurrence import Recurrence
from nextword.text.tokens import END

_ROWS = 2  # In the examples that give each input its type and rank.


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
    weights, stored = store(net.state_dict(), WEIGHTS_FILE)
    writers: dict[str, Callable[[Graph, Net], None]]
    writers = {"sequence": write_sequence, "output": write_output, "step": write_step}
    if net.config.source_vocabulary:
        writers["encode"] = write_encode
    if cache:
        writers["cache"] = partial(write_cache, cache)
    files = {WEIGHTS_FILE: weights}
    for name, write in writers.items():
        write(graph := Graph(RULES, stored), net)
        files[f"{name}.onnx"] = graph.serialise()
    return files


def example_ids(*shape: int) -> Tensor:
    return torch.ones(shape, dtype=torch.int64)


def _outputs(graph: Graph, name: str, values: Tensors) -> None:
    for index, value in enumerate(values):
        graph.output(f"{name}{index}", value)


def _context(graph: Graph, net: Net) -> tuple[Tensors, Tensors]:
    """Inputs for the state and the memory. A state's axes that grow from step to step are left free."""
    if net.config.source_vocabulary:
        state, memory = net.encode(example_ids(_ROWS, 3), example_ids(_ROWS))
    else:
        state, memory = net.initial_state(_ROWS), ()
    _, later = net(example_ids(_ROWS, 1), state, memory)
    inputs = []
    for index, (part, after) in enumerate(zip(state, later)):
        shape = [size if size == grown else None for size, grown in zip(part.shape, after.shape)]
        inputs.append(graph.input(f"state{index}", part, ["rows", *shape[1:]]))
    return tuple(inputs), tuple(graph.input(f"memory{index}", part) for index, part in enumerate(memory))


def write_encode(graph: Graph, net: Net) -> None:
    state, memory = net.encode(graph.input("source", example_ids(_ROWS, 3)), graph.input("lengths", example_ids(_ROWS)))
    _outputs(graph, "state", state)
    _outputs(graph, "memory", memory)


def write_sequence(graph: Graph, net: Net) -> None:
    hidden, state = net(graph.input("tokens", example_ids(_ROWS, 3)), *_context(graph, net))
    graph.output("hidden", hidden)
    _outputs(graph, "next", state)


def write_output(graph: Graph, net: Net) -> None:
    hidden = graph.input("hidden", torch.zeros(_ROWS, net.output_weight.size(1)))
    logprobs = net.logits(hidden).log_softmax(1)
    graph.output("logprobs", logprobs.gather(1, graph.input("targets", example_ids(_ROWS, 1))))


def write_step(graph: Graph, net: Net) -> None:
    hidden, memory = step_net(graph, net)
    write_choices(graph, net.logits(hidden).log_softmax(1))
    if memory:
        graph.output("attention", graph.last["softmax"])
    elif not net.config.source_vocabulary:
        graph.output("hidden", hidden)


def write_cache(cache: Cache, graph: Graph, net: Net) -> None:
    width = net.output_weight.size(1)
    hidden = graph.input("hidden", torch.zeros(_ROWS, 3, width), [None, None, width])
    tokens, keys = graph.input("tokens", example_ids(_ROWS, 3)), graph.input("keys", torch.zeros(_ROWS, 4, width))
    results = cache.recall(hidden, tokens, keys, graph.input("words", example_ids(_ROWS, 4)), width)
    for name, value in zip(("weights", "followers", "later_keys", "later_words"), results):
        graph.output(name, value)


def step_net(graph: Graph, net: Net) -> tuple[Any, Tensors]:
    """Writes one step as far as h, which it returns with the memory."""
    tokens = graph.input("tokens", example_ids(_ROWS, 1), ["rows", 1])
    state, memory = _context(graph, net)
    with stepwise(net):
        hidden, state = net(tokens, state, memory)
    _outputs(graph, "next", state)
    return hidden.squeeze(1), memory


def write_choices(graph: Graph, logprobs: Any, to_tokens: Callable[[Value], str] | None = None) -> None:
    """`to_tokens` maps columns to tokens, where the columns are a shortlist."""
    count = graph.input("best", example_ids(1), [1])
    count.example = 1
    best, tokens = logprobs.topk(count)
    graph.output("logprobs", logprobs)
    graph.output("best_logprobs", best)
    graph.output("best_tokens", Value(graph, to_tokens(tokens), tokens.example) if to_tokens else tokens)
    graph.output("end", logprobs.select(1, END))


@contextmanager
def stepwise(net: Net) -> Iterator[None]:
    layers = [module for module in net.modules() if isinstance(module, Recurrence)]
    for layer in layers:
        layer.stepwise = True
    try:
        yield
    finally:
        for layer in layers:
            layer.stepwise = False
