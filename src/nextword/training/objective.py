"""A batch's loss, as one module, which is what DistributedDataParallel wraps."""

import numpy as np
import torch
from torch import Tensor, nn

from nextword.nets import Net
from nextword.nets.base import Tensors
from nextword.storage.manifest import Plan
from nextword.text.tokens import RESERVED, UNKNOWN, Ids
from nextword.training.data.batches import Batch
from nextword.training.data.samples import Samples
from nextword.training.sampled_softmax import ColumnSampler
from nextword.training.team import Team
from nextword.training.validation import begin

_PARENT_TOKENS = 20_000  # A new word was absent from at least so much of the parent's text.


class Objective(nn.Module):
    """The cross-entropy over the tokens of an average batch, so that every token weighs the same.

    Each worker is given the whole batch, makes the same random choices on it, and learns from its own rows.
    """

    def __init__(self, net: Net, plan: Plan, train: Samples, tokens_a_step: float, team: Team) -> None:
        super().__init__()
        self.net, self.plan, self.team = net, plan, team
        self.token_weight = np.float32(team.size / tokens_a_step)  # The workers' gradients are averaged.
        self.counts = train.target.counts(net.config.vocabulary)
        self.rare, self.rare_source = _stand_ins(self.counts, plan.learns_unknown[-1]), None
        if train.source:
            self.rare_source = _stand_ins(train.source.counts(net.config.source_vocabulary), plan.learns_unknown[0])
        if self.rare is not None:
            self.counts[UNKNOWN] += self.rare.sum() // 2
        self.sampler = ColumnSampler(self.counts, plan.columns, tokens_a_step) if plan.columns else None

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.net.device)

    def start_biases(self, known: int) -> None:
        """The first `known` tokens have been trained before. The others' biases start from their frequencies."""
        total = self.counts.sum() + (_PARENT_TOKENS if known else 0)
        frequencies = np.log((self.counts + 0.1) / total).astype(np.float32)
        self.net.output_bias.data[known:] = self._tensor(frequencies)[known:]

    def forward(self, batch: Batch, state: Tensors, random: np.random.Generator) -> tuple[Tensor, Tensors, float]:
        """The loss, the state after the batch, and the weight of this worker's tokens in all."""
        batch.inputs = _hide(batch.inputs, self.rare, random)
        batch.targets = _hide(batch.targets, self.rare, random)
        if batch.source is not None:
            batch.source = _hide(batch.source, self.rare_source, random)
        if self.sampler:
            columns, corrections, batch.targets = self.sampler.draw(batch.targets, random)
        batch = batch.part(self.team)

        hidden, state = self.net(self._tensor(batch.inputs), *begin(self.net, batch, state))
        head = self.net.head
        if self.sampler:
            head = head.over(self._tensor(columns), self._tensor(corrections))
        targets = self._tensor(batch.targets.ravel())
        weights = batch.mask.ravel() * self.token_weight
        loss = head.loss(hidden.flatten(0, 1), targets, self._tensor(weights), self.plan.label_smoothing)
        return loss, tuple(part.detach() for part in state), float(weights.sum())


def _stand_ins(counts: Ids, wanted: bool) -> np.ndarray | None:
    """Which ids were seen just once. Where the text has no unknown words, these stand in for them."""
    rare = (counts == 1) & (np.arange(len(counts)) >= RESERVED)
    return rare if wanted and rare.sum() > 2 * counts[UNKNOWN] else None


def _hide(ids: Ids, rare: np.ndarray | None, random: np.random.Generator) -> Ids:
    """Half of the rare tokens become unknown."""
    if rare is None:
        return ids
    return np.where(rare[ids] & (random.random(ids.shape) < 0.5), UNKNOWN, ids)
