"""From bytes to chunks: whole lines of valid UTF-8, each ending in LF. Only LF or CRLF ends a line."""

import codecs
import itertools
from collections.abc import Iterable, Iterator
from typing import TypeVar

from nextword import limits
from nextword.errors import NextwordError

Item = TypeVar("Item")
OVERSIZE = "\0oversize"  # Stands in for a record's line that is over the limit.

_CHECKED_BYTES = 1 << 15  # UTF-8 is checked in slices, as a large string that is thrown away costs page faults.
_NOT_TEXT = {  # A signature and its offset. They serve only to word a refusal.
    (b"PK\x03\x04", 0): "is a zip archive or an office document. Name it .zip or .xlsx, or save it as text",
    (b"\xd0\xcf\x11\xe0", 0): "is an office document. Name it .xls, or save it as text",
    (b"%PDF-", 0): "is a PDF document. Save it as text",
    (b"PAR1", 0): "is a Parquet file. Give --format parquet",
    (b"ustar", 257): "is a tar archive. Unpack it, and give the folder",
}


def decode_chunks(
    reads: Iterator[bytes], name: str, encoding: str, line_limit: int, of_records: bool = False
) -> Iterator[bytes]:
    """A chunk for each read that ends a line. A byte-order mark overrules `encoding`.

    In a file `of_records`, CR may be the only line end, and a line that is too long or holds a lone surrogate is
    left for the reader to skip.
    """
    first, reads = peek(reads, b"")
    codec = _codec_for(first, encoding)
    errors = "surrogatepass" if of_records else "strict"
    pieces = _as_utf8(reads, codec, errors)
    if of_records and _has_only_cr(first.decode(codec, "ignore")):
        pieces = (piece.replace(b"\r", b"\n") for piece in pieces)
    number, pending, pending_bytes = 1, list[bytes](), 0
    try:
        for data in pieces:
            if b"\0" in data and (number == 1 or not of_records):
                line = number + data.count(b"\n", 0, data.index(b"\0"))
                fault = f"holds a zero byte, so it is not {codec} text. If it is UTF-16, give --encoding utf-16-le"
                raise _not_text(name, first, line, fault)
            end = data.rfind(b"\n") + 1
            first_end = data.index(b"\n") if end else len(data)
            if pending_bytes + first_end > line_limit:
                if not of_records:
                    raise too_long(f"{name}, line {number:,},", line_limit)
                pending, pending_bytes = [OVERSIZE.encode()], line_limit + 1
                data, end = data[first_end:], max(0, end - first_end)
            if end:
                chunk = b"".join([*pending, memoryview(data)[:end]])
                yield _tidy(chunk)
                number, pending, pending_bytes = number + count_lines(chunk), [], 0
            pending.append(data[end:])
            pending_bytes += len(data) - end
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            number += error.object[: error.start].decode(codec, "ignore").count("\n")
        fault = f"is not valid {codec}. Name the file's encoding with --encoding, for example cp1252"
        raise _not_text(name, first, number, fault) from None
    if last := b"".join(pending):
        if number == 1 and last.count(b"\r") > 1:
            raise NextwordError(f"{name} ends its lines with CR alone. Save it with LF or CRLF line ends.")
        yield _tidy(last + b"\n")


def decode_whole(data: bytes, name: str, encoding: str) -> str:
    chunks = decode_chunks(iter([data]), name, encoding, 4 * len(data), of_records=True)  # UTF-8 may be longer.
    try:
        return b"".join(chunks).decode()
    except UnicodeDecodeError:
        raise NextwordError(f"{name} holds a lone surrogate, so it is not valid Unicode.") from None


def decode_exactly(data: bytes, name: str, encoding: str) -> str:
    """With the refusals of `decode_whole`, but the text keeps its line ends and its byte-order mark."""
    decode_whole(data, name, encoding)
    return data.decode(_codec_for(data, encoding))


def _codec_for(start: bytes, encoding: str) -> str:
    """The codec that a file's byte-order mark names, or else `encoding`."""
    import webencodings

    try:
        "".encode(encoding)
    except LookupError:
        raise NextwordError(f"--encoding {encoding} is not a known text encoding.") from None
    codec = codecs.lookup(encoding)
    if codec.name.startswith("utf-32"):  # The web has no UTF-32, whose mark begins as UTF-16's does.
        return codec.name
    _, found = webencodings.decode(start[:3], webencodings.Encoding(codec.name, codec))
    return str(found.codec_info.name)


def _as_utf8(reads: Iterator[bytes], codec: str, errors: str) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(codec)(errors)
    for data in reads:
        if codec != "utf-8":
            yield decoder.decode(data).encode(errors=errors)
            continue
        for start in range(0, len(data), _CHECKED_BYTES):
            try:
                decoder.decode(data[start : start + _CHECKED_BYTES])
            except UnicodeError:
                yield data[:start]  # So that the lines before the fault are counted.
                raise
        yield data
    decoder.decode(b"", final=True)


def _has_only_cr(start: str) -> bool:
    return "\n" not in start and "\r" in start[:-1]


def _not_text(name: str, start: bytes, line: int, fault: str) -> NextwordError:
    for (signature, offset), kind in _NOT_TEXT.items():
        if start.startswith(signature, offset):
            return NextwordError(f"{name} {kind}.")
    return NextwordError(f"{name}, line {line:,}, {fault}.")


def too_long(where: str, limit: int) -> NextwordError:
    advice = " Break it into lines, as --sentences does for prose; running text can train with --stream."
    return NextwordError(
        f"{where} is over the limit of {limit:,} bytes for a line.{advice if limit == limits.LINE_BYTES else ''}"
    )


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
    return chunk.decode(errors="surrogatepass").split("\n")[:-1]


def one_line(text: str) -> str:
    """A string that must stay one item: a line break inside it counts as a space."""
    if not isinstance(text, str):
        raise NextwordError(f"Expected a line of text, not {type(text).__name__}.")
    return text.rstrip("\r\n").replace("\r\n", " ").replace("\n", " ") if "\n" in text else text


def batched(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    iterator = iter(items)
    while batch := list(itertools.islice(iterator, size)):
        yield batch


def peek(items: Iterable[Item], default: Item) -> tuple[Item, Iterator[Item]]:
    """The first item, and all of them still."""
    iterator = iter(items)
    for first in iterator:
        return first, itertools.chain([first], iterator)
    return default, iterator
