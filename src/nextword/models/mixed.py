"""A linear interpolation of language models. Its folder holds a copy of each part."""

import math
import os
import time
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from nextword.errors import NextwordError, log
from nextword.formats.lines import Text, in_encoding, name_of, read_lines
from nextword.models.base import pack_tokenisers
from nextword.models.language_model import LanguageModel
from nextword.models.loading import load, model_of
from nextword.options import Hardware
from nextword.search.mixtures import Mixture, Widened, fit_weights
from nextword.search.protocol import Predictor
from nextword.storage.folder import Saved
from nextword.text.tokens import END, RESERVED, UNKNOWN, Ids, Tokeniser
from nextword.text.words import Words


class MixedModel(LanguageModel):
    def __init__(self, saved: Saved, hardware: Hardware | None = None) -> None:
        super().__init__(saved, hardware)
        self.mix_weights: list[float] = self.settings["mix"]["weights"]
        self.parts: list[LanguageModel] = []
        for number, settings in enumerate(self.settings["mix"]["parts"], 1):
            prefix = f"part{number}-"
            files = {name.removeprefix(prefix): data for name, data in saved.files.items() if name.startswith(prefix)}
            self.parts.append(model_of(Saved(settings, files), self.hardware))

    @cached_property
    def predictor(self) -> Predictor:
        return Mixture([_widened(part, self.tokeniser) for part in self.parts], self.mix_weights)

    def info(self) -> dict[str, Any]:
        return super().info() | {"mix": {"weights": self.mix_weights, "parts": [part.arch for part in self.parts]}}

    def export_arpa(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Writes a mix of count models as one ARPA file: exact on their n-grams, approximate where it backs off."""
        from nextword.models.ngram import NgramModel
        from nextword.ngram.reshaping import merge

        parts = [part for part in self.parts if isinstance(part, NgramModel)]
        if len(parts) < len(self.parts):
            raise NextwordError("Only a mix of n-gram models can be written as ARPA.")
        own_ids = [_own_ids(part.tokeniser, self.tokeniser) for part in parts]
        trie = merge([part.trie for part in parts], own_ids, self.mix_weights, self.threads)
        note = "An approximation of a mixture: exact for the n-grams listed, approximate where it backs off."
        NgramModel.of(trie, self.tokeniser, self.hardware, {"note": note}, stream=self.stream).export_arpa(
            path, overwrite
        )
        log.warning(note)


def _own_ids(own: Tokeniser, joint: Tokeniser) -> Ids:
    if own == joint or not isinstance(own, Words):
        return np.arange(len(joint))
    ids = dict(zip(own.pieces[RESERVED:], range(RESERVED, len(own))))
    return np.array([END, UNKNOWN, *(ids.get(piece, UNKNOWN) for piece in joint.pieces[RESERVED:])])


def _widened(part: LanguageModel, joint: Tokeniser) -> Predictor:
    return part.predictor if part.tokeniser == joint else Widened(part.predictor, _own_ids(part.tokeniser, joint))


def _joint_tokeniser(parts: Sequence[LanguageModel]) -> Tokeniser:
    if all(part.tokeniser == parts[0].tokeniser for part in parts):
        return parts[0].tokeniser
    if any(part.tokeniser.kind != "word" for part in parts):
        raise NextwordError("These models cut text differently. To mix them, train each with --tokens-from the first.")
    return Words.of(dict.fromkeys(word for part in parts for word in part.vocabulary[RESERVED:]))


def mix(
    models: Sequence[LanguageModel | str | os.PathLike[str]],
    valid: Text | None = None,
    weights: Sequence[float] | None = None,
    encoding: str = "utf-8",
    **hardware: Any,
) -> MixedModel:
    """Mixes models that share a tokeniser, or are all of words, with `weights` or those that best fit `valid`."""
    began = time.monotonic()
    parts = [load(each, **hardware) if isinstance(each, str | os.PathLike) else each for each in models]
    if len(parts) < 2 or not all(isinstance(part, LanguageModel) for part in parts):
        raise NextwordError("A mix takes two or more language models. To combine translators, give --ensemble.")
    if (valid is None) == (weights is None):
        raise NextwordError("Give --valid to fit the weights on, or the weights themselves with --weight.")
    joint, stream = _joint_tokeniser(parts), any(part.stream for part in parts)
    # A count model of lines starts afresh at each line end by itself, so it can join running text.
    if stream and any(not part.stream and "ngram" not in part.settings for part in parts):
        raise NextwordError("A neural model of lines cannot be mixed with one trained with --stream.")
    if valid is not None:
        lines = [
            line for line in read_lines(in_encoding(valid, encoding), parts[0].line_limit) if stream or line.strip()
        ]
        if not any(map(str.strip, lines)):
            raise NextwordError(f"There is no text in {name_of(valid)}.")
        ids, predictors = joint.encode(lines, stream), [_widened(part, joint) for part in parts]
        weights = fit_weights(
            np.array([each.score_stream(ids)[0] if stream else each.score_lines(ids) for each in predictors])
        )
    assert weights is not None
    if len(weights) != len(parts) or min(weights) < 0 or not 0 < sum(weights) < math.inf:
        raise NextwordError(f"Give --weight once for each of the {len(parts)} models: not negative, and not all 0.")
    weights = [float(weight / sum(weights)) for weight in weights]
    log.info(f"Weights: {', '.join(f'{weight:.3f}' for weight in weights)}.")
    settings, files = pack_tokenisers([joint])
    for number, part in enumerate(parts, 1):
        files |= {f"part{number}-{name}": data for name, data in part.saved.files.items()}
    settings |= {
        "task": "language model",
        "arch": "mix",
        "stream": stream,
        "longest_line": max(part.settings["longest_line"] for part in parts),
        "parameters": sum(part.settings["parameters"] for part in parts),
        "training": {"steps": 0, "tokens": 0, "workers": 1, "seconds": round(time.monotonic() - began, 2)},
        "mix": {"weights": weights, "parts": [part.settings for part in parts]},
    }
    return MixedModel(Saved(settings, files), Hardware.of(hardware))
