"""Opening a model folder or an ARPA file."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, Unpack, cast, overload

from nextword.errors import NextwordError, log
from nextword.models.base import Model
from nextword.models.decoding import SearchKeywords
from nextword.models.language_model import LanguageModel
from nextword.models.mixed import MixedModel, saved_parts
from nextword.models.neural import NeuralLanguageModel
from nextword.options import Hardware, HardwareKeywords
from nextword.storage.folder import CHECKPOINT, MANIFEST, Saved, read_folder
from nextword.storage.manifest import (
    Manifest,
    MixManifest,
    NeuralLanguageManifest,
    NgramManifest,
    TranslatorManifest,
)
from nextword.storage.writing import AnyPath

if TYPE_CHECKING:
    from nextword.models.translator import Translator

Wanted = TypeVar("Wanted", bound=Model)


@overload
def load(
    path: AnyPath, verify: bool = ..., encoding: str = ..., **hardware: Unpack[HardwareKeywords]
) -> "LanguageModel | Translator": ...
@overload
def load(
    path: AnyPath, verify: bool = ..., encoding: str = ..., *, kind: type[Wanted], **hardware: Unpack[HardwareKeywords]
) -> Wanted: ...
def load(
    path: AnyPath,
    verify: bool = False,
    encoding: str = "utf-8",
    *,
    kind: type[Model] = Model,
    **hardware: Unpack[HardwareKeywords],
) -> Model:
    """The model in a folder or an ARPA file. `verify` checks every byte, and `kind` is the class that it must be."""
    path, chosen = Path(path), Hardware.of(hardware)
    if not path.exists():
        raise NextwordError(f"There is no model at {path}.")
    model: Model
    if path.is_dir():
        model = model_of(_read_model_or_checkpoint(path, verify), chosen)
    else:
        from nextword.models.ngram import NgramModel

        model = NgramModel.from_arpa(path, encoding, chosen)
    if not isinstance(model, kind):
        raise NextwordError(f"{path} is a {model.manifest.task} ({model.arch}), and this needs {kind.noun}.")
    return model


def load_partners(ensemble: Sequence[Path], lm: Path | None, lm_weight: float, hardware: Hardware) -> SearchKeywords:
    """The models that join a search, as its keyword arguments."""
    opened = [load(path, threads=hardware.threads, device=hardware.device) for path in (*ensemble, *filter(None, [lm]))]
    return {"ensemble": opened[: len(ensemble)], "lm": opened[-1] if lm else None, "lm_weight": lm_weight}


def _read_model_or_checkpoint(path: Path, verify: bool) -> Saved[Manifest]:
    checkpoint = path / CHECKPOINT
    if not (path / MANIFEST).exists() and checkpoint.is_dir() and not checkpoint.is_symlink():
        try:
            saved = read_folder(checkpoint, verify)
            log.warning(f"The run in {path} has not ended, so this is its last checkpoint.")
            return saved
        except (NextwordError, FileNotFoundError):
            if not (path / MANIFEST).exists():  # If it does now, the run has just ended and taken its checkpoint away.
                raise
    return read_folder(path, verify)


def model_of(saved: Saved[Manifest], hardware: Hardware) -> "LanguageModel | Translator":
    """The one place where a kind of manifest leads to a class of model."""
    if isinstance(saved.manifest, TranslatorManifest):
        from nextword.models.translator import Translator  # Its pipeline's patterns take time to compile.

        return Translator(cast(Saved[TranslatorManifest], saved), hardware)
    if isinstance(saved.manifest, NeuralLanguageManifest):
        return NeuralLanguageModel(cast(Saved[NeuralLanguageManifest], saved), hardware)
    if isinstance(saved.manifest, MixManifest):
        mix = cast(Saved[MixManifest], saved)
        return MixedModel(mix, hardware, [cast(LanguageModel, model_of(part, hardware)) for part in saved_parts(mix)])
    from nextword.models.ngram import NgramModel  # Only these need Numba, which is slow to import.

    return NgramModel(cast(Saved[NgramManifest], saved), hardware)
