"""One neural run: encode, split, plan, train and export."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from nextword.errors import NextwordError, log, plural
from nextword.nets import Net, build_net
from nextword.options import TrainOptions
from nextword.runtime.export import export
from nextword.text.choice import Profile
from nextword.text.corpus import Corpus
from nextword.text.tokens import Tokeniser
from nextword.training.hardware import compute_dtype, find_device, training_rate, tuned_process
from nextword.training.loop import Trainer
from nextword.training.recipe import Task, describe, make_plan
from nextword.training.samples import Samples, encode, hold_out, report_quality

SAVING_SECONDS = 1.5  # Kept back from a budget of time, to export, save and exit.


@dataclass(frozen=True)
class Run:
    net: Net
    train: Samples
    valid: Samples | None
    checks_speed_ups: int  # Validation tokens that there is time to try them on.
    settings: dict[str, Any]
    files: dict[str, bytes]
    history: list[dict[str, Any]]


def train_net(
    corpora: list[Corpus],
    tokenisers: list[Tokeniser],
    profiles: list[Profile],
    options: TrainOptions,
    began: float,
) -> Run:
    device = find_device(options.device)
    seconds = options.minutes * 60 if options.minutes else math.inf
    train = encode(corpora[0], tokenisers, began + max(0.4 * seconds, 6))
    valid: Samples | None
    if len(corpora) > 1:
        valid = encode(corpora[1], tokenisers)
    else:
        train, valid = hold_out(train, options.seed)
        if valid:
            log.info(f"Held out {plural(valid.tokens, 'token')} for validation.")
        else:
            log.warning("There is too little text to hold any out, so all of it is for training.")
    report_quality(train, valid)

    with tuned_process(options.cores, options.seed), _stoppable() as stop:
        deadline, rate = began + seconds - SAVING_SECONDS, training_rate(device) if options.minutes else 0.0
        work = max(deadline - time.monotonic(), 0.01) * rate if rate else None
        config, plan = make_plan(Task.of(train, tokenisers, profiles, work), options)
        net = build_net(config).to(device)
        parameters = sum(each.numel() for each in net.parameters())
        trainer = Trainer(net, plan, train, valid and valid.at_most(plan.valid_tokens), options.seed)
        log.info(describe(config, plan, parameters))
        if not (options.minutes or options.epochs or options.steps):
            log.info(f"No budget was given, so this run takes {trainer.steps:,} steps. Set one with --minutes.")
        trial_tokens = min(valid.tokens, 16_000) if valid and valid.source and seconds >= 30 else 0
        if trial_tokens and rate:  # Translating them costs about ten passes through the whole net, in float32.
            token_seconds = 20 * parameters / min(rate, 100e9 * options.cores) / 2
            trial_tokens = min(trial_tokens, round(0.04 * seconds / token_seconds))
            deadline -= 1 + trial_tokens * token_seconds
        outcome = trainer.run(began, deadline, stop)
        if not trainer.optimiser.weights.isfinite().all():
            raise NextwordError("The weights stopped being numbers. Try a lower --learning-rate.")
        files = export(net.cpu())

    training = {
        "steps": outcome.steps,
        "tokens": outcome.tokens,
        "workers": 1,
        "loop_seconds": round(outcome.loop_seconds, 3),
        "epochs": round(outcome.tokens / train.tokens, 3),
        "interrupted": outcome.interrupted,
        "seed": options.seed,
        "threads": options.cores,
        "precision": str(compute_dtype(device)).removeprefix("torch."),
        "plan": asdict(plan),
        "best": outcome.best,
    }
    settings = {"parameters": parameters, "training": training, **_length_settings(train, corpora[0])}
    if train.source:
        settings["target_is_one_word"] = profiles[-1].short_strings
    return Run(net, train, valid, trial_tokens, settings, files, outcome.history)


def _length_settings(train: Samples, corpus: Corpus) -> dict[str, Any]:
    """How long an output may grow, from how long the training text's lines were."""
    lengths = train.target.lengths
    if not train.source:
        typical = train.tokens / corpus.count
        return {
            "stream": train.stream,
            "longest_line": int(max(100, 8 * typical if train.stream else 1.5 * np.quantile(lengths, 0.999))),
        }
    ratio = 1.25 * train.tokens / float(train.source.lengths.sum())
    slack = max(6, 2 + math.ceil(np.quantile(lengths - ratio * train.source.lengths, 0.999)))
    return {"output_length": {"ratio": round(ratio, 3), "slack": slack}}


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
