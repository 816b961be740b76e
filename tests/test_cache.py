"""The cache of a model of running text, against its equation."""

import json
import pickle
import random
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import TINY, refused, sentences
from predictor_checks import check_candidates, check_joining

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


@cache
def counted():
    """Its vocabulary is not the nets', so a mix has to widen both."""
    return nextword.train_language_model([*topical(600, 4), "n1 likes n2"], arch="ngram", tokens="word", stream=True)


def test_a_cache_and_a_mix_that_holds_one_join_and_score_candidates():
    for model in (trained(), trained(arch="transformer"), nextword.mix([trained(), counted()], weights=[1, 1])):
        check_joining(model.predictor)
        check_candidates(model.predictor)


@pytest.mark.parametrize(
    "search",
    [{"top_k": 1}, {"temperature": 0}, {"beam": 5}, {"top_k": 3}, {"top_p": 0.5}, {"temperature": 0.5}],
    ids=str,
)
def test_a_search_for_likely_words_repeats_no_more_than_without_the_cache(search):
    def written(net):
        prompt, options = "n7 sees n7\nn7", {"min_length": 12, "max_length": 12, **search}
        options |= {} if "beam" in search else {"seed": 0, "lines": 3}
        mixed = nextword.mix([net, counted()], weights=[3, 1])
        outputs = [net.generate(prompt, **options), mixed.generate(prompt, **options)]
        return [each.text for each in (*outputs, net.generate(prompt, ensemble=[net], **options))]

    assert written(trained()) == written(trained(0))


def test_plain_sampling_draws_from_the_cache_too():
    def recalled(model):
        outputs = model.generate("n7 sees n150\nn150 sees n7\nn7 sees", 200, seed=0, max_length=1)
        return sum(each.text.split()[-1] in ("n7", "n150") for each in outputs)

    assert recalled(trained()) > 20 > recalled(trained(0))


def test_an_old_folder_searches_without_its_cache_and_joins_what_its_graphs_can():
    model = nextword.load(Path(__file__).parent / "format2" / "lstm-cache")
    predictor = model.predictor
    assert predictor is not model.net.engine and predictor.without_cache() is model.net.engine
    check_joining(predictor, history_lengths=[3, 3, 3])
    with refused("--from"):
        check_joining(predictor)


def test_it_is_kept_only_where_it_pays_and_fits_the_family():
    unrelated = nextword.train_language_model(sentences(3000), tokens="word", stream=True, steps=200, **TINY)
    assert not any("cache" in model.info() for model in (unrelated, trained(0), trained(None, "window")))
    assert trained(None).info()["cache"]["tokens"] == 512
    with refused("needs --stream"):
        nextword.train_language_model(sentences(20), cache=100)
