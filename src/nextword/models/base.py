"""What language models and translators share: a saved form, a tokeniser, and a predictor to search with."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from nextword import limits
from nextword.errors import NextwordError
from nextword.formats.lines import one_line
from nextword.options import Hardware, check_count
from nextword.runtime.net import LoadedNet
from nextword.search.protocol import Predictor, best_columns
from nextword.storage.folder import Saved, claim
from nextword.storage.history import read_history
from nextword.storage.net_config import NetConfig
from nextword.storage.writing import replacing
from nextword.text.choice import TOKENISERS
from nextword.text.tokens import RESERVED, UNKNOWN, Floats, Tokeniser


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
        return TOKENISERS[entry["kind"]].read(bytes(self.saved.files[entry["file"]]), entry["spaced"])

    @property
    def tokenisers(self) -> list[Tokeniser]:
        """The source's, if there is one, then the target's."""
        return [self.tokeniser]

    @cached_property
    def predictor(self) -> Predictor:
        """The model as the three operations on token ids: start, step and select."""
        return self.net.predictor

    @cached_property
    def net(self) -> LoadedNet:
        self._require_net()
        if self.settings["net"]["vocabulary"] != len(self.tokeniser):
            raise NextwordError("The model is damaged: its net and its tokeniser differ in size.")
        return LoadedNet(NetConfig(**self.settings["net"]), self.saved.files, self.threads, self.hardware.device)

    def _require_net(self) -> None:
        if "net" not in self.settings:
            raise NextwordError(f"This is for neural models. A {self.arch} model has no embeddings, states or graphs.")

    def save(self, folder: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Writes the model folder, all or nothing. Other files in the folder are left alone."""
        with claim(folder, overwrite) as destination:
            destination.write(self.saved)

    def info(self) -> dict[str, Any]:
        return {
            "format": self.saved.format,
            **self.settings,
            "vocabulary": len(self.tokeniser),
            "bytes": self.saved.size,
        }

    @property
    def history(self) -> list[dict[str, Any]]:
        """The learning curve: an entry for each validation."""
        return read_history(self.saved.files)

    @property
    def vocabulary(self) -> list[str]:
        """The tokens, by id. Id 0 is the line boundary, and id 1 the unknown token."""
        return [self.tokeniser.label(token) for token in range(len(self.tokeniser))]

    def weights(self) -> dict[str, Floats]:
        """A neural model's parameters, by name."""
        import safetensors.numpy

        self._require_net()
        return safetensors.numpy.load(bytes(self.saved.files["weights.safetensors"]))

    def embeddings(self) -> Floats:
        """[V, E]: the vector e that each token of `vocabulary` enters the net as."""
        return self.weights()["embedding.weight"] * np.float32(self.settings["net"]["embedding_scale"])

    @cached_property
    def _directions(self) -> Floats:
        vectors = self.embeddings()
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)

    def neighbours(self, word: str, top: int = 10) -> list[tuple[str, float]]:
        """The tokens whose embeddings are nearest, with their cosines. A word of several tokens is their mean."""
        ids = self.tokeniser.encode([one_line(word)])[:-1]
        if not len(ids) or UNKNOWN in ids:
            raise NextwordError(f"{word!r} is not in the model's vocabulary.")
        mean = self._directions[ids].mean(0)
        cosines = self._directions @ (mean / max(np.linalg.norm(mean), 1e-12))
        cosines[:RESERVED] = cosines[ids] = -np.inf
        nearest = best_columns(cosines[None], check_count("top", top, limits.SAMPLES))[0].tolist()
        return [(self.tokeniser.label(token), float(cosines[token])) for token in nearest if cosines[token] > -np.inf]

    def plot_history(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Draws the learning curves in a .png, .svg or .pdf file."""
        if (kind := Path(path).suffix[1:].lower()) not in ("png", "svg", "pdf"):
            raise NextwordError(f"A picture's name ends in .png, .svg or .pdf, and {path} does not.")
        if not self.history:
            raise NextwordError(f"This {self.arch} model has no learning curve, as it was not trained in steps.")
        with replacing(path, overwrite) as partial:
            partial.write_bytes(self.draw_history(kind))

    def draw_history(self, kind: str = "svg") -> bytes:
        from nextword.pictures.charts import learning_curves

        return learning_curves(self.history, bool(self.settings["training"]["plan"]["columns"]), kind)

    def export_onnx(self, folder: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Writes the graphs, the tokenisers and a description of them, to use without nextword."""
        from nextword.export.standalone import write_onnx

        self._require_net()
        write_onnx(self.saved, folder, overwrite)

    def export_word2vec(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Writes `embeddings()` in word2vec's text format."""
        from nextword.export.standalone import write_word2vec

        write_word2vec(self.tokeniser, self.embeddings(), path, overwrite)
