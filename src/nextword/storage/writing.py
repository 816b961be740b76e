"""The one way to write a file. It appears whole or not at all, replaces another only if asked, and never an input."""

import os
import stat
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

from nextword.errors import NextwordError

AnyPath: TypeAlias = str | os.PathLike[str]
PARTIAL = ".nextword-partial-"  # Begins the name of a file that is still being written.

_inputs: ContextVar[frozenset[tuple[int, int]]] = ContextVar("inputs", default=frozenset())


def _identity(path: AnyPath) -> tuple[int, int] | None:
    """The same for every name and link that leads to one file."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


@contextmanager
def protecting(inputs: Iterable[AnyPath]) -> Iterator[None]:
    """Within this, nothing may be written over these files or folders."""
    token = _inputs.set(_inputs.get().union(filter(None, map(_identity, inputs))))
    try:
        yield
    finally:
        _inputs.reset(token)


def check_not_an_input(path: Path) -> None:
    if _identity(path) in _inputs.get():
        raise NextwordError(f"The output {path} would replace an input. Write it somewhere else.")


def check_replaceable(path: Path, overwrite: bool) -> None:
    """Called before the work too, so that none is spent on a result that cannot be kept."""
    check_not_an_input(path)
    if path.exists() and not path.is_file():
        raise NextwordError(f"{path} is not a file.")
    if path.exists() and not overwrite:
        raise NextwordError(f"{path} exists. Give --overwrite to replace it.")
    folder = next(each for each in path.absolute().parents if os.path.lexists(each))
    if not folder.is_dir():
        raise NextwordError(f"Cannot write {path}: {folder} is not a folder.")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise NextwordError(f"Cannot write {path}: {folder} is read-only.")


def mode_of(path: Path) -> int | None:
    return stat.S_IMODE(path.stat().st_mode) if path.exists() else None


@contextmanager
def replacing(path: AnyPath, overwrite: bool, mode: int | None = None) -> Iterator[BinaryIO]:
    """A file to write, which takes the name `path` once it is whole. It has `mode`, or that of the file it replaces."""
    check_replaceable(path := Path(path), overwrite)
    path.parent.mkdir(parents=True, exist_ok=True)
    # The name follows from the output's, so what a killed run left is cleared by the next.
    partial = path.with_name(f"{PARTIAL}{zlib.crc32(os.fsencode(path.name)):08x}")
    partial.unlink(missing_ok=True)
    mode, own = mode_of(path) if mode is None else mode, None
    try:
        with open(
            partial, "xb", opener=lambda name, flags: os.open(name, flags, 0o666 if mode is None else mode)
        ) as file:
            own = _identity(partial)
            if mode is not None:  # The umask may have narrowed it.
                with suppress(OSError):
                    partial.chmod(mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        if _identity(partial) != own:
            raise NextwordError(f"Another run is writing {path}.")
        os.replace(partial, path)
    finally:
        if _identity(partial) == own:
            partial.unlink(missing_ok=True)


def write_files(files: Mapping[Path, Any], overwrite: bool) -> None:
    """Writes each file whole, and none unless all may be written."""
    for path in files:
        check_replaceable(path, overwrite)
    for path, data in files.items():
        with replacing(path, overwrite) as file:
            file.write(data)
