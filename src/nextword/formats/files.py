"""Finding files in folders and zip archives, and opening them, compressed or not."""

import dataclasses
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from nextword import limits
from nextword.errors import NextwordError
from nextword.formats.chunks import decode_chunks, split_lines

if TYPE_CHECKING:
    import zipfile

CHUNK_BYTES = 1 << 19
COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
AnyPath: TypeAlias = str | os.PathLike[str]
Described = TypeVar("Described")


@dataclass(frozen=True)
class TextFile:
    """A file, a folder or a zip archive, and how to read it. The path `-` is standard input."""

    path: AnyPath
    encoding: str = "utf-8"
    field: str | None = None  # In records: the name or number of the one that holds the text.
    sentences: bool = False  # Whether to join wrapped lines, and make each sentence a line.
    _: KW_ONLY
    format: str | None = None  # None goes by the suffix. For a table, None below goes by its first rows.
    header: bool | None = None
    delimiter: str | None = None
    skip_rows: int = 0
    quoted: bool | None = None
    without: tuple[AnyPath, ...] = ()  # Paths in a folder to leave out.
    member: "zipfile.Path | None" = dataclasses.field(default=None, repr=False)

    def __str__(self) -> str:
        if self.member:
            return f"{os.fspath(self.path)}/{self.member.at}"
        return "standard input" if self._is_stdin else os.fspath(self.path)

    @property
    def _is_stdin(self) -> bool:
        return self.path in ("-", Path("-"))

    @property
    def can_reread(self) -> bool:
        """False for a pipe."""
        return not self._is_stdin and (os.path.isfile(self.path) or os.path.isdir(self.path))

    @property
    def kind(self) -> str:
        """The format that was named, or else the suffix, apart from that of compression."""
        return self.format.lower().lstrip(".") if self.format else self._suffix

    @property
    def _suffix(self) -> str:
        name = PurePath(str(self).lower())
        return (name.with_suffix("") if name.suffix in COMPRESSED else name).suffix[1:]

    def parts(self) -> Iterator["TextFile"]:
        """The single files that this stands for: itself, those below a folder, or an archive's members."""
        if self.member:
            yield self
            return
        for file in files_in(self):
            if file._suffix == "zip":
                yield from file._members()
            else:
                yield file

    def _members(self) -> Iterator["TextFile"]:
        import zipfile

        with self.faults(), zipfile.ZipFile(self.path) as archive:
            check_unpacked_size(archive, os.path.getsize(self.path), str(self))
            for name in sorted(archive.namelist(), key=PurePath):
                hidden = any(_is_hidden(part) for part in PurePath(name).parts)
                if not hidden and not name.endswith("/"):
                    yield replace(self, member=zipfile.Path(archive, name))

    def chunks(self, line_limit: int = limits.LINE_BYTES) -> Iterator[bytes]:
        """The lines as they stand, whatever the format. A pipe's come as soon as they are written."""
        for part in self.parts():
            yield from decode_chunks(part._reads(), str(part), self.encoding, line_limit)

    def record_lines(self) -> Iterator[list[str]]:
        """The lines of one file of records, as they come."""
        chunks = decode_chunks(self._reads(), str(self), self.encoding, limits.RECORD_BYTES, of_records=True)
        return map(split_lines, chunks)

    def whole(self) -> bytes:
        """The bytes of one file, in a format that cannot be read in pieces."""
        data = bytearray()
        for piece in self._reads():
            data += piece
            if len(data) > limits.WHOLE_FILE_BYTES:
                raise NextwordError(
                    f"{self} is over the limit of {limits.WHOLE_FILE_BYTES:,} bytes for a format that is read whole. "
                    "Save it as JSON Lines or CSV."
                )
        return bytes(data)

    def _reads(self) -> Iterator[bytes]:
        with self.opened() as stream:
            read = stream.read if self.can_reread else stream.read1
            while data := read(CHUNK_BYTES):
                yield data

    @contextmanager
    def opened(self) -> Iterator[Any]:
        """One file's bytes, decompressed."""
        from xopen import xopen

        with self.faults(), self._open() as stored:
            getattr(stored, "raw", stored).name = ""  # Or xopen would trust the name over the content.
            with xopen(stored, "rb", threads=0) as stream:
                yield stream

    def _open(self) -> Any:
        if self.member:
            return self.member.open("rb")
        if self._is_stdin:  # Not sys.stdin, whose lock a waiting thread would hold at exit.
            return open(sys.stdin.fileno(), "rb", closefd=False)
        return open(self.path, "rb")

    @contextmanager
    def faults(self) -> Iterator[None]:
        """Around a library that reads this file. Each has exceptions of its own for damage."""
        try:
            yield
        except (NextwordError, MemoryError):
            raise
        except Exception as error:
            cause = error.msg if isinstance(error, SyntaxError) else getattr(error, "strerror", None) or error
            raise NextwordError(f"Cannot read {self}: {' '.join(str(cause).split())[:200].rstrip('.')}.") from None


def check_unpacked_size(archive: "zipfile.ZipFile", packed: int, name: str) -> None:
    unpacked = sum(member.file_size for member in archive.infolist())
    if unpacked > max(limits.SMALL_ARCHIVE_BYTES, limits.ARCHIVE_RATIO * packed):
        raise NextwordError(
            f"{name} unpacks to {unpacked:,} bytes, which is over the limit of {limits.ARCHIVE_RATIO} times its size. "
            "If you trust it, unpack it yourself."
        )


def files_in(item: object, without: Iterable[AnyPath] = ()) -> list[TextFile]:
    """The file itself, or the visible files below a folder, each once, in the order of their names.

    Links are followed. The paths `without`, and all below them, are left out where the folder leads to them.
    """
    if not isinstance(item, TextFile | os.PathLike | str):
        raise NextwordError(f"Expected a line of text or a path, not {type(item).__name__}.")
    file = item if isinstance(item, TextFile) else TextFile(item)
    if not os.path.isdir(file.path):
        return [file]
    root = _real(file.path)
    left_out = [path for path in map(_real, [*file.without, *without]) if not root.is_relative_to(path)]
    seen = {root}

    def walk(folder: Path) -> Iterator[Path]:
        for path in sorted(folder.iterdir()):
            real = _real(path)
            leads_back = root.is_relative_to(real)
            if _is_hidden(path.name) or real in seen or leads_back or any(map(real.is_relative_to, left_out)):
                continue
            seen.add(real)
            if path.is_dir():
                yield from walk(path)
            elif path.is_file():
                yield path

    with file.faults():
        return [replace(file, path=path) for path in walk(Path(file.path))]


def _real(path: AnyPath) -> Path:
    return Path(os.path.realpath(path))


def _is_hidden(name: str) -> bool:
    """Also what macOS, Windows and an open spreadsheet leave beside a user's files."""
    return name.startswith((".", "~$")) or name in ("__MACOSX", "Thumbs.db", "desktop.ini")


def with_defaults(described: Described, **options: Any) -> Described:
    """A `TextFile` or a `Table`, with these options wherever it sets none of its own."""
    defaults = {each.name: each.default for each in dataclasses.fields(described)}  # type: ignore[arg-type]
    if unknown := options.keys() - defaults.keys():
        raise TypeError(f"{type(described).__name__} has no option {min(unknown)!r}.")
    given = {name: value for name, value in options.items() if value is not None}
    unset = {name: value for name, value in given.items() if getattr(described, name) == defaults[name]}
    return replace(described, **unset)  # type: ignore[type-var]
