"""Checkpoints, resuming and fine-tuning."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
from conftest import TINY, good_translator, language_model, number_pairs, refused, sentences

import nextword
from nextword.training import run
from nextword.training.loop import Trainer


@contextmanager
def stopped_at(step):
    real = Trainer.step

    def stepping(self, batch):
        finite = real(self, batch)
        if self.record.steps == step:
            os.kill(os.getpid(), signal.SIGINT)
        return finite

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Trainer, "step", stepping)
        yield


@pytest.mark.parametrize(
    "options",
    [
        {"arch": "lstm", "steps": 20},
        {"arch": "lstm", "steps": 20, "stream": True},
        {"arch": "transformer", "steps": 20, "stream": True},
        {"arch": "window", "epochs": 2, "stream": True, "tokens": "word"},
        {"arch": "gru", "epochs": 2, "pairs": True},
    ],
    ids=str,
)
def test_a_resumed_run_equals_an_unbroken_one(options, tmp_path):
    options = TINY | {"dropout": 0.2} | options
    train, data = nextword.train_language_model, [*sentences(400), *(f"rare{number} cat" for number in range(30))]
    if options.pop("pairs", False):
        train, data = nextword.train_translator, number_pairs(500)
    unbroken = train(data, **options)
    with stopped_at(7):
        stopped = train(data, output=tmp_path, **options)
    assert stopped.info()["training"]["steps"] == nextword.load(tmp_path).info()["training"]["steps"] == 7
    with stopped_at(15):
        train(data, output=tmp_path, resume=True, **options)
    train(data, output=tmp_path, resume=True)
    resumed = nextword.load(tmp_path)
    assert bytes(resumed.saved.files["weights.safetensors"]) == unbroken.saved.files["weights.safetensors"]
    assert [point["loss"] for point in resumed.history] == [point["loss"] for point in unbroken.history]
    assert not (tmp_path / "nextword-checkpoint").exists()


def test_resuming_is_refused_when_it_would_be_another_run(tmp_path):
    def train(lines=300, **options):
        return nextword.train_language_model(sentences(lines), output=tmp_path, **TINY | {"steps": 9} | options)

    with stopped_at(3):
        train()
    for options, message in [
        ({}, "--resume"),
        ({"resume": True, "lines": 301}, "data has changed"),
        ({"resume": True, "steps": 10}, "--steps 9, not 10"),
    ]:
        with refused(message):
            train(**options)
    train(resume=True)
    with refused("--from"):
        train(resume=True)


def test_the_old_model_stays_until_the_new_run_ends(tmp_path):
    language_model("ngram").save(tmp_path)
    with stopped_at(3):
        nextword.train_language_model(sentences(300), output=tmp_path, overwrite=True, steps=9, **TINY)
    assert (nextword.load(tmp_path).arch, nextword.load(tmp_path / "nextword-checkpoint").arch) == ("ngram", "lstm")
    nextword.train_language_model(sentences(300), output=tmp_path, resume=True)
    assert nextword.load(tmp_path).info()["training"]["steps"] == 9


@pytest.mark.skipif(not hasattr(os, "fork"), reason="The script forks.")
def test_a_few_kills_at_random_moments(tmp_path):
    script = Path(__file__).parents[1] / "benchmarks" / "crashes.py"
    done = subprocess.run([sys.executable, script, tmp_path, "--runs", "6"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("tokens", ["word", "char", "subword"])
def test_fine_tuning_learns_new_words_and_keeps_old_ones(tokens, tmp_path):
    old = language_model("lstm", tokens, steps=250, embedding=48)
    old.save(tmp_path)
    lines = [line.replace("dog", "yak") for line in sentences(300, seed=7)]
    tuned = nextword.train_language_model(lines, from_model=tmp_path, steps=20, learning_rate=0.0084, threads=1)
    tuned.save(tmp_path / "tuned")
    fresh = nextword.train_language_model(lines, tokens_from=tmp_path / "tuned", steps=20, embedding=48, threads=1)
    assert tuned.vocabulary[: len(old.vocabulary)] == old.vocabulary and tuned.score("the yak sees a dog").oov == 0
    assert tuned.predict("the ya", 1, partial=True)[0].word == "yak"
    # Subwords spell the new word in bytes that the old net had learned never to expect, which takes longer to undo.
    assert tuned.evaluate(lines).bits_per_byte < (old if tokens == "subword" else fresh).evaluate(lines).bits_per_byte
    with refused("--hidden cannot change"):
        nextword.train_language_model(lines, from_model=tmp_path, hidden=7)


@pytest.mark.parametrize("count", [1, 5, 60])
def test_fine_tuning_on_any_amount_of_text_beats_the_parent(count, tmp_path):
    parent = language_model("lstm", "word", steps=250, embedding=48)
    parent.save(tmp_path)
    new_kind = [line.replace("the", "?").replace(" a ", " the ").replace("?", "a") for line in sentences(200, seed=7)]
    tuned = nextword.train_language_model(new_kind[:count], from_model=tmp_path, minutes=1, threads=1)
    assert tuned.evaluate(new_kind[100:]).perplexity < parent.evaluate(new_kind[100:]).perplexity
    if count <= 5:
        old_kind = sentences(100, seed=8)
        assert tuned.evaluate(old_kind).perplexity < 1.1 * parent.evaluate(old_kind).perplexity


def test_fine_tuning_that_only_harms_keeps_the_parents_weights(tmp_path):
    parent = language_model("lstm", "word", steps=250, embedding=48)
    parent.save(tmp_path)
    tuned = nextword.train_language_model(sentences(300, seed=7), from_model=tmp_path, learning_rate=100.0, threads=1)
    assert tuned.score("the cat sees a dog").logprob == pytest.approx(parent.score("the cat sees a dog").logprob)


def test_fine_tuning_a_translator(tmp_path):
    good_translator().save(tmp_path)
    pairs = [(source.replace("5", "6"), target.replace("five", "six")) for source, target in number_pairs(600)]
    tuned = nextword.train_translator(pairs, from_model=tmp_path, steps=120, threads=1)
    assert tuned.translate("6 1 2").text == "two one six"
    with refused("neural language model"):
        nextword.train_language_model(["a"], from_model=tmp_path)


def test_stopping_and_resuming_on_the_command_line(cli, write, tmp_path):
    options = ("--steps", 20, "--dropout", 0.2, "--embedding", 16, "--threads", 1, "-o")
    text, other = write("text", sentences(400)), write("other", sentences(401))
    cli("train", text, *options, tmp_path / "whole")
    with stopped_at(7):
        assert cli("train", text, *options, tmp_path / "m", fails=True).endswith("130")
    assert cli("predict", tmp_path / "m", "the")
    assert "data has changed" in cli("train", other, *options, tmp_path / "m", "--resume", fails=True)
    cli("train", text, *options, tmp_path / "m", "--resume")
    whole, resumed = (nextword.load(tmp_path / name).saved.files["weights.safetensors"] for name in ("whole", "m"))
    assert bytes(whole) == bytes(resumed)


@pytest.mark.parametrize("change", [{"arch": "lstm"}, {"seed": 0}, {"stream": False}, {"min_count": 1}], ids=str)
def test_resuming_refuses_a_change_back_to_the_default(change, tmp_path):
    options = TINY | {"steps": 9, "arch": "gru", "seed": 3, "stream": True, "min_count": 2}
    with stopped_at(3):
        nextword.train_language_model(sentences(99), output=tmp_path, **options)
    with refused("Cannot resume: the stopped run had"):
        nextword.train_language_model(sentences(99), output=tmp_path, resume=True, **options | change)


def test_a_gru_is_not_fine_tuned_as_an_lstm(cli, write, tmp_path):
    language_model("gru").save(tmp_path / "gru")
    arguments = ("train", write("t", sentences(9)), "--from", tmp_path / "gru", "--steps", 1, "-o", tmp_path / "m")
    assert "--arch cannot change" in cli(*arguments, "--arch", "lstm", fails=True)
    cli(*arguments, "--arch", "gru", "--activation", "tanh")


def test_resuming_refuses_another_word_list(write, tmp_path):
    options = TINY | {"steps": 9, "output": tmp_path / "m", "vocab": write("words", ["the", "cat"])}
    with stopped_at(3):
        nextword.train_language_model(sentences(99), **options)
    write("words", ["the", "dog"])
    with refused("--vocab is not what the stopped run had"):
        nextword.train_language_model(sentences(99), resume=True, **options)


def test_a_resumed_run_has_the_same_split_on_a_faster_machine(tmp_path, monkeypatch):
    monkeypatch.setattr("nextword.training.data.corpus._BLOCK_BYTES", 2_000)
    held_out, real = [], run.hold_out
    monkeypatch.setattr(run, "hold_out", lambda *given: held_out.append(real(*given)) or held_out[-1])
    for step, enough in ((2, 5_000), (4, 20_000)):
        monkeypatch.setattr(run, "useful_tokens", lambda *_, enough=enough: enough)
        with stopped_at(step):
            nextword.train_language_model(sentences(5_000), minutes=5, output=tmp_path, resume=True, **TINY)
    (train, first), (_, second) = held_out
    assert train.lines < 5_000 and first.keys.tolist() == second.keys.tolist()


@pytest.mark.parametrize("arch", ["lstm", "gru", "transformer"])
def test_a_state_saved_in_bfloat16_resumes_on_a_cpu_without_it(arch, tmp_path, monkeypatch):
    real = Trainer.snapshot

    def in_bfloat16(self):
        self.state = tuple(part.bfloat16() if part.is_floating_point() else part for part in self.state)
        return real(self)

    monkeypatch.setattr(Trainer, "snapshot", in_bfloat16)
    monkeypatch.setattr("nextword.training.loop.compute_dtype", lambda _: torch.float32)
    options = TINY | {"arch": arch, "steps": 6, "stream": True, "output": tmp_path}
    with stopped_at(3):
        nextword.train_language_model(sentences(400), **options)
    assert nextword.train_language_model(sentences(400), resume=True, **options).info()["training"]["steps"] == 6


def test_a_run_in_its_own_text_folder_resumes(write, tmp_path):
    write("text.txt", sentences(99))
    with stopped_at(3):
        nextword.train_language_model(tmp_path, output=tmp_path / "model", steps=6, **TINY)
    assert (
        nextword.train_language_model(tmp_path, output=tmp_path / "model", resume=True).info()["training"]["steps"] == 6
    )
