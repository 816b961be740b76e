"""No work is lost: what is saved opens, no output replaces an input, and mistakes are found before the work."""

import json
import os
import shutil
import signal
import stat
import subprocess
import sys
import threading
from dataclasses import replace

import pytest
from conftest import (
    TINY,
    command,
    good_translator,
    language_model,
    number_pairs,
    refused,
    run_command,
    sentences,
    wait_until,
)

import nextword
from nextword.storage import folder
from nextword.training import counts
from nextword.training.finishing import speed_ups

NET = ("--steps", 2, "--embedding", 8, "--threads", 1)
posix = pytest.mark.skipif(os.name != "posix", reason="It needs file modes and signals.")


def snapshot(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


@pytest.mark.parametrize("family", [("--arch", "ngram"), ("--arch", "bigram", "--stream"), NET])
def test_a_model_of_one_long_line_opens(family, cli, write, tmp_path):
    cli("train", write("t", "a b c d e " * 3_000), *family, "-o", tmp_path / "m")
    assert cli("predict", tmp_path / "m", "a b", "--top", 1)


def test_a_folder_that_was_saved_with_too_long_a_line_opens(tmp_path):
    shutil.copytree(os.path.join(os.path.dirname(__file__), "format1", "ngram"), old := tmp_path / "old")
    entries = json.loads((old / "model.json").read_text())
    (old / "model.json").write_text(json.dumps(entries | {"longest_line": 100_008}))
    assert nextword.load(old).predict("the cat sees")[0].word == "a"


def test_a_save_cannot_commit_what_a_load_would_refuse(tmp_path):
    (model := language_model("ngram")).save(tmp_path)
    before = snapshot(tmp_path)
    with refused("longest_line"), folder.claim(tmp_path, True) as destination:
        destination.write(replace(model.saved, manifest=replace(model.manifest, longest_line=10**6)))
    assert snapshot(tmp_path) == before


@posix
@pytest.mark.parametrize("presses", [1, 2])
def test_ctrl_c_during_the_trial_of_speed_ups_keeps_the_model(presses, tmp_path, monkeypatch):
    real = speed_ups.calibrate

    def interrupted(*arguments):
        for _ in range(presses):
            signal.raise_signal(signal.SIGINT)
        return real(*arguments)

    monkeypatch.setattr(speed_ups, "calibrate", interrupted)
    pairs = number_pairs(900)
    model = nextword.train_translator(pairs, pairs[:120], output=tmp_path, tokens="word", steps=60, **TINY)
    assert nextword.load(tmp_path).score("1 2", "two one") == model.score("1 2", "two one")
    assert model.info()["training"]["steps"] == 60
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize(
    "line",
    [
        "score mt --source de/t.txt --target en/t.txt -o en",
        "translate mt de/t.txt -o en --glossary en/t.txt",
        "translate mt de -o de",
        "translate mt de/t.txt -o link",
        "score ngram other/model.json -o ngram",
        "compare text --model cmp/ngram --arch ngram --test text -o cmp",
        "compare text --arch ngram --tokens-from cmp/ngram -o cmp",
        "compare cmp/report.html --arch bigram -o cmp",
        "export ngram --arpa ngram/model.json",
        "export ngram --arpa ngram/2-grams.rows",
        "export m.arpa --arpa m.arpa",
        "export ngram -o ngram",
        "export lstm --word2vec lstm/tokens.txt",
        "prune m.arpa --ngrams 30 -o m.arpa",
        "mix ngram lstm --weight 1 --weight 1 -o lstm",
        "mix ngram cmp/ngram --valid m.arpa -o m.arpa",
        "train m.arpa --arch ngram -o m.arpa",
        "train text --valid m.arpa --arch ngram -o m.arpa",
        "train text --vocab ngram/tokens.txt --arch ngram -o ngram",
        "train ngram/tokens.txt --arch ngram -o ngram",
        "train text --from lstm -o lstm",
    ],
)
def test_no_output_replaces_an_input(line, cli, write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, model in {"mt": good_translator(), "lstm": language_model(), "ngram": language_model("ngram")}.items():
        model.save(name)
    language_model("ngram").save("cmp/ngram"), language_model("ngram").export_arpa("m.arpa")
    write("de/t.txt", ["1 2"]), write("en/t.txt", ["1\tone"]), write("text", sentences(500))
    write("other/model.json", ["the cat"]), write("cmp/report.html", sentences(500))
    (tmp_path / "link").symlink_to("de")
    before = snapshot(tmp_path)
    assert "would replace an input" in cli(*line.split(), "--overwrite", fails=True)
    assert snapshot(tmp_path) == before


def test_an_export_from_python_spares_the_models_own_files(tmp_path):
    language_model("ngram").save(tmp_path)
    with refused("would replace an input"):
        nextword.load(tmp_path).export_arpa(tmp_path / "model.json", overwrite=True)


@pytest.mark.parametrize("output", ["notes/lm.arpa", "notes/model", "notes/deeper/model"])
def test_training_never_reads_a_model_as_text(output, cli, write, tmp_path):
    write("notes/a.txt", ["a b"]), write("notes/deeper/b.txt", ["b c"])
    for name in (output, output, "notes/second"):
        cli("train", tmp_path / "notes", "--arch", "ngram", "-o", tmp_path / name, "--overwrite")
        assert nextword.load(tmp_path / name).vocabulary[2:] == ["b", "a", "c"]


def test_translating_never_reads_its_own_output(cli, write, tmp_path):
    good_translator().save(tmp_path / "mt"), write("crawl/a.txt", ["1 2"])
    for _ in range(2):
        cli("translate", tmp_path / "mt", tmp_path / "crawl", "-o", tmp_path / "crawl/out")
    assert "0 files to do; 1 finished" in cli.err
    assert [path.name for path in (tmp_path / "crawl/out").glob("[!.]*")] == ["a.txt"]
    assert cli("score", (language_model().save(tmp_path / "lm"), tmp_path / "lm")[1], tmp_path / "crawl/out")


def test_a_count_models_mistakes_are_found_before_the_counting(cli, write, tmp_path, monkeypatch):
    monkeypatch.setattr(counts, "read_words", None)
    start = ("train", text := write("t", ["a b"]), "--arch", "ngram")
    assert "No such file" in cli(*start, "--valid", tmp_path / "missing", "-o", tmp_path / "m", fails=True)
    assert "no text" in cli(*start, "--valid", write("empty", ""), "-o", tmp_path / "m.arpa", fails=True)
    assert "not a folder" in cli(*start, "-o", text / "deep/m.arpa", fails=True)
    assert "Cannot write" in cli(*start, "-o", text / "m", fails=True)
    assert "never fall" in cli(*start, "--prune", "0,2,1", "-o", tmp_path / "m", fails=True)


def test_a_load_during_a_save_gets_the_old_model_or_the_new(tmp_path):
    models, done = [language_model("bigram"), language_model("ngram")], threading.Event()
    models[0].save(tmp_path)

    def save_in_turn():
        for turn in range(120):
            models[turn % 2].save(tmp_path, overwrite=True)
        done.set()

    threading.Thread(target=save_in_turn, daemon=True).start()
    scores = set()
    while not done.is_set():
        scores.add(nextword.load(tmp_path).score("the cat").logprob)
    assert scores == {model.score("the cat").logprob for model in models}


def test_a_save_between_the_manifest_and_the_files_is_noticed(tmp_path, monkeypatch):
    language_model("bigram").save(tmp_path)
    real = folder._read_files

    def late(*arguments):
        monkeypatch.undo()
        language_model("ngram").save(tmp_path, overwrite=True)
        return real(*arguments)

    monkeypatch.setattr(folder, "_read_files", late)
    assert nextword.load(tmp_path).arch == "ngram"


@posix
def test_what_is_replaced_keeps_its_mode(cli, write, tmp_path):
    text = write("t", sentences(30))
    commands = [
        ("train", text, "--arch", "ngram", "-o", tmp_path / "out/m"),
        ("export", tmp_path / "out/m", "--arpa", tmp_path / "out/m.arpa"),
        ("score", tmp_path / "out/m", text, "-o", tmp_path / "out/scores"),
    ]
    for arguments in commands:
        cli(*arguments)
    for path in snapshot(tmp_path / "out"):
        path.chmod(0o600)
    write("t", sentences(40))
    for arguments in commands:
        cli(*arguments, "--overwrite")
    assert {stat.S_IMODE(path.stat().st_mode) for path in snapshot(tmp_path / "out")} == {0o600}


@posix
@pytest.mark.parametrize("number", ["SIGTERM", "SIGKILL"])
def test_a_stopped_job_leaves_nothing_that_the_next_run_does_not_clear(number, cli, write, tmp_path):
    good_translator().save(tmp_path / "mt")
    arguments = ("translate", tmp_path / "mt", write("in.txt", ["1 2 3"] * 300_000), "-o", out := tmp_path / "out")
    with subprocess.Popen(command(*arguments, "--threads", 1), stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: snapshot(out))
        process.send_signal(getattr(signal, number))
    assert number == "SIGKILL" or not snapshot(out)
    write("in.txt", ["1 2"])
    cli(*arguments)
    assert {path.name for path in snapshot(out)} == {"in.txt"}


@pytest.mark.parametrize("arch", ["lstm", "ngram"])
def test_a_loaded_model_outlives_a_copy_over_its_files(arch, tmp_path):
    language_model(arch).save(tmp_path)
    script = f"""
import pathlib, nextword
model = nextword.load({str(tmp_path)!r})
for path in pathlib.Path({str(tmp_path)!r}).iterdir():
    path.write_bytes(b"")
print(model.predict("the cat sees")[0].word)
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "a\n"


def test_an_ngram_command_runs_where_numba_can_keep_nothing(tmp_path):
    language_model("ngram").save(tmp_path)
    nowhere = {"NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}  # It finds no place outside a notebook.
    assert run_command("predict", tmp_path, "the cat sees", "--top", 1, **nowhere).stdout.endswith("\ta\n")
