"""What every model has: a saved form, a tokeniser, and a predictor to search with."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from nextword.errors import NextwordError
from nextword.models.tokenisers import unpack_tokeniser
from nextword.options import Hardware
from nextword.search.protocol import Predictor
from nextword.storage.folder import Saved, claim, model_paths
from nextword.storage.history import read_history
from nextword.storage.manifest import Manifest, Point
from nextword.storage.writing import AnyPath, protecting, replacing
from nextword.text.tokens import Tokeniser


class Model:
    """Safe to use from several threads, and to send to other processes."""

    noun: ClassVar[str] = "a model"  # What a message calls this class.
    length_penalty = 1.0  # The default of beam search.

    def __init__(self, saved: Saved[Manifest], hardware: Hardware, open_predictor: Callable[[], Predictor]) -> None:
        """The predictor is opened on first use, as that can take longer than all else that a command does."""
        self.saved, self.manifest, self.hardware = saved, saved.manifest, hardware
        self.arch, self.threads = saved.manifest.arch, hardware.cores
        self.tokeniser = unpack_tokeniser(saved.manifest.tokens, saved.files)
        self._open_predictor = open_predictor

    def __reduce__(self) -> tuple[Callable[..., "Model"], tuple[Any, ...]]:
        return type(self), (self.saved, self.hardware)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.arch}, {len(self.tokeniser):,} {self.tokeniser.kind} tokens>"

    @cached_property
    def predictor(self) -> Predictor:
        """The model as the three operations on token ids: start, step and select."""
        return self._open_predictor()

    @property
    def tokenisers(self) -> list[Tokeniser]:
        """The source's, if there is one, then the target's."""
        return [self.tokeniser]

    @property
    def vocabulary(self) -> list[str]:
        """The tokens, by id. Id 0 is the line boundary, and id 1 the unknown token."""
        return [self.tokeniser.label(token) for token in range(len(self.tokeniser))]

    def save(self, folder: AnyPath, overwrite: bool = False) -> None:
        """Writes the model folder, all or nothing. Other files in the folder are left alone."""
        with claim(folder, overwrite) as destination:
            destination.write(self.saved)

    def _exporting(self) -> AbstractContextManager[None]:
        """Keeps an export from replacing a file that the model was loaded from."""
        return protecting(model_paths(self.saved.path) if self.saved.path else ())

    def info(self) -> dict[str, Any]:
        sizes = {"vocabulary": len(self.tokeniser), "bytes": self.saved.size}
        return {"format": self.saved.format, **self.manifest.to_json(), **sizes}

    @property
    def history(self) -> list[Point]:
        """The learning curve: an entry for each validation. It is empty for a model that was not trained in steps."""
        return read_history(self.saved.files)

    def plot_history(self, path: AnyPath, overwrite: bool = False) -> None:
        """Draws the learning curves in a .png, .svg or .pdf file."""
        if (kind := Path(path).suffix[1:].lower()) not in ("png", "svg", "pdf"):
            raise NextwordError(f"A picture's name ends in .png, .svg or .pdf, and {path} does not.")
        with self._exporting(), replacing(path, overwrite) as file:
            file.write(self.draw_history(kind))

    def draw_history(self, kind: str = "svg") -> bytes:
        raise NextwordError(f"This {self.arch} model has no learning curve, as it was not trained in steps.")
