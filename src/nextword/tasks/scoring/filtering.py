"""Keeping the records within bounds of perplexity, or the best share of them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nextword.errors import log, plural, without_notices
from nextword.formats.blocks import Block, LineBlock
from nextword.options import Filter, ManyFiles
from nextword.tasks.many_files import Job, Render, map_files
from nextword.tasks.scoring.reading import Scoring
from nextword.text.tokens import Floats
from nextword.training.data.on_disk import Column

_QUANTILES = (0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99)


@dataclass(frozen=True, kw_only=True)
class FilterJob(Job):
    """Keeps each record as it comes, if its perplexity is within the bounds."""

    scoring: Scoring
    bounds: Filter

    def open(self) -> Render:
        scorer = self.scoring.open(self.hardware)

        def render(file: Path) -> Iterator[bytes]:
            seen, kept = Column(np.float64), 0
            for block, perplexities in scorer.perplexities(file):
                keep = _within(self.bounds, perplexities)
                seen.append(perplexities)
                kept += int(keep.sum())
                yield block.kept(keep.tolist())
            log.info(_summary(self.scoring.name_of(file), kept, seen.mapped()))

        return render


@dataclass(frozen=True, kw_only=True)
class _PerplexityJob(Job):
    scoring: Scoring

    def open(self) -> Render:
        scorer = self.scoring.open(self.hardware)
        return lambda file: (perplexities.tobytes() for _, perplexities in scorer.perplexities(file))


@dataclass(frozen=True, kw_only=True)
class KeepJob(Job):
    """Writes the records that were chosen already."""

    scoring: Scoring
    chosen: dict[str, bytes]  # For each file's absolute path, a bit for each record.

    def open(self) -> Render:
        scorer = self.scoring.open(self.hardware)

        def render(file: Path) -> Iterator[bytes]:
            bits, done = np.frombuffer(self.chosen[str(file.absolute())], np.uint8), 0
            for block in _quietly(scorer.blocks(file)):
                places = done + np.arange(len(block))
                yield block.kept((bits[places // 8] >> (7 - places % 8) & 1).astype(bool).tolist())
                done += len(block)

        return render


def _quietly(blocks: Iterator[Block | LineBlock]) -> Iterator[Block | LineBlock]:
    """Without the notices, which were given as the file was scored."""
    while True:
        with without_notices():
            block = next(blocks, None)
        if block is None:
            return
        yield block


def choose_best(job: FilterJob, files: list[Path], many: ManyFiles) -> KeepJob:
    """Scores all the files, and chooses the best share of their records together. Perplexities wait on disk."""
    every, eligible, counts = Column(np.float64), Column(np.float64), []
    for parts in map_files(_PerplexityJob(scoring=job.scoring, hardware=job.hardware), files, many):
        before = every.size
        for perplexities in map(np.frombuffer, parts):
            every.append(perplexities)
            eligible.append(perplexities[_within(job.bounds, perplexities)])
        counts.append(every.size - before)
    perplexities, ranked = every.mapped(), eligible.mapped()
    wanted = min(len(ranked), round((job.bounds.keep or 1) * len(perplexities)))
    masks = _best(perplexities, ranked, wanted, job.bounds, counts)
    chosen = {str(file.absolute()): mask for file, mask in zip(files, masks)}
    name = job.scoring.name_of(files[0]) if len(files) == 1 else plural(len(files), "file")
    log.info(_summary(name, wanted, perplexities))
    return KeepJob(scoring=job.scoring, chosen=chosen, hardware=job.hardware)


def _best(perplexities: Floats, ranked: Floats, wanted: int, bounds: Filter, counts: Iterable[int]) -> Iterator[bytes]:
    """For each file, a bit for each record. Of those that tie at the cut, the first are kept."""
    cut, ties_left = -np.inf, 0
    if wanted:
        ranked.partition(wanted - 1)
        cut = ranked[wanted - 1]
        ties_left = int(np.count_nonzero(ranked[:wanted] == cut))
    start = 0
    for count in counts:
        own, start = perplexities[start : start + count], start + count
        keep = _within(bounds, own) & (own < cut)
        ties = np.flatnonzero(own == cut)[:ties_left]
        keep[ties], ties_left = True, ties_left - len(ties)
        yield np.packbits(keep).tobytes()


def _within(bounds: Filter, perplexities: Floats) -> np.ndarray:
    return (perplexities >= (bounds.min_perplexity or 0)) & (perplexities <= (bounds.max_perplexity or np.inf))


def _summary(name: str, kept: int, perplexities: Floats) -> str:
    """It sorts `perplexities` in part."""
    if not len(perplexities):
        return f"There is nothing to filter in {name}."
    quantiles = np.quantile(perplexities, _QUANTILES, method="nearest", overwrite_input=True)
    listed = ", ".join(f"{level:.0%} {_readable(value)}" for level, value in zip(_QUANTILES, quantiles))
    total = len(perplexities)
    return (
        f"Kept {kept:,} of {plural(total, 'record')} ({kept / total:.1%}) of {name}. Quantiles of perplexity: {listed}."
    )


def _readable(perplexity: float) -> str:
    return f"{perplexity:,.1f}" if perplexity < 1e9 else f"{perplexity:.1e}"
