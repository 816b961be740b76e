"""The model folder: all or nothing, and only data."""

import errno
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import language_model, number_pairs, refused, sentences
from test_real_text import pairs

import nextword
from nextword.models.loading import model_of
from nextword.options import Hardware
from nextword.storage import folder

# Tiny models of synthetic text, saved by the first release. They and their results are never made anew.
FIXTURES = Path(__file__).parent / "format1"
EXPECTED = json.loads((FIXTURES / "expected.json").read_text(encoding="utf-8"))


def probe(model):
    if isinstance(model, nextword.Translator):
        return model.score("1 2 3", "three two one").logprob, model.translate("1 2 3", beam=1, max_length=3).text
    return model.score("the cat sees a dog").logprob, model.generate("the cat sees", top_k=1, max_length=1).text


def contents(path):
    return {each.name: each.read_bytes() for each in path.iterdir()}


def test_overwriting_is_asked_for_and_spares_other_files(tmp_path):
    mine = {"notes.txt": b"mine", "tokens.txt": b"mine too"}
    for name, data in mine.items():
        (tmp_path / name).write_bytes(data)
    language_model().save(tmp_path)
    with refused("--overwrite"):
        language_model("ngram").save(tmp_path)
    for model in (language_model("ngram"), language_model("gru"), language_model()):
        model.save(tmp_path, overwrite=True)
        assert nextword.load(tmp_path).score("the cat") == model.score("the cat")
        assert len(contents(tmp_path)) == len(model.saved.files) + 3 and mine.items() <= contents(tmp_path).items()
    nextword.load(tmp_path).save(tmp_path, overwrite=True)
    assert nextword.load(tmp_path, verify=True).arch == "lstm"


def test_someone_elses_model_json_is_never_replaced(write, tmp_path):
    write("model.json", '{"theirs": 1}')
    with refused("does not describe a nextword model"):
        language_model().save(tmp_path, overwrite=True)
    assert contents(tmp_path) == {"model.json": b'{"theirs": 1}'}


@pytest.mark.parametrize("operation", ["fsync", "replace"])
@pytest.mark.parametrize("call", range(7))
def test_a_failure_at_any_point_of_a_save_leaves_the_old_model(operation, call, tmp_path, monkeypatch):
    old, new, real, calls = language_model("gru"), language_model(), getattr(os, operation), iter(range(99))
    old.save(tmp_path)

    def failing(*arguments):
        if next(calls) == call:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(*arguments)

    monkeypatch.setattr(os, operation, failing)
    with pytest.raises(OSError, match="No space"):
        new.save(tmp_path, overwrite=True)
    assert nextword.load(tmp_path, verify=True).score("the cat") == old.score("the cat")


def test_two_runs_cannot_share_a_folder(tmp_path):
    with folder.claim(tmp_path / "m", False), refused("Another run"):
        language_model().save(tmp_path / "m")
    assert not (tmp_path / "m").exists()


def edit(path, change):
    manifest = json.loads((path / "model.json").read_text())
    change(manifest)
    (path / "model.json").write_text(json.dumps(manifest))


def link_out(path):
    (path / "step.onnx").rename(path.parent / "outside")
    (path / "step.onnx").symlink_to(path.parent / "outside")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: (path / "model.json").unlink(), "not a model folder"),
        (lambda path: (path / "model.json").write_text("{"), "not valid JSON"),
        (lambda path: (path / "step.onnx").unlink(), "step.onnx is missing"),
        (lambda path: (path / "weights.safetensors").write_bytes(b"short"), "has 5 bytes"),
        (lambda path: (path / "tokens.txt").write_bytes((path / "tokens.txt").read_bytes().swapcase()), "checksum"),
        (lambda path: edit(path, lambda manifest: manifest.update(nextword_format=99)), "Upgrade nextword"),
        (lambda path: edit(path, lambda manifest: manifest.pop("tokens")), "lacks"),
        (lambda path: edit(path, lambda manifest: manifest.pop("stream")), "lacks"),
        (lambda path: edit(path, lambda manifest: manifest["net"].update(vocabulary=3)), "differ in size"),
        (
            lambda path: edit(path, lambda manifest: manifest["files"]["step.onnx"].update(name="../outside")),
            "not a plain file",
        ),
        (link_out, "not a plain file"),
    ],
)
def test_a_damaged_folder_names_the_cause(damage, message, tmp_path):
    language_model().save(tmp_path / "m")
    damage(tmp_path / "m")
    with refused(message):
        nextword.load(tmp_path / "m").score("the cat")


def test_a_graph_cannot_read_a_file_outside_the_model(tmp_path, monkeypatch):
    saved = language_model().saved
    (tmp_path / "outside.safetensors").write_bytes(saved.files["weights.safetensors"])
    monkeypatch.chdir(tmp_path)
    graph = saved.files["step.onnx"].replace(b"weights.safetensors", b"outside.safetensors")
    with refused("damaged"):
        model_of(folder.Saved(saved.manifest, saved.files | {"step.onnx": graph}), Hardware()).predict("the")


@pytest.mark.parametrize("name", EXPECTED)
def test_models_saved_in_format_1_still_open(name):
    model = nextword.load(FIXTURES / name, verify=True)
    logprob, text = probe(model)
    assert (logprob, text) == (pytest.approx(EXPECTED[name][0], abs=1e-3), EXPECTED[name][1])
    assert model.info()["format"] == 1
    if "net" in model.info():  # Its weights must still fit the net's code.
        train, data = nextword.train_language_model, sentences(20)
        if isinstance(model, nextword.Translator):
            train, data = nextword.train_translator, number_pairs(20)
        tuned = train(data, from_model=FIXTURES / name, steps=1, learning_rate=1e-9, threads=1)
        assert probe(tuned)[0] == pytest.approx(logprob, abs=1e-3)


def test_a_checkpoint_saved_in_format_1_still_resumes(tmp_path):
    shutil.copytree(FIXTURES / "stopped", tmp_path / "run")
    model = nextword.train_language_model(sentences(300), output=tmp_path / "run", resume=True)
    assert model.info()["training"]["steps"] == 20 and model.history[0]["step"] < 7


@pytest.mark.parametrize("reader", ["arpa", "folder"])
def test_a_little_fuzzing(reader, tmp_path):
    script = Path(__file__).parents[1] / "benchmarks" / "fuzz.py"
    arguments = [sys.executable, script, reader, tmp_path, "--seeds", "0", "150", "--no-bounds"]
    done = subprocess.run(arguments, capture_output=True, text=True)
    assert done.returncode == 0 and "refused" in done.stdout and "worked" in done.stdout, done.stdout + done.stderr


@pytest.mark.parametrize("name", ["lstm", "lstm-translator"])
def test_models_saved_in_format_2_still_open(name):
    fixtures = FIXTURES.with_name("format2")
    model, expected = nextword.load(fixtures / name, verify=True), json.loads((fixtures / "expected.json").read_text())
    assert probe(model) == (pytest.approx(expected[name][0], abs=1e-3), expected[name][1])
    assert model.history[-1]["step"] == 150


@pytest.mark.parametrize("name", ["lstm-cache", "transformer", "ngram", "mix", "lstm-translator", "real-text"])
def test_models_saved_in_format_3_still_open(name):
    fixtures = FIXTURES.with_name("format3")
    model, expected = nextword.load(fixtures / name, verify=True), json.loads((fixtures / "expected.json").read_text())
    assert probe(model) == (pytest.approx(expected[name][0], abs=1e-3), expected[name][1])
    if name == "lstm-cache":
        first, second = model.score(["n1 sees n2", "n1 sees n2"])
        assert second.logprob > first.logprob + 1
    if name == "real-text":
        translation = model.translate("Ein roter Hund schläft in 4711 Gärten. EIN BLAUER FUCHS SINGT.")
        assert translation.text == "The dog red sleeps within 4711 gardens. THE FOX BLUE SINGS."


@pytest.mark.parametrize("version", [2, 3])
def test_a_translators_checkpoint_still_resumes(version, tmp_path):
    shutil.copytree(FIXTURES.with_name(f"format{version}") / "stopped", tmp_path / "run")
    model = nextword.train_translator(pairs(300), output=tmp_path / "run", resume=True, threads=1)
    assert model.info()["training"]["steps"] == 20 and model.history[0]["step"] < 7
    if version == 2:  # What that version's unbroken run gave.
        assert model.score("Ein roter Hund singt.", "The dog red sings.").logprob == pytest.approx(-42.059, abs=0.2)


def test_a_cache_saved_in_format_2_still_recalls():
    fixtures = FIXTURES.with_name("format2")
    model, expected = nextword.load(fixtures / "lstm-cache"), json.loads((fixtures / "expected.json").read_text())
    logprob, text, repeated = expected["lstm-cache"]
    assert probe(model) == (pytest.approx(logprob, abs=1e-3), text)
    assert model.evaluate(["the cat sees a cat"] * 3).logprob == pytest.approx(repeated, abs=1e-3)
