"""Opening a model folder or an ARPA file."""

import os
from pathlib import Path
from typing import Any

from nextword.errors import NextwordError, log
from nextword.options import Hardware
from nextword.storage.folder import CHECKPOINT, MANIFEST, Saved, damaged, read_folder
from nextword.storage.manifest import misstated


def load(path: str | os.PathLike[str], verify: bool = False, encoding: str = "utf-8", **hardware: Any) -> Any:
    """A `LanguageModel` or a `Translator`. `verify` checks every byte; `threads` and `device` say where it runs."""
    path, chosen = Path(path), Hardware.of(hardware)
    if not path.exists():
        raise NextwordError(f"There is no model at {path}.")
    if not path.is_dir():
        from nextword.models.ngram import NgramModel

        return NgramModel.from_arpa(path, encoding, chosen)
    if not (path / MANIFEST).exists() and (inner := path / CHECKPOINT).is_dir() and not inner.is_symlink():
        log.warning(f"The run in {path} has not ended, so this is its last checkpoint.")
        path = inner
    try:
        return model_of(read_folder(path, verify), chosen)
    except (KeyError, TypeError, AttributeError) as error:
        raise damaged(path, f"model.json lacks or misstates an entry ({error})") from None


def model_of(saved: Saved, hardware: Hardware) -> Any:
    if entry := misstated(saved.settings):
        raise NextwordError(f"The model is damaged: {MANIFEST} lacks or misstates the entry '{entry}'.")
    if saved.settings["task"] == "translator":
        from nextword.models.translator import Translator

        return Translator(saved, hardware)
    if "ngram" in saved.settings:
        from nextword.models.ngram import NgramModel

        return NgramModel(saved, hardware)
    if "mix" in saved.settings:
        from nextword.models.mixed import MixedModel

        return MixedModel(saved, hardware)
    from nextword.models.language_model import LanguageModel

    return LanguageModel(saved, hardware)
