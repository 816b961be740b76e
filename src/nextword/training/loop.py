"""The one training loop, for every neural family and for translators too."""

import itertools
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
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

_VALIDATION_TOKENS = 1024  # Tokens that go through the net at once.


@dataclass
class Outcome:
    steps: int = 0
    tokens: int = 0
    loop_seconds: float = 0.0  # Without validation.
    validation_seconds: float = 0.0
    interrupted: bool = False
    best: dict[str, Any] | None = None
    history: list[dict[str, Any]] = field(default_factory=list)


def pace(step: int, done: float, plan: Plan) -> float:
    """The share of the peak rate: a short warm-up, a plateau, then a straight line to zero."""
    warm = max((step + 1) / plan.warmup, done * 10)
    return min(1.0, warm, (1 - done) / (1 - plan.plateau))


class Trainer:
    def __init__(self, net: Net, plan: Plan, train: Samples, valid: Samples | None, seed: int) -> None:
        self.net, self.plan, self.seed = net, plan, seed
        self.device = net.output_bias.device
        self.dtype = compute_dtype(self.device)
        self.batches = (StreamBatches if train.stream else LineBatches)(train, plan.batch_tokens, plan.length)
        self.steps = plan.steps or math.ceil((plan.epochs or 0) * len(self.batches))
        self.tokens_a_step = train.tokens / len(self.batches)
        self.valid_batches = _validation_batches(valid) if valid else []
        counts = train.target.counts(net.config.vocabulary)
        self.rare = _stand_ins(counts, plan.learns_unknown[-1])
        self.rare_source = None
        if train.source:
            self.rare_source = _stand_ins(train.source.counts(net.config.source_vocabulary), plan.learns_unknown[0])
        if self.rare is not None:
            counts[UNKNOWN] += self.rare.sum() // 2
        with torch.no_grad():
            net.output_bias.copy_(torch.from_numpy(np.log((counts + 0.1) / counts.sum())))
        self.sampler = ColumnSampler(counts, plan.columns, self.tokens_a_step) if plan.columns else None
        self.optimiser = Optimiser(net, plan, self.dtype)
        self.state: Tensors = ()

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32)

    def _begin(self, batch: Batch, carried: Tensors) -> tuple[Tensors, Tensors]:
        if batch.source is not None and batch.source_lengths is not None:
            return self.net.encode(self._tensor(batch.source), self._tensor(batch.source_lengths))
        return carried if batch.carries else self.net.initial_state(len(batch.inputs)), ()

    def loss(self, batch: Batch, random: np.random.Generator) -> Tensor:
        """The batch's cross-entropy, over the tokens of an average batch, so that every token weighs the same."""
        if self.rare is not None:
            batch.inputs, batch.targets = (_hide(ids, self.rare, random) for ids in (batch.inputs, batch.targets))
        if self.rare_source is not None and batch.source is not None:
            batch.source = _hide(batch.source, self.rare_source, random)
        hidden, state = self.net(self._tensor(batch.inputs), *self._begin(batch, self.state))
        self.state = tuple(part.detach() for part in state)
        bias: Tensor = self.net.output_bias
        weight, targets = self.net.output_weight, batch.targets.ravel()
        if self.sampler:
            columns, corrections, targets = self.sampler.draw(targets, random)
            weight = F.embedding(self._tensor(columns), weight, sparse=True)
            bias = bias.index_select(0, self._tensor(columns)) + self._tensor(corrections)
        shares = self._tensor(batch.mask.ravel() / np.float32(self.tokens_a_step))
        return cross_entropy(hidden.flatten(0, 1), weight, bias, self._tensor(targets), shares, self.plan.smoothing)

    @torch.no_grad()
    def validate(self) -> dict[str, Any]:
        """The true cross-entropy, over the whole vocabulary, and the share of lines that argmax gets right."""
        self.net.eval()
        total, tokens, right, lines = 0.0, 0, 0, 0
        state: Tensors = ()
        with self._autocast():
            for batch in self.valid_batches:
                state, memory = self._begin(batch, state)
                exact = torch.ones(len(batch.inputs), dtype=torch.bool, device=self.device)
                for start in range(0, batch.inputs.shape[1], _VALIDATION_TOKENS):
                    inputs, targets, mask = (
                        self._tensor(array[:, start : start + _VALIDATION_TOKENS])
                        for array in (batch.inputs, batch.targets, batch.mask)
                    )
                    hidden, state = self.net(inputs, state, memory)
                    for rows in torch.arange(len(inputs)).split(max(1, 256 // inputs.size(1))):
                        logprobs = self.net.logits(hidden[rows]).float().log_softmax(2)
                        chosen = logprobs.gather(2, targets[rows, :, None])[:, :, 0]
                        total -= float(chosen[mask[rows]].sum())
                        if self.plan.by_exact_match:
                            exact[rows] &= ((chosen >= logprobs.amax(2)) | ~mask[rows]).all(1)
                tokens, right, lines = (
                    tokens + int(batch.mask.sum()),
                    right + int(exact.sum()),
                    lines + len(exact),
                )
        self.net.train()
        figures = {"valid_loss": total / tokens, "valid_tokens": tokens}
        return figures | ({"valid_exact_match": 100 * right / lines} if self.plan.by_exact_match else {})

    def _endless_batches(self) -> Iterator[Batch]:
        for epoch in itertools.count():
            yield from self.batches.epoch(np.random.default_rng([self.seed, 1, epoch]))

    def step(self, batch: Batch, random: np.random.Generator, pace: float) -> float | None:
        """One update. Gives the batch's mean loss, or None if its gradient was not finite and was dropped."""
        with self._autocast():
            loss = self.loss(batch, random)
        loss.backward()
        if self.optimiser.step(pace):
            return float(loss.detach()) * self.tokens_a_step / int(batch.mask.sum())
        self.state = tuple(torch.zeros_like(part) for part in self.state)
        return None

    def run(self, began: float, deadline: float, stop: list[int]) -> Outcome:
        """Trains until `deadline` or the planned steps, or until `stop` is non-empty. Leaves the best weights."""
        plan, weights, outcome = self.plan, self.optimiser.weights, Outcome()
        random, best = np.random.default_rng([self.seed, 2]), weights.clone()
        start, done, checks, failures, loss, check_seconds = time.monotonic(), 0.0, 1, 0, 0.0, 0.0
        with Meter() as meter:
            for batch in self._endless_batches():
                if (recent := self.step(batch, random, pace(outcome.steps, done, plan))) is None:
                    if (failures := failures + 1) < 10:
                        continue
                    raise NextwordError(
                        f"The loss stopped being a number at step {outcome.steps:,}. Try a lower --learning-rate."
                    )
                failures, outcome.steps, outcome.tokens = (
                    0,
                    outcome.steps + 1,
                    outcome.tokens + int(batch.mask.sum()),
                )
                loss += (recent - loss) * max(0.02, 1 / outcome.steps)
                now = time.monotonic()
                done = max(outcome.steps / self.steps, (now - start) / max(deadline - check_seconds - start, 1e-9))
                meter.update(done, loss, outcome.tokens)
                if done < checks / plan.checks and not stop:
                    continue
                point = {
                    "step": outcome.steps,
                    "tokens": outcome.tokens,
                    "seconds": now - began,
                    "loss": loss,
                }
                if self.valid_batches:
                    point |= self.validate()
                    if math.isfinite(point["valid_loss"]) and (
                        not outcome.best or _merit(point) >= _merit(outcome.best)
                    ):
                        outcome.best = point
                        best.copy_(weights)
                checks, check_seconds = int(done * plan.checks) + 1, time.monotonic() - now
                outcome.history.append(point)
                outcome.validation_seconds += check_seconds
                meter.say(done, _describe(point))
                if done >= 1 or stop:
                    break
        outcome.loop_seconds, outcome.interrupted = (
            time.monotonic() - start - outcome.validation_seconds,
            done < 1,
        )
        if outcome.best and outcome.best is not outcome.history[-1]:
            log.info(f"Kept the weights of step {outcome.best['step']:,}, the best on validation.")
            weights.copy_(best)
        self.net.eval()
        return outcome


def _merit(point: dict[str, Any]) -> tuple[float, float]:
    return point.get("valid_exact_match", 0.0), -point["valid_loss"]


def _describe(point: dict[str, Any]) -> str:
    if "valid_loss" not in point:
        return ""
    exact = f", exact match {point['valid_exact_match']:.1f}" if "valid_exact_match" in point else ""
    return f"; validation perplexity {math.exp(min(point['valid_loss'], 700)):,.2f}{exact}"


def _validation_batches(valid: Samples) -> list[Batch]:
    random = np.random.default_rng(0)
    if valid.stream:  # Few, long lanes: each one starts with a blank state.
        lanes = min(8, 1 + valid.tokens // 2_000)
        return list(StreamBatches(valid, lanes * 128, 128).epoch(random))
    return list(LineBatches(valid, _VALIDATION_TOKENS).epoch(random))


def _stand_ins(counts: Ids, wanted: bool) -> np.ndarray | None:
    """Which ids were seen just once. Where the text has no unknown words, these stand in for them."""
    rare = (counts == 1) & (np.arange(len(counts)) >= RESERVED)
    return rare if wanted and rare.sum() > 2 * counts[UNKNOWN] else None


def _hide(ids: Ids, rare: np.ndarray, random: np.random.Generator) -> Ids:
    return np.where(rare[ids] & (random.random(ids.shape) < 0.5), UNKNOWN, ids)
