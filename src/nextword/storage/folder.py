"""The model folder: `model.json`, and the files that it lists. docs/format.md describes it.

A save puts its files beside the old model's, under names that are free, and then replaces `model.json`.
That one rename is the commit, so a crash at any moment leaves one whole model, the old or the new.
"""

import json
import mmap
import os
import re
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nextword.errors import NextwordError
from nextword.threads import map_threads

FORMAT = 2
MANIFEST = "model.json"
CHECKPOINT = "nextword-checkpoint"
_LOCK, _STAGING = ".nextword-lock", ".nextword-staging"
_CHECKED_BYTES = 64_000_000  # Loading checks the smallest files, up to this much; `verify` checks all.
_PLAIN_NAME = re.compile(r"\w[\w.-]*", re.ASCII)


@dataclass(frozen=True)
class Saved:
    """A model as data: its settings, and its files' contents as bytes-like objects."""

    settings: dict[str, Any]
    files: dict[str, Any]
    format: int = FORMAT

    @property
    def size(self) -> int:
        return sum(memoryview(data).nbytes for data in self.files.values())

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        files = {name: bytes(memoryview(data)) for name, data in self.files.items()}
        return Saved, (self.settings, files, self.format)


def damaged(folder: object, cause: str) -> NextwordError:
    return NextwordError(f"The model in {folder} is damaged: {cause}.")


def _inside(folder: Path, name: str) -> Path:
    if not _PLAIN_NAME.fullmatch(name) or (folder / name).is_symlink():
        raise damaged(folder, f"{name!r} is not a plain file in the folder")
    return folder / name


def read_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = json.loads(_inside(folder, MANIFEST).read_bytes())
    except FileNotFoundError:
        raise NextwordError(f"{folder} is not a model folder: it has no {MANIFEST}.") from None
    except (json.JSONDecodeError, UnicodeDecodeError):
        raise damaged(folder, f"{MANIFEST} is not valid JSON") from None
    if not isinstance(manifest, dict) or not isinstance(manifest.get("nextword_format"), int):
        raise NextwordError(f"{folder / MANIFEST} does not describe a nextword model.")
    if manifest["nextword_format"] > FORMAT:
        raise NextwordError(
            f"The model in {folder} has format {manifest['nextword_format']}, and this nextword reads up to "
            f"{FORMAT}. Upgrade nextword."
        )
    return manifest


def read_folder(folder: Path, verify: bool = False) -> Saved:
    """Maps the files into memory, so that a large model opens at once and processes share it."""
    settings, files, checked = read_manifest(folder), {}, 0
    version = settings.pop("nextword_format")
    for name, entry in sorted(settings.pop("files").items(), key=lambda item: item[1]["bytes"]):
        path = _inside(folder, entry["name"])
        if not path.is_file():
            raise damaged(folder, f"{path.name} is missing")
        if (size := path.stat().st_size) != entry["bytes"]:
            raise damaged(folder, f"{path.name} has {size:,} bytes, not {entry['bytes']:,}")
        with open(path, "rb") as file:
            files[name] = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if size else b""
        checked += size
        if (verify or checked <= _CHECKED_BYTES) and zlib.crc32(files[name]) != entry["crc32"]:
            raise damaged(folder, f"{path.name} does not match its checksum")
    return Saved(settings, files, version)


@dataclass(frozen=True)
class Destination:
    """A folder that this process alone may write a model to."""

    path: Path
    old_files: list[Path]

    def write(self, saved: Saved) -> None:
        staging = self.path / _STAGING
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        try:
            names = [self._free_name(name) for name in saved.files]
            entries = map_threads(
                lambda pair: _write(staging / pair[0], pair[1]), list(zip(names, saved.files.values())), 4
            )
            manifest = {"nextword_format": saved.format, **saved.settings, "files": dict(zip(saved.files, entries))}
            _write(staging / MANIFEST, json.dumps(manifest, indent=1, allow_nan=False).encode())
            for name in (*names, MANIFEST):
                os.replace(staging / name, self.path / name)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
        for path in self.old_files:
            if path.name not in names:
                with suppress(OSError):  # Windows keeps a file that is mapped.
                    path.unlink()

    def _free_name(self, name: str) -> str:
        free, number = name, 1
        while os.path.lexists(self.path / free):
            number += 1
            free = f"{Path(name).stem}-{number}{Path(name).suffix}"
        return free


def _write(path: Path, data: Any) -> dict[str, Any]:
    with open(path, "wb") as file:
        size = file.write(data)
        file.flush()
        os.fsync(file.fileno())
    return {"name": path.name, "bytes": size, "crc32": zlib.crc32(data)}


@contextmanager
def claim(folder: str | os.PathLike[str], overwrite: bool) -> Iterator[Destination]:
    """Checks that a model can be saved to `folder`, and keeps other runs out of it meanwhile."""
    from filelock import FileLock, Timeout

    path = Path(folder)
    if path.exists() and not path.is_dir():
        raise NextwordError(f"{path} is a file. A model is saved as a folder.")
    created, lock = not path.exists(), FileLock(path / _LOCK, timeout=0)
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise NextwordError(f"Another run is writing to {path}.") from None
    except OSError as error:
        raise NextwordError(f"Cannot write to {path}: {error.strerror}.") from None
    try:
        old_files = []
        if os.path.lexists(path / MANIFEST):
            entries = read_manifest(path).get("files", {})
            if not overwrite:
                raise NextwordError(f"{path} already holds a model. Give --overwrite to replace it.")
            old_files = [_inside(path, entry["name"]) for entry in entries.values()]
        yield Destination(path, old_files)
    finally:
        with suppress(OSError):
            (path / _LOCK).unlink()
        lock.release()
        if created:
            with suppress(OSError):  # It stays if a model was written.
                path.rmdir()
