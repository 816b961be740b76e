"""The GPU's code. Its logic runs on the CPU too; the tests marked `gpu` need CUDA."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from conftest import language_model, number_pairs, sentences, translator

import nextword
from nextword.nets import FAMILIES, build_net
from nextword.options import TRANSLATOR_ARCHS, TrainOptions
from nextword.runtime.on_device import DevicePredictor
from nextword.text.words import Words
from nextword.training.data.batches import LineBatches
from nextword.training.data.corpus import Corpus
from nextword.training.data.samples import encode
from nextword.training.objective import Objective
from nextword.training.recipe import Workload, make_plan
from nextword.training.team import ALONE

gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no CUDA device.")
DEVICES = ["cpu", pytest.param("cuda", marks=gpu)]


def on_device(model, device):
    moved = pickle.loads(pickle.dumps(model))
    weights = model.saved.files["weights.safetensors"]
    moved.net.engine = DevicePredictor(weights, model.net.config, torch.device(device))
    return moved


def close(results, others):
    return [each.logprob for each in results] == pytest.approx([each.logprob for each in others], abs=1e-3, rel=1e-5)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("arch", "options"), [*((arch, {}) for arch in FAMILIES), ("lstm", {"stream": True})])
def test_a_language_model_gives_the_same_on_a_device(arch, options, device):
    model = language_model(arch, **options)
    moved, lines = on_device(model, device), [*sentences(9), "", "the cat " * 300]
    assert close(moved.score(lines), model.score(lines))
    for search in ({"beam": 3}, {"top_k": 3, "seed": 1}, {"seed": 1}):
        assert moved.generate("the cat", 3, **search) == model.generate("the cat", 3, **search)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("arch", TRANSLATOR_ARCHS)
def test_a_translator_gives_the_same_on_a_device(arch, device):
    model, (sources, targets) = translator(arch), zip(*number_pairs(20, seed=2))
    moved = on_device(model, device)
    assert close(moved.score(sources, targets), model.score(sources, targets))
    for search in ({}, {"beam": 1}, {"prefix": "one"}):
        assert moved.translate(sources, **search) == model.translate(sources, **search)


@pytest.mark.parametrize("model", [lambda: language_model("window"), translator, lambda: translator("transformer")])
def test_no_tensor_of_a_training_step_is_left_on_the_host(model):
    """The meta device computes nothing, but refuses to mix its tensors with the CPU's."""
    manifest, tokenisers = model().manifest, model().tokenisers
    with Corpus.of_pairs(number_pairs(20)) if tokenisers[1:] else Corpus.of_lines(sentences(20), False) as corpus:
        train = encode(corpus, tokenisers)
    net, random = build_net(replace(manifest.net, dropout=0.1)).to("meta"), np.random.default_rng(0)
    objective = Objective(net, replace(manifest.training.plan, columns=4), train, 100, ALONE)
    objective(next(LineBatches(train, 100).epoch(random)), (), random)[0].backward()
    assert all(each.grad.is_meta and not each.grad.is_sparse for each in net.parameters())


def test_the_recipe_scales_to_the_hardware():
    laptop = Workload(50_000_000, [Words.of(map(str, range(8_000)))], False, False, 1e14)
    (small, slow), (large, fast) = (
        make_plan(task, TrainOptions(minutes=5)) for task in (laptop, replace(laptop, operations=1e16, on_gpu=True))
    )
    assert large.embedding > small.embedding and large.layers > small.layers
    assert fast.batch_tokens > slow.batch_tokens and not fast.columns


@pytest.mark.skipif(torch.cuda.is_available(), reason="There is a CUDA device.")
def test_a_missing_device_is_named(cli, write, tmp_path):
    language_model().save(tmp_path / "model")
    assert "no such device" in cli("predict", tmp_path / "model", "--device", "cuda", fails=True)
    assert "no such device" in cli("train", write("t", "a\n"), "-o", tmp_path / "m", "--device", "cuda", fails=True)


@gpu
@pytest.mark.parametrize("arch", FAMILIES)
def test_a_model_trained_on_a_gpu_runs_on_a_cpu(arch, tmp_path):
    nextword.train_language_model(sentences(400), arch=arch, tokens="word", stream=True, steps=200, output=tmp_path)
    here, there = nextword.load(tmp_path), nextword.load(tmp_path, device="cuda")
    assert here.info()["training"]["device"] == "cuda" and here.evaluate(sentences(99, seed=3)).perplexity < 3
    assert close(here.score(sentences(9)), there.score(sentences(9)))
