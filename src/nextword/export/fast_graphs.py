"""A translator's fast graphs: matrices in int8, and an output layer cut to a shortlist.

Activations have fixed scales, and each line has a shortlist of its own, so no line's result depends on
its neighbours. Weights have 7 bits, since sums of 8-bit products saturate on AVX2.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from onnx import TensorProto
from torch import Tensor, nn

from nextword.export.checking import example_inputs
from nextword.export.graphs import GraphInputs, encode, sequence, stepwise, store, write_choices, write_outputs
from nextword.export.operators import RULES
from nextword.export.tracing import WEIGHTS_FILE, Graph, Value
from nextword.nets import Net
from nextword.nets.head import SoftmaxHead
from nextword.storage.state import NEVER
from nextword.text.tokens import Floats, Ids

Ranges = dict[int, tuple[float, float]]  # By the address of a weight matrix: what its inputs span.


@dataclass(frozen=True)
class Shortlist:
    """A line is offered the common tokens, and the likeliest of those that its source's tokens bring in."""

    common: Ids  # The end symbol is first.
    table: Ids | None = None  # [source V, n]: what each source token brings in; 0 is nothing.
    chances: Floats | None = None  # [source V, n]: how likely each of those is.
    per_source_token: int = 0  # How many are offered, for each place in the padded source.


@torch.no_grad()
def calibrate(net: Net, source: Tensor, lengths: Tensor, inputs: Tensor) -> Ranges:
    """Steps the net through some real pairs, and notes the range of what enters each matrix."""
    seen: dict[int, list[Tensor]] = {}

    def note(weight: Tensor, values: Tensor) -> None:
        seen.setdefault(weight.data_ptr(), []).append(values.flatten())

    layers = [module for module in net.modules() if isinstance(module, nn.Linear)]
    hooks = [layer.register_forward_pre_hook(lambda layer, args: note(layer.weight, args[0])) for layer in layers]
    state, memory = net.encode(source, lengths)
    with stepwise(net):
        for tokens in inputs.split(1, 1):
            hidden, state = net(tokens, state, memory)
            note(net.head.weight, hidden)
    for hook in hooks:
        hook.remove()
    bounds = {address: np.quantile(torch.cat(values).numpy(), [1e-5, 1 - 1e-5]) for address, values in seen.items()}
    return {address: (min(low, 0.0), max(high, 1e-6)) for address, (low, high) in bounds.items()}


def _int8_linear(g: Graph, x: Value, weight: Tensor, bias: Tensor | None, span: tuple[float, float]) -> str:
    scale = np.float32((span[1] - span[0]) / 255)
    zero = np.uint8(round(-span[0] / scale))
    scales = weight.abs().amax(1).clamp(min=1e-9) / 63
    integers = (weight / scales[:, None]).round().to(torch.int8).T.contiguous()
    inputs = [g("QuantizeLinear", x, scale, zero), integers, scale, scales, zero]
    return g("MatMulIntegerToFloat", *inputs, *([] if bias is None else ["", bias]), domain="com.microsoft")


@torch.no_grad()
def fast_graphs(net: Net, ranges: Ranges, shortlist: Shortlist) -> dict[str, bytes]:
    head = net.head.over(torch.from_numpy(shortlist.common))
    ranges = ranges | {head.weight.data_ptr(): ranges[net.head.weight.data_ptr()]}
    rules = RULES | {
        "linear": lambda g, x, weight, bias=None: _int8_linear(g, x, weight, bias, ranges[weight.data_ptr()])
    }
    stored, examples = store(net.state_dict(), WEIGHTS_FILE)[1], example_inputs(net, 2, 3)
    encoder, stepper = Graph(rules, stored), Graph(rules, stored)
    write_outputs(encoder, encode(net, GraphInputs(encoder, examples)))
    with stepwise(net):
        outputs = sequence(net, GraphInputs(stepper, examples, one_token=True))
    hidden = outputs.pop("hidden").squeeze(1)
    write_outputs(stepper, outputs)

    if shortlist.table is None:
        write_choices(stepper, head.logprobs(hidden), lambda places: stepper("Gather", shortlist.common, places))
    else:
        own_columns = []
        for index, part in enumerate(_write_own_columns(encoder, net, shortlist), len(net.declare_memory())):
            encoder.output(f"memory{index}", part)
            own_columns.append(stepper.input(f"memory{index}", part.example))
        _write_own_choices(stepper, hidden, head, *own_columns)
    return {"encode-fast.onnx": encoder.serialise(), "step-fast.onnx": stepper.serialise()}


def _write_own_choices(
    g: Graph, hidden: Any, common: SoftmaxHead, weights: Value, biases: Value, tokens: Value
) -> None:
    """One softmax over the common tokens and each line's own columns."""

    def by_line(rows: Any, width: Any) -> str:
        return g("Reshape", rows, g("Concat", g("Shape", tokens, end=1), [-1], width, axis=0))

    def to_tokens(places: Any) -> str:
        flat = g("Flatten", by_line(places, "best"), axis=1)
        return g("Reshape", g("GatherElements", tokens, flat, axis=1), g("Shape", places))

    common_logits = common.logits(hidden)
    own_logits = g("Add", g("MatMul", by_line(hidden, [common.width]), weights), biases)
    logits = g("Concat", common_logits, g("Flatten", own_logits, axis=2), axis=1)
    write_choices(g, _floats(g, logits, 2).log_softmax(1), to_tokens)


def _floats(g: Graph, name: str, rank: int) -> Any:
    return Value(g, name, torch.zeros([2] * rank))


def _write_own_columns(g: Graph, net: Net, shortlist: Shortlist) -> list[Value]:
    """Each line's own output weights and biases, and all its columns' tokens, as `SHORTLIST_MEMORY` declares."""
    assert shortlist.table is not None
    brought, chances = (
        g("Flatten", g("Gather", each, "source"), axis=1) for each in (shortlist.table, shortlist.chances)
    )
    likeliest = g.many(2, "TopK", chances, g("Mul", g("Shape", "source", start=1), [shortlist.per_source_token]))[1]
    found = g("Cast", g("GatherElements", brought, likeliest, axis=1), to=TensorProto.INT64)
    tokens = g.many(2, "TopK", found, g("Shape", found, start=1), largest=0)[0]
    before = g("Pad", g("Slice", tokens, [0], [-1], [1]), [0, 1, 0, 0])
    biases = g("Where", g("Equal", tokens, before), NEVER, g("Gather", net.head.bias, tokens))  # Repeats, and 0.
    common = g("Expand", shortlist.common, g("Concat", g("Shape", tokens, end=1), [1], axis=0))
    return [
        _floats(g, g("Transpose", g("Gather", net.head.weight, tokens), perm=[0, 2, 1]), 3),
        _floats(g, g("Unsqueeze", biases, [1]), 3),
        Value(g, g("Concat", common, tokens, axis=1), torch.ones(2, 2, dtype=torch.int64)),
    ]
