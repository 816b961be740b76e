"""Predicting, generating, scoring and translating, with strings in and out."""

import gc
import math
import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
from conftest import NOUNS, good_translator, language_model, number_pairs, refused, sentences, translator

import nextword
from nextword.search.phrases import holds
from nextword.search.protocol import NOTHING
from nextword.training.finishing import speed_ups

KINDS = ["word", "char", "subword"]


def models(tokens):
    return [language_model("ngram", tokens), language_model("lstm", tokens, steps=250, embedding=48)]


@pytest.mark.parametrize("tokens", KINDS)
def test_predict_gives_whole_words_whose_probability_is_their_surprisal(tokens):
    for model in models(tokens):
        found = model.predict("the dog sees a", top=6)
        assert {each.word for each in found} == set(NOUNS) and 0.7 < sum(each.probability for each in found) <= 1.0001
        for word, probability in found:
            bits = model.score(f"the dog sees a {word}", words=True).words[-1].surprisal
            assert probability == pytest.approx(2**-bits, rel=0.05)
        assert model.predict("", 1)[0].word == "the" and model.predict("the dog sees a ", 6) == found
        completed = dict(model.predict("the dog sees a cat", 2, partial=True))
        assert completed.keys() == {"cat", "catalogue"} and 0.8 < sum(completed.values()) <= 1.0001
        assert model.predict("the dog sees a cafe\u0301", 1, partial=True)[0].word == "café"
        assert model.predict("th", 1, partial=True)[0].word == "the"


@pytest.mark.parametrize("tokens", ["char", "subword"])
def test_the_space_after_a_word_belongs_to_that_word(tokens):
    model, line = language_model("ngram", tokens), "the catalogue sees a cat"
    score = model.score(line, words=True)
    assert [each.word for each in score.words] == line.split()
    for count in range(1, 6):  # The first words' surprisals sum to -log2 P(those words, and then a break).
        ids = model.tokeniser.encode([" ".join(line.split()[:count])])
        state = model.predictor.start([NOTHING], np.array([0, *ids[:-2]]))
        chances = np.exp(model.predictor.step(state, ids[-2:-1].astype(int)).logprobs[0])
        breaks = sum(
            chance
            for chance, piece in zip(chances, model.tokeniser.pieces)
            if piece[:1].isspace() and b"<unk>" not in piece
        )
        expected = -(model.predictor.score_lines(ids)[:-1].sum() + math.log(breaks)) / math.log(2)
        assert sum(each.surprisal for each in score.words[:count]) == pytest.approx(expected, abs=1e-3)


def test_lines_are_scored_apart_unless_the_model_streams():
    lines = ["the cat", "a dog", "the cat"]
    first, _, third = language_model().score(lines)
    assert first == third == language_model().score("the cat")
    first, _, third = language_model(stream=True).score(lines)
    assert first.logprob != third.logprob
    cat, empty, blank, dog = language_model().score(["cat", "", " ", "dog"])
    assert empty == blank and (cat.tokens, empty.tokens, dog.tokens) == (2, 1, 2)
    assert language_model().score([]) == [] and len(language_model().score(["a\nb", "c\n"])) == 2


def test_several_prompts_give_what_each_would_alone():
    prompts = [" ".join(line.split()[:3]) for line in sentences(20)]
    for model in models("word"):
        assert model.generate(prompts, 2, seed=1) == [model.generate(each, 2, seed=1) for each in prompts]
        assert model.predict(prompts) == [model.predict(each) for each in prompts]


@pytest.mark.parametrize("switch", [gc.disable, gc.enable])
def test_scoring_leaves_the_garbage_collector_as_it_was(switch):
    model = language_model("ngram")
    switch()
    model.score(["the cat", "a dog"])
    collecting = gc.isenabled()
    gc.enable()
    assert collecting == (switch is gc.enable)


def test_perplexity_and_bits_per_byte_by_hand():
    model, lines = language_model("ngram"), ["the cafe\u0301 ", "", "a dog"]
    total = sum(each.logprob for each in model.score(lines[::2]))
    result = model.evaluate(lines)
    assert (result.tokens, result.oov, result.lines) == (6, 0, 2)
    assert result.perplexity == pytest.approx(math.exp(-total / 6))
    assert result.bits_per_byte == pytest.approx(-total / math.log(2) / len("the café\na dog\n".encode()))
    assert model.evaluate(["the yak"]).bits_per_byte is None
    assert language_model("ngram", stream=True).evaluate(lines).tokens == 7


@pytest.mark.parametrize("tokens", KINDS)
def test_generate(tokens):
    for model in models(tokens):
        samples = model.generate("the cat", n=70, seed=3)
        assert len({each.text for each in samples}) > 20 and all(each.text.startswith("the cat") for each in samples)
        assert samples[:5] == model.generate("the cat", n=5, seed=3) != model.generate("the cat", n=5, seed=4)
        assert "the cat" + "".join(model.generate_stream("the cat", seed=3)) == samples[0].text
        assert model.generate(top_k=1) == model.generate(temperature=0) == model.generate(beam=1)
        best = model.generate(n=4, beam=8, length_penalty=0, min_length=2)
        assert len(set(best)) == 4 and sorted(best, key=lambda each: -each.logprob) == best
        assert best[0].logprob == pytest.approx(model.score(best[0].text).logprob, abs=1e-3)
        assert len(model.generate(max_length=3, min_length=3, seed=0).ids) == 3


@pytest.mark.parametrize("tokens", KINDS)
def test_banned_and_required_words_are_whole_words(tokens):
    model = language_model("ngram", tokens)
    texts = [each.text for each in model.generate(n=150, seed=0, ban=["cat", "sees a"])]
    assert not any(holds(text, "cat") or holds(text, "sees a") for text in texts)
    assert tokens == "subword" or any("catalogue" in text for text in texts)
    text = model.generate(require=["cat", "the café"]).text
    assert holds(text, "cat") and holds(text, "the café")


def test_a_stream_model_writes_several_lines():
    model = language_model("ngram", stream=True)
    text = model.generate("the cat sees a dog\nthe", lines=3, top_k=1).text
    assert text.count("\n") == 3 and all(line.startswith("the ") for line in text.split("\n"))
    seconds = [each.text.split("\n")[1] for each in model.generate(n=200, lines=2, seed=0)]
    assert sum(line.startswith("the ") for line in seconds) > 160 and len(set(seconds)) > 50
    with refused("--stream"):
        language_model().generate(lines=2)


def test_an_unseen_word_or_letter_is_named(caplog):
    assert language_model().generate("the yak", seed=0).text.startswith("the yak")
    assert language_model("ngram", "char").predict("the ж")
    assert "'yak'" in caplog.text and "'ж'" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"temperature": -1}, "--temperature must be at least 0"),
        ({"top_p": 0}, "--top-p must be more than 0"),
        ({"beam": 10**6}, "--beam must be at most 1,000"),
        ({"beam": 3, "top_k": 5}, "one or the other"),
        ({"topk": 5}, "Did you mean top_k"),
        ({"min_length": 5, "max_length": 2}, "--min-length"),
        ({"require": "yak"}, "not in its vocabulary"),
        ({"require": "cat", "ban": "cat"}, "No output can meet"),
    ],
)
def test_bad_options_are_refused(options, message):
    with refused(message):
        language_model().generate(**options)


@pytest.mark.parametrize("tokens", ["word", "subword"])
def test_translate(tokens):
    model = good_translator(tokens)
    best = model.translate("1 2 3", n_best=4, attention=True, trace=True)
    assert best.text == "three two one" == best.alternatives[0].text and len(set(best.alternatives)) == 4
    assert best.logprob == pytest.approx(model.score("1 2 3", best.text).logprob, abs=1e-4)
    assert math.prod(chance for _, chance in best.confidence) == pytest.approx(math.exp(best.logprob), rel=1e-4)
    assert best.attention.shape == (len(best.ids), len(best.source_tokens)) and np.allclose(best.attention.sum(1), 1)
    assert any(step.finished for step in best.trace)
    assert [each.text for each in model.translate(["1 2", "", " ", "4 5"], beam=1)] == ["two one", "", "", "five four"]
    assert model.translate("1 2 3", prefix="five").text.startswith("five ")
    assert "two" not in model.translate("1 2 3", ban="two").text.split()
    with_term, without = model.translate(["1 2 3", "1 4"], glossary={"2": "five zero"})
    assert "five zero" in with_term.text and without.text == "four one"
    assert pickle.loads(pickle.dumps(best)).logprob == best.logprob


@pytest.mark.parametrize("options", [{}, {"beam": 1}, {"exact": True}, {"top_k": 3, "temperature": 3, "seed": 1}])
def test_a_line_does_not_depend_on_its_neighbours(options):
    model, pairs = copier()
    lines = [source for source, _ in pairs[:40]] + [" ".join(source for source, _ in pairs[:9])]
    alone = [model.translate(line, **options) for line in lines]
    with ThreadPoolExecutor(4) as pool:
        in_threads = list(pool.map(lambda line: model.translate(line, **options), lines))
    for outputs in (model.translate(lines, **options), model.translate(lines[::-1], **options)[::-1], in_threads):
        for output, expected in zip(outputs, alone, strict=True):
            assert output.text == expected.text and output.logprob == pytest.approx(expected.logprob, abs=1e-4)
            assert [p for _, p in output.confidence] == pytest.approx([p for _, p in expected.confidence], abs=1e-5)


@cache
def copier():
    """A translator with a vocabulary large enough for a shortlist, on a synthetic word-for-word task."""
    rng = random.Random(0)
    rows = [rng.choices(range(150), [1 / (5 + rank) for rank in range(150)], k=rng.randint(2, 6)) for _ in range(5_200)]
    pairs = [tuple(" ".join(f"{side}_word{number}" for number in row) for side in "st") for row in rows]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(speed_ups, "_SHORTLISTS", ((66, 3),))
        return nextword.train_translator(
            pairs[200:], pairs[:200], tokens="word", embedding=64, steps=700, threads=1
        ), pairs


def test_speed_ups_are_on_only_where_they_were_checked(monkeypatch):
    model, pairs = copier()
    checked = model.info()["speed_ups"]
    fast, exact = (model.evaluate(pairs[:200], exact=exact) for exact in (False, True))
    assert checked["shortlist"] and (fast.bleu, exact.bleu) == pytest.approx((checked["fast"], checked["exact"]))
    assert exact.bleu > 80 and exact.bleu - fast.bleu <= 0.3
    output = model.translate(pairs[0][0])
    assert output.logprob == pytest.approx(model.score(pairs[0][0], output.text).logprob, abs=1e-5)
    monkeypatch.setattr(speed_ups, "ALLOWED_LOSS", dict.fromkeys(speed_ups.ALLOWED_LOSS, -101))
    for valid in (pairs[:200], pairs[:5]):
        unchecked = nextword.train_translator(pairs[200:600], valid, tokens="word", embedding=16, steps=2)
        assert "speed_ups" not in unchecked.info() and "step-fast.onnx" not in unchecked.saved.files


def test_a_very_long_line_is_named_and_still_translated(caplog):
    outputs = translator().translate(["1 2", "3 " * 5_000, "4"], beam=1, max_length=5)
    assert len(outputs) == 3 and all(each.text for each in outputs) and "Line 2 has 5,001 tokens" in caplog.text


def test_ensembles_and_fusion(tmp_path):
    good, poor = good_translator(), translator()
    output = good.translate("1 2", ensemble=[poor])
    ids, source = np.array(output.ids), [good.source_tokeniser.encode(["1 2"])]
    mean = sum(np.exp(each.predictor.score_lines(ids, source)) for each in (good, poor)) / 2
    assert output.logprob == pytest.approx(np.log(mean).sum(), abs=1e-4)
    good.save(tmp_path)
    lm = nextword.train_language_model(["five five"] * 50, arch="ngram", tokens_from=tmp_path)
    assert [good.translate("1 2", lm=lm, lm_weight=weight).text for weight in (0, 20)] == ["two one", "five five"]
    with refused("--tokens-from"):
        good.translate("1 2", lm=language_model())


def test_translation_metrics_by_hand():
    import sacrebleu

    model, sources = good_translator(), ["1 2 3 4", "4 5", "", "0 1 1 2 3"]
    references = ["four three two one", "five zero zero", "", "three two one one zero"]
    quality = model.evaluate(sources, references)
    outputs, kept = (
        [each.text for each in model.translate(sources) if each.text],
        [[each for each in references if each]],
    )
    assert quality.bleu == pytest.approx(sacrebleu.corpus_bleu(outputs, kept).score)
    assert quality.chrf == pytest.approx(sacrebleu.corpus_chrf(outputs, kept).score)
    assert (quality.exact_match, quality.symbol_error_rate) == pytest.approx((200 / 3, 100 * 2 / 12))
    assert quality.items[0][:5] == (2, "4 5", "five four", "five zero zero", 2)
    assert model.evaluate(sources, references, ["x", "five four", "", ""]).exact_match == 100
    with refused(r"4 lines but .* has 3"):
        model.evaluate(sources, references[:3])
    assert model.evaluate(number_pairs(5, seed=3)).lines == len(sentences(5))
