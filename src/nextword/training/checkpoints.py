"""A run's output folder. Until the run ends, its checkpoint is a model folder inside it."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from nextword.errors import NextwordError, log
from nextword.options import TrainOptions, flag
from nextword.storage.folder import CHECKPOINT, MANIFEST, Destination, Saved, claim, read_folder, read_manifest

_MAY_CHANGE = {"threads", "device", "checkpoint_seconds"}
_PATHS = {"vocab", "tokens_from", "from_model"}  # What these gave is in the checkpoint already.


def options_to_resume(checkpoint: Saved, options: TrainOptions) -> TrainOptions:
    """The stopped run's options. Any that are given again must agree with them."""
    before = TrainOptions.of(checkpoint.settings["options"])
    for name in sorted(set(options.given()) - _MAY_CHANGE - _PATHS):
        if getattr(options, name) != getattr(before, name):
            raise NextwordError(
                f"Cannot resume: the stopped run had {flag(name)} {getattr(before, name)}, not "
                f"{getattr(options, name)}. To start again, give --overwrite in place of --resume."
            )
    return replace(before, **{name: getattr(options, name) for name in _MAY_CHANGE & set(options.given())})


@dataclass(frozen=True)
class RunFolder:
    destination: Destination
    checkpoint: Saved | None  # The one to go on from.

    @property
    def _inner(self) -> Path:
        return self.destination.path / CHECKPOINT

    def check_data(self, digests: list[str]) -> None:
        if self.checkpoint and self.checkpoint.settings["data"] != digests:
            raise NextwordError(
                "Cannot resume: the training or validation data has changed since the run stopped. "
                "To start again, give --overwrite in place of --resume."
            )

    def save_checkpoint(self, saved: Saved, options: TrainOptions, digests: list[str]) -> None:
        given: dict[str, Any] = {name: getattr(options, name) for name in options.given() if name not in _PATHS}
        try:
            with claim(self._inner, overwrite=True) as destination:
                destination.write(Saved(saved.settings | {"options": given, "data": digests}, saved.files))
        except (OSError, NextwordError) as error:  # The run may yet end well, if room is made.
            log.warning(f"Could not save a checkpoint: {getattr(error, 'strerror', None) or error}")

    def finish(self, saved: Saved) -> None:
        path, stopped = self.destination.path, saved.settings["training"].get("interrupted")
        if stopped and self.destination.old_files and not read_manifest(path).get("training", {}).get("interrupted"):
            log.warning(f"Stopped early. {path} still holds the old model; the new one is in {self._inner}.")
        else:
            self.destination.write(saved)
            log.info(f"Saved {path}.")
        if stopped:
            log.warning("To go on with the run, give the same command with --resume.")
        elif not self._inner.is_symlink():
            (self._inner / MANIFEST).unlink(missing_ok=True)
            shutil.rmtree(self._inner, ignore_errors=True)


@contextmanager
def run_folder(output: str | os.PathLike[str] | None, overwrite: bool, resume: bool) -> Iterator[RunFolder | None]:
    if output is None:
        if resume:
            raise NextwordError("To resume, name the stopped run's folder as `output`.")
        yield None
        return
    inner = Path(output) / CHECKPOINT
    stopped = (inner / MANIFEST).exists()
    if resume and not stopped and not overwrite and (Path(output) / MANIFEST).exists():
        raise NextwordError(f"There is no stopped run in {output}, only a model. To train that further, give --from.")
    with claim(output, overwrite or stopped) as destination:
        if stopped and not (resume or overwrite):
            raise NextwordError(f"{output} holds a stopped run. Give --resume to go on, or --overwrite to start again.")
        if resume and not stopped:
            log.warning(f"There is no checkpoint in {output}, so this run starts from the beginning.")
        yield RunFolder(destination, read_folder(inner, verify=True) if resume and stopped else None)
