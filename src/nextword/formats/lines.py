"""Streaming readers for lines. Only LF or CRLF ends a line."""

import codecs
import gzip
import io
import itertools
import os
import sys
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias, TypeVar, cast

from nextword import limits
from nextword.errors import NextwordError

CHUNK_BYTES = 1 << 19
Item = TypeVar("Item")


@dataclass(frozen=True)
class TextFile:
    """A plain or gzipped file of lines. The path `-` is standard input."""

    path: str | os.PathLike[str]
    encoding: str = "utf-8"

    def __str__(self) -> str:
        return "standard input" if self.path in ("-", Path("-")) else os.fspath(self.path)

    def chunks(self, line_limit: int = limits.LINE_BYTES) -> Iterator[bytes]:
        """Whole lines as UTF-8, each ending in LF. A pipe's lines come as soon as they are written."""
        number, pending, pending_bytes = 1, list[bytes](), 0
        try:
            for data in self._utf8():
                if b"\0" in data:
                    line = number + data.count(b"\n", 0, data.index(b"\0"))
                    raise NextwordError(
                        f"{self}, line {line:,}, holds a zero byte, so it is not {self.encoding} text. "
                        "If it is UTF-16, give --encoding utf-16-le."
                    )
                end = data.rfind(b"\n") + 1
                if pending_bytes + (data.index(b"\n") if end else len(data)) > line_limit:
                    raise too_long(f"{self}, line {number:,},", line_limit)
                if end:
                    chunk = b"".join([*pending, data[:end]])
                    yield _tidy(chunk)
                    number, pending, pending_bytes = number + count_lines(chunk), [], 0
                pending.append(data[end:])
                pending_bytes += len(data) - end
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                number += error.object[: error.start].decode(self.encoding, "ignore").count("\n")
            raise NextwordError(
                f"{self}, line {number:,}, is not valid {self.encoding}. Name the file's encoding "
                "with --encoding, for example cp1252 or utf-16."
            ) from None
        if last := b"".join(pending):
            if number == 1 and last.count(b"\r") > 1:
                raise NextwordError(f"{self} ends its lines with CR alone. Save it with LF or CRLF line ends.")
            yield _tidy(last + b"\n")

    def _utf8(self) -> Iterator[bytes]:
        try:
            b"".decode(self.encoding), "".encode(self.encoding)
        except LookupError:
            raise NextwordError(f"--encoding {self.encoding} is not a known text encoding.") from None
        decoder = codecs.getincrementaldecoder(self.encoding)()
        is_utf8 = codecs.lookup(self.encoding).name == "utf-8"
        try:
            with self._open() as file:
                read = file.read if isinstance(file, gzip.GzipFile) else file.read1
                while data := read(CHUNK_BYTES):
                    text = decoder.decode(data)
                    yield data if is_utf8 else text.encode()
                decoder.decode(b"", final=True)
        except (OSError, EOFError, zlib.error) as error:
            raise NextwordError(f"Cannot read {self}: {getattr(error, 'strerror', None) or error}.") from None

    def _open(self) -> io.BufferedIOBase:
        if self.path in ("-", Path("-")):  # Not sys.stdin, whose lock a waiting thread would hold at exit.
            return open(sys.stdin.fileno(), "rb", closefd=False)
        return gzip.open(self.path) if os.fspath(self.path).lower().endswith(".gz") else open(self.path, "rb")


Text: TypeAlias = str | os.PathLike[str] | TextFile | Iterable[str | os.PathLike[str] | TextFile]
"""A file, a folder of files, a list of those, or an iterable of lines."""


def too_long(where: str, limit: int) -> NextwordError:
    advice = " Break it into lines; running text can train with --stream." if limit == limits.LINE_BYTES else ""
    return NextwordError(f"{where} is over the limit of {limit:,} bytes for a line.{advice}")


def name_of(text: Text) -> str:
    """What to call the text in a message."""
    if isinstance(text, TextFile | os.PathLike) or (isinstance(text, str) and "\n" not in text):
        return str(text)
    if isinstance(text, list | tuple) and text and isinstance(text[0], TextFile | os.PathLike):
        return ", ".join(map(str, text))
    return "the text"


def in_encoding(text: Text, encoding: str) -> Text:
    """The same text, with its files read in `encoding`."""
    if isinstance(text, os.PathLike) or (isinstance(text, str) and os.path.exists(text)):
        return TextFile(text, encoding)
    if isinstance(text, list | tuple) and text and isinstance(text[0], os.PathLike):
        return [TextFile(item, encoding) if isinstance(item, os.PathLike) else item for item in text]
    return text


def read_chunks(text: Text, line_limit: int = limits.LINE_BYTES) -> Iterator[bytes]:
    """Any `Text` as chunks of whole lines: valid UTF-8, each line ending in LF."""
    if isinstance(text, str):
        if "\n" not in text and not os.path.exists(text):
            raise NextwordError(f"There is no file {text[:80]!r}. Give a path, or a list of lines.")
        text = [text] if "\n" in text else Path(text)
    if isinstance(text, os.PathLike | TextFile):
        text = [text]
    for is_line, run in itertools.groupby(text, lambda item: isinstance(item, str)):
        if is_line:
            for lines in batched(cast(Iterator[str], run), 4096):
                yield join_lines([line.removesuffix("\n") for line in lines], line_limit)
            continue
        for item in run:
            for file in files_in(item):
                yield from file.chunks(line_limit)


def files_in(item: object) -> list[TextFile]:
    """The file itself, or the visible files below a folder in the order of their names."""
    if not isinstance(item, TextFile | os.PathLike):
        raise NextwordError(f"Expected a line of text or a path, not {type(item).__name__}.")
    file = item if isinstance(item, TextFile) else TextFile(item)
    if not os.path.isdir(file.path):
        return [file]
    return [
        TextFile(path, file.encoding)
        for path in sorted(Path(file.path).rglob("*"))
        if path.is_file() and not any(part.startswith(".") for part in path.relative_to(file.path).parts)
    ]


def join_lines(lines: list[str], line_limit: int = limits.LINE_BYTES) -> bytes:
    """Strings from Python as a chunk."""
    try:
        chunk = ("\n".join(lines) + "\n").encode()
    except UnicodeEncodeError:
        raise NextwordError("The text holds a lone surrogate, so it is not valid Unicode.") from None
    if len(chunk) > line_limit and max(map(len, chunk.split(b"\n"))) > line_limit:
        raise too_long("A line", line_limit)
    return _tidy(chunk)


def _tidy(chunk: bytes) -> bytes:
    """Drops the CR of CRLF, and byte-order marks, which files joined with `cat` have on later lines too."""
    if b"\xef" in chunk:
        chunk = chunk.removeprefix(codecs.BOM_UTF8).replace(b"\n" + codecs.BOM_UTF8, b"\n")
    return chunk.replace(b"\r\n", b"\n") if b"\r" in chunk else chunk


def count_lines(chunk: bytes) -> int:
    import numpy as np  # Ten times as fast as bytes.count; imported here to keep `--help` quick.

    return int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == 10))


def split_lines(chunk: bytes) -> list[str]:
    return chunk.decode().split("\n")[:-1]


def read_lines(text: Text, line_limit: int = limits.LINE_BYTES) -> Iterator[str]:
    for chunk in read_chunks(text, line_limit):
        yield from split_lines(chunk)


def one_line(text: str) -> str:
    """A string that must stay one item: a line break inside it counts as a space."""
    if not isinstance(text, str):
        raise NextwordError(f"Expected a line of text, not {type(text).__name__}.")
    return text.rstrip("\r\n").replace("\r\n", " ").replace("\n", " ") if "\n" in text else text


def batched(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    iterator = iter(items)
    while batch := list(itertools.islice(iterator, size)):
        yield batch
