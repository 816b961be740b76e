"""How long an output may grow by default, from how long the training text's lines are."""

import math

import numpy as np

from nextword.storage.manifest import LENGTH_MARGIN, OutputLength
from nextword.text.tokens import Ids, line_starts

_SAMPLE_TOKENS = 2_000_000
_SHORTEST_LIMIT, _LONGEST_LIMIT = 100, 5_000


def line_length_limit(text: Ids) -> int:
    """For a language model of any family, from lines of ids that are laid end to end."""
    sample = text[:_SAMPLE_TOKENS]
    lengths = np.diff(line_starts(sample), append=len(sample))
    return int(np.clip(1.5 * np.quantile(lengths, 0.999), _SHORTEST_LIMIT, _LONGEST_LIMIT))


def translation_length_limit(source_lengths: Ids, target_lengths: Ids) -> OutputLength:
    ratio = LENGTH_MARGIN * float(target_lengths.sum()) / float(source_lengths.sum())
    slack = max(6, 2 + math.ceil(np.quantile(target_lengths - ratio * source_lengths, 0.999)))
    return OutputLength(round(ratio, 3), slack)
