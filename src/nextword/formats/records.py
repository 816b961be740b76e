"""Records with named fields, which every format but plain lines gives; and those of JSON, Parquet and Python."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass
from itertools import chain, groupby, islice
from typing import Any, NamedTuple

from nextword.errors import NextwordError, needs_extra
from nextword.formats.chunks import batched, decode_whole
from nextword.formats.files import TextFile
from nextword.text.spaces import SPACE

BATCH = 1_024


class Record(NamedTuple):
    number: int  # Of its line, or of the record where the format has no lines.
    fields: Mapping[str, Any]
    raw: str | None = None  # As it stands in a file that is made of such records.
    fault: str = ""


@dataclass(frozen=True)
class Records:
    name: str
    batches: Iterator[list[Record]]  # A batch never waits for input that a pipe has yet to bring.
    unit: str = "line"  # What a record's number counts.
    is_table: bool = False  # Whether the fields' order means something.
    header: str = ""  # The line that names a table's columns.

    def where(self, record: Record) -> str:
        return f"{self.name}, {self.unit} {record.number:,},"


def records_of(name: object, rows: Iterable[Any]) -> Records:
    """Numbers the rows of a format that has no lines."""
    numbered = (_record(number, row) for number, row in enumerate(rows, 1))
    return Records(str(name), batched(numbered, BATCH), "record")


def _record(number: int, value: Any, raw: str | None = None) -> Record:
    if isinstance(value, Mapping):
        return Record(number, value, raw)
    return Record(number, {}, raw, "is null" if value is None else "is not a record with named fields")


def numbered_lines(batches: Iterable[list[str]]) -> Iterator[list[tuple[int, str]]]:
    """The lines that are not blank."""
    done = 0
    for lines in batches:
        yield [(number, line) for number, line in enumerate(lines, done + 1) if line and not line.isspace()]
        done += len(lines)


def paragraphs(batches: Iterable[list[str]]) -> Iterator[list[str]]:
    """Runs of trimmed lines between blank ones."""
    lines = (line.strip(SPACE) for batch in batches for line in batch)
    return (list(run) for is_filled, run in groupby(lines, bool) if is_filled)


def records_by_line(
    file: TextFile, lines: Iterator[list[str]], parse: Callable[[str], dict[str, str] | None]
) -> Records:
    """`parse` gives None for a comment."""
    batches = (
        [Record(number, fields, line) for number, line in batch if (fields := parse(line)) is not None]
        for batch in numbered_lines(lines)
    )
    return Records(str(file), batches)


def json_lines(file: TextFile, lines: Iterator[list[str]]) -> Records:
    return Records(str(file), ([_json_line(*each) for each in batch] for batch in numbered_lines(lines)))


def _json_line(number: int, line: str) -> Record:
    try:
        return _record(number, json.loads(line), line)
    except (ValueError, RecursionError):
        return Record(number, {}, line, "is not valid JSON")


def json_document(file: TextFile, lines: Iterator[list[str]]) -> Records:
    """A list of records or strings, bare or in an object; or columns. Many a `.json` file is JSON Lines instead."""
    head = list(islice(lines, 2))
    filled, lines = [line for batch in head for line in batch if line.strip()], chain(head, lines)
    if not filled or (filled[1:] and filled[0].startswith("{") and filled[0].rstrip().endswith("}")):
        return json_lines(file, lines)
    with file.faults():
        if file.can_reread:
            document = json.loads(decode_whole(file.whole(), str(file), file.encoding))
        else:
            document = json.loads("\n".join(chain.from_iterable(lines)))
    return records_of(file, ({"text": row} if isinstance(row, str) else row for row in _rows_in(document)))


def _rows_in(document: Any) -> Iterable[Any]:
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    if all(isinstance(column, dict) and "0" in column for column in document.values()):  # As pandas writes a frame.
        return rows_of({name: list(column.values()) for name, column in document.items()})
    lists = [value for value in document.values() if isinstance(value, list)]
    if len(lists) == 1 and not isinstance(document.get("text"), str):
        return lists[0]
    return rows_of(document) if len(lists) == len(document) else [document]


def parquet(file: TextFile) -> Records:
    with needs_extra("parquet"):
        import pyarrow.parquet

    def rows() -> Iterator[dict[str, Any]]:
        with file.opened() as stream:
            table = pyarrow.parquet.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
            for group in range(table.num_row_groups):
                for batch in table.iter_batches(BATCH, [group], use_threads=False):
                    yield from batch.to_pylist()

    return records_of(file, rows())


def rows_of(data: Any) -> Iterable[Any]:
    """A data frame, an Arrow table or a dict of columns as dicts. Any other iterable, such as a dataset, as it is."""
    if hasattr(data, "itertuples"):  # pandas
        names = list(map(str, data.columns))
        return (dict(zip(names, row)) for row in data.itertuples(index=False, name=None))
    if hasattr(data, "iter_rows"):  # Polars
        return iter(data.iter_rows(named=True))
    if hasattr(data, "to_batches"):  # Arrow
        return (row for batch in data.to_batches(BATCH) for row in batch.to_pylist())
    if isinstance(data, Mapping):
        _check_columns(data)
        return (dict(zip(map(str, data), row)) for row in zip(*data.values()))
    if not isinstance(data, Iterable) or isinstance(data, bytes):
        raise NextwordError(f"Expected a path, lines or records, not {type(data).__name__}.")
    return data


def _check_columns(columns: Mapping[Any, Any]) -> None:
    for name, column in columns.items():
        if hasattr(column, "column_names"):
            raise NextwordError(f"The data has splits: {', '.join(map(str, columns))}. Give one, as data[{name!r}].")
        if isinstance(column, str | Mapping) or not isinstance(column, Sized):
            raise NextwordError(
                f"A dict must hold columns, but {name!r} is not a list. For a dict of pairs, give its items()."
            )
    if len({len(column) for column in columns.values()}) > 1:
        lengths = ", ".join(f"{name} has {len(column):,}" for name, column in columns.items())
        raise NextwordError(f"The columns differ in length: {lengths}.")
