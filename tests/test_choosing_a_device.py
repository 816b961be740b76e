"""`auto` takes a GPU only after a trial step there. The CPU, and faults put into it, stand in for a card."""

import pytest
import torch
from conftest import TINY, refused, sentences

import nextword
from nextword.nets import FAMILIES
from nextword.options import TRANSLATOR_ARCHS, TrainOptions
from nextword.training import devices
from nextword.training.team import Team


@pytest.fixture
def card(monkeypatch):
    """PyTorch reports a card. Its tensors hold no values, as if it had no kernels."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(devices, "find_device", lambda _: torch.device("meta"))


@pytest.mark.parametrize(
    ("arch", "translator"), [*((arch, False) for arch in FAMILIES), *((arch, True) for arch in TRANSLATOR_ARCHS)]
)
def test_a_sound_device_passes_its_trial(arch, translator):
    options = TrainOptions.of({"arch": arch, "stream": arch == "gru" and not translator, "minutes": 1})
    assert devices.trial_step_problem(devices.CPU, options, translator) is None


@pytest.mark.parametrize(
    ("loss", "gradient", "cause"), [(1.1, 1, "loss"), (torch.nan, 1, "loss"), (1, 0.7, "gradient")]
)
def test_a_device_that_computes_wrongly_fails_its_trial(loss, gradient, cause, monkeypatch):
    real, factors = devices._loss_and_gradient, iter([(1, 1), (loss, gradient)])
    monkeypatch.setattr(
        devices, "_loss_and_gradient", lambda *given: [a * b for a, b in zip(real(*given), next(factors))]
    )
    assert cause in devices.trial_step_problem(devices.CPU, TrainOptions(), False)


def test_auto_falls_back_with_the_reason_and_a_named_device_is_refused(card, caplog):
    assert devices.choose_device(TrainOptions(), False, Team()) == devices.CPU
    assert "Training on the CPU and not the GPU: a trial step there failed" in caplog.text
    with refused("--device cuda cannot train: a trial step"):
        nextword.train_language_model(sentences(9), device="cuda", steps=1, **TINY)


def test_more_workers_than_cards_train_on_the_cpu(card, caplog, monkeypatch):
    monkeypatch.setattr(devices, "find_device", torch.device)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(Team, "all_gather", lambda _, value: [value] * 2)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    assert devices.choose_device(TrainOptions(), False, Team(0, 2)) == devices.CPU
    assert "2 workers on a machine, but cards for 1" in caplog.text
