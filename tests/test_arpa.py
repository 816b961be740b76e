"""ARPA in and out, entropy pruning, and mixtures."""

import gzip
import itertools
import math
import random
import re

import numpy as np
import pytest
from conftest import DATA, language_model, needs_data, random_lines, refused, sentences
from plain_ngrams import backed_off, read_arpa
from test_ngram_estimation import distribution, train

import nextword
from nextword.ngram.lookup import spell
from nextword.ngram.reshaping import importances

SMALL = "\\data\\\nngram 1=4\nngram 2=2\n\n\\1-grams:\n-99\t<s>\t-0.5\n-1\t</s>\n-0.5\ta\t-0.25\n-2\t<unk>\n\n"
SMALL += "\\2-grams:\n-0.1\t<s> a\n-0.2\ta </s>\n\n\\end\\\n"


def exported(model, path):
    model.export_arpa(path, overwrite=True)
    return read_arpa(path.read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: (
            "\ufeffA preamble\nwith \\data\\ in it\n\n" + text.replace("\t", "  ").replace("ngram 1=", "ngram  1=   ")
        ),
        lambda text: text.replace("ngram 2=2\n", "ngram 2=2\nngram 3=0\n").replace("\\end", "\\3-grams:\n\n\\end"),
        lambda text: text.replace("-0.1\t", "-1.0E-1\t").replace("<unk>", "<UNK>").rstrip(),
    ],
)
def test_arpa_as_tools_write_it(change, write):
    for path in (write("a.arpa", change(SMALL)), write("a.arpa.gz", gzip.compress(change(SMALL).encode()))):
        assert [each.log10 for each in nextword.load(path).score(["a", "a a", "z"])] == pytest.approx(
            [-0.3, -1.05, -3.5]
        )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SMALL[: SMALL.index("-0.2\t")], "cut short.*line 12"),
        (SMALL[: SMALL.index(" </s>\n\n\\end")], "line 13"),
        (SMALL.replace("-0.2\ta </s>\n", ""), "promises 2 2-grams, but has 1 by line 13"),
        (SMALL.replace("<s> a", "<s> b"), "line 12.*not among the 1-grams"),
        (SMALL.replace("-0.1", "nan"), "line 12"),
        (SMALL.replace("-0.5\ta", "x\ta"), "line 8"),
        (SMALL.replace("\\2-grams", "\\3-grams"), "line 11"),
        ("just text\n", "neither a model folder nor an ARPA"),
        ("", "neither a model folder nor an ARPA"),
        ("mmap lm http://kheafield.com/code format version 5\n\0", "KenLM binary.*ARPA"),
    ],
)
def test_bad_arpa_is_refused_with_its_line(text, message, write):
    with refused(message):
        nextword.load(write("bad.arpa", text))


def test_a_word_matches_by_its_bytes_first_and_then_by_nfc(write):
    def load(*entries):
        return nextword.load(
            write("a.arpa", f"\\data\\\nngram 1={len(entries)}\n\\1-grams:\n{''.join(entries)}\\end\\\n")
        )

    both, one = load("-1 é\n", "-2 e\u0301\n"), load("-2 e\u0301\n")
    for repeats in (1, 2_000):  # Large texts take the compiled path.
        assert [each.log10 for each in both.score(["é", "e\u0301"] * repeats, end=False)[:2]] == pytest.approx([-1, -2])
        assert [each.log10 for each in one.score(["é", "z"] * repeats, end=False)[:2]] == pytest.approx([-2, -100])


@pytest.mark.parametrize("seed", range(15))
def test_shuffled_arpa_with_holes_follows_the_back_off_rule(seed, write):
    rng, words = random.Random(seed), list("abcdefghijkl")[: 3 if seed % 2 else 12]
    sections = [[(word,) for word in [*words, "<s>", "</s>", "<unk>"]]]
    for n in range(2, 6):
        drawn = {
            (rng.choice([*words, "<s>"]), *rng.choices(words, k=n - 2), rng.choice([*words, "</s>"]))
            for _ in range(rng.choice([3, 200]))
        }
        sections.append(rng.sample(sorted(drawn), len(drawn)))
    text = "\\data\\\n" + "".join(f"ngram {n}={len(each)}\n" for n, each in enumerate(sections, 1))
    for n, section in enumerate(sections, 1):
        text += f"\\{n}-grams:\n" + "".join(
            f"{-rng.random():.5f} {' '.join(ngram)} {-rng.random() * (n < 5):.5f}\n" for ngram in section
        )
    entries, model = read_arpa(text), nextword.load(write("a.arpa", text + "\\end\\\n"))
    for line in random_lines(rng, 60, words) + [" ".join(w for w in ngram if w in words) for ngram in sections[-1]]:
        tokens = ("<s>", *line.split(), "</s>")
        expected = sum(backed_off(entries, tokens[at], tokens[max(0, at - 4) : at]) for at in range(1, len(tokens)))
        assert model.score(line).log10 == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("name", ["m.arpa", "m.arpa.gz"])
@pytest.mark.parametrize(("tokens", "order"), [("word", 1), ("word", 3), ("char", 4), ("subword", 3)])
def test_export_gives_the_same_scores_back(tokens, order, name, tmp_path):
    lines = [*sentences(50), "price <s> 10 </s> \\<s> <UNK> a▁b\tc\u00a0d \\end\\ <0x41>"]
    model = train(lines, tokens=tokens, order=order)
    model.export_arpa(tmp_path / name)
    back = nextword.load(tmp_path / name)
    assert back.tokeniser == model.tokeniser
    assert [each.logprob for each in back.score(lines)] == pytest.approx(
        [each.logprob for each in model.score(lines)], abs=1e-4
    )
    if name == "m.arpa":
        body = (tmp_path / name).read_bytes().split(b"\\1-grams:\n")[1].split(b"\n\n")[0].split(b"\n")
        assert all(re.fullmatch(rb"-?[\d.]+\t\S+\t-?[\d.]+", line) for line in body)
        assert len({line.split()[1] for line in body}) == len(model.tokeniser) + 1
    with refused("--overwrite"):
        model.export_arpa(tmp_path / name)


def test_export_follows_the_back_off_rule(tmp_path):
    model = train(random_lines(random.Random(0), 300), order=3, prune=[0, 0, 1])
    entries = exported(model, tmp_path / "m.arpa")
    for context in itertools.product("abg", repeat=2):
        expected = [10 ** backed_off(entries, word, context) for word in model.vocabulary]
        assert distribution(model, " ".join(context)) == pytest.approx(expected, abs=1e-6)


def test_entropy_pruning(tmp_path):
    rng = random.Random(0)
    model, held_out = train(sentences(300) + random_lines(rng, 300), order=4), sentences(100, seed=1)
    perplexities = []
    for size in (model.trie.size, 60, 200, 10**6):
        pruned = model.prune(ngrams=size)
        assert sum(pruned.trie.counts) == min(size, sum(model.trie.counts))
        assert all(
            distribution(pruned, line[:cut]).sum() == pytest.approx(1, abs=1e-4)
            for line in held_out[:9]
            for cut in (0, 3, 99)
        )
        entries = exported(pruned, tmp_path / "m.arpa")
        assert all(ngram[1:] in entries and ngram[:-1] in entries for ngram in entries if len(ngram) > 1)
        perplexities.append(pruned.evaluate(held_out).perplexity)
    assert perplexities[0] > perplexities[1] > perplexities[2]
    model.prune(megabytes=0.01).save(tmp_path / "small")
    assert 5_000 < sum(path.stat().st_size for path in (tmp_path / "small").iterdir()) <= 10_000
    with refused("at least"):
        model.prune(ngrams=3)


def test_pruning_ranks_by_the_relative_entropy_of_dropping_each_ngram():
    model = train(random_lines(random.Random(0), 8), order=2)
    unigrams = 10.0 ** model.trie.levels[0].view(np.float32)[:-1, 1]
    bigrams = spell(model.trie, 2, 0, model.trie.counts[1])[0].tolist()
    for (context, word), worth in zip(bigrams, importances(model.trie, 1)[0]):
        p = distribution(model, model.vocabulary[context] if context else "").astype(float)
        listed = [other for first, other in bigrams if first == context and other != word]
        q = unigrams * (1 - p[listed].sum()) / (1 - unigrams[listed].sum())
        q[listed] = p[listed]
        assert worth == pytest.approx(unigrams[context] * (p * np.log(p / q)).sum(), abs=1e-5)


def test_a_mix_is_the_weighted_sum_with_the_best_weights(tmp_path):
    parts, valid = [language_model("bigram", smoothing=3.0), language_model("lstm", steps=30)], sentences(60, seed=5)
    mixed = nextword.mix(parts, valid)
    weights = mixed.mix_weights
    assert distribution(mixed, "the cat") == pytest.approx(
        sum(w * distribution(part, "the cat") for w, part in zip(weights, parts)), abs=1e-6
    )
    best = mixed.evaluate(valid).perplexity
    assert all(
        best <= nextword.mix(parts, weights=[w, 1 - w]).evaluate(valid).perplexity + 1e-4 for w in np.linspace(0, 1, 11)
    )
    mixed.save(tmp_path)
    assert nextword.load(tmp_path).score(valid) == mixed.score(valid)
    with refused("--tokens-from"):
        nextword.mix([parts[0], language_model("ngram", "char")], valid)
    with refused("n-gram"):
        mixed.export_arpa(tmp_path / "m.arpa")


def test_models_with_different_words_mix_and_export(tmp_path):
    rng = random.Random(0)
    parts = [train(random_lines(rng, 80, "abcd"), order=3), train(random_lines(rng, 80, "cdefg"), order=2)]
    mixed = nextword.mix(parts, random_lines(rng, 30))
    assert sorted(mixed.vocabulary[2:]) == list("abcdefg")
    entries = exported(mixed, tmp_path / "m.arpa")
    assert "approximation" in (tmp_path / "m.arpa").read_text().split("\n")[0]
    merged = nextword.load(tmp_path / "m.arpa")
    for context in ("", "a", "a b", "e c", "g z"):
        assert distribution(mixed, context).sum() == pytest.approx(1, abs=1e-5)
        assert distribution(merged, context).sum() == pytest.approx(1, abs=1e-4)
    for ngram in (each for each in entries if len(each) == 3 and each[0] != "<s>"):
        exact = distribution(mixed, " ".join(ngram[:2]))[mixed.vocabulary.index(ngram[2])]
        assert entries[ngram][0] == pytest.approx(math.log10(exact), abs=1e-5)


@needs_data
def test_the_scores_that_kenlm_and_sphinx_expect():
    table = (DATA / "arpa" / "EXPECTED.md").read_text()
    model, rows = (
        nextword.load(DATA / "arpa/kenlm/test.arpa"),
        re.findall(r"^\| (.*) \| (.*\d.*) \|$", table.replace("`", ""), re.M),
    )
    assert len(rows) == 14
    for start, words in rows:
        state = model.begin(start.startswith("<s>"))
        for word in start.removeprefix("<s>").removeprefix("empty").split():
            state = model.advance(state, word).state
        for word, value, *length in map(str.split, words.split("; ")):
            step = model.advance(state, word)
            assert step.log10 == pytest.approx(float(value), abs=1e-4), (start, word)
            assert length in ([], [f"({step.length})"]), (start, word)
            state = step.state
    assert nextword.load(DATA / "arpa/kenlm/test_nounk.arpa").score("z", start=False, end=False).log10 == pytest.approx(
        -100
    )
    for name, text, value in [
        ("100", "<UNK>", -75346),
        ("100", "sphinxtrain", -64208),
        ("100", "david huggins", -831),
        ("100", "david huggins daines", -9450),
        ("turtle.ug", "BACKWARD", -53008),
    ]:
        bits = nextword.load(DATA / f"arpa/sphinx/{name}.arpa").score(text, words=True, start=False).words[-1].surprisal
        assert -bits * math.log10(2) == pytest.approx(value * 4.342728e-5, abs=1e-3)
    assert all(math.isfinite(nextword.load(path).score("go forward").logprob) for path in DATA.glob("arpa/*/*.arpa"))


@needs_data
@pytest.mark.parametrize(("name", "lines"), [("toy0", ["a a b a", "b a a b"]), ("toy1", ["a a b b b b b b b", "c"])])
def test_estimates_equal_those_of_lmplz(name, lines, tmp_path):
    ours, theirs = (
        exported(train(lines, order=3), tmp_path / "m.arpa"),
        read_arpa((DATA / f"arpa/kenlm/{name}.arpa").read_text()),
    )
    theirs[("<s>",)] = (-99, theirs[("<s>",)][1])
    assert ours.keys() == theirs.keys()
    assert all(ours[ngram] == pytest.approx(theirs[ngram], abs=1e-6) for ngram in ours)
