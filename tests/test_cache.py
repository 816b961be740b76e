"""The cache of a model of running text, against its equation."""

import json
import pickle
import random
from functools import cache

import numpy as np
import pytest
import torch
from conftest import TINY, sentences

import nextword
from nextword.runtime.on_device import DevicePredictor
from nextword.search.protocol import NOTHING, Predictor

SIZE = 40


def topical(count, seed):
    """Synthetic lines. Every 12 share three of 200 names, which no small net can keep in mind."""
    rng, lines = random.Random(seed), []
    while len(lines) < count:
        names = [f"n{number}" for number in rng.sample(range(200), 3)]
        lines += [f"{rng.choice(names)} sees {rng.choice(names)}" for _ in range(12)]
    return lines


@cache
def trained(size=SIZE, arch="lstm"):
    options = {"arch": arch, "tokens": "word", "stream": True, "steps": 60, "cache": size, **TINY}
    return nextword.train_language_model(topical(3000, 0), topical(600, 1), **options)


def test_scores_are_the_equation():
    model, lines = trained(), topical(90, 2)  # Longer than the cache, and than a stretch.
    numbers, ids = model.info()["cache"], model.tokeniser.encode(lines, True)
    hidden = model.net.on_cpu.hidden_states([ids], [NOTHING])
    correlations, expected = np.corrcoef(hidden), []
    for at, alone in enumerate(np.exp(trained(0).predictor.score_stream(ids)[0])):
        earlier = np.arange(max(0, at - SIZE), at)
        w = np.exp(numbers["sharpness"] * (correlations[at, earlier] - 1))
        given = numbers["share"] * w / (numbers["doubt"] + w.sum())
        expected.append((1 - given.sum()) * alone + given[ids[earlier] == ids[at]].sum())
    assert np.allclose(model.predictor.score_stream(ids)[0], np.log(expected), atol=0.02)


@pytest.mark.parametrize("arch", ["lstm", "transformer"])
def test_steps_stretches_and_devices_agree(arch):
    model = trained(arch=arch)
    ids = np.array([token or 2 for token in model.tokeniser.encode(topical(80, 2), True)] + [0])  # As one line.
    predictor = model.predictor
    whole = predictor.score_stream(ids)[0]
    first, carried = predictor.score_stream(ids[:77])
    assert np.allclose(np.append(first, predictor.score_stream(ids[77:], carried)[0]), whole, atol=1e-4)
    assert np.allclose(Predictor.score_lines(predictor, ids), whole, atol=1e-4)

    state = predictor.start([NOTHING] * 2, np.append(0, ids[:298]))
    state = predictor.select(predictor.step(state, np.array([5, ids[298]])).state, np.array([[1, 0]]))
    logprobs = predictor.step(state, np.full(2, ids[299])).logprobs
    assert logprobs[0, ids[300]] == pytest.approx(whole[300], abs=1e-4)
    assert np.exp(logprobs).sum(1) == pytest.approx(1, abs=1e-4)

    moved = pickle.loads(pickle.dumps(model))
    moved.net.engine = DevicePredictor(model.saved.files["weights.safetensors"], model.net.config, torch.device("cpu"))
    assert np.allclose(moved.predictor.score_stream(ids)[0], whole, atol=1e-3)
    assert moved.generate("n1 sees n2\nn2", seed=1, lines=3) == model.generate("n1 sees n2\nn2", seed=1, lines=3)


def test_it_recalls_a_name_and_is_saved(tmp_path):
    trained().save(tmp_path / "model")
    model, text = nextword.load(tmp_path / "model", verify=True), topical(300, 3)
    assert model.evaluate(text).perplexity < 0.6 * trained(0).evaluate(text).perplexity
    assert {each.word for each in model.predict("n7 sees n150\nn150 sees n7\nn7 sees", 2)} == {"n7", "n150"}
    model.export_onnx(tmp_path / "onnx")
    assert "cache.onnx" in json.loads((tmp_path / "onnx/description.json").read_text())["graphs"]


def test_it_is_kept_only_where_it_pays_and_fits_the_family():
    unrelated = nextword.train_language_model(sentences(3000), tokens="word", stream=True, steps=200, **TINY)
    assert not any("cache" in model.info() for model in (unrelated, trained(0), trained(None, "window")))
    assert trained(None).info()["cache"]["tokens"] == 512
    with pytest.raises(nextword.NextwordError, match="needs --stream"):
        nextword.train_language_model(sentences(20), cache=100)
