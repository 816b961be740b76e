"""One neural run: encode, split, plan, train and export, with checkpoints on the way."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import safetensors.torch
import torch

from nextword.errors import log, plural
from nextword.export.graphs import export
from nextword.export.tracing import WEIGHTS_FILE
from nextword.nets import Net, NetConfig, build_net
from nextword.nets.cache import Cache
from nextword.options import TrainOptions
from nextword.runtime.devices import find_device
from nextword.storage.folder import Saved
from nextword.text.choice import Profile
from nextword.text.tokens import UNKNOWN, Tokeniser
from nextword.training.data.corpus import Corpus
from nextword.training.data.samples import Samples, encode, hold_out, report_quality
from nextword.training.finishing.cache import choose_cache
from nextword.training.hardware import training_rate, tuned_process
from nextword.training.loop import Checkpoints, Trainer
from nextword.training.recipe import Plan, Task, describe, make_plan, useful_tokens
from nextword.training.team import ALONE, Team

SAVING_SECONDS = 1.5  # Kept back from a budget of time, to export, save and exit.
_TRAINER_FILE = "trainer.safetensors"


@dataclass(frozen=True)
class Job:
    corpora: list[Corpus]  # The training text, then the validation text if there is one.
    tokenisers: list[Tokeniser]  # The source's, if any, then the target's.
    profiles: list[Profile]
    options: TrainOptions
    began: float
    parent: Saved | None = None  # A model to fine-tune.
    checkpoint: Saved | None = None  # A run to go on with.
    team: Team = ALONE

    @property
    def seconds_before(self) -> float:
        return self.checkpoint.settings["training"]["seconds"] if self.checkpoint else 0.0

    @property
    def seconds(self) -> float:
        """What is left of a budget of time."""
        return 60 * (self.options.minutes or math.inf) - self.seconds_before


@dataclass(frozen=True)
class Run:
    net: Net
    train: Samples
    valid: Samples | None
    trial_tokens: int  # Validation tokens that there is time to try the speed-ups on.
    settings: dict[str, Any]
    files: dict[str, bytes]
    history: list[dict[str, Any]]


def train_net(job: Job, save_checkpoint: Callable[[Run], None] | None) -> Run:
    options, device = job.options, find_device(job.options.device)
    with tuned_process(options.cores, options.seed), ExitStack() as stack:
        deadline, rate = job.began + job.seconds - SAVING_SECONDS, training_rate(device) if options.minutes else 0.0
        train, valid = _split(job, rate)
        stop = stack.enter_context(_stoppable())
        trainer = _trainer(job, train, valid, max(deadline - time.monotonic(), 0.01) * rate if rate else None, device)
        parameters = trainer.optimiser.weights.numel()
        log.info(describe(trainer.net.config, trainer.plan, parameters))
        if not (options.minutes or options.epochs or options.steps):
            log.info(f"No budget was given, so this run takes {trainer.steps:,} steps. Set one with --minutes.")
        trial_tokens = min(valid.tokens, 16_000) if valid and valid.source and job.seconds >= 30 else 0
        if trial_tokens and rate:  # Translating one costs about ten passes through the whole net, in float32.
            token_seconds = 10 * parameters / min(rate, 50e9 * options.cores)
            trial_tokens = min(trial_tokens, round(0.04 * job.seconds / token_seconds))
            deadline -= 1 + trial_tokens * token_seconds

        def outcome(cache: Cache | None = None) -> Run:
            net, settings = trainer.best_net(), _settings(job, trainer, train)
            settings |= {"cache": asdict(cache)} if cache else {}
            return Run(net, train, valid, trial_tokens, settings, export(net, cache), trainer.record.history)

        def write(values: dict[str, Any], tensors: dict[str, torch.Tensor]) -> None:
            assert save_checkpoint
            run = outcome()
            files = run.files | {_TRAINER_FILE: safetensors.torch.save(tensors)}
            save_checkpoint(replace(run, settings=run.settings | {"checkpoint": values}, files=files))

        checkpoints = Checkpoints(write, options.checkpoint_seconds) if save_checkpoint else None
        trainer.run(job.began - job.seconds_before, deadline, stop, checkpoints)
        trainer.finish()
        if trainer.plan.cache and valid and trainer.record.done >= 1 and job.team.leads:
            return outcome(choose_cache(trainer.best_net().to(device), valid, trainer.plan))
        return outcome()


def _split(job: Job, rate: float) -> tuple[Samples, Samples | None]:
    seconds = 60 * (job.options.minutes or 0)

    def is_enough(tokens: int) -> bool:
        """A budget of time is not spent on encoding text that it could never show the net."""
        plenty = useful_tokens(max(seconds, 10) * rate * job.team.size, len(job.tokenisers[-1]))
        return bool(job.team.most(tokens > plenty or time.monotonic() > job.began + max(0.4 * seconds, 6))[0])

    train = encode(job.corpora[0], job.tokenisers, job.options.cores, is_enough if seconds else None)
    valid: Samples | None
    if len(job.corpora) > 1:
        valid = encode(job.corpora[1], job.tokenisers)
    else:
        train, valid = hold_out(train, job.options.seed)
        if valid:
            log.info(f"Held out {plural(valid.tokens, 'token')} for validation.")
        else:
            log.warning("There is too little text to hold any out, so all of it is for training.")
    report_quality(train, valid)
    return train, valid


def _trainer(
    job: Job, train: Samples, valid: Samples | None, operations: float | None, device: torch.device
) -> Trainer:
    if job.checkpoint:
        config, plan = NetConfig(**job.checkpoint.settings["net"]), Plan(**job.checkpoint.settings["training"]["plan"])
    else:
        inherited = NetConfig(**job.parent.settings["net"]) if job.parent else None
        task = Task.of(train, job.tokenisers, job.profiles, operations, job.team.size, device.type != "cpu")
        config, plan = job.team.share(make_plan(task, job.options, inherited))
    net, known = build_net(config), 0
    if job.parent:
        known = job.parent.settings["net"]["vocabulary"]
        _inherit(net, safetensors.torch.load(bytes(job.parent.files[WEIGHTS_FILE])))
    trainer = Trainer(net.to(device), plan, train, valid, job.options.seed, known, job.team)
    if job.checkpoint:
        trainer.restore(
            job.checkpoint.settings["checkpoint"], safetensors.torch.load(bytes(job.checkpoint.files[_TRAINER_FILE]))
        )
        log.info(f"Going on from step {trainer.record.steps:,}.")
    elif job.parent:  # So that the result is never worse on validation than what it started from.
        trainer.check(time.monotonic() - job.began)
    return trainer


def _inherit(net: Net, weights: dict[str, torch.Tensor]) -> None:
    """A new token's row starts near the unknown token's, which is what the net took it for until now."""
    for name, own in net.state_dict().items():
        old = weights[name]
        own[: len(old)] = old
        if len(own) > len(old):
            own[len(old) :] += old[UNKNOWN]


def _settings(job: Job, trainer: Trainer, train: Samples) -> dict[str, Any]:
    record, typical = trainer.record, train.shard(0)
    settings: dict[str, Any] = {
        "parameters": trainer.optimiser.weights.numel(),
        "net": asdict(trainer.net.config),
        "training": {
            "steps": record.steps,
            "tokens": record.tokens,
            "workers": job.team.size,
            "seconds": round(job.seconds_before + time.monotonic() - job.began, 2),
            "loop_seconds": round(record.loop_seconds, 3),
            "epochs": round(record.tokens / train.tokens, 3),
            "interrupted": record.done < 1,
            "seed": job.options.seed,
            "threads": job.options.cores,
            "device": trainer.device.type,
            "precision": str(trainer.dtype).removeprefix("torch."),
            "plan": asdict(trainer.plan),
            "best": record.best,
        },
    }
    # How long an output may grow, from how long the training text's lines were.
    if not (train.source and typical.source):
        longest = (
            8 * train.tokens / job.corpora[0].count
            if train.stream
            else 1.5 * np.quantile(typical.target.lengths, 0.999)
        )
        return settings | {"stream": train.stream, "longest_line": int(min(max(100, longest), 5_000))}
    ratio = 1.25 * train.tokens / float(train.source.lengths.sum())
    slack = max(6, 2 + math.ceil(np.quantile(typical.target.lengths - ratio * typical.source.lengths, 0.999)))
    return settings | {
        "output_length": {"ratio": round(ratio, 3), "slack": slack},
        "target_is_one_word": job.profiles[-1].short_strings,
    }


@contextmanager
def _stoppable() -> Iterator[list[int]]:
    """The first Ctrl-C or SIGTERM lands in the list, to end the run in good order. A second is not caught."""
    stop: list[int] = []
    signals = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.getsignal(number) for number in signals}

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def catch(number: int, _: object) -> None:
        stop.append(number)
        restore()

    for number in signals:
        signal.signal(number, catch)
    try:
        yield stop
    finally:
        restore()
