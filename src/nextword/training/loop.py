"""The one training loop, for every neural family and for translators too."""

import copy
import itertools
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from nextword.errors import NextwordError, log
from nextword.nets import Net
from nextword.nets.base import Tensors
from nextword.text.tokens import RESERVED, UNKNOWN, Ids
from nextword.training.batches import Batch, LineBatches, StreamBatches
from nextword.training.hardware import compute_dtype
from nextword.training.loss import ColumnSampler, cross_entropy
from nextword.training.optimiser import Optimiser
from nextword.training.progress import Meter
from nextword.training.recipe import Plan
from nextword.training.samples import Samples
from nextword.training.validation import begin, describe_point, is_better, validate, validation_batches

_WARM_UP_STEPS, _PLATEAU = 40, 0.3
_MOST_FAILURES = 10
_FINAL_VALIDATION = 10  # Times the size of the others, at most.


@dataclass
class Record:
    """How far a run has come."""

    steps: int = 0
    batches: int = 0  # Steps, and batches dropped because their gradient was not finite.
    tokens: int = 0
    done: float = 0.0  # The share of the budget.
    loss: float = 0.0  # A running mean.
    loop_seconds: float = 0.0  # In steps alone.
    best: dict[str, Any] | None = None
    history: list[dict[str, Any]] = field(default_factory=list)


def pace(record: Record) -> float:
    """The share of the peak rate: a short warm-up, a plateau, then a straight line to zero."""
    warm = max((record.steps + 1) / _WARM_UP_STEPS, record.done * 10)
    return min(1.0, warm, (1 - record.done) / (1 - _PLATEAU))


class Trainer:
    def __init__(self, net: Net, plan: Plan, train: Samples, valid: Samples | None, seed: int, known: int = 0) -> None:
        """The first `known` tokens have been trained before. The others' biases start from their frequencies."""
        self.net, self.plan, self.seed = net, plan, seed
        self.device = net.output_bias.device
        self.dtype = compute_dtype(self.device)
        self.batches = (StreamBatches if train.stream else LineBatches)(train, plan.batch_tokens, plan.length)
        self.steps = plan.steps or math.ceil((plan.epochs or 0) * len(self.batches))
        self.tokens_a_step = train.tokens / len(self.batches)
        # The checks on the way see a part of a long validation text, and the kept weights see more of it.
        part, whole = (valid and valid.at_most(size * plan.valid_tokens) for size in (1, _FINAL_VALIDATION))
        self.valid_batches = validation_batches(part) if part else []
        self.final_batches = validation_batches(whole) if part and whole and whole.tokens > part.tokens else []
        counts = train.target.counts(net.config.vocabulary)
        self.rare, self.rare_source = _stand_ins(counts, plan.learns_unknown[-1]), None
        if train.source:
            self.rare_source = _stand_ins(train.source.counts(net.config.source_vocabulary), plan.learns_unknown[0])
        if self.rare is not None:
            counts[UNKNOWN] += self.rare.sum() // 2
        net.output_bias.data[known:] = self._tensor(np.log((counts + 0.1) / counts.sum()))[known:]
        self.sampler = ColumnSampler(counts, plan.columns, self.tokens_a_step) if plan.columns else None
        self.optimiser = Optimiser(net, plan, self.dtype)
        self.best_weights = self.optimiser.weights.clone()
        self.random, self.record = np.random.default_rng([seed, 2]), Record()
        self.state: Tensors = ()

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.device)

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32)

    def loss(self, batch: Batch) -> Tensor:
        """The batch's cross-entropy, over the tokens of an average batch, so that every token weighs the same."""
        batch.inputs, batch.targets = (_hide(ids, self.rare, self.random) for ids in (batch.inputs, batch.targets))
        if batch.source is not None:
            batch.source = _hide(batch.source, self.rare_source, self.random)
        hidden, state = self.net(self._tensor(batch.inputs), *begin(self.net, batch, self.state))
        self.state = tuple(part.detach() for part in state)
        bias: Tensor = self.net.output_bias
        weight, targets = self.net.output_weight, batch.targets.ravel()
        if self.sampler:
            columns, corrections, targets = self.sampler.draw(targets, self.random)
            weight = F.embedding(self._tensor(columns), weight, sparse=True)
            bias = bias.index_select(0, self._tensor(columns)) + self._tensor(corrections)
        shares = self._tensor(batch.mask.ravel() / np.float32(self.tokens_a_step))
        return cross_entropy(hidden.flatten(0, 1), weight, bias, self._tensor(targets), shares, self.plan.smoothing)

    def step(self, batch: Batch) -> bool:
        """One update. A gradient that is not finite is dropped, with the state that it came from."""
        record, tokens = self.record, int(batch.mask.sum())
        with self._autocast():
            loss = self.loss(batch)
        loss.backward()
        record.batches += 1
        if not self.optimiser.step(pace(record)):
            self.state = tuple(part if part.dtype == torch.int64 else torch.zeros_like(part) for part in self.state)
            return False
        record.steps, record.tokens = record.steps + 1, record.tokens + tokens
        record.loss += (float(loss.detach()) * self.tokens_a_step / tokens - record.loss) * max(0.02, 1 / record.steps)
        return True

    def check(self, seconds: float) -> dict[str, Any]:
        """Adds a point to the learning curve, and keeps the weights if they are the best so far."""
        record = self.record
        point = {"step": record.steps, "tokens": record.tokens, "seconds": round(seconds, 2), "loss": record.loss}
        if self.valid_batches:
            with self._autocast():
                point |= validate(self.net, self.valid_batches, self.plan.by_exact_match)
        if is_better(point, record.best):
            record.best = point
            self.best_weights.copy_(self.optimiser.weights)
        record.history.append(point)
        return point

    def _remaining_batches(self) -> Iterator[Batch]:
        first, skipped = divmod(self.record.batches, len(self.batches))
        epochs = (self.batches.epoch(np.random.default_rng([self.seed, 1, epoch])) for epoch in itertools.count(first))
        return itertools.islice(itertools.chain.from_iterable(epochs), skipped, None)

    def run(self, began: float, deadline: float, stop: list[int], offer_checkpoint: Callable[[bool], None]) -> None:
        """Trains until `deadline` or the planned steps, or until `stop` is not empty."""
        record, checks, failures, check_seconds = self.record, self.plan.checks, 0, 0.0
        start = last = time.monotonic()
        done_before = record.done
        with Meter(record.done, record.tokens) as meter:
            for batch in self._remaining_batches():
                if not self.step(batch):
                    if (failures := failures + 1) < _MOST_FAILURES:
                        continue
                    raise NextwordError(
                        f"The loss stopped being a number at step {record.steps:,}. Try a lower --learning-rate."
                    )
                now, failures, checks_passed = time.monotonic(), 0, int(record.done * checks)
                spent = (now - start) / max(deadline - check_seconds - start, 1e-9)
                record.done = max(record.done, record.steps / self.steps, done_before + (1 - done_before) * spent)
                record.loop_seconds += now - last
                meter.update(record.done, record.loss, record.tokens)
                if int(record.done * checks) > checks_passed:
                    meter.say(record.done, describe_point(self.check(now - began)))
                    check_seconds = (time.monotonic() - now) * (
                        1 + len(self.final_batches) / max(1, len(self.valid_batches))
                    )
                if record.done >= 1:
                    break
                stopping = bool(stop)
                offer_checkpoint(stopping)
                if stopping:  # This check comes after the checkpoint, as an unbroken run would not have made it.
                    self.check(now - began)
                    break
                last = time.monotonic()
        if record.best and record.best["step"] != record.steps:
            log.info(f"Kept the weights of step {record.best['step']:,}, the best on validation.")
        if record.best and self.final_batches and record.done >= 1:
            self.optimiser.weights.copy_(self.best_weights)
            with self._autocast():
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

    def snapshot(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        """All that `restore` needs to go on exactly as this run would."""
        tensors = self._tensors() | {"random": torch.get_rng_state()}
        tensors |= {
            f"state{index}": part.contiguous()
            for index, part in enumerate(self.state if isinstance(self.batches, StreamBatches) else ())
        }
        return {"record": asdict(self.record), "random": self.random.bit_generator.state}, tensors

    def restore(self, values: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        self.record, self.random.bit_generator.state = Record(**values["record"]), values["random"]
        for name, tensor in self._tensors().items():
            tensor.copy_(tensors[name])
        torch.set_rng_state(tensors["random"])
        parts = sum(name.startswith("state") for name in tensors)
        self.state = tuple(tensors[f"state{index}"].to(self.device) for index in range(parts))


def _stand_ins(counts: Ids, wanted: bool) -> np.ndarray | None:
    """Which ids were seen just once. Where the text has no unknown words, these stand in for them."""
    rare = (counts == 1) & (np.arange(len(counts)) >= RESERVED)
    return rare if wanted and rare.sum() > 2 * counts[UNKNOWN] else None


def _hide(ids: Ids, rare: np.ndarray | None, random: np.random.Generator) -> Ids:
    return ids if rare is None else np.where(rare[ids] & (random.random(ids.shape) < 0.5), UNKNOWN, ids)
