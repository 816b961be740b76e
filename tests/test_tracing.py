"""An export is right, or it says what is wrong."""

import pytest
import torch
from conftest import refused
from torch.nn import functional as F

from nextword.export.graphs import export
from nextword.export.operators import RULES
from nextword.export.tracing import Graph
from nextword.nets import NetConfig, build_net
from nextword.nets.cache import Cache
from nextword.nets.gru import GRU
from nextword.nets.window import WindowNet
from nextword.storage.state import StateLayout, StateTensor


def small_net(arch, **options):
    torch.manual_seed(0)
    return build_net(NetConfig(arch, 30, 8, 8, 2, heads=2, context=4, **options)).eval()


def add_in_place(x):
    x += 1
    return x


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        (lambda x, ids: x[:, ::2], "a step"),
        (lambda x, ids: x[:, 0], "not a slice"),
        (lambda x, ids: x[..., :2], "not a slice"),
        (lambda x, ids: x[:, : x.size(0)], "not constants"),
        (lambda x, ids: torch.add(x, x, alpha=2), "alpha"),
        (lambda x, ids: x.sum(1, keepdim=True), "keepdim"),
        (lambda x, ids: x.sum(), "dim"),
        (lambda x, ids: x.unflatten(1, (1, 3)), "the last"),
        (lambda x, ids: x.add_(1), "add_"),
        (lambda x, ids: add_in_place(x), "iadd"),
        (lambda x, ids: ids == 0, "eq"),
        (lambda x, ids: ids * 0.5, "integers and a float"),
        (lambda x, ids: ids / 2, "division of integers"),
        (lambda x, ids: x.shape, "shape"),
        (lambda x, ids: len(x), "len"),
        (lambda x, ids: x if x.size(0) else ids, "a branch"),
        (lambda x, ids: F.embedding(ids, torch.ones(5, 4), max_norm=1.0), "max_norm"),
        (lambda x, ids: torch.erf(x), "erf"),
    ],
)
def test_the_tracer_refuses_what_no_rule_covers(operation, message):
    graph = Graph(RULES, {})
    x, ids = graph.input("x", torch.ones(2, 3, 4)), graph.input("ids", torch.ones(2, 3, dtype=torch.int64))
    with refused(message):
        operation(x, ids)


@pytest.mark.parametrize(
    ("rule", "wrong", "message"),
    [
        ("relu", lambda g, x: g("Tanh", x), "sequence.onnx disagrees with PyTorch: hidden is off by"),
        ("reshape_as", lambda g, x, other: g("Reshape", x, list(other.example.shape)), "another size"),
        ("log_softmax", lambda g, x, dim: g("Softmax", x, axis=dim), "output.onnx disagrees"),
    ],
)
def test_a_wrong_rule_is_caught(rule, wrong, message, monkeypatch):
    monkeypatch.setitem(RULES, rule, wrong)
    with refused(message):
        export(small_net("transformer"))


def test_a_cell_that_differs_from_its_fused_kernel_is_caught(monkeypatch):
    monkeypatch.setattr(GRU, "cell", lambda self, x, state: (torch.tanh(x + state[0]),))
    with refused(r"step\.onnx disagrees"):
        export(small_net("gru"))


def test_a_wrong_declaration_is_caught(monkeypatch):
    monkeypatch.setattr(WindowNet, "declare_state", lambda self: (StateTensor("window", ("B", 5), "int64"),))
    with refused("declares window"):
        export(small_net("window"))


@pytest.mark.parametrize("arch", ["rnn", "lstm", "transformer"])
@pytest.mark.parametrize("scale", [30, 1e4])
def test_rounding_in_a_net_with_huge_weights_does_not_fail_its_export(arch, scale):
    net = small_net(arch)
    for weight in net.parameters():
        weight.data *= scale
    before = torch.get_rng_state()
    assert {"step.onnx", "cache.onnx", "state.json"} <= export(net, Cache(3, 9.0)).keys()
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("data", [b"", b"[]", b"{}", b'{"state": [{"name": "h", "axes": ["B", -1]}]}'])
def test_a_damaged_declaration_is_named(data):
    with refused(r"state\.json"):
        StateLayout.from_json(data)
