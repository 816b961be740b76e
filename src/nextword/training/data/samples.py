"""Token ids on disk, and the split of them into training and validation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nextword import limits
from nextword.errors import NextwordError, log, plural
from nextword.text.tokens import START, Ids, Tokeniser, line_starts
from nextword.training.data.corpus import Corpus
from nextword.training.data.on_disk import Column, selected
from nextword.training.data.preparing import Preparer
from nextword.training.data.splitting import held_rows, line_keys, neighbour_keys

_SHARD, _RUN = 250_000, 61  # Samples; consecutive ones, so that a text that alternates is not sorted by kind.
_STRETCH = 256  # Running text is held out in runs of this many tokens.


@dataclass(frozen=True)
class Side:
    """Spans of a memory-mapped array of ids. The id before a span is the first input of its sample."""

    ids: Ids
    starts: Ids
    lengths: Ids

    def take(self, rows: Ids | slice) -> Self:
        return replace(self, starts=selected(self.starts, rows), lengths=selected(self.lengths, rows))

    def cut(self, longest: int) -> Self:
        """The same tokens, in spans of at most `longest`."""
        if self.lengths.max() <= longest:
            return self
        pieces = -(-self.lengths // longest)
        sizes = np.repeat(-(-self.lengths // pieces), pieces)
        offsets = (np.arange(pieces.sum()) - np.repeat(np.cumsum(pieces) - pieces, pieces)) * sizes
        lengths = np.minimum(sizes, np.repeat(self.lengths, pieces) - offsets)
        return replace(self, starts=np.repeat(self.starts, pieces) + offsets, lengths=lengths).take(
            np.flatnonzero(lengths > 0)
        )

    def row(self, index: int) -> Ids:
        return self.ids[self.starts[index] : self.starts[index] + self.lengths[index]]

    def tokens(self) -> Ids:
        """The spans' ids, end to end."""
        shifts = np.repeat(self.starts - np.cumsum(self.lengths) + self.lengths, self.lengths)
        return self.ids[shifts + np.arange(len(shifts))]

    def counts(self, size: int) -> Ids:
        """How often each id stands in the spans."""
        counts = np.zeros(size, np.int64)
        for first in range(0, len(self.starts), 1 << 14):
            counts += np.bincount(self.take(slice(first, first + (1 << 14))).tokens(), minlength=size)
        return counts


@dataclass(frozen=True)
class Samples:
    """Lines or pairs; for running text, consecutive stretches. Equal lines, or sources, have equal `keys`."""

    target: Side
    source: Side | None
    keys: Ids
    stream: bool
    lines: int  # Of the corpus, that were encoded.
    origins: Ids | None = None  # Of pairs: the number of the corpus's pair that each is a sentence of.

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def tokens(self) -> int:
        return int(self.target.lengths.sum())

    def take(self, rows: Ids) -> Self:
        source = self.source and self.source.take(rows)
        origins = None if self.origins is None else selected(self.origins, rows)
        keys = selected(self.keys, rows)
        return replace(self, target=self.target.take(rows), source=source, keys=keys, origins=origins)

    @property
    def shards(self) -> int:
        return -(-len(self) // _SHARD)

    def shard(self, number: int) -> Self:
        """A part that is small enough to sort in memory, drawn from all over the text."""
        if self.shards == 1:
            return self
        rows = (np.arange(number * _RUN, len(self), self.shards * _RUN)[:, None] + np.arange(_RUN)).ravel()
        return self.take(rows[rows < len(self)])

    def at_most(self, tokens: int) -> Self:
        """A fixed random part with about so many tokens."""
        if self.tokens <= tokens:
            return self
        if self.shards > 1:
            return self.shard(0).at_most(tokens)
        rows = np.random.default_rng(0).permutation(len(self))
        if self.stream:  # Pairs of stretches, so that the state is mostly as it will be in use.
            rows = np.argsort(rows[np.arange(len(self)) // 2], kind="stable")
        return self.take(np.sort(rows[: 1 + np.searchsorted(np.cumsum(self.target.lengths[rows]), tokens)]))


def encode(
    corpus: Corpus,
    tokenisers: Sequence[Tokeniser],
    threads: int = 1,
    is_enough: Callable[[int, int], bool] | None = None,
    preparer: Preparer | None = None,
) -> Samples:
    """The corpus as ids: `tokenisers` has the source's, if any, then the target's.

    With `is_enough`, which is told the lines and the tokens so far, blocks come in random order until it says so.
    """
    columns = [(Column(np.int32), Column(np.int64), Column(np.int32)) for _ in tokenisers]  # Those of a `Side`.
    keys, origins, done = Column(np.uint64), Column(np.int64), 0
    for every, _, _ in columns:
        every.append([START])
    for block in corpus.blocks(shuffled=bool(is_enough)):
        count = len(block[0])
        if corpus.sides == 2:
            block, rows = preparer.prepare(*block) if preparer else (block, list(range(count)))
            origins.append(done + np.array(rows))
        for side, (lines, tokeniser, (every, starts, lengths)) in enumerate(zip(block, tokenisers, columns)):
            ids = tokeniser.encode(lines, corpus.stream, threads)
            bounds = line_starts(ids)
            starts.append(every.size + bounds[:-1])
            lengths.append(np.diff(bounds))
            every.append(ids)
            if side == 0 and not corpus.stream:
                keys.append(line_keys(ids, bounds))
        done += count
        if is_enough and is_enough(done, every.size) and done < corpus.count:
            log.warning(f"The budget leaves time for {done:,} of the {corpus.count:,} lines. The rest go unused.")
            break
    sides, hashes = [Side(*(column.mapped() for column in each)) for each in columns], keys.mapped()
    numbers = origins.mapped()
    if corpus.stream:
        whole = Side(sides[0].ids, np.array([1]), np.array([len(sides[0].ids) - 1])).cut(_STRETCH)
        return Samples(whole, None, neighbour_keys(len(whole.starts), 8), stream=True, lines=done)
    if len(sides) == 1:
        return Samples(sides[0], None, hashes, stream=False, lines=done)
    return _without_long_pairs(Samples(sides[1], sides[0], hashes, False, done, numbers), corpus.name)


def pairs_behind(samples: Samples, corpus: Corpus, shuffled: bool) -> list[tuple[str, str]]:
    """The pairs that the samples were made from, as they were written. `shuffled` is how they were encoded."""
    assert samples.origins is not None
    wanted, pairs, done = np.unique(samples.origins), [], 0
    for sources, targets in corpus.blocks(shuffled):
        rows = wanted[(done <= wanted) & (wanted < done + len(sources))] - done
        pairs += [(sources[row], targets[row]) for row in rows]
        if (done := done + len(sources)) > wanted[-1]:
            break
    return pairs


def _without_long_pairs(samples: Samples, name: str) -> Samples:
    assert samples.source
    fits = (samples.source.lengths <= limits.TRAINING_PAIR_TOKENS) & (
        samples.target.lengths <= limits.TRAINING_PAIR_TOKENS
    )
    limit = f"the limit of {limits.TRAINING_PAIR_TOKENS} tokens a side"
    if not fits.any():
        raise NextwordError(f"Every pair in {name} is over {limit}. Split them into sentences.")
    if fits.all():
        return samples
    log.warning(f"Skipped {plural(int((~fits).sum()), 'pair')} over {limit}.")
    return samples.take(fits)


def hold_out(samples: Samples, seed: int, fine_tuning: bool = False) -> tuple[Samples, Samples | None]:
    """Training and validation parts that share no key. Too little text gives no validation part.

    Fine-tuning has more to lose than a new net, and less need of every line, so it holds out more, and of less text.
    """
    if fine_tuning:
        least_keys, fraction = 10 if samples.stream else 20, 0.1
    else:
        least_keys, fraction = 40 if samples.stream else 200, 0.04
    held = held_rows(samples.keys, samples.target.lengths, seed, least_keys, fraction)
    return samples.take(~held), samples.take(held) if held.any() else None


def report_quality(train: Samples, valid: Samples | None) -> None:
    """Notices about repeats, overlap, and sides that seem out of step."""
    if train.stream:
        return
    what = "source" if train.source else "line"
    keys = selected(train.keys, np.ones(len(train), bool))  # A copy.
    keys.sort()
    if repeats := np.count_nonzero(keys[1:] == keys[:-1]):
        log.info(f"Training holds {plural(int(repeats), f'repeated {what}')}, as the net reads them.")
    if valid and (overlap := int((keys.take(keys.searchsorted(valid.keys), mode="clip") == valid.keys).sum())):
        log.warning(f"Of {plural(len(valid), f'validation {what}')}, {overlap:,} also stand in the training text.")
    if train.source and len(train) >= 200:
        source, target = np.log(train.source.lengths[-20_000:]), np.log(train.target.lengths[-20_000:])
        if min(source.std(), target.std()) > 0.15 and np.corrcoef(source, target)[0, 1] < 0.2:
            log.warning("The two sides' lengths hardly go together. Check that the files are in step.")
