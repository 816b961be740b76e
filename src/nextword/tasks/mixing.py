"""Mixing language models, with weights that are given or fitted."""

import math
import time
from collections.abc import Sequence
from typing import Unpack

import numpy as np

from nextword.errors import NextwordError, log
from nextword.formats.lines import Text, name_of, read_lines
from nextword.models.base import Model
from nextword.models.inputs import as_text
from nextword.models.language_model import LanguageModel
from nextword.models.loading import load
from nextword.models.mixed import MixedModel, joint_tokeniser, widened
from nextword.options import COUNT_ARCHS, Hardware, HardwareKeywords
from nextword.search.mixtures import fit_weights
from nextword.storage.writing import AnyPath


def mix(
    models: Sequence[LanguageModel | AnyPath],
    valid: Text | None = None,
    weights: Sequence[float] | None = None,
    encoding: str = "utf-8",
    **hardware: Unpack[HardwareKeywords],
) -> MixedModel:
    """Mixes models that share a tokeniser, or are all of words, with `weights` or those that best fit `valid`."""
    began = time.monotonic()
    if (valid is None) == (weights is None):
        raise NextwordError("Give --valid to fit the weights on, or the weights themselves with --weight.")
    opened = [each if isinstance(each, Model) else load(each, **hardware) for each in models]
    parts = [each for each in opened if isinstance(each, LanguageModel)]
    if len(parts) < max(2, len(opened)):
        raise NextwordError("A mix takes two or more language models. To combine translators, give --ensemble.")
    # A count model of lines starts afresh at each line end by itself, so it can join running text.
    if len({part.stream for part in parts if part.stream or part.arch not in COUNT_ARCHS}) > 1:
        raise NextwordError("A neural model of lines cannot be mixed with one trained with --stream.")
    if valid is not None:
        weights = _fitted_weights(parts, as_text(valid, encoding=encoding))
    if weights is None or len(weights) != len(parts) or min(weights) < 0 or not 0 < sum(weights) < math.inf:
        raise NextwordError(f"Give --weight once for each of the {len(parts)} models: not negative, and not all 0.")
    weights = [float(weight / sum(weights)) for weight in weights]
    log.info(f"Weights: {', '.join(f'{weight:.3f}' for weight in weights)}.")
    return MixedModel.of(parts, weights, Hardware.of(hardware), round(time.monotonic() - began, 2))


def _fitted_weights(parts: list[LanguageModel], valid: Text) -> list[float]:
    joint, stream = joint_tokeniser(parts), any(part.stream for part in parts)
    lines = [line for line in read_lines(valid, parts[0].line_limit) if stream or line.strip()]
    if not any(map(str.strip, lines)):
        raise NextwordError(f"There is no text in {name_of(valid)}.")
    ids = joint.encode(lines, stream)
    logprobs = [each.score_stream(ids)[0] if stream else each.score_lines(ids) for each in widened(parts, joint)]
    return fit_weights(np.array(logprobs))
