"""`compare`: one footing, and no ranking of figures that mean different things."""

import json
import random

import pytest
from conftest import language_model, number_pairs, random_lines, refused, sentences

import nextword

SMALL = ("--steps", 20, "--embedding", 16, "--threads", 1)


def test_families_share_a_split_and_a_tokeniser(cli, write, tmp_path):
    lines = [*sentences(500), *["<script>alert(1)</script> the cat"] * 400]
    families = ("--arch", "ngram", "--arch", "window", "--arch", "gru", "--vary", "order=2,4")
    table = cli("compare", write("t", lines), *families, "--tokens", "word", *SMALL, "-o", tmp_path / "out")
    results = json.loads((tmp_path / "out/results.json").read_text())
    rows = {row["name"]: row for row in results["models"]}
    assert rows.keys() == {"ngram-order=2", "ngram-order=4", "window-order=2", "window-order=4", "gru"}
    assert all(name in table for name in rows)
    assert results["ranked_by"] == "perplexity" and len({row["tokens"] for row in rows.values()}) == 1
    assert [row["perplexity"] for row in results["models"]] == sorted(row["perplexity"] for row in rows.values())
    hidden = nextword.load(tmp_path / "out/window-order=2").net.config.hidden
    assert rows["window-order=4"]["parameters"] - rows["window-order=2"]["parameters"] == 2 * 16 * hidden
    report = (tmp_path / "out/report.html").read_text()
    assert "&lt;script&gt;" in report
    assert "<script" not in report
    assert "http" not in report.split("base64")[0]
    assert report.count("<img") == 4
    assert "--overwrite" in cli("compare", write("t", lines), *families, "-o", tmp_path / "out", fails=True)


def test_different_vocabularies_are_not_ranked_by_perplexity(tmp_path):
    models = {
        "all": language_model("ngram"),
        "few": language_model("ngram", vocab_size=5),
        "char": language_model("ngram", "char"),
    }
    for name, model in models.items():
        model.save(tmp_path / name)
    held_out = sentences(30, seed=3)
    result = nextword.compare(tmp_path / "a", held_out, models=[tmp_path / "all", tmp_path / "few"])
    assert result.ranked_by is None
    assert [row["rank"] for row in result.models] == [None, None]
    assert "Not ranked" in str(result)
    assert result.models[0]["perplexity"] == pytest.approx(models["all"].evaluate(held_out).perplexity)
    assert (
        nextword.compare(tmp_path / "b", held_out, models=[tmp_path / "all", tmp_path / "char"]).ranked_by
        == "bits_per_byte"
    )
    with refused("--test"):
        nextword.compare(tmp_path / "c", held_out, archs=["bigram"], models=[tmp_path / "all"])


def test_held_out_lines_were_not_trained_on(tmp_path):
    lines = random_lines(random.Random(0), 300, [f"w{number}" for number in range(50)], 20) * 2
    (row,) = nextword.compare(tmp_path, lines, archs=["ngram"]).models
    assert row["perplexity"] > 3 * nextword.load(tmp_path / "ngram").evaluate(lines).perplexity


def test_translators(cli, write, tmp_path):
    table = write("t.tsv", ["\t".join(pair) for pair in number_pairs(300)])
    options = ("--arch", "rnn", "--arch", "transformer", "--vary", "attention=none,dot", "--json")
    results = json.loads(cli("compare", "--pairs", table, *options, *SMALL, "-o", tmp_path / "out"))
    assert {row["name"] for row in results["models"]} == {"rnn-attention=none", "rnn-attention=dot", "transformer"}
    assert all(0 <= row["chrf"] <= 100 and row["loss_by_length"] for row in results["models"])
