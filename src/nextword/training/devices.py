"""Which device trains. A GPU is taken only once a trial step there agrees with the CPU's."""

import copy
import os
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from nextword.errors import NextwordError, log
from nextword.nets import Net, build_net
from nextword.options import TrainOptions
from nextword.runtime.devices import find_device
from nextword.storage.manifest import Plan
from nextword.text.words import Words
from nextword.training.data.corpus import Corpus
from nextword.training.data.samples import Samples, encode
from nextword.training.hardware import autocast, compute_dtype
from nextword.training.loop import Trainer
from nextword.training.recipe import Workload, make_plan
from nextword.training.team import Team

CPU = torch.device("cpu")
_TRIAL_WORDS, _TRIAL_LINES = 30, 32
_LOSS_TOLERANCE, _GRADIENT_TOLERANCE = 0.02, 0.1  # Relative. They leave room for bfloat16.


def choose_device(options: TrainOptions, translator: bool, team: Team) -> torch.device:
    """All workers make the same choice. Apple's GPU must be asked for, as its LSTM has given wrong results."""
    wanted = options.device
    if wanted == "auto":
        wanted = "cuda" if all(team.all_gather(torch.cuda.is_available())) else "cpu"
    if wanted == "cpu":
        return CPU
    device = find_device(wanted)
    problems = team.all_gather(_claim_card(device, team) or trial_step_problem(device, options, translator))
    if not (problem := next(filter(None, problems), None)):
        return device
    if options.device != "auto":
        raise NextwordError(f"--device {wanted} cannot train: {problem}.")
    log.warning(f"Training on the CPU and not the GPU: {problem}.")
    return CPU


def _claim_card(device: torch.device, team: Team) -> str | None:
    """Each worker needs a card of its own."""
    if device.type != "cuda" or team.size == 1:
        return None
    if (cards := torch.cuda.device_count()) < (workers := int(os.environ["LOCAL_WORLD_SIZE"])):
        return f"there are {workers} workers on a machine, but cards for {cards}"
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    return None


def trial_step_problem(device: torch.device, options: TrainOptions, translator: bool) -> str | None:
    """Why the device cannot train a small net of this family as the CPU does; or None, if it can."""
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        net, plan, samples = _trial(options, translator)
        loss, gradient = _loss_and_gradient(Trainer(copy.deepcopy(net), plan, samples, None, 0), torch.float32)
        try:
            trainer = Trainer(net.to(device), plan, samples, None, 0)
            its_loss, its_gradient = _loss_and_gradient(trainer, compute_dtype(device))
            updated = trainer.optimiser.step(1.0) and bool(trainer.optimiser.weights.isfinite().all())
        except Exception as error:  # A driver, a missing kernel and a missing operator each raise their own kind.
            return f"a trial step there failed ({str(error).strip().partition(chr(10))[0][:200]})"
    if not abs(its_loss - loss) <= _LOSS_TOLERANCE * loss:
        return f"a trial step there had the loss {its_loss:.3f}, and on the CPU {loss:.3f}"
    if not (updated and (its_gradient - gradient).norm() <= _GRADIENT_TOLERANCE * gradient.norm()):
        return "a trial step there had another gradient than on the CPU"
    return None


def _trial(options: TrainOptions, translator: bool) -> tuple[Net, Plan, Samples]:
    """A net without dropout, whose masks would differ by device, and a little synthetic text."""
    random, words = np.random.default_rng(0), Words.of(map(str, range(_TRIAL_WORDS)))
    lines = [" ".join(map(str, random.integers(_TRIAL_WORDS, size=3 + line % 6))) for line in range(_TRIAL_LINES)]
    tokenisers = [words, words] if translator else [words]
    with Corpus.of_pairs(zip(lines, lines)) if translator else Corpus.of_lines(lines, options.stream) as corpus:
        samples = encode(corpus, tokenisers)
    small = replace(options, embedding=64, hidden=None, heads=None, layers=None, encoder_layers=None, dropout=0.0)
    config, plan = make_plan(Workload(samples.tokens, tokenisers, options.stream, False, None), small)
    return build_net(config), plan, samples


def _loss_and_gradient(trainer: Trainer, dtype: torch.dtype) -> tuple[float, Tensor]:
    batch = next(trainer.batches.epoch(np.random.default_rng(0)))
    with autocast(trainer.device, dtype):
        loss, *_ = trainer.objective(batch, (), np.random.default_rng(0))
    loss.backward()
    return float(loss.detach()), trainer.optimiser.gradient.to(CPU, copy=True)
