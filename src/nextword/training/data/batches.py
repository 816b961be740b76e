"""Batches of similar length, in few distinct shapes, since each new shape costs a kernel's compilation."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np

from nextword.text.tokens import PADDING, Ids
from nextword.training.data.samples import Samples, Side
from nextword.training.team import Team

# The lengths that batches are padded to.
_LADDER, _SOURCE_LADDER = (
    np.unique(2 * np.ceil(np.concatenate([np.arange(1, 8), 8 * ratio ** np.arange(120)]) / 2)).astype(int)
    for ratio in (1.13, 1.24)
)


@dataclass
class Batch:
    inputs: Ids  # [B, T]
    targets: Ids  # [B, T]
    mask: np.ndarray  # [B, T]: False at padding.
    source: Ids | None = None  # [B, S]
    source_lengths: Ids | None = None  # [B]
    carries: bool = False  # The rows go on from the last batch's.

    def part(self, team: Team) -> Self:
        """One worker's rows. Any that only make up the number are masked."""
        if team.size == 1:
            return self
        count = len(self.inputs)
        rows = team.rows(count)
        parts = {name: value[rows % count] for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        parts["mask"] &= (rows < count)[:, None]
        return replace(self, **parts)


def _padded_length(length: Any, ladder: Ids = _LADDER) -> Any:
    return ladder[np.searchsorted(ladder, length)]


def _gather(side: Side, rows: Ids, ladder: Ids) -> tuple[Ids, np.ndarray]:
    """[B, 1 + T] ids, from the one before each span, and the mask of the last T."""
    lengths = side.lengths[rows, None]
    steps = np.arange(1 + _padded_length(lengths.max(), ladder))
    ids = side.ids[side.starts[rows, None] - 1 + np.minimum(steps, lengths)].astype(np.int64)
    return np.where(steps <= lengths, ids, PADDING), steps[1:] <= lengths


class LineBatches:
    """Each sample in a row of its own. A line over `longest` tokens is learned in pieces."""

    def __init__(self, samples: Samples, tokens: int, longest: int | None = None) -> None:
        self._shard = lru_cache(1)(lambda number: _Shard(samples.shard(number), tokens, longest))
        self._sizes = [len(self._shard(number)) for number in range(samples.shards)]

    def __len__(self) -> int:
        return sum(self._sizes)

    def epoch(self, random: np.random.Generator) -> Iterator[Batch]:
        for number in random.permutation(len(self._sizes)).tolist():
            yield from self._shard(number).epoch(random)


class _Shard:
    def __init__(self, samples: Samples, tokens: int, longest: int | None) -> None:
        self.source = samples.source
        self.target = samples.target.cut(longest) if longest and not self.source else samples.target
        lengths = self.target.lengths
        self._widths = _padded_length(np.maximum(lengths, self.source.lengths // 2) if self.source else lengths).astype(
            np.int32
        )
        # Rows left over from one width join the first batch of the next.
        self._cuts = [0]
        widths, counts = np.unique(self._widths, return_counts=True)
        for width, stop in zip(widths.tolist(), np.cumsum(counts).tolist()):
            rows = max(1, round(tokens / width))
            first = self._cuts[-1] + rows
            self._cuts += range(first, stop + 1, rows)
            following = widths[widths > width]
            if self._cuts[-1] < stop and (not len(following) or (stop - self._cuts[-1]) * following[0] > tokens):
                self._cuts.append(stop)

    def __len__(self) -> int:
        return len(self._cuts) - 1

    def epoch(self, random: np.random.Generator) -> Iterator[Batch]:
        noise = random.random(len(self._widths))
        order = np.lexsort((self.source.lengths + 2 * noise if self.source else noise, self._widths))
        for index in random.permutation(len(self)):
            rows = order[self._cuts[index] : self._cuts[index + 1]]
            ids, mask = _gather(self.target, rows, _LADDER)
            batch = Batch(ids[:, :-1], ids[:, 1:], mask)
            if self.source:
                batch.source = _gather(self.source, rows, _SOURCE_LADDER)[0][:, 1:]
                batch.source_lengths = self.source.lengths[rows].astype(np.int64)
            yield batch


class StreamBatches:
    """Running text in B lanes, read T tokens at a time. Each epoch starts the lanes at another place."""

    def __init__(self, samples: Samples, tokens: int, length: int) -> None:
        self.side, self.total = samples.target, samples.tokens
        self._ends = np.cumsum(self.side.lengths)
        self.length = min(length, tokens, self.total)
        self.lanes = max(1, min(tokens, self.total) // self.length)

    def __len__(self) -> int:
        return -(-self.total // (self.lanes * self.length))

    def epoch(self, random: np.random.Generator) -> Iterator[Batch]:
        shift = random.integers(self.total)
        lanes = np.arange(self.lanes)[:, None] * (len(self) * self.length)
        for index in range(len(self)):
            places = lanes + index * self.length + np.arange(self.length)
            mask, places = places < self.total, (places + shift) % self.total
            spans = np.searchsorted(self._ends, places, "right")
            places += self.side.starts[spans] + self.side.lengths[spans] - self._ends[spans]
            inputs, targets = (self.side.ids[at].astype(np.int64) for at in (places - 1, places))
            yield Batch(inputs, targets, mask, carries=index > 0)
