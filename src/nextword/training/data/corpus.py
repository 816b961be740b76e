"""A text or parallel text, read once and kept on disk in blocks, so that memory does not grow with it."""

import hashlib
import random
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Self, cast

import numpy as np

from nextword import limits
from nextword.errors import NextwordError, plural
from nextword.formats.checks import training_chunks, training_pairs
from nextword.formats.chunks import batched, join_lines, split_lines
from nextword.formats.lines import Text, name_of, read_chunks
from nextword.formats.pairs import Pairs, pairs_name, read_pairs
from nextword.text.choice import Profile, sample_lines
from nextword.text.spaces import SPACE, trim

_BLOCK_BYTES = 1 << 18


class Corpus:
    """Trimmed lines, or pairs of them, with an account of what was skipped."""

    def __init__(self, name: str, sides: int, stream: bool = False) -> None:
        self.name, self.sides, self.stream = name, sides, stream
        self.count = self.size = 0
        self.skipped: Counter[str] = Counter()
        self._file = tempfile.TemporaryFile()  # noqa: SIM115  (closed by __exit__)
        self._hash = hashlib.sha256()
        self._starts = [0]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    @classmethod
    def for_training(cls, data: Text | Pairs, translator: bool, stream: bool) -> Self:
        """Read with the checks that catch a file of another kind than it seems."""
        if translator:
            pairs = cast(Pairs, data)
            return cls.of_pairs(training_pairs(pairs), pairs_name(pairs))
        return cls.of_chunks(training_chunks(data, stream), name_of(data), stream)

    @classmethod
    def of_lines(cls, text: Text, stream: bool) -> Self:
        return cls.of_chunks(read_chunks(text, limits.line_bytes(stream)), name_of(text), stream)

    @classmethod
    def of_chunks(cls, chunks: Iterable[bytes], name: str, stream: bool) -> Self:
        corpus, has_text = cls(name, 1, stream), False
        for chunk in chunks:
            lines = [trim(line, stream) for line in split_lines(chunk)]
            has_text = has_text or any(lines)
            corpus._append(lines if stream else [line for line in lines if line], len(lines), "blank")
        if not has_text:
            raise NextwordError(f"There is no text in {corpus.name}.")
        return corpus

    @classmethod
    def of_pairs(cls, pairs: Pairs, name: str | None = None) -> Self:
        corpus = cls(name or pairs_name(pairs), 2)
        for block in batched(read_pairs(pairs), 2048):
            trimmed = ((source.strip(SPACE), target.strip(SPACE)) for source, target in block)
            corpus._append([line for pair in trimmed if all(pair) for line in pair], len(block), "with a blank side")
        if not corpus.count:
            raise NextwordError(f"There is no text in {corpus.name}: no pair has both of its sides.")
        return corpus

    def _append(self, lines: list[str], read: int, reason: str) -> None:
        kept = len(lines) // self.sides
        self.skipped += Counter({reason: read - kept})
        if not kept:
            return
        self._hash.update(chunk := join_lines(lines, limits.STREAM_LINE_BYTES))
        # Blocks end where the text says, not where reads fell, so that equal text gives an equal model.
        ends = self.size + 1 + np.flatnonzero(np.frombuffer(chunk, np.uint8) == 10)[self.sides - 1 :: self.sides]
        while (at := np.searchsorted(ends, self._starts[-1] + _BLOCK_BYTES)) < len(ends):
            self._starts.append(int(ends[at]))
        self.count, self.size = self.count + kept, self.size + self._file.write(chunk)

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()

    def blocks(self, shuffled: bool = False) -> Iterator[list[list[str]]]:
        """Some lines of each side at a time. Shuffled, the first few are a fair sample of the whole."""
        spans = self._spans()
        return map(self._block, random.Random(0).sample(spans, len(spans)) if shuffled else spans)

    def _spans(self) -> list[tuple[int, int]]:
        return [(start, stop) for start, stop in pairwise([*self._starts, self.size]) if start < stop]

    def _block(self, span: tuple[int, int]) -> list[list[str]]:
        self._file.seek(span[0])
        lines = split_lines(self._file.read(span[1] - span[0]))
        return [lines[side :: self.sides] for side in range(self.sides)]

    def profile(self, side: int) -> Profile:
        return Profile.of(sample_lines(self._spans(), lambda span: self._block(span)[side]))

    def lines(self, sides: Iterable[int], max_bytes: float = float("inf")) -> Iterator[list[str]]:
        """Blocks of the given sides' lines, drawn from all over the corpus, up to about `max_bytes`."""
        for block in self.blocks(shuffled=True):
            yield [line for side in sides for line in block[side]]
            if (max_bytes := max_bytes - sum(len(line) for side in block for line in side)) <= 0:
                return

    def account(self) -> str:
        skipped = "".join(f"; skipped {count:,} {reason}" for reason, count in self.skipped.items())
        return f"Read {plural(self.count, 'line' if self.sides == 1 else 'pair')} from {self.name}{skipped}."
