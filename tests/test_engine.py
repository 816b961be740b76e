"""Bans across the prompt's end, shortlists, the cost of surprisals, abandoned work, and other devices."""

import random
import warnings
from concurrent.futures import CancelledError

import numpy as np
import pytest
import safetensors.torch
import torch
from conftest import TINY, good_translator, language_model, sentences

import nextword
from nextword.export.fast_graphs import Shortlist, calibrate, fast_graphs
from nextword.nets import build_net
from nextword.nets.base import drop
from nextword.runtime.devices import find_device
from nextword.runtime.net import LoadedNet
from nextword.runtime.on_device import DevicePredictor
from nextword.search.phrases import holds
from nextword.search.protocol import NOTHING
from nextword.search.words import WordReader
from nextword.text.tokens import pad, split_ids
from nextword.threads import abandoned
from nextword.training import optimiser

KINDS = ["word", "subword", "char"]


@pytest.mark.parametrize("tokens", KINDS)
@pytest.mark.parametrize("search", [{"n": 40, "seed": 0}, {"n": 1, "top_k": 1}, {"n": 3, "beam": 4}], ids=str)
def test_a_ban_holds_across_the_end_of_the_prompt(tokens, search):
    model = language_model("ngram", tokens)
    assert holds(model.generate("the cat sees", top_k=1).text, "sees a")
    for prompt, phrase in [("the cat sees", "sees a"), ("the cat sees ", "cat sees a"), ("the café", "café sees a")]:
        for limit in (None, 1, 2, 3):
            outputs = model.generate(prompt, ban=phrase, max_length=limit, **search)
            assert not any(holds(each.text, phrase) for each in outputs)


@pytest.mark.parametrize("tokens", KINDS)
def test_a_banned_phrase_that_the_prompt_holds_does_not_bend_what_follows(tokens):
    model = language_model("ngram", tokens)
    assert model.generate("the cat sees", ban="cat sees", top_k=1).text.startswith("the cat sees a ")


@pytest.mark.parametrize("tokens", ["word", "subword"])
def test_a_ban_holds_across_the_end_of_a_translations_prefix(tokens):
    model = good_translator(tokens)
    assert model.translate("1 2 3", prefix="three").text == "three two one"
    assert not holds(model.translate("1 2 3", prefix="three", ban="three two").text, "three two")


@pytest.mark.parametrize("tokens", ["subword", "char"])
def test_a_ban_holds_across_the_prompt_in_text_without_spaces(tokens):
    rng = random.Random(0)
    lines = ["".join(rng.choices(["我们", "喜欢", "猫", "看见", "小狗"], k=20)) for _ in range(200)]
    model = nextword.train_language_model(lines, arch="ngram", tokens=tokens)
    assert not model.tokeniser.spaced
    for prompt in ("我们喜", "猫"):
        outputs = model.generate(prompt, 60, ban=["喜欢", "猫小"], seed=0)
        assert not any("喜欢" in each.text or "猫小" in each.text for each in outputs)


def test_the_fast_graphs_join_sources_of_unlike_width():
    model = good_translator()
    net, size = build_net(model.net.config).eval(), len(model.tokeniser)
    net.load_state_dict(safetensors.torch.load(bytes(model.saved.files["weights.safetensors"])))
    sources = split_ids(model.source_tokeniser.encode(["1 2", "3 4 5 0 1 2 3 4 5"]))
    ranges = calibrate(net, torch.tensor(pad(sources)), torch.tensor([3, 10]), torch.tensor([[0, 2, 3], [0, 4, 5]]))
    table = np.arange(len(model.source_tokeniser), dtype=np.int32)[:, None] % (size - 3) + 3
    shortlist = Shortlist(np.arange(3), table, np.ones(table.shape, np.float32), 1)
    fast = LoadedNet(net.config, {**model.saved.files, **fast_graphs(net, ranges, shortlist)}, 1, "cpu").fast
    states = [fast.start([source], NOTHING) for source in sources]
    together = fast.step(fast.join(states), np.zeros(2, int), 4)
    for row, state in enumerate(states):
        alone = fast.step(state, np.zeros(1, int), 4)
        assert np.array_equal(together.tokens[row], alone.tokens[0])
        assert np.allclose(together.logprobs[row], alone.logprobs[0], atol=1e-4)
    with pytest.raises(ValueError, match="shortlist"):
        fast.step(states[0], np.zeros(1, int), candidates=np.array([2]))


def test_the_cost_of_surprisals_follows_the_tokens(monkeypatch):
    model, rows = language_model(tokens="subword"), []
    lines = split_ids(model.tokeniser.encode([*sentences(63), " ".join(sentences(40))]))
    reader, step = WordReader(model.predictor, model.tokeniser), model.predictor.step
    apart = [reader.break_logprobs([line], False, None)[0][0] for line in lines]
    monkeypatch.setattr(model.predictor, "step", lambda state, tokens: rows.append(len(tokens)) or step(state, tokens))
    together, _ = reader.break_logprobs(lines, False, None)
    assert sum(rows) <= 2 * sum(map(len, lines))
    assert all(one == pytest.approx(other, abs=1e-4) for one, other in zip(together, apart, strict=True))


LONG = " ".join(sentences(200))


@pytest.mark.parametrize(
    "work",
    [
        lambda: language_model().score(LONG),
        lambda: language_model("lstm", stream=True, steps=12).score(LONG),
        lambda: language_model("ngram", "char").score(LONG, words=True),
        lambda: language_model().predict(LONG),
        lambda: language_model("ngram", "char").predict("the"),
        lambda: language_model("ngram").predict(sentences(20)),
        lambda: good_translator().score("1 2", "two one " * 600),
    ],
)
def test_work_stops_on_the_way_when_nobody_waits_for_it(work):
    work()
    answers = iter([False] * 3)
    token = abandoned.set(lambda: next(answers, True))
    try:
        with pytest.raises(CancelledError):
            work()
    finally:
        abandoned.reset(token)


def test_a_device_leaves_the_callers_warnings_and_random_stream_alone(monkeypatch):
    model = language_model()
    filters, stream = list(warnings.filters), torch.get_rng_state()
    predictor = DevicePredictor(model.saved.files["weights.safetensors"], model.net.config, torch.device("cpu"))
    predictor.start([NOTHING], model.tokeniser.encode(["the cat"]))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert find_device("cuda").type == "cuda"
    assert warnings.filters == filters and torch.equal(torch.get_rng_state(), stream)


def test_dropout_on_another_device_draws_no_64_bit_integers(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "random_", None)
    dropped = drop(torch.ones(3, 5, device="meta"), 0.25)
    assert (dropped.shape, dropped.dtype) == ((3, 5), torch.float32)


def test_gradients_are_clipped_where_fused_adamw_ignores_their_scale(monkeypatch):
    def trained():
        model = nextword.train_language_model(sentences(99), tokens="word", steps=20, learning_rate=0.3, **TINY)
        return model.embeddings()

    clipped, adamw = trained(), optimiser.adamw
    monkeypatch.setattr(optimiser, "adamw", lambda *given, **named: adamw(*given, **named | {"grad_scale": None}))
    assert trained() != pytest.approx(clipped, abs=1e-4)
    monkeypatch.setattr(optimiser, "_FUSED_CLIPPING", ())
    assert trained() == pytest.approx(clipped, abs=1e-4)
