"""The one training loop, for every neural family and for translators too."""

import copy
import itertools
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from nextword.errors import NextwordError, log
from nextword.nets import Net
from nextword.nets.base import Tensors
from nextword.storage.manifest import Plan, Point
from nextword.training.data.batches import Batch, LineBatches, StreamBatches
from nextword.training.data.samples import Samples
from nextword.training.hardware import autocast, compute_dtype, seed_dropout
from nextword.training.objective import Objective
from nextword.training.optimiser import Optimiser
from nextword.training.process import StopRequest
from nextword.training.progress import Meter
from nextword.training.team import ALONE, Team
from nextword.training.validation import describe_point, is_better, validate, validation_batches

_WARM_UP_STEPS = 40
_MOST_FAILURES = 10
_MOST_BACK_OFFS = 6
_FINAL_VALIDATION = 10  # Times the size of the others, at most.
_CACHE_CHECKS = 2  # What fitting a cache costs, in checks.


@dataclass
class Record:
    """How far a run has come."""

    steps: int = 0
    batches: int = 0  # Steps, and batches dropped because their gradient was not finite.
    tokens: int = 0
    back_offs: int = 0  # Times that the learning rate was halved.
    done: float = 0.0  # The fraction of the budget.
    loss: float = 0.0  # A running mean.
    loop_seconds: float = 0.0  # In steps alone.
    best: Point | None = None
    history: list[Point] = field(default_factory=list)


class Snapshot(NamedTuple):
    """All that a trainer needs to go on exactly as it would have, with any number of workers."""

    record: dict[str, Any]
    random: dict[str, Any]
    tensors: dict[str, Tensor]


class Checkpoints:
    """When to save: after `seconds`; or often at first, then each minute, and never over 1% of the time."""

    def __init__(self, write: Callable[[Snapshot], None], seconds: float | None) -> None:
        self._write, self._seconds, self._start = write, seconds, time.monotonic()
        self._due = self._start + (seconds or 5)

    def is_due(self) -> bool:
        return time.monotonic() > self._due

    def save(self, snapshot: Snapshot) -> None:
        before = time.monotonic()
        self._write(snapshot)
        after = time.monotonic()
        self._due = after + (self._seconds or max(min(before - self._start, 60), 100 * (after - before)))


def learning_rate_schedule(record: Record, plateau: float) -> float:
    """The fraction of the peak learning rate: a short warm-up, a plateau, then a straight line to zero."""
    warm = max((record.steps + 1) / _WARM_UP_STEPS, record.done * 10)
    return min(1.0, warm, (1 - record.done) / (1 - plateau)) / 2**record.back_offs


class Trainer:
    def __init__(
        self, net: Net, plan: Plan, train: Samples, valid: Samples | None, seed: int, known: int = 0, team: Team = ALONE
    ) -> None:
        """The first `known` tokens have been trained before."""
        self.net, self.plan, self.seed, self.team = net, plan, seed, team
        self.device = net.output_bias.device
        self.dtype = compute_dtype(self.device)
        self.batches = (StreamBatches if train.stream else LineBatches)(train, plan.batch_tokens, plan.length)
        self.steps = plan.steps or math.ceil((plan.epochs or 0) * len(self.batches))
        # The checks on the way see a part of a long validation text, and the kept weights see more of it.
        valid = valid if team.is_leader else None
        part, whole = (valid and valid.at_most(size * plan.valid_tokens) for size in (1, _FINAL_VALIDATION))
        self.valid_batches = validation_batches(part) if part else []
        self.final_batches = validation_batches(whole) if part and whole and whole.tokens > part.tokens else []
        objective = Objective(net, plan, train, train.tokens / len(self.batches), team)
        objective.start_biases(known)
        self.optimiser = Optimiser(net, plan, self.dtype)
        self.objective = objective if team.size == 1 else DistributedDataParallel(objective)
        self.best_weights = self.optimiser.weights.clone()
        self.random, self.record = np.random.default_rng([seed, 2]), Record()
        self.state: Tensors = ()

    def step(self, batch: Batch) -> bool:
        """One update. A gradient that is not finite is dropped, with the state that it came from."""
        record = self.record
        seed_dropout(self.device, self.seed, self.team.rank, record.batches)
        with autocast(self.device, self.dtype):
            loss, self.state, weight = self.objective(batch, self.state, self.random)
        loss.backward()
        record.batches += 1
        if not self.optimiser.step(learning_rate_schedule(record, self.plan.plateau)):
            self.state = tuple(part if part.dtype == torch.int64 else torch.zeros_like(part) for part in self.state)
            return False
        record.steps, record.tokens = record.steps + 1, record.tokens + int(batch.mask.sum())
        if weight:
            record.loss += (float(loss.detach()) / weight - record.loss) * max(0.02, 1 / record.steps)
        return True

    def check(self, seconds: float) -> Point:
        """Adds a point to the learning curve, and keeps the weights if they are the best so far."""
        record = self.record
        point = {"step": record.steps, "tokens": record.tokens, "seconds": round(seconds, 2), "loss": record.loss}
        if self.valid_batches:
            with autocast(self.device, self.dtype):
                point |= validate(self.net, self.valid_batches, self.plan.by_exact_match)
        if self.team.broadcast(is_better(point, record.best)):
            record.best = point
            self.best_weights.copy_(self.optimiser.weights)
        elif self.plan.backs_off:
            self.optimiser.weights.copy_(self.best_weights)
            record.back_offs += 1
        record.history.append(point)
        return point

    def _remaining_batches(self) -> Iterator[Batch]:
        first, skipped = divmod(self.record.batches, len(self.batches))
        epochs = (self.batches.epoch(np.random.default_rng([self.seed, 1, epoch])) for epoch in itertools.count(first))
        return itertools.islice(itertools.chain.from_iterable(epochs), skipped, None)

    def _finite_steps(self) -> Iterator[None]:
        """Takes one step after another, for as long as it is asked to."""
        failures = 0
        for batch in self._remaining_batches():
            if self.step(batch):
                failures = 0
                yield
            elif (failures := failures + 1) == _MOST_FAILURES:
                raise NextwordError(
                    f"The loss stopped being a number at step {self.record.steps:,}. Try a lower --learning-rate."
                )

    @property
    def _checks_at_the_end(self) -> float:
        """What the last check, the final validation and fitting a cache cost together, in checks."""
        return 1 + len(self.final_batches) / max(1, len(self.valid_batches)) + _CACHE_CHECKS * bool(self.plan.cache)

    def run(self, began: float, deadline: float, stop: StopRequest, checkpoints: Checkpoints | None) -> None:
        """Trains until `deadline` or the planned steps, or until any worker is asked to stop."""
        record, done_before, seconds_kept_back = self.record, self.record.done, 0.0
        start = step_began = time.monotonic()
        with Meter(record.done, record.tokens) as meter:
            for _ in self._finite_steps():
                now, checks_passed = time.monotonic(), int(record.done * self.plan.checks)
                time_spent = (now - start) / max(deadline - seconds_kept_back - start, 1e-9)
                done = max(record.done, record.steps / self.steps, done_before + (1 - done_before) * time_spent)
                due = bool(checkpoints and checkpoints.is_due())
                record.done, stopping, saving = self.team.all_reduce_max(done, stop.made, due)
                record.loop_seconds += now - step_began
                meter.update(record.done, record.loss, record.tokens)
                if int(record.done * self.plan.checks) > checks_passed:
                    meter.say(record.done, describe_point(self.check(now - began)))
                    seconds_kept_back = (time.monotonic() - now) * self._checks_at_the_end
                if record.back_offs >= _MOST_BACK_OFFS:
                    record.done = 1.0
                if record.done >= 1:
                    break
                if saving or stopping:
                    snapshot = self.snapshot()  # Every worker takes part.
                    if checkpoints:
                        checkpoints.save(snapshot)
                if stopping:  # This check comes after the checkpoint, as an unbroken run would not have made it.
                    self.check(now - began)
                    break
                step_began = time.monotonic()

    def finish(self) -> None:
        """Says which weights are kept, and validates them on more text than the checks saw."""
        record = self.record
        if record.best and record.best["step"] != record.steps:
            log.info(f"Kept the weights of step {record.best['step']:,}, the best on validation.")
        if record.best and not record.best["step"]:
            log.warning("Fine-tuning did not help on the validation text, so the weights are the parent's.")
        if record.best and self.final_batches and record.done >= 1:
            self.optimiser.weights.copy_(self.best_weights)
            with autocast(self.device, self.dtype):
                record.best = record.best | validate(self.net, self.final_batches, self.plan.by_exact_match)
            log.info(
                "Those checks saw a part of the text. "
                f"On {record.best['valid_tokens']:,} tokens{describe_point(record.best)}."
            )

    def best_net(self) -> Net:
        """A copy of the net on the CPU, with the best weights so far, or the last if none were validated."""
        weights = self.optimiser.weights
        current = weights.clone()
        weights.copy_(self.best_weights if self.record.best else current)
        finite, net = bool(weights.isfinite().all()), copy.deepcopy(self.net).cpu().eval()
        weights.copy_(current)
        if not finite:
            raise NextwordError("The weights stopped being numbers. Try a lower --learning-rate.")
        return net

    def _tensors(self) -> dict[str, Tensor]:
        optimiser = self.optimiser
        return {name: getattr(optimiser, name) for name in ("weights", "momentum", "variance", "steps")} | {
            "best": self.best_weights
        }

    def snapshot(self) -> Snapshot:
        tensors = self._tensors()
        if isinstance(self.batches, StreamBatches):
            for index, parts in enumerate(zip(*self.team.all_gather([part.cpu() for part in self.state]))):
                tensors[f"state{index}"] = torch.stack(parts, 1).flatten(0, 1)[: self.batches.lanes].contiguous()
        return Snapshot(asdict(self.record), dict(self.random.bit_generator.state), tensors)

    def restore(self, snapshot: Snapshot) -> None:
        self.record, self.random.bit_generator.state = Record(**snapshot.record), snapshot.random
        tensors = snapshot.tensors
        for name, tensor in self._tensors().items():
            tensor.copy_(tensors[name])
        parts = [tensors[f"state{index}"] for index in range(sum(name.startswith("state") for name in tensors))]
        if self.dtype == torch.float32:  # The run may have begun on hardware with bfloat16.
            parts = [part.float() if part.is_floating_point() else part for part in parts]
        self.state = tuple(part[self.team.rows(len(part)) % len(part)].to(self.device) for part in parts)
