"""Counting, smoothing and look-up, against the plain formulas."""

import logging
import math
import random

import numpy as np
import pytest
from conftest import DATA, needs_data, random_lines, refused
from plain_ngrams import kneser_ney

import nextword
from nextword.ngram.lexicon import Lexicon, choose_words, read_words
from nextword.ngram.trie import Trie
from nextword.search.protocol import NOTHING
from nextword.text.conventions import Conventions
from nextword.text.words import Words
from nextword.training import counts


def train(lines, **options):
    return nextword.train_language_model(lines, **{"arch": "ngram", "tokens": "word"} | options)


def distribution(model, context):
    ids = np.array([0, *model.tokeniser.encode([context])[:-1]])
    return np.exp(model.predictor.step(model.predictor.start([NOTHING], ids[:-1]), ids[-1:]).logprobs[0])


@pytest.mark.parametrize("seed", range(40))
def test_kneser_ney_equals_the_formulas(seed):
    rng = random.Random(seed)
    order, stream = rng.randint(1, 6), seed % 4 == 3
    words = [f"w{number}" for number in range(rng.choice([2, 7, 40]))]
    lines, held_out = random_lines(rng, rng.choice([1, 5, 300]), words), random_lines(rng, 20, [*words, "new"])
    prune = sorted(rng.randint(0, 2) for _ in range(order)) if seed % 3 == 0 else None
    limit = rng.choice([None, 5])
    model = train(lines, order=order, stream=stream, prune=prune or (), vocab_size=limit, threads=rng.randint(1, 3))
    p, discounts = kneser_ney(lines, order, set(model.vocabulary), prune, stream)
    assert np.allclose(model.info()["ngram"]["discounts"], list(discounts.values()))
    context = ("</s>",)
    for line, score in zip(held_out + lines[:20], model.score(held_out + lines[:20])):
        context, total = context if stream else ("<s>",), 0
        for word in [*(word if word in model else "<unk>" for word in line.split()), "</s>"]:
            total, context = total + math.log(p(word, context)), (*context, word)
        assert score.logprob == pytest.approx(total, abs=1e-4)
        assert distribution(model, line).sum() == pytest.approx(1, abs=1e-5)


def test_a_text_longer_than_a_block_scores_as_its_lines_do():
    rng = random.Random(0)
    words = [f"w{number}" for number in range(300)]
    model, lines = train(random_lines(rng, 20_000, words), order=4), random_lines(rng, 3_000, words)
    assert [each.logprob for each in model.score(lines)] == [model.score(line).logprob for line in lines]


def test_the_best_tokens_are_those_of_the_whole_distribution():
    rng = random.Random(1)
    model = train(random_lines(rng, 2_000, [f"w{number}" for number in range(90)]), order=3)
    predictor = model.predictor
    state = predictor.start([NOTHING] * 50, np.array([0, 2]))
    tokens = np.arange(50)
    whole, best = predictor.step(state, tokens), predictor.step(state, tokens, 7)
    assert np.allclose(best.logprobs, -np.sort(-whole.logprobs)[:, :7])
    assert np.allclose(np.take_along_axis(whole.logprobs, best.tokens, 1), best.logprobs)
    assert np.allclose(best.end, whole.end)


def test_bigram_by_hand():
    lines = ["a b", "a c", "a b"]  # V = 5, with the end symbol and the unknown word.
    assert train(lines, arch="bigram").score("a b").logprob == pytest.approx(math.log(4 / 8 * 3 / 8 * 3 / 7))
    assert train(lines, arch="bigram", smoothing=0.5).score("c").logprob == pytest.approx(
        math.log(0.5 / 5.5 * 1.5 / 3.5)
    )
    plain = train(lines, arch="bigram", smoothing=0)
    assert dict(plain.predict("a")) == pytest.approx({"b": 2 / 3, "c": 1 / 3})
    unseen = plain.score("a a b")
    assert (unseen.logprob, unseen.zero_probability_tokens, unseen.to_json()["logprob"]) == (-math.inf, 1, None)
    assert plain.evaluate(["a a"]).to_json()["perplexity"] is None
    assert {each.text for each in plain.generate(n=50, seed=0)} == {"a b", "a c"}
    assert distribution(plain, "never").sum() == pytest.approx(1)


def test_counts_that_give_no_discounts_fall_back_with_one_notice(caplog):
    with caplog.at_level(logging.INFO, "nextword"):
        model = train(["a b"] * 50, order=3)
    assert sum("discounts" in message for message in caplog.messages) == 1
    assert all(distribution(model, context).sum() == pytest.approx(1) for context in ("", "a", "a b", "b a", "z"))
    score = train(["a b"]).score("a z")
    assert math.isfinite(score.logprob) and score.oov == 1


@pytest.mark.parametrize("order", [1, 12])
def test_extreme_orders_on_characters(order, tmp_path):
    model = train(["abracadabra", "a cadaver", "hi"], order=order, tokens="char")
    model.save(tmp_path)
    assert nextword.load(tmp_path).score("abra cad") == model.score("abra cad")
    assert distribution(model, "abracad").sum() == pytest.approx(1)


def test_a_fixed_word_list_keeps_unseen_words_and_drops_others(write):
    model = train(["a b c", "a b"], vocab=write("words", "a 12\nb\n\nunseen AH N\n<s>\n"))
    assert model.vocabulary == ["</s>", "<unk>", "a", "b", "unseen"]
    assert (model.score("unseen").oov, model.score("c").oov) == (0, 1)
    assert distribution(model, "a b").sum() == pytest.approx(1)


@pytest.mark.parametrize("seed", range(5))
def test_the_compiled_lexicon_agrees_with_the_word_tokeniser(seed):
    rng = random.Random(seed)
    parts = [
        "a",
        "b",
        "é",
        "e\u0301",
        "longerthaneight",
        "\x01",
        "\u00a0",
        "\u200b",
        "\u200c",
        "\u3000",
        "<unk>",
        "<s>",
        " ",
        " ",
        " ",
        "\t",
        "\r",
        "\x0b",
        "!",
    ]
    lines = ["".join(rng.choices(parts, k=rng.randrange(12))) for _ in range(3_000)]
    chunks = ["".join(line + "\n" for line in lines[at : at + 100]).encode() for at in range(0, len(lines), 100)]
    ids, seen = read_words(chunks)
    words = choose_words(ids, seen, 500, 2, conventions := Conventions(unicode_spaces=True))
    assert words == Words.train([lines], 500, 2, conventions)
    assert np.array_equal(np.concatenate(ids), words.encode(lines))
    assert np.array_equal(Lexicon.of(words).encode(b"".join(chunks), words), words.encode(lines))


def test_kernels_stay_in_bounds_on_a_damaged_model():
    rng = np.random.default_rng(0)
    model = train(random_lines(random.Random(0), 3_000, [f"w{number}" for number in range(60)]), order=3)
    noise = [
        [rng.integers(0, top, table.shape, np.uint32) for table in tables]
        for top in (2**32, 100)
        for tables in (model.trie.levels, model.trie.indexes)
    ]
    for levels, indexes in (noise[:2], noise[2:]):
        broken = model.of(Trie(levels, indexes), model.tokeniser, model.hardware, model.manifest.ngram)
        assert len(broken.score(["w1 w2 w3 w4"] * 1000)) == 1000
        assert len(broken.predict("w1 w2")) <= 10
        with refused("inconsistent"):
            Trie.build(levels, 1)
    with pytest.raises(IndexError):
        model.predictor.score_lines(np.array([10**6, 0]))


def test_a_corpus_too_large_for_memory_is_refused(monkeypatch):
    monkeypatch.setattr(counts, "free_memory", lambda: 1_000_000)
    with refused(r"--order.*--prune"):
        train(random_lines(random.Random(0), 60_000))


def test_word_by_word_states():
    model = train(random_lines(random.Random(0), 200), order=3)
    for start in (True, False):
        state, total = model.begin(start), 0
        for word in ["a", "b", "z", "a"]:
            step = model.advance(state, word)
            state, total = step.state, total + step.log10
            assert step.oov == (word == "z")
        assert total == pytest.approx(model.score("a b z a", start=start, end=False).log10, abs=1e-5)
        assert total + model.finish(state).log10 == pytest.approx(model.score("a b z a", start=start).log10, abs=1e-5)
    assert model.score(["a", "a"], start=False)[1] == model.score("a", start=False)
    assert (
        model.advance(model.advance(model.begin(), "y").state, "z").state
        == model.advance(model.begin(False), "z").state
    )


@needs_data
def test_penn_treebank_matches_kenlm():
    train_text, test_text = (
        (DATA / "ptb" / name).read_text().replace("<unk>", "UNK") for name in ("train.txt", "test.txt")
    )
    model = train(train_text, order=5)
    assert model.trie.counts == [10_001, 264_990, 586_558, 717_733, 737_952]  # KenLM counts <s> as one more.
    result = model.evaluate(test_text)
    assert (result.tokens, round(result.perplexity, 3)) == (82_430, 141.186)
