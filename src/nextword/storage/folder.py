"""The model folder: `model.json`, and the files that it lists. docs/format.md describes it.

A save puts its files beside the old model's, under names that are free, and then replaces `model.json`.
That one rename is the commit, so a crash at any moment leaves one whole model, the old or the new.
"""

import json
import mmap
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Generic, TypeVar

from nextword.errors import NextwordError
from nextword.storage import schema
from nextword.storage.manifest import Manifest, read_manifest
from nextword.storage.schema import Misstated
from nextword.storage.writing import PARTIAL, AnyPath, check_not_an_input, mode_of, replacing
from nextword.threads import map_threads

FORMAT = 3
MANIFEST = "model.json"
CHECKPOINT = "nextword-checkpoint"
_LOCK = ".nextword-lock"
_COPIED_BYTES = 64_000_000  # N-gram tables are read and checked up to this much, smallest first. The rest are mapped.
_TABLES = (".rows", ".index")
_PLAIN_NAME = re.compile(r"\w[\w.-]*", re.ASCII)

Kind = TypeVar("Kind", bound=Manifest, covariant=True)


@dataclass(frozen=True)
class Saved(Generic[Kind]):
    """A model as data: its manifest, and its files' contents as bytes-like objects."""

    manifest: Kind
    files: dict[str, Any]
    format: int = FORMAT  # That it was read from.
    path: Path | None = None  # That it was read from.

    @property
    def size(self) -> int:
        return sum(memoryview(data).nbytes for data in self.files.values())

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        files = {name: bytes(memoryview(data)) for name, data in self.files.items()}
        return Saved, (self.manifest, files, self.format, self.path)


@dataclass(frozen=True)
class _ListedFile:
    name: str
    bytes: int
    crc32: int


@dataclass(frozen=True)
class _Listing:
    files: dict[str, _ListedFile]


def damaged(folder: object, cause: str) -> NextwordError:
    return NextwordError(f"The model in {folder} is damaged: {cause}.")


def _inside(folder: Path, name: str) -> Path:
    if not _PLAIN_NAME.fullmatch(name) or (folder / name).is_symlink():
        raise damaged(folder, f"{name!r} is not a plain file in the folder")
    return folder / name


def read_entries(folder: Path) -> dict[str, Any]:
    """What `model.json` holds, before any check but that of its format."""
    try:
        entries = json.loads(_inside(folder, MANIFEST).read_bytes())
    except FileNotFoundError:
        raise NextwordError(f"{folder} is not a model folder: it has no {MANIFEST}.") from None
    except (json.JSONDecodeError, UnicodeDecodeError):
        raise damaged(folder, f"{MANIFEST} is not valid JSON") from None
    if not isinstance(entries, dict) or not isinstance(entries.get("nextword_format"), int):
        raise NextwordError(f"{folder / MANIFEST} does not describe a nextword model.")
    if entries["nextword_format"] > FORMAT:
        raise NextwordError(
            f"The model in {folder} has format {entries['nextword_format']}, and this nextword reads up to "
            f"{FORMAT}. Upgrade nextword."
        )
    return entries


def model_paths(path: AnyPath) -> list[Path]:
    """All that a model at `path` consists of: an ARPA file; or a folder's listed files, and its checkpoint's."""
    if not (folder := Path(path)).is_dir():
        return [folder] if folder.exists() else []
    paths = [] if (folder / CHECKPOINT).is_symlink() else model_paths(folder / CHECKPOINT)
    with suppress(NextwordError, Misstated):
        paths += [folder / MANIFEST, *_listed_paths(folder, read_entries(folder))]
    return paths


def model_inputs(paths: Iterable[AnyPath]) -> list[Path]:
    """What to protect, for work that reads these models or files."""
    return [each for path in paths for each in (Path(path), *model_paths(path))]


def names_arpa(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith(".arpa")


def checksum(path: Path) -> int:
    """Of a file, or of a model folder, whose manifest holds its files' checksums."""
    file = next((each for each in (path / MANIFEST, path / CHECKPOINT / MANIFEST) if each.is_file()), path)
    total = 0
    with open(file, "rb") as opened:
        while block := opened.read(1 << 20):
            total = zlib.crc32(block, total)
    return total


def _listed_paths(folder: Path, entries: dict[str, Any]) -> list[Path]:
    return [_inside(folder, each.name) for each in schema.from_json(_Listing, entries).files.values()]


def _manifest_version(folder: Path) -> tuple[int, int] | None:
    """Changes with every commit."""
    with suppress(OSError):
        status = (folder / MANIFEST).stat()
        return status.st_ino, status.st_mtime_ns
    return None


def read_folder(folder: Path, verify: bool = False) -> Saved[Manifest]:
    """The old model or the new, if another process saves meanwhile. `verify` checks the mapped tables too."""
    while True:
        version = _manifest_version(folder)
        try:
            saved = _read_once(folder, verify)
        except (NextwordError, FileNotFoundError):
            if _manifest_version(folder) == version:
                raise
        else:
            if _manifest_version(folder) == version or saved.size <= _COPIED_BYTES:  # Then every checksum agreed.
                return saved


def _read_once(folder: Path, verify: bool) -> Saved[Manifest]:
    entries = read_entries(folder)
    try:
        files = _read_files(folder, schema.from_json(_Listing, entries), verify)
        if entries["nextword_format"] < FORMAT:
            from nextword.storage.migration import migrate

            try:
                migrate(entries, files)
            except (KeyError, TypeError, AttributeError, ValueError) as error:
                raise Misstated(*map(str, error.args[:1])) from None
        return Saved(read_manifest(entries), files, entries["nextword_format"], folder)
    except Misstated as error:
        raise damaged(folder, f"{MANIFEST} lacks or misstates the entry '{' '.join(error.args)}'") from None


def _read_files(folder: Path, listing: _Listing, verify: bool) -> dict[str, Any]:
    """A copy in memory outlives any change to its file. A mapped table opens at once, and processes share it."""
    files: dict[str, Any] = {}
    total = 0
    for name, listed in sorted(listing.files.items(), key=lambda item: item[1].bytes):
        path = _inside(folder, listed.name)
        if not path.is_file():
            raise damaged(folder, f"{path.name} is missing")
        with open(path, "rb") as file:
            if (size := os.fstat(file.fileno()).st_size) != listed.bytes:
                raise damaged(folder, f"{path.name} has {size:,} bytes, not {listed.bytes:,}")
            total += size
            mapped = name.endswith(_TABLES) and total > _COPIED_BYTES
            files[name] = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if mapped else file.read()
        if (verify or not mapped) and zlib.crc32(files[name]) != listed.crc32:
            raise damaged(folder, f"{path.name} does not match its checksum")
    return files


@dataclass(frozen=True)
class Destination:
    """A folder that this process alone may write a model to."""

    path: Path
    old_files: list[Path]
    mode: int | None  # For the new files: what the old ones allowed.

    def write(self, saved: Saved[Manifest]) -> None:
        entries = saved.manifest.to_json()
        try:
            read_manifest(json.loads(json.dumps(entries, allow_nan=False)))
        except Misstated as error:
            raise NextwordError(f"The model cannot be saved: its entry '{' '.join(error.args)}' is wrong.") from None
        for leftover in self.path.glob(f"{PARTIAL}*"):
            leftover.unlink()
        paths = [self._free_path(name) for name in saved.files]
        before = _manifest_version(self.path)
        try:
            self._commit(entries, saved.files, paths)
        finally:
            committed = _manifest_version(self.path) != before
            for path in set(self.old_files) - set(paths) if committed else paths:
                with suppress(OSError):  # Windows keeps a file that is mapped.
                    path.unlink()

    def _commit(self, entries: dict[str, Any], files: dict[str, Any], paths: list[Path]) -> None:
        """No file takes its name until all are written, and the manifest takes its name last."""

        def write(job: tuple[Path, BinaryIO, Any]) -> dict[str, Any]:
            path, file, data = job
            size = file.write(data)
            file.flush()
            os.fsync(file.fileno())
            return {"name": path.name, "bytes": size, "crc32": zlib.crc32(data)}

        with ExitStack() as stack:
            manifest, *opened = (
                stack.enter_context(replacing(path, True, self.mode)) for path in (self.path / MANIFEST, *paths)
            )
            listed = map_threads(write, list(zip(paths, opened, files.values())), 4)
            entries = {"nextword_format": FORMAT, **entries, "files": dict(zip(files, listed))}
            manifest.write(json.dumps(entries, indent=1).encode())

    def _free_path(self, name: str) -> Path:
        path, number = self.path / name, 1
        while os.path.lexists(path):
            number += 1
            path = self.path / f"{Path(name).stem}-{number}{Path(name).suffix}"
        return path


@contextmanager
def claim(folder: AnyPath, overwrite: bool) -> Iterator[Destination]:
    """Checks that a model can be saved to `folder`, and keeps other runs out of it meanwhile."""
    from filelock import FileLock, Timeout

    path = Path(folder)
    if path.exists() and not path.is_dir():
        raise NextwordError(f"{path} is a file. A model is saved as a folder.")
    for replaced in (path, *model_paths(path)):
        check_not_an_input(replaced)
    created, lock = not path.exists(), FileLock(path / _LOCK, timeout=0)
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise NextwordError(f"Another run is writing to {path}.") from None
    except OSError as error:
        raise NextwordError(f"Cannot write to {path}: {error.strerror}.") from None
    try:
        yield _destination(path, overwrite)
    finally:
        with suppress(OSError):
            (path / _LOCK).unlink()
        lock.release()
        if created:
            with suppress(OSError):  # It stays if a model was written.
                path.rmdir()


def _destination(path: Path, overwrite: bool) -> Destination:
    if not os.path.lexists(path / MANIFEST):
        return Destination(path, [], None)
    entries = read_entries(path)
    if not overwrite:
        raise NextwordError(f"{path} already holds a model. Give --overwrite to replace it.")
    old_files = []
    with suppress(Misstated):
        old_files = _listed_paths(path, entries)
    mode = 0o777
    for old in (path / MANIFEST, *old_files):
        mode &= mode_of(old) or mode
    return Destination(path, old_files, mode)
