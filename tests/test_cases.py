"""Faults that have hurt users of other toolkits, through the command line. Other files have them through Python."""

import gzip
import json
import math
import random
import unicodedata

import pytest
from conftest import good_translator, language_model, number_pairs, random_lines, sentences

import nextword
from nextword.storage.folder import claim

NET = ("--steps", 2, "--embedding", 8, "--threads", 1)


@pytest.fixture
def train(cli, write, tmp_path):
    """Trains on text or bytes, or on the given arguments alone, and gives the model's folder."""
    folders = (tmp_path / f"model {number}" for number in range(99))

    def train(text, *options, name="a text", fails=False):
        files = [] if text is None else [write(name, text)]
        message = cli("train", *files, *options, "-o", folder := next(folders), fails=fails)
        return message if fails else folder

    return train


@pytest.fixture
def ask(cli):
    return lambda *arguments: [json.loads(line) for line in cli(*arguments, "--json").split("\n")[:-1]]


@pytest.fixture
def saved(tmp_path):
    return lambda model: model.save(tmp_path / str(id(model)), True) or tmp_path / str(id(model))


def content(folder):
    return {name: bytes(data) for name, data in nextword.load(folder).saved.files.items() if "history" not in name}


def test_aligned_files(train, cli, write):
    def pairs(source, target, **how):
        return train(None, "--source", write("s", source), "--target", write("t", target), *NET, **how)

    pairs("a\rb\nc\u2028d\ne\n", "x\ny\u0085z\nw\n")
    assert "Read 3 pairs" in cli.err
    message = pairs(list("abcde"), list("abcd"), fails=True)
    assert "s has 5 lines but" in message and "t has 4" in message
    holed = pairs(["a", "", "c"], ["x", "y", "z"])
    assert "skipped 1" in cli.err and content(holed) == content(pairs(["a", "c"], ["x", "z"]))


@pytest.mark.parametrize("family", [NET, ("--arch", "ngram")], ids=["neural", "counted"])
def test_text_as_people_save_it(family, train):
    clean = "the café\nthe end\n"
    expected = content(train(clean, *family))
    for text in ("\ufeffthe café\r\nthe end\r\n", clean[:-1], unicodedata.normalize("NFD", clean), f" {clean}\n \n"):
        assert content(train(text, *family)) == expected
    assert content(train(gzip.compress(clean.encode()), *family, name="a.gz")) == expected
    message = train(clean.encode("cp1252"), *family, fails=True)
    assert "a text, line 1" in message and "--encoding" in message
    assert content(train(clean.encode("cp1252"), *family, "--encoding", "cp1252")) == expected
    assert "no text" in train("", *family, fails=True)
    assert nextword.load(train("hi there\n", *family)).score("hi there").oov == 0


@pytest.mark.parametrize(
    ("name", "text", "option"),
    [
        ("t.tsv", 'source\ttarget\nsay "a", b\tx y\n\nc\tz\n', []),
        ("t.tsv", 'Ours\tTheirs\nsay "a", b\tx y\nc\tz\n', ["--header"]),
        ("t.tsv", 'My pairs\nsay "a", b\tx y\nc\tz\n', ["--skip-rows", 1]),
        ("t.tsv", 'say "a", b\tx y\tnote\n\t\t\nc\tz\t\n', []),
        ("t.tsv", '"say ""a"", b"\t"x y"\n"c"\t"z"\n', []),
        ("t.tsv", '"say ""a"", b"\tx y\nc\tz\n', []),
        ("t.csv", '"say ""a"", b",x y\r\n,\r\nc,z', []),
        ("t.csv", '"say ""a"", b";x y\nc;z\n', []),
        ("t.tsv", 'say "a", b;x y\nc;z\n', ["--delimiter", ";"]),
    ],
)
def test_a_table_gives_the_same_pairs_or_names_the_option(name, text, option, train, write):
    expected = content(train(None, "--pairs", write("clean", 'say "a", b\tx y\nc\tz\n'), *NET))
    arguments = (None, "--pairs", write(name, text), *NET)
    assert not option or option[0] in train(*arguments, fails=True)
    assert content(train(*arguments, *option)) == expected


def test_every_line_gets_its_output(cli, ask, write, saved):
    lm, mt = saved(language_model()), saved(good_translator())
    first, blank, space, _ = ask("score", lm, write("in", "cat\n\n \ndog"))
    assert blank == space and (blank["tokens"], first["tokens"]) == (1, 2)
    assert cli("translate", mt, write("in", ["1 2", "1 " * 3_000, " "]), "--max-length", 5).split("\n")[::2] == [
        "two one",
        "",
    ]
    assert "Line 2 has" in cli.err
    one, _, three = cli("score", lm, write("in", "a b\nc d\na b\n")).split()
    assert one == three


def test_a_huge_line_is_for_running_text_alone(train):
    line = "a b c " * 200_000
    assert "1,000,000 bytes" in train(line, *NET, fails=True)
    assert nextword.load(train(line, "--stream", "--tokens", "word", *NET)).stream


def test_a_sorted_corpus_of_repeats_holds_out_whole_groups(train, cli):
    train(sorted(random_lines(random.Random(0), 900) * 3), *NET)
    assert "Held out" in cli.err and "also stand" not in cli.err


def test_odd_text_stays_text(train, cli, ask, write):
    subwords = train(sentences(10), "--tokens", "subword", "--vocab-size", 8_000, *NET)
    assert ask("info", subwords)[0]["vocabulary"] < 8_000
    for text in ("می\u200cروم", "tʰaʷ", "x²", "a▁b", "🦊", "<s>", "</s>", "<pad>"):
        assert text in cli("generate", subwords, "--require", text, "--seed", 0).split()
    words = train(["price <s> 10 </s> <pad> <unk>"], "--arch", "ngram")
    assert [
        (each["tokens"], each["oov"]) for each in ask("score", words, write("in", ["<s> </s> <pad>", "<unk>"]))
    ] == [(4, 0), (2, 1)]
    letters = train(["한국 é a\u00a0b\u0085c\td"], "--arch", "ngram", "--tokens", "char")
    assert [each["oov"] for each in ask("score", letters, write("in", ["훅 a\u0301", "a\u00a0b\u0085c\td"]))] == [0, 0]
    assert cli("predict", words, "price yak") and "'yak'" in cli.err
    assert cli("predict", letters, "q") and "'q'" in cli.err
    rng = random.Random(0)
    chinese = ["".join(rng.choices("天下大势分久必合，。", k=40)) for _ in range(20)]
    assert ask("info", train(chinese, "--arch", "ngram"))[0]["vocabulary"] == 10 + 2


def test_references_match_whatever_their_accents_but_not_whatever_their_count(train, cli, ask, write):
    model = train(None, "--pairs", write("t", ["1\tcafé"] * 9), "--tokens", "word", *NET[2:], "--steps", 60)
    source = ("--source", write("s", ["1", "1"]))
    assert ask("eval", model, *source, "--target", write("r", ["café", "cafe\u0301"]))[0]["exact_match"] == 100
    assert "has 2 lines but" in cli("eval", model, *source, "--target", write("r", ["café"]), fails=True)


def test_ngram_edges(train, cli, ask, write, tmp_path):
    model = train("a b\n" * 50, "--arch", "ngram", "--order", 3)
    (unknown,) = ask("score", model, write("in", ["z"]), "--no-end")
    others = math.exp(ask("score", model, write("in", [""]))[0]["logprob"]) + math.exp(unknown["logprob"])
    assert others + sum(each["probability"] for each in ask("predict", model)[0]["candidates"]) == pytest.approx(1)
    assert unknown["oov"] == 1
    for order in (1, 12):
        model = train(["a <s> b"], "--arch", "ngram", "--tokens", "char", "--order", order)
        cli("export", model, "--arpa", arpa := tmp_path / f"{order}.arpa")
        assert cli("score", arpa, write("in", ["b a <s>"])) == cli("score", model, write("in", ["b a <s>"]))
    odd = "\\data\\|ngram  1=    3|ngram 2=0||\\1-grams:|-99 <s>|-1 a|-2 </s>|\\2-grams:|\\end\\|".replace("|", "\r\n")
    assert cli("score", write("odd.gz", gzip.compress(odd.encode())), write("in", ["a"]), "--log10") == "-3.0000\n"
    assert "cut short: it stops at line 7" in cli("info", write("short", odd[: odd.index("-2")]), fails=True)
    assert "Use the ARPA file" in cli("info", write("binary", b"mmap lm http://kheafield.com/code\0"), fails=True)


def test_a_folder_is_never_harmed_and_damage_is_named(cli, write, tmp_path):
    text, mine = write("t", sentences(30)), write("out/notes", "mine")
    for _ in range(2):
        cli("train", text, "-o", mine.parent, "--overwrite", *NET)
    assert mine.read_text() == "mine"
    before = content(mine.parent)
    message = cli("train", text, "-o", mine.parent, "--overwrite", "--learning-rate", 1e9, *NET, fails=True)
    assert "--learning-rate" in message and content(mine.parent) == before
    with claim(mine.parent, True):
        assert "Another run" in cli("train", text, "-o", mine.parent, "--overwrite", *NET, fails=True)
    next(mine.parent.glob("weights*")).write_bytes(b"")
    assert "damaged" in cli("info", mine.parent, fails=True)
    write("out/model.json", '{"nextword_format": 99}')
    assert "Upgrade" in cli("info", mine.parent, fails=True)


def test_search_on_models_worked_by_hand(cli, ask, write):
    def arpa(unigrams, bigrams=()):
        entries = ["".join(f"{math.log10(chance)} {words}\n" for words, chance in each) for each in (unigrams, bigrams)]
        counts = f"ngram 1={len(unigrams)}\nngram 2={len(bigrams)}"
        return write("m.arpa", f"\\data\\\n{counts}\n\\1-grams:\n{entries[0]}\\2-grams:\n{entries[1]}\\end\\\n")

    never = [(word, 1e-30) for word in ("<s>", "</s>", "a", "b")]
    model = arpa(never, [("<s> </s>", 0.55), ("<s> a", 0.45), ("a b", 1), ("b </s>", 1)])
    assert [cli("generate", model, "--beam", 2, "-n", n).split("\n")[0] for n in (1, 2)] == ["a b", "a b"]
    assert cli("generate", model, "--beam", 2, "--length-penalty", 0) == "\n"

    model = arpa([("<s>", 1e-30), ("</s>", 0.5), ("a", 0.3), ("b", 0.2)])
    found = ask("generate", model, "--beam", 10, "-n", 5, "--length-penalty", 0)[0]["samples"]
    assert [math.exp(each["logprob"]) for each in found] == pytest.approx([0.5, 0.15, 0.1, 0.045, 0.03], rel=1e-4)
    assert set(cli("generate", model, "--top-k", 100, "-n", 99).split()) == {"a", "b"}

    model = arpa([*never[:2], ("a", 0.5), ("b", 0.25), ("c", 0.125), ("d", 0.125)])
    drawn = ("generate", model, "-n", 300, "--max-length", 1, "--seed", 0)
    assert [len(set(cli(*drawn, "--top-p", p).split())) for p in (0.75, 0.76, 0.01, 1)] == [2, 3, 1, 4]
    assert [set(cli(*drawn, "--temperature", t).split()) for t in (1e-6, 0)] == [{"a"}, {"a"}]
    assert "at least 0" in cli(*drawn, "--temperature", -1, fails=True)


def test_a_line_alone_or_among_others(cli, ask, write, saved):
    model, lines = saved(good_translator("subword")), [source for source, _ in number_pairs(9, seed=1)]
    together = cli("translate", model, write("in", [*lines, "1 2 3 4 5 " * 9][::-1])).splitlines(True)[:0:-1]
    assert together == [cli("translate", model, write("in", [line])) for line in lines]
    (scored,) = ask("score", saved(language_model(tokens="subword")), write("in", ["the catalogue sees"]), "--words")
    assert [each["word"] for each in scored["words"]] == ["the", "catalogue", "sees"]
