"""A language model's quality on a text."""

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from nextword.errors import NextwordError
from nextword.formats.chunks import split_lines
from nextword.text.spaces import nfc, trim
from nextword.text.tokens import END, UNKNOWN, Floats, Ids, blank_lines


def finite(value: float | None) -> float | None:
    """JSON has no infinity, so it stands as null."""
    return value if value is not None and math.isfinite(value) else None


def perplexity(logprob: float, tokens: int) -> float:
    loss = -logprob / max(tokens, 1)
    return math.exp(loss) if loss < 700 else math.inf


@dataclass(frozen=True)
class Perplexity:
    perplexity: float
    tokens: int  # End symbols included.
    oov: int  # Unknown tokens.
    bits_per_byte: float | None  # None with unknown tokens, whose spelling is not paid for.
    perplexity_without_oov: float
    logprob: float
    lines: int
    zero_probability_tokens: int

    def to_json(self) -> dict[str, Any]:
        return {name: finite(value) for name, value in asdict(self).items()}


def measure(parts: Iterable[tuple[bytes, Ids, Floats]], stream: bool, name: str) -> Perplexity:
    """Sums chunks of text, their ids and those ids' log-probabilities. Bytes are NFC UTF-8, one for a line end."""
    known = unknown = 0.0
    tokens = oov = size = lines = zeros = 0
    for chunk, ids, logprobs in parts:
        ends = np.flatnonzero(ids == END)
        blank = ends[:0] if stream else blank_lines(ids)
        missing = np.flatnonzero(ids == UNKNOWN)
        logprobs[blank] = 0
        zeros += int(np.count_nonzero(logprobs == -math.inf))
        unknown += float(logprobs[missing].sum(dtype=float))
        logprobs[missing] = 0
        known += float(logprobs.sum(dtype=float))
        tokens, oov, lines = tokens + len(ids) - len(blank), oov + len(missing), lines + len(ends) - len(blank)
        if not oov:
            size += len(nfc("\n".join(trim(line, stream) for line in split_lines(chunk))).encode()) + 1 - len(blank)
    if tokens == lines:
        raise NextwordError(f"There is no text in {name}.")
    total = known + unknown
    bits = None if oov else -total / math.log(2) / size
    return Perplexity(
        perplexity(total, tokens), tokens, oov, bits, perplexity(known, tokens - oov), total, lines, zeros
    )
