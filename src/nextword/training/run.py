"""One neural run: encode, split, plan, train and finish, with checkpoints on the way."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import safetensors.torch
import torch

from nextword.errors import log, plural
from nextword.nets import Net, build_net
from nextword.storage.folder import Saved
from nextword.storage.manifest import Checkpoint, NetManifest
from nextword.text.tokens import UNKNOWN
from nextword.training.checkpoints import RunFolder
from nextword.training.data.preparing import Preparer
from nextword.training.data.samples import Samples, encode, hold_out, pairs_behind, report_quality
from nextword.training.devices import choose_device
from nextword.training.finishing.cache import choose_cache
from nextword.training.finishing.speed_ups import trial_samples, with_speed_ups
from nextword.training.hardware import training_rate, tuned_process
from nextword.training.job import Job
from nextword.training.loop import Checkpoints, Snapshot, Trainer
from nextword.training.packing import pack, seconds_so_far
from nextword.training.process import StopRequest
from nextword.training.recipe import Workload, describe, make_plan, useful_tokens

_SAVING_SECONDS = 1.5  # Kept back from a budget of time, to export, save and exit.
_CACHE_FITTING_TOKENS = 4_000  # On less validation text, a parent's cache is kept as it is.
_TRAINER_FILE = "trainer.safetensors"


def train_net(job: Job, folder: RunFolder | None, stop: StopRequest) -> Saved[NetManifest]:
    """Only the leader has a `folder`. Every worker gets the leader's model."""
    options, deadline = job.options, job.began + job.seconds - _SAVING_SECONDS
    device = choose_device(options, job.translates, job.team)
    with tuned_process(options.cores, options.seed):
        rate = training_rate(device) if options.minutes else 0.0
        train, valid = _split(job, rate)
        stop.listen()
        operations = max(deadline - time.monotonic(), 0.01) * rate * job.team.size if rate else None
        trainer = _trainer(job, train, valid, operations, device)
        trial_tokens, trial_seconds = _speed_up_trial(job, trainer, valid, rate)
        checkpoints = None
        if folder:
            checkpoints = Checkpoints(
                partial(_save_checkpoint, folder, job, trainer, train), options.checkpoint_seconds
            )
        trainer.run(job.began - job.seconds_before, deadline - trial_seconds, stop, checkpoints)
        trainer.finish()
        saved = pack(job, trainer, train)
        if job.team.is_leader:
            try:
                saved = _finished(
                    saved, job, trainer, train, valid, trial_tokens, lambda: stop.made or time.monotonic() > deadline
                )
            except KeyboardInterrupt:
                log.warning("Stopped after training, so the model is kept as it was then.")
    training = replace(saved.manifest.training, seconds=seconds_so_far(job))
    return job.team.broadcast(Saved(replace(saved.manifest, training=training), saved.files))


def _finished(
    saved: Saved[NetManifest],
    job: Job,
    trainer: Trainer,
    train: Samples,
    valid: Samples | None,
    trial_tokens: int,
    must_end: Callable[[], bool],
) -> Saved[NetManifest]:
    """The model with its cache or its speed-ups."""
    if not valid or saved.manifest.interrupted:
        return saved
    can_refit = not job.inherited_cache or valid.tokens >= _CACHE_FITTING_TOKENS
    if (
        trainer.plan.cache
        and can_refit
        and (cache := choose_cache(trainer.best_net().to(trainer.device), valid, trainer.plan))
    ):
        return pack(job, trainer, train, cache)
    if trial_tokens and (trial := trial_samples(valid, trial_tokens)):
        pairs = pairs_behind(trial, job.valid or job.corpus, shuffled=bool(job.options.minutes and not job.valid))
        return with_speed_ups(saved, job.options.threads, trainer.best_net(), train, trial, pairs, must_end)
    return saved


def _split(job: Job, rate: float) -> tuple[Samples, Samples | None]:
    seconds = 60 * (job.options.minutes or 0)
    lines_before = job.stopped.checkpoint.lines if job.stopped else None

    def is_enough(lines: int, tokens: int) -> bool:
        """A budget of time is not spent on encoding text that it could never show the net."""
        if lines_before:  # The held-out part follows from this, so a resumed run must not measure it anew.
            return lines >= lines_before
        plenty = useful_tokens(max(seconds, 10) * rate * job.team.size, len(job.tokenisers[-1]))
        late = time.monotonic() > job.began + max(0.4 * seconds, 6)
        return bool(job.team.all_reduce_max(tokens > plenty or late)[0])

    train = encode(job.corpus, job.tokenisers, job.options.cores, is_enough if seconds else None, job.preparer)
    valid: Samples | None
    if job.valid:
        valid = encode(job.valid, job.tokenisers, preparer=job.preparer and Preparer(job.preparer.reader))
    else:
        train, valid = hold_out(train, job.options.seed, job.fine_tunes)
        if valid:
            log.info(f"Held out {plural(valid.tokens, 'token')} for validation.")
        else:
            log.warning("There is too little text to hold any out, so all of it is for training.")
    report_quality(train, valid)
    return train, valid


def _trainer(
    job: Job, train: Samples, valid: Samples | None, operations: float | None, device: torch.device
) -> Trainer:
    options, profile = job.options, job.target_profile
    if job.stopped:
        config, plan = job.stopped.saved.manifest.net, job.stopped.saved.manifest.training.plan
    else:
        short = job.translates and (profile.short_strings or profile.spaced_symbols)
        work = Workload(
            train.tokens,
            job.tokenisers,
            train.stream,
            short,
            operations,
            job.team.size,
            device.type != "cpu",
            bool(valid),
        )
        config, plan = job.team.broadcast(make_plan(work, options, job.parent.net.config if job.parent else None))
    net, trained_tokens = build_net(config), 0
    if job.parent:
        trained_tokens = job.parent.net.config.vocabulary
        _inherit(net, {name: torch.from_numpy(array) for name, array in job.parent.weights().items()})
    trainer = Trainer(net.to(device), plan, train, valid, options.seed, trained_tokens, job.team)
    if job.stopped:
        checkpoint, tensors = job.stopped.checkpoint, safetensors.torch.load(job.stopped.saved.files[_TRAINER_FILE])
        trainer.restore(Snapshot(checkpoint.record, checkpoint.random, tensors))
        log.info(f"Going on from step {trainer.record.steps:,}.")
    elif job.parent:  # So that the result is never worse on validation than what it started from.
        trainer.check(time.monotonic() - job.began)
    log.info(describe(config, plan, trainer.optimiser.weights.numel()))
    if not (options.minutes or options.epochs or options.steps):
        log.info(f"No budget was given, so this run takes {trainer.steps:,} steps. Set one with --minutes.")
    return trainer


def _inherit(net: Net, weights: dict[str, torch.Tensor]) -> None:
    """A new token's row starts near the unknown token's, which is what the net took it for until now."""
    for name, own in net.state_dict().items():
        old = weights[name]
        own[: len(old)] = old
        if len(own) > len(old):
            own[len(old) :] += old[UNKNOWN]


def _speed_up_trial(job: Job, trainer: Trainer, valid: Samples | None, rate: float) -> tuple[int, float]:
    """How many validation tokens a translator's speed-ups are tried on, and the seconds to keep back for that."""
    if not (valid and job.translates and job.seconds >= 30):
        return 0, 0.0
    tokens = min(valid.tokens, 16_000)
    if not rate:
        return tokens, 0.0
    # Translating a token costs about ten passes through the whole net, in float32.
    token_seconds = 10 * trainer.optimiser.weights.numel() / min(rate, 50e9 * job.options.cores)
    tokens = min(tokens, round(0.04 * job.seconds / token_seconds))
    return tokens, 1 + tokens * token_seconds


def _save_checkpoint(folder: RunFolder, job: Job, trainer: Trainer, train: Samples, snapshot: Snapshot) -> None:
    saved = pack(job, trainer, train)
    checkpoint = Checkpoint(snapshot.record, snapshot.random, job.recorded_options, job.digests, train.lines)
    files = saved.files | {_TRAINER_FILE: safetensors.torch.save(snapshot.tensors)}
    folder.save_checkpoint(Saved(replace(saved.manifest, checkpoint=checkpoint), files))
