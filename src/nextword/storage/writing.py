"""Writing single files: each appears whole or not at all, and replaces another only if asked to."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nextword.errors import NextwordError


def check_replaceable(path: Path, overwrite: bool) -> None:
    if path.exists() and not (path.is_file() and overwrite):
        raise NextwordError(
            f"{path} " + ("exists. Give --overwrite to replace it." if path.is_file() else "is not a file.")
        )


@contextmanager
def replacing(path: str | os.PathLike[str], overwrite: bool) -> Iterator[Path]:
    """A place to write a single file, which takes the name `path` once it is whole."""
    check_replaceable(path := Path(path), overwrite)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.getpid()}.partial.{path.name}")
    try:
        partial.touch()
        yield partial
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def write_files(files: dict[Path, Any], overwrite: bool) -> None:
    """Writes each file whole, and none unless all may be written."""
    for path in files:
        check_replaceable(path, overwrite)
    for path, data in files.items():
        with replacing(path, overwrite) as partial:
            partial.write_bytes(data)
