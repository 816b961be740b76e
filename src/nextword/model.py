"""What language models and translators share: a saved form, a tokeniser, and a predictor to search with."""

import json
import os
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from nextword.errors import NextwordError
from nextword.folder import FORMAT, Saved, claim
from nextword.options import Hardware
from nextword.search.protocol import Predictor
from nextword.text.choice import TOKENISERS
from nextword.text.tokens import Floats, Tokeniser

if TYPE_CHECKING:
    from nextword.runtime.predictor import NetPredictor

HISTORY_FILE = "history.json"


def pack_tokenisers(tokenisers: Sequence[Tokeniser]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings and files of the source's tokeniser, if there is one, and the target's."""
    settings, files = {}, {}
    for key, tokeniser in zip(("tokens", "source_tokens"), reversed(tokenisers)):
        file = ("tokens" if tokeniser is tokenisers[-1] else "source-tokens") + tokeniser.suffix
        settings[key], files[file] = (
            {"kind": tokeniser.kind, "spaced": tokeniser.spaced, "file": file},
            tokeniser.data,
        )
    return settings, files


def pack_history(history: list[dict[str, Any]]) -> dict[str, bytes]:
    return {HISTORY_FILE: json.dumps(history, indent=1).encode()}


class Model:
    """Safe to use from several threads, and to send to other processes."""

    def __init__(self, saved: Saved, hardware: Hardware | None = None) -> None:
        self.saved, self.settings, self.hardware = saved, saved.settings, hardware or Hardware()
        self.arch: str = self.settings["arch"]
        self.threads = self.hardware.cores
        self.tokeniser = self._unpack_tokeniser("tokens")

    def __reduce__(self) -> tuple[type, tuple[Saved, Hardware]]:
        return type(self), (self.saved, self.hardware)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.arch}, {len(self.tokeniser):,} {self.tokeniser.kind} tokens>"

    def _unpack_tokeniser(self, key: str) -> Tokeniser:
        entry = self.settings[key]
        return TOKENISERS[entry["kind"]](bytes(self.saved.files[entry["file"]]), entry["spaced"])

    @property
    def tokenisers(self) -> list[Tokeniser]:
        """The source's, if there is one, then the target's."""
        return [self.tokeniser]

    @cached_property
    def predictor(self) -> Predictor:
        """The model as the three operations on token ids: start, step and select."""
        return self._net

    @cached_property
    def _net(self) -> "NetPredictor":
        from nextword.runtime.predictor import NetPredictor
        from nextword.runtime.sessions import Sessions

        if "net" not in self.settings:
            raise NextwordError(f"A {self.arch} model has no embeddings or hidden states.")
        if self.settings["net"]["vocabulary"] != len(self.tokeniser):
            raise NextwordError("The model is damaged: its net and its tokeniser differ in size.")
        return NetPredictor(Sessions(self.saved.files), self.settings["net"], self.threads)

    def save(self, folder: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Writes the model folder, all or nothing. Other files in the folder are left alone."""
        with claim(folder, overwrite) as destination:
            destination.write(self.saved)

    def info(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            **self.settings,
            "vocabulary": len(self.tokeniser),
            "bytes": self.saved.size,
        }

    @property
    def history(self) -> list[dict[str, Any]]:
        """The learning curve: an entry for each validation."""
        return list(json.loads(bytes(self.saved.files.get(HISTORY_FILE, b"[]"))))

    @property
    def vocabulary(self) -> list[str]:
        """The tokens, by id. Id 0 is the line boundary, and id 1 the unknown token."""
        return [self.tokeniser.label(token) for token in range(len(self.tokeniser))]

    def weights(self) -> dict[str, Floats]:
        """A neural model's parameters, by name."""
        import safetensors.numpy

        return safetensors.numpy.load(bytes(self._net.sessions.files["weights.safetensors"]))

    def embeddings(self) -> Floats:
        """[V, E]: the vector e that each token of `vocabulary` enters the net as."""
        return self.weights()["embedding.weight"] * np.float32(self.settings["net"]["embedding_scale"])
