"""One contract for every family, and the equations that they are meant to be."""

import math
import pickle
import random
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
from conftest import language_model, number_pairs, sentences, translator
from predictor_checks import check_candidates, check_joining

import nextword
from nextword.nets import FAMILIES, build_net
from nextword.nets.mingru import linear_scan
from nextword.options import TRANSLATOR_ARCHS
from nextword.runtime.on_device import DevicePredictor
from nextword.search.protocol import NOTHING, Predictor
from nextword.storage.migration import _state_file
from nextword.storage.state import StateLayout
from nextword.text.tokens import split_ids

LANGUAGE_MODELS = [
    *({"arch": arch} for arch in ("bigram", "ngram")),
    *({"arch": arch, "steps": 12, "textbook": textbook} for arch in FAMILIES for textbook in (False, True)),
    *({"arch": arch, "steps": 12, "layers": 2, "hidden": 20} for arch in FAMILIES),
    {"arch": "rnn", "steps": 12, "activation": "sigmoid"},
    {"arch": "gru", "steps": 12, "layers": 3, "hidden": 10, "textbook": True},
    {"arch": "window", "steps": 12, "order": 2},
]
TRANSLATORS = [
    *({"arch": arch, "steps": 12, "textbook": textbook} for arch in TRANSLATOR_ARCHS for textbook in (False, True)),
    {"arch": "lstm", "steps": 12, "layers": 2, "hidden": 20},
    *(
        {"arch": "gru", "steps": 12, "attention": "none", "feedback": feedback, "textbook": textbook}
        for feedback in (False, True)
        for textbook in (False, True)
    ),
]
EVERY = [(language_model, each) for each in LANGUAGE_MODELS] + [(translator, each) for each in TRANSLATORS]


@pytest.fixture(params=EVERY, ids=lambda each: "-".join([each[0].__name__, *map(str, each[1].values())]))
def model(request):
    make, options = request.param
    return make(**options)


def random_batch(model, lengths, seed=0):
    rng = np.random.default_rng(seed)
    ids = np.concatenate([[*rng.integers(1, len(model.tokeniser), length - 1), 0] for length in lengths]).astype(int)
    if not hasattr(model, "source_tokeniser"):
        return ids, None
    return ids, [np.append(rng.integers(1, len(model.source_tokeniser), max(0, 18 - length)), 0) for length in lengths]


def in_pytorch(model):
    net = build_net(model.net.config)
    net.load_state_dict(safetensors.torch.load(bytes(model.saved.files["weights.safetensors"])))
    return net.eval()


def test_distributions_sum_to_one(model):
    predictor, sources = model.predictor, random_batch(model, [3, 4])[1] or [NOTHING] * 2
    state = predictor.start(sources, np.array([0, 2]))
    for tokens in ([1, 3], [2, 2], [4, 1]):
        logprobs, _, end, after = predictor.step(state, np.array(tokens))
        assert np.exp(logprobs).sum(1) == pytest.approx(1, abs=1e-4)
        best = predictor.step(state, np.array(tokens), 3)
        assert np.allclose(best.logprobs, -np.sort(-logprobs)[:, :3], atol=1e-5)
        assert np.allclose(best.end, end, atol=1e-5)
        state = after


def test_stepping_equals_the_full_pass(model):
    ids, sources = random_batch(model, [1, 5, 17, 300])  # The last is longer than any window or stretch.
    assert np.allclose(
        Predictor.score_lines(model.predictor, ids, sources), model.predictor.score_lines(ids, sources), atol=2e-4
    )


def test_a_batch_equals_single_lines(model):
    ids, sources = random_batch(model, [9, 2, 17, 5])
    alone = [model.predictor.score_lines(line, sources and [sources[at]]) for at, line in enumerate(split_ids(ids))]
    assert np.allclose(np.concatenate(alone), model.predictor.score_lines(ids, sources), atol=1e-4)


def test_no_token_sees_the_future(model):
    ids, sources = random_batch(model, [12])
    changed = np.concatenate([ids[:6], ids[6:-1] % 3 + 1, [0]])
    before, after = (model.predictor.score_lines(each, sources) for each in (ids, changed))
    assert np.allclose(before[:6], after[:6], atol=1e-6) and not np.allclose(before, after)


def test_selected_rows_go_on_as_they_would_alone(model):
    predictor, sources = model.predictor, random_batch(model, [3, 9, 6])[1] or [NOTHING] * 3
    state = predictor.step(predictor.start(sources, NOTHING), np.zeros(3, int)).state
    state = predictor.step(
        predictor.select(state, np.array([[0, 0], [1, 1], [2, 2]])), np.array([2, 3, 2, 3, 4, 5])
    ).state
    together = predictor.step(predictor.select(state, np.array([[1, 0, 0], [5, 5, 4]])), np.full(6, 2)).logprobs
    for row, (source, token) in enumerate([(0, 3), (0, 2), (0, 2), (2, 5), (2, 5), (2, 4)]):
        alone = predictor.step(predictor.start([sources[source]], np.array([0, token])), np.array([2]))
        assert np.allclose(together[row], alone.logprobs[0], atol=1e-4)


def engines(model):
    yield model.predictor
    if "weights.safetensors" in model.saved.files:
        yield DevicePredictor(bytes(model.saved.files["weights.safetensors"]), model.net.config, torch.device("cpu"))


def test_joined_states_go_on_as_they_would_apart(model):
    for predictor in engines(model):
        check_joining(predictor, random_batch(model, [3, 17, 9, 12])[1])


def test_candidates_get_what_the_whole_distribution_gives_them(model):
    for predictor in engines(model):
        check_candidates(predictor, random_batch(model, [3, 14])[1])


@pytest.mark.parametrize(("make", "options"), EVERY[2:])
def test_an_old_folder_is_declared_as_its_net_declares_itself(make, options):
    model = make(**options)
    old, new = map(StateLayout.from_json, (_state_file(model.net.config), model.saved.files["state.json"]))
    assert [replace(each, padding=each.padding or 0) for each in old.state] == list(new.state)
    assert old.memory == new.memory
    assert all(keys.axes[2] == in_pytorch(model).head.width for keys in old.cache[:1])


def test_saving_and_pickling_change_nothing(model, tmp_path):
    model.save(tmp_path / "first")
    (tmp_path / "first").rename(tmp_path / "moved")
    ids, sources = random_batch(model, [4, 8])
    loaded = nextword.load(tmp_path / "moved", verify=True)
    for other in (loaded, pickle.loads(pickle.dumps(loaded))):
        assert np.array_equal(other.predictor.score_lines(ids, sources), model.predictor.score_lines(ids, sources))
    assert not any(str(tmp_path).encode() in path.read_bytes() for path in (tmp_path / "moved").iterdir())


@pytest.mark.parametrize("lengths", [[1], [17], [1, 1, 1], [17, 17, 17]])
def test_onnx_equals_pytorch(model, lengths):
    if "net" not in model.info():
        return
    net, (ids, sources) = in_pytorch(model), random_batch(model, lengths)
    targets = torch.tensor(ids).view(len(lengths), -1)
    with torch.no_grad():
        context = (
            net.encode(torch.tensor(np.array(sources)), torch.tensor(list(map(len, sources))))
            if sources
            else (net.initial_state(len(lengths)),)
        )
        logits = net(targets.roll(1, 1), *context)[0] @ net.output_weight.T + net.output_bias
        logprobs = logits.log_softmax(2).gather(2, targets[:, :, None])
    assert np.allclose(model.predictor.score_lines(ids, sources), logprobs.flatten(), atol=1e-4)


@pytest.mark.parametrize("arch", ["ngram", *FAMILIES])
def test_running_text_scores_the_same_however_it_is_cut(arch):
    model = language_model(arch, stream=True, steps=12)
    ids = random_batch(model, [40, 300, 9])[0]
    first, carried = model.predictor.score_stream(ids[:77])
    whole = model.predictor.score_stream(ids)[0]
    assert np.allclose(np.concatenate([first, model.predictor.score_stream(ids[77:], carried)[0]]), whole, atol=1e-4)


@pytest.mark.parametrize("arch", ["bigram", "ngram", *FAMILIES])
@pytest.mark.parametrize("stream", [False, True])
def test_uniform_noise_cannot_be_predicted(arch, stream):
    rng = random.Random(0)
    lines = [" ".join(rng.choices("abcdefgh", k=30)) for _ in range(400)]
    sizes = {} if arch in ("bigram", "ngram") else {"embedding": 16, "steps": 40, "threads": 1}
    model = nextword.train_language_model(lines[:300], arch=arch, tokens="word", stream=stream, **sizes)
    result = model.score(lines[300:], end=False)
    assert 7.95 < math.exp(-sum(each.logprob for each in result) / 3_000) < 13


@pytest.mark.parametrize("arch", FAMILIES)
def test_every_language_model_learns(arch):
    # The grammar has 6 * 3 * 6 * 2 * 6^0.5 lines' worth of choice, over 7.5 tokens: a perplexity of 2.3.
    assert language_model(arch, steps=200, embedding=48).evaluate(sentences(200, seed=9)).perplexity < 2.7


@pytest.mark.parametrize("arch", TRANSLATOR_ARCHS)
def test_every_translator_learns(arch):
    assert translator(arch, embedding=64, steps=400).evaluate(number_pairs(100, seed=9)).exact_match > 70


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum()


@pytest.mark.parametrize("activation", ["tanh", "sigmoid"])
@pytest.mark.parametrize("arch", ["window", "rnn"])
def test_the_textbook_nets_are_their_equations(arch, activation):
    model = language_model(
        arch, textbook=True, activation=activation, steps=30, **({"order": 4} if arch == "window" else {})
    )
    w, e = model.weights(), model.embeddings()
    f = np.tanh if activation == "tanh" else lambda x: 1 / (1 + np.exp(-x))
    line = "the cat sees a dog"
    read, h, total = [0, 0, 0], np.zeros(model.net.config.hidden), 0
    for token, state in zip(model.tokeniser.encode([line]), model.hidden_states(line), strict=True):
        if arch == "window":
            h = f(w["hidden.weight"] @ np.concatenate(e[read[-3:]]) + w["hidden.bias"])
        else:
            cell = {name.removeprefix("stack.layers.0."): value for name, value in w.items()}
            b1 = cell["from_state.bias"] + cell["from_input.bias"]
            h = f(cell["from_state.weight"] @ h + cell["from_input.weight"] @ e[read[-1]] + b1)
        assert np.allclose(state, h, atol=1e-4)
        total += math.log(softmax(w["untied"] @ h + w["output_bias"])[token])
        read.append(token)
    assert model.score(line).logprob == pytest.approx(total, abs=1e-3)
    assert model.info()["training"]["plan"]["columns"] == 0


@pytest.mark.parametrize("length", [1, 2, 7, 16])
def test_the_parallel_scan_and_its_gradient(length):
    torch.manual_seed(0)
    keep, add, first = (
        torch.rand(shape, dtype=torch.float64, requires_grad=True) for shape in [(2, length, 3)] * 2 + [(2, 3)]
    )
    h, expected = first, []
    for t in range(length):
        expected.append(h := keep[:, t] * h + add[:, t])
    assert torch.allclose(linear_scan(keep, add, first), torch.stack(expected, 1))
    assert torch.autograd.gradcheck(linear_scan, (keep, add, first))


def test_a_decoder_without_feedback_ignores_what_it_wrote():
    def states(feedback):
        model = translator(arch="gru", steps=12, attention="none", feedback=feedback, textbook=False)
        return [model.hidden_states("1 2", target) for target in ("one two", "five zero")]

    assert np.array_equal(*states(False)) and not np.allclose(*states(True))
