"""Records a block at a time, for a job that gives each one a result, or keeps some of them as they were."""

import itertools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from nextword import limits
from nextword.errors import NextwordError
from nextword.formats.chunks import batched, count_lines, split_lines
from nextword.formats.lines import Text, parts_of, unmarked
from nextword.formats.pairs import Pairs, Table, pairs_with, read_pairs
from nextword.formats.records import BATCH, Record, Records


@dataclass(frozen=True)
class Block:
    """Some records of one file, in order. There may be none, where all were skipped."""

    records: list[Record]
    sides: list[tuple[str, ...]]  # Of each record: its text, or its source and target.
    header: bytes = b""  # What a file of these records begins with. Only a file's first block has it.
    skipped: Sequence[int] = ()  # The numbers of the unusable records since the last block.

    def __len__(self) -> int:
        return len(self.records)

    @property
    def texts(self) -> list[str]:
        """A record's text may hold line breaks."""
        return [sides[0] for sides in self.sides]

    @property
    def numbers(self) -> list[int]:
        return [record.number for record in self.records]

    @property
    def fields(self) -> list[dict[str, Any]]:
        """Each record's own fields, as values that JSON can hold."""
        return [_as_json_values(record.fields) for record in self.records]

    @property
    def originals(self) -> list[bytes]:
        """Each record as it stood, in UTF-8 and ending in LF; or as a line of JSON, if its format is not of lines."""
        lines = (
            json.dumps(_as_json_values(record.fields), ensure_ascii=False) if record.raw is None else record.raw
            for record in self.records
        )
        return [line.encode(errors="backslashreplace") + b"\n" for line in lines]

    def kept(self, keep: Iterable[bool]) -> bytes:
        return self.header + b"".join(itertools.compress(self.originals, keep))


@dataclass(frozen=True)
class LineBlock:
    """The same for plain lines, which have no fields. `chunk` serves a caller that needs no strings."""

    chunk: bytes
    original: bytes
    first_number: int
    header: bytes = b""
    skipped: Sequence[int] = ()

    def __len__(self) -> int:
        return count_lines(self.chunk)

    def __bool__(self) -> bool:
        return bool(self.chunk)

    @cached_property
    def texts(self) -> list[str]:
        return split_lines(self.chunk)

    @property
    def numbers(self) -> list[int]:
        return list(range(self.first_number, self.first_number + len(self.texts)))

    @property
    def fields(self) -> list[dict[str, Any]]:
        return [{} for _ in self.texts]

    @property
    def originals(self) -> list[bytes]:
        return [line + b"\n" for line in self.original.split(b"\n")[:-1]]

    def kept(self, keep: Iterable[bool]) -> bytes:
        return b"\n".join([*itertools.compress(self.original.split(b"\n")[:-1], keep), b""])


def text_blocks(text: Text, line_limit: int = limits.LINE_BYTES) -> Iterator[Block | LineBlock]:
    """With `sentences`, the sentences are the lines. A pipe's records come as soon as they are written."""
    for part in parts_of(text):
        if part.records and not part.file.sentences:
            for index, chosen in enumerate(part.chosen()):
                yield Block(chosen.records, chosen.texts, _header(part.records, index == 0), chosen.skipped)
            continue
        if part.ignores_field:
            raise NextwordError(f"{part.file} is plain lines, with no field {part.file.field!r}. Leave out --field.")
        if part.is_plain_file and not part.file.sentences:
            chunks = unmarked(part.file, part.file.chunks(line_limit))
        else:
            chunks = ((chunk, chunk) for chunk in part.item_chunks(line_limit))
        number = 1
        for original, chunk in chunks:
            yield LineBlock(chunk, original, number)
            number += count_lines(chunk)


def pair_blocks(pairs: Pairs) -> Iterator[Block]:
    """Pairs that are not records, such as those of two aligned files, get the fields `source` and `target`."""
    pairs = pairs_with(pairs)
    if isinstance(pairs, Table):
        previous = None
        for source, chosen in pairs.chosen():
            yield Block(chosen.records, chosen.texts, _header(source, source is not previous), chosen.skipped)
            previous = source
        return
    for batch in batched(enumerate(read_pairs(pairs), 1), 2 * BATCH):
        records = [Record(number, {"source": source, "target": target}) for number, (source, target) in batch]
        yield Block(records, [pair for _, pair in batch])


def _header(source: Records, is_first: bool) -> bytes:
    return source.header.encode(errors="backslashreplace") + b"\n" if source.header and is_first else b""


def _as_json_values(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Dates and the like become strings, and NaN becomes null."""
    return dict(json.loads(json.dumps(dict(fields), default=str), parse_constant=lambda _: None))
