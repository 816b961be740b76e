"""The command line, from end to end."""

import json
import math
import re
import subprocess
import sys

import pytest
from conftest import command, good_translator, language_model, number_pairs, run_command, sentences

import nextword
from nextword.demo import grammar


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    for name, model in {"lstm": language_model(), "ngram": language_model("ngram"), "mt": good_translator()}.items():
        model.save(root / name)
    return root


def objects(output):
    return [json.loads(line) for line in output.splitlines()]


def test_a_language_model_from_end_to_end(cli, write, tmp_path):
    text, model = write("text.txt", sentences(400)), tmp_path / "model"
    assert cli("train", text, "-o", model, "--steps", 150, "--tokens", "word", "--embedding", 32, "--threads", 1) == ""
    assert "tokens/s" in cli.err and "left" in cli.err and "Held out" in cli.err
    (info,) = objects(cli("info", model, "--json", "--verify"))
    assert (info["arch"], info["training"]["steps"], info["training"]["workers"]) == ("lstm", 150, 1)
    assert info["parameters"] == sum(each.size for each in nextword.load(model).weights().values())
    assert objects(cli("predict", model, "the cat sees", "--json"))[0]["candidates"][0]["word"] == "a"
    assert (
        cli("generate", model, "the", "--seed", 1)
        == cli("generate", model, "the", "--seed", 1, "-n", 3).splitlines(True)[0]
    )
    scores, (result,) = objects(cli("score", model, text, "--json")), objects(cli("eval", model, text, "--json"))
    assert result["perplexity"] == pytest.approx(math.exp(-sum(each["logprob"] for each in scores) / result["tokens"]))
    assert [float(line) for line in cli("score", model, text).split()] == pytest.approx(
        [each["logprob"] for each in scores], abs=1e-4
    )
    items = objects(cli("eval", model, write("odd", ["the cat sees a dog", "a a a"]), "--items", "--json"))[0]["items"]
    assert [item["line"] for item in items] == [2, 1]
    assert "--overwrite" in cli("train", text, "-o", model, fails=True)


def test_a_translator_from_end_to_end(cli, write, tmp_path, folders):
    sources, targets = (write(name, list(side)) for name, side in zip("st", zip(*number_pairs(50, seed=4))))
    table = write(
        "t.csv", ["id,source,target", *(f"7,{source},{target}" for source, target in number_pairs(50, seed=4))]
    )
    small = ("--steps", 3, "--embedding", 16, "--threads", 1)
    cli("train", "--source", sources, "--target", targets, "-o", tmp_path / "a", *small)
    cli("train", "--pairs", table, "--columns", "2,3", "--header", "-o", tmp_path / "b", *small)
    assert (tmp_path / "a/weights.safetensors").read_bytes() == (tmp_path / "b/weights.safetensors").read_bytes()
    model, lines = folders / "mt", write("in", "1 2\n\n \n4 5")
    assert cli("translate", model, lines) == "two one\n\n\nfive four\n"
    first, blank, *_ = objects(cli("translate", model, lines, "--n-best", 3, "--confidence", "--attention", "--trace"))
    assert (first["text"], len(first["alternatives"]), blank["text"]) == ("two one", 3, "")
    assert first["attention"]["target"] == [each["token"] for each in first["confidence"]] == ["two", "one", "</s>"]
    assert objects(cli("score", model, write("p", "1 2\ttwo one\n\n3\tone\n"), "--json"))[0][
        "logprob"
    ] == pytest.approx(first["logprob"], abs=1e-4)
    assert len(objects(cli.out)) == 3
    assert "zero" in cli("translate", model, lines, "--glossary", write("g.tsv", "2\tzero\n")).split("\n")[0]
    assert "zero" in cli("translate", model, lines, "--glossary", write("g.tsv", '"2"\t"zero"\n')).split("\n")[0]
    (quality,) = objects(cli("eval", model, "--source", sources, "--target", targets, "--target", sources, "--json"))
    assert quality["exact_match"] > 80 and "nrefs:2" in quality["bleu_signature"]


def test_ngram_commands(cli, write, tmp_path, folders):
    text = write("text.txt", sentences(400))
    cli("train", text, "--arch", "ngram", "--order", 3, "--prune", "0,0,1", "-o", tmp_path / "m.arpa.gz")
    cli("export", tmp_path / "m.arpa.gz", "-o", tmp_path / "m")
    cli("prune", tmp_path / "m", "--ngrams", 50, "-o", tmp_path / "small")
    cli("mix", tmp_path / "small", tmp_path / "m.arpa.gz", "--valid", text, "-o", tmp_path / "mixed")
    cli("export", tmp_path / "mixed", "--arpa", tmp_path / "mixed.txt")
    assert "approximation" in cli.err
    small, whole, mixed = (
        objects(cli("eval", tmp_path / name, text, "--json"))[0]["perplexity"] for name in ("small", "m", "mixed.txt")
    )
    assert mixed == pytest.approx(whole, rel=0.01) and whole < small
    expected = nextword.load(tmp_path / "m").score(sentences(1)[0], start=False, end=False).log10
    assert float(cli("score", tmp_path / "m", text, "--log10", "--no-start", "--no-end").split()[0]) == pytest.approx(
        expected, abs=1e-4
    )


@pytest.mark.parametrize("name", ["ngram", "lstm"])
def test_score_filters_text_and_json_lines(name, cli, write, folders):
    good, bad, model = "the cat sees a dog", "dog a a sees", folders / name
    assert cli("score", model, write("t", [good, bad, good + " "]), "--max-perplexity", 6) == f"{good}\n{good} \n"
    records = [json.dumps({"id": 1, "text": text}) for text in (bad, f"{good}\n\n{good}", good)]
    assert (
        cli("score", model, write("j", records), "--field", "text", "--max-perplexity", 6).splitlines() == records[1:]
    )
    _, twice, once = objects(cli("score", model, write("j", records), "--field", "text", "--json", "--words"))
    assert twice["logprob"] == pytest.approx(2 * once["logprob"], abs=1e-4) and len(twice["words"]) == 10
    assert len(cli("score", model, write("j", [*records, "{"]), "--field", "text").splitlines()) == 3
    assert "line 4, is not valid JSON" in cli.err
    assert "'body'" in cli("score", model, write("j", records), "--field", "body", fails=True)


def test_mistakes_get_a_short_message_and_leave_nothing(cli, write, tmp_path, folders):
    text, out = write("t", "a\nb\n"), ("-o", tmp_path / "m")
    for arguments, message in [
        (("train", tmp_path / "missing", *out), "missing: No such file"),
        (("train", write("empty", ""), *out), "no text"),
        (("train", text, "--valid", tmp_path / "missing", *out), "No such file"),
        (("train", "--source", text, "--target", write("u", "a\n"), *out), "has 2 lines but"),
        (("train", "--source", text, *out), "go together"),
        (("train", *out), "Give one of"),
        (("train", text, "-o", text), "is a file"),
        (("train", text, "--encoding", "nope", *out), "not a known text encoding"),
        (("train", "--pairs", text, "--arch", "window", *out), "rnn, gru, lstm, transformer"),
        (("predict", tmp_path / "missing", "a"), "no model at"),
        (("predict", folders / "mt", "a"), "is a translator"),
        (("translate", folders / "lstm", text), "is a language model"),
        (("translate", folders / "mt", text, "--beam", 0), "--beam must be at least 1"),
        (("eval", folders / "lstm", text, "--beam", 3), "for a translator"),
        (("export", folders / "lstm", "--arpa", tmp_path / "m"), "Only n-gram"),
    ]:
        error = cli(*arguments, fails=True)
        assert message in error and error.count("\n") <= 1 and not (tmp_path / "m").exists(), error


def test_using_a_model_imports_no_pytorch_and_turns_telemetry_off(folders):
    script = f"""
import os, sys, nextword
for name in ("lstm", "ngram"):
    model = nextword.load({str(folders)!r} + "/" + name)
    model.predict("the"), model.generate().logprob, model.evaluate(["the cat"]), model.info()
nextword.train_language_model(["a b"], arch="ngram")
nextword.load({str(folders / "mt")!r}).evaluate([("1 2", "two one")])
assert "torch" not in sys.modules and os.environ["ORT_DISABLE_TELEMETRY"] == "1"
"""
    assert subprocess.run([sys.executable, "-c", script], env={"ORT_DISABLE_TELEMETRY": "0"}).returncode == 0


@pytest.mark.parametrize(("verb", "name"), [("score", "ngram"), ("score", "lstm"), ("translate", "mt")])
def test_a_pipe_gets_each_answer_at_once_and_may_close_early(verb, name, folders):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command(verb, folders / name), bufsize=0, **pipes) as process:
        answers = []
        for line in (b"1 2\n", b"\n", b"1 2\n"):
            process.stdin.write(line)
            answers.append(process.stdout.readline())
        assert answers[0] == answers[2] != answers[1]
        process.stdout.close()
        process.stdin.write(b"1 2\n")
        assert process.stderr.read() == b""


def test_the_locale_does_not_matter(folders):
    plain = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert run_command("predict", folders / "ngram", "a café", "--partial", **plain).stdout == "1.0000\tcafé\n"
    assert json.loads(run_command("score", folders / "ngram", "--json", text="café\n", **plain).stdout)["oov"] == 0


def test_the_demo_translates_sentences_that_it_never_saw(cli, monkeypatch):
    train, held_out = grammar.split()
    assert held_out[0] == ("Zaid slapped Khalid", "زید نے خالد کو تھپڑ مارا")
    assert not dict(train).keys() & dict(held_out).keys()

    def by_steps(pairs, minutes, **options):  # A budget of time would make the result depend on the machine's load.
        return nextword.train_translator(pairs, steps=400, embedding=64, batch_tokens=512, **options)

    monkeypatch.setattr("nextword.demo.train_translator", by_steps)
    shown = cli("demo", "--seconds", 2, "--threads", 1)
    assert all(f"  {english} → {urdu}\n" in shown for english, urdu in held_out[: len(grammar.SHOWN)]), shown
    assert int(re.search(r"Exactly right on (\d+)%", shown)[1]) >= 95
    assert "synthetic" in shown and "nextword train --source" in shown
