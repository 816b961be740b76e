"""Training under torchrun, with two workers on loopback."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from conftest import number_pairs, sentences, wait_until

import nextword

TORCHRUN = [sys.executable, Path(__file__).parents[1] / "benchmarks" / "loopback_torchrun.py", "--nproc-per-node", 2]
FLOAT32 = """
import torch, nextword
from nextword.training import loop
loop.compute_dtype = lambda _: torch.float32
"""
RUNS = {
    "lines": {"arch": "lstm"},
    "stream": {"arch": "transformer", "stream": True},
    "sampled": {"arch": "gru"},
    "pairs": {"arch": "lstm"},
}
COMMON = {"tokens": "word", "steps": 12, "dropout": 0, "batch_tokens": 160, "embedding": 16, "threads": 1}


def data_of(name):
    rare = [f"the w{number} w{number + 1}" for number in range(2_000 * (name == "sampled"))]
    return number_pairs(301) if name == "pairs" else sentences(301) + rare


def test_two_workers_equal_one_on_the_joined_batch(write, tmp_path, monkeypatch):
    runs = {name: [data_of(name), COMMON | options] for name, options in RUNS.items()}
    script = f"""{FLOAT32}
import json
for name, (data, options) in json.load(open({str(write("runs", json.dumps(runs)))!r})).items():
    train = nextword.train_translator if name == "pairs" else nextword.train_language_model
    assert train(data, output={str(tmp_path)!r} + "/" + name, **options).info()["training"]["workers"] == 2
"""
    done = subprocess.run(list(map(str, [*TORCHRUN, write("s.py", script)])), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    monkeypatch.setattr("nextword.training.loop.compute_dtype", lambda _: torch.float32)
    for name, (data, options) in runs.items():
        alone = (nextword.train_translator if name == "pairs" else nextword.train_language_model)(data, **options)
        together = nextword.load(tmp_path / name)
        ours, theirs = together.info()["training"], alone.info()["training"]
        assert (ours["workers"], ours["tokens"]) == (2, theirs["tokens"])
        assert bool(ours["plan"]["columns"]) == (name == "sampled")
        for key, weights in alone.weights().items():
            assert np.allclose(together.weights()[key], weights, atol=2e-4), (name, key)


@pytest.mark.skipif(sys.platform != "linux", reason="It finds the workers by their environment.")
def test_a_run_goes_on_after_a_worker_is_killed(write, tmp_path):
    text = write("text", sentences(500))
    options = "--stream --steps 200 --dropout 0.2 --embedding 16 --batch-tokens 160 --checkpoint-seconds 0.05 --resume"

    def launch(folder):
        arguments = [*TORCHRUN, "--max-restarts", 1, "-m", "nextword", "train", text, "-o", folder, *options.split()]
        return subprocess.Popen(list(map(str, arguments)), stderr=subprocess.PIPE, text=True)

    with launch(tmp_path / "broken") as run:
        wait_until((tmp_path / "broken/nextword-checkpoint/model.json").exists)
        next(each for each in psutil.Process(run.pid).children() if each.environ().get("RANK") == "1").kill()
        notices = run.stderr.read()
    assert run.returncode == 0 and notices.count("Going on from step") == 1, notices
    with launch(tmp_path / "whole") as run:
        assert run.stderr.read().count("Saved") == 1
    broken, whole = (
        bytes(nextword.load(tmp_path / name).saved.files["weights.safetensors"]) for name in ("broken", "whole")
    )
    assert broken == whole
