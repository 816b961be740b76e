"""A run's output folder. Until the run ends, its checkpoint is a model folder inside it."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

from nextword.errors import NextwordError, log
from nextword.options import TrainOptions, flag
from nextword.storage.folder import CHECKPOINT, MANIFEST, Destination, Saved, checksum, claim, read_entries, read_folder
from nextword.storage.manifest import Checkpoint, Manifest, NetManifest

_MAY_CHANGE = {"threads", "device", "checkpoint_seconds"}
_PATHS = {"vocab", "tokens_from", "from_model"}  # What these gave is in the checkpoint already.
_START_AGAIN = "To start again, give --overwrite in place of --resume."


@dataclass(frozen=True)
class StoppedRun:
    saved: Saved[NetManifest]
    checkpoint: Checkpoint

    def options(self, again: TrainOptions) -> TrainOptions:
        """The stopped run's options. Any that are given `again` must agree with them."""
        recorded = self.checkpoint.options
        before = TrainOptions.of({name: value for name, value in recorded.items() if name not in _PATHS})
        for name, value in recorded_options(again).items():
            if name in _PATHS:
                if value != recorded.get(name, value):  # Older formats recorded no paths.
                    raise NextwordError(f"Cannot resume: {flag(name)} is not what the stopped run had. {_START_AGAIN}")
            elif name not in _MAY_CHANGE and value != (
                old := before.given.get(name, before.declarations()[name].default)
            ):
                raise NextwordError(
                    f"Cannot resume: the stopped run had {flag(name)} {old}, not {value}. {_START_AGAIN}"
                )
        return before.updated(**{name: value for name, value in again.given.items() if name in _MAY_CHANGE})

    def check_data(self, digests: list[str]) -> None:
        if self.checkpoint.data != digests:
            raise NextwordError(
                f"Cannot resume: the training or validation data has changed since the run stopped. {_START_AGAIN}"
            )


def recorded_options(options: TrainOptions) -> dict[str, Any]:
    """A folder holds no paths, so a checksum stands for each."""
    paths = {name: checksum(path) for name, path in options.paths.items() if path.exists()}
    return {name: value for name, value in options.given.items() if name not in _PATHS} | paths


@dataclass(frozen=True)
class RunFolder:
    destination: Destination
    stopped: StoppedRun | None  # The run to go on with.

    @property
    def _inner(self) -> Path:
        return self.destination.path / CHECKPOINT

    def save_checkpoint(self, saved: Saved[NetManifest]) -> None:
        try:
            with claim(self._inner, overwrite=True) as inner:
                replace(inner, mode=self.destination.mode or inner.mode).write(saved)
        except (OSError, NextwordError) as error:  # The run may yet end well, if room is made.
            log.warning(f"Could not save a checkpoint: {getattr(error, 'strerror', None) or error}")

    def finish(self, saved: Saved[Manifest]) -> None:
        path = self.destination.path
        interrupted = saved.manifest.interrupted
        if interrupted and self.destination.old_files and not read_entries(path).get("training", {}).get("interrupted"):
            log.warning(f"Stopped early. {path} still holds the old model; the new one is in {self._inner}.")
        else:
            self.destination.write(saved)
            log.info(f"Saved {path}.")
        if interrupted:
            log.warning("To go on with the run, give the same command with --resume.")
        elif not self._inner.is_symlink():
            (self._inner / MANIFEST).unlink(missing_ok=True)
            shutil.rmtree(self._inner, ignore_errors=True)


@contextmanager
def run_folder(output: Path, overwrite: bool, resume: bool) -> Iterator[RunFolder]:
    inner = output / CHECKPOINT
    has_checkpoint = (inner / MANIFEST).exists()
    if resume and not has_checkpoint and not overwrite and (output / MANIFEST).exists():
        raise NextwordError(f"There is no stopped run in {output}, only a model. To train that further, give --from.")
    with claim(output, overwrite or has_checkpoint) as destination:
        if has_checkpoint and not (resume or overwrite):
            raise NextwordError(f"{output} holds a stopped run. Give --resume to go on, or --overwrite to start again.")
        if resume and not has_checkpoint:
            log.warning(f"There is no checkpoint in {output}, so this run starts from the beginning.")
        yield RunFolder(destination, _stopped_run(inner) if resume and has_checkpoint else None)


def _stopped_run(folder: Path) -> StoppedRun:
    saved = read_folder(folder, verify=True)
    if not (isinstance(saved.manifest, NetManifest) and saved.manifest.checkpoint):
        raise NextwordError(f"{folder} holds a model, but not a checkpoint. {_START_AGAIN}")
    return StoppedRun(cast(Saved[NetManifest], saved), saved.manifest.checkpoint)
