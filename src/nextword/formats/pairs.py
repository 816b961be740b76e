"""Streaming readers for pairs: two aligned files, or the columns of a TSV or CSV table."""

import csv
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

from nextword import limits
from nextword.errors import NextwordError, plural
from nextword.formats.lines import Text, TextFile, name_of, one_line, read_lines
from nextword.text.spaces import SPACE

_COLUMN_NAMES = re.compile(
    r"(source|target|src|tgt|trg|input|output|text|sentence|translation|word|lemma|pronunciation|english|german|french|spanish|urdu)"
    r"([ _-]?(text|sentence|\d))?",
    re.IGNORECASE,
)
_LABEL = re.compile(r"[A-Za-z][\w-]+", re.ASCII)
_QUOTED = re.compile(r'"([^"]|"")*"')
_HEAD = 50  # Rows that a table's layout is judged by.


def aligned_lines(*texts: Text) -> Iterator[tuple[str, ...]]:
    """Line N of each text, together. Blank lines at the end of a longer one do not count."""
    rows = itertools.zip_longest(*(read_lines(text) for text in texts))
    for done, row in enumerate(rows):
        if None not in row:
            yield row
            continue
        counts, has_text = [done] * len(texts), False
        for rest in itertools.chain([row], rows):
            counts = [count + (line is not None) for count, line in zip(counts, rest)]
            has_text |= any(line and line.strip(SPACE) for line in rest)
        if has_text:
            other = next(index for index, count in enumerate(counts) if count != counts[0])
            raise NextwordError(
                f"{name_of(texts[0])} has {plural(counts[0], 'line')} but {name_of(texts[other])} has "
                f"{counts[other]:,}. Line N of one must translate line N of the other."
            )


@dataclass(frozen=True)
class Aligned:
    """Two texts, where line N of one translates line N of the other."""

    source: Text
    target: Text

    def __str__(self) -> str:
        return f"{name_of(self.source)} and {name_of(self.target)}"

    def __iter__(self) -> Iterator[tuple[str, ...]]:
        return aligned_lines(self.source, self.target)


@dataclass(frozen=True)
class Table:
    """A TSV file, or CSV if its name ends in `.csv`. `columns="1+3,2"` joins two columns as the source."""

    path: str | os.PathLike[str]
    columns: str | None = None  # None is the first two, and refuses a row wider than the first.
    header: bool | None = None  # None refuses a first row that looks like a header.
    delimiter: str | None = None
    encoding: str = "utf-8"
    skip_rows: int = 0
    quoted: bool | None = None  # None is true for CSV; for TSV it is false, and refuses rows that look quoted.
    keep_blank: bool = False  # Whether a blank row is a pair of blanks.
    has_options: bool = True  # Whether a message may name the options that describe a layout.

    def __str__(self) -> str:
        return str(TextFile(self.path))

    def _unclear(self, cause: str, advice: str) -> NextwordError:
        plain = "Save it as two columns and nothing else: TSV with no quoting, or CSV with commas, named .csv."
        return NextwordError(f"{cause}. {advice if self.has_options else plain}")

    def __iter__(self) -> Iterator[tuple[str, ...]]:
        columns = self.columns or "1,2"
        if not re.fullmatch(r"[1-9]\d*(\+[1-9]\d*)*,[1-9]\d*(\+[1-9]\d*)*", columns.replace(" ", "")):
            raise NextwordError(f"--columns takes numbers from 1, as in 1,2 or 1+3,2, not {self.columns!r}.")
        sides = [[int(number) - 1 for number in side.split("+")] for side in columns.split(",")]
        needed = max(map(max, sides)) + 1
        width, rows = 0, self._rows()
        head = list(itertools.islice(rows, _HEAD if self.header is None else 0))
        for number, row in itertools.chain(head, rows):
            if not any(cells := [one_line(cell).strip(SPACE) for cell in row]):
                yield from [("", "")] * self.keep_blank
                continue
            if not width:
                width = len(cells)
                self._check_first_row(number, cells, sides, needed, [each for at, each in head if at > number])
                if self.header:
                    continue
            if not self.columns and any(cells[width:]):
                raise self._unclear(
                    f"{self}, line {number:,}, has {len(cells)} columns where the first row has {width}",
                    "If a field holds the delimiter, mend it or give --delimiter. "
                    "To ignore the rest, give --columns 1,2.",
                )
            cells += [""] * (needed - len(cells))
            yield tuple(" ".join(cells[column] for column in side) for side in sides)

    @property
    def _is_csv(self) -> bool:
        return os.fspath(self.path).lower().removesuffix(".gz").endswith(".csv")

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        lines: Iterator[str] = itertools.islice(read_lines(TextFile(self.path, self.encoding)), self.skip_rows, None)
        delimiter = (self.delimiter or ("," if self._is_csv else "\t")).replace("\\t", "\t")
        if len(delimiter) != 1:
            raise NextwordError(f"--delimiter takes one character, not {delimiter!r}.")
        head = list(
            itertools.islice(lines, 0 if self._is_csv or self.quoted is not None or self.keep_blank else 100 * _HEAD)
        )
        if _looks_quoted(head, delimiter):
            raise self._unclear(
                f"The fields of {self} look quoted, as a spreadsheet saves them",
                "Give --quoted to read them so, or --no-quoted to keep the quotation marks as text.",
            )
        lines = itertools.chain(head, lines)
        if not (self._is_csv if self.quoted is None else self.quoted):
            yield from enumerate((line.split(delimiter) for line in lines), 1 + self.skip_rows)
            return
        csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_BYTES))
        ended = (line + "\n" for line in lines)
        reader = csv.reader(ended, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            for row in reader:
                yield reader.line_num + self.skip_rows, row
        except csv.Error as error:
            raise self._unclear(
                f"{self}, line {reader.line_num + self.skip_rows:,}, is not valid CSV: {error}",
                "If its columns are split by semicolons, give --delimiter ';'.",
            ) from None

    def _check_first_row(
        self, number: int, cells: list[str], sides: list[list[int]], needed: int, later: list[list[str]]
    ) -> None:
        if len(cells) < needed or (sum(map(bool, cells)) == 1 and self.header is not False):
            raise self._unclear(
                f"{self}, line {number:,}, has text in {plural(sum(map(bool, cells)), 'column')}, but "
                f"{needed} are needed",
                f"If it is a title, give --skip-rows {number}. If "
                "the columns are split by another character, name it, as in --delimiter ';'.",
            )
        if self._is_csv and not self.delimiter and any(re.search(r";\S", cell) for cell in cells):
            raise self._unclear(
                f"{self}, line {number:,}, holds both semicolons and commas",
                "Say which splits the columns: --delimiter ';' or --delimiter ','.",
            )
        columns = [column for side in sides for column in side]
        if self.header is None and _looks_like_header(cells, columns, later):
            raise NextwordError(
                f"The first row of {self} ({', '.join(cells[column] for column in columns)}) looks like a header. "
                "Give --header to skip it, or --no-header to keep it."
            )


def _looks_quoted(lines: list[str], delimiter: str) -> bool:
    """Whether every field is in quotation marks; or those that hold one are, and double it; or one spans lines."""
    strays = [line for line in lines if delimiter not in line]
    if len(strays) < len(lines) and any(line.count('"') % 2 and '"' in line[0] + line[-1] for line in strays):
        return True
    fields = [cell for line in lines for cell in line.split(delimiter) if cell.strip(SPACE)]
    marked = [cell for cell in fields if '"' in cell]
    if not marked or not all(map(_QUOTED.fullmatch, marked)):
        return False
    return len(marked) == len(fields) or any('""' in cell[1:-1] for cell in marked)


def _looks_like_header(cells: list[str], columns: list[int], later: list[list[str]]) -> bool:
    """Whether the cells are usual names of columns, or are bare labels above text of another look."""
    named = [bool(_COLUMN_NAMES.fullmatch(cells[column])) for column in columns]
    if all(named) or not all(_LABEL.fullmatch(cells[column]) for column in columns):
        return all(named)
    below = [
        all(_LABEL.fullmatch(row[column].strip()) for column in columns) for row in later if len(row) > max(columns)
    ]
    return any(named) or (bool(below) and not any(below))


Pairs: TypeAlias = str | os.PathLike[str] | Iterable[tuple[str, ...]]
"""A table's path, a `Table`, an `Aligned`, or an iterable of (source, target)."""


def pairs_name(pairs: Pairs) -> str:
    return str(pairs) if isinstance(pairs, str | os.PathLike | Table | Aligned) else "the list of pairs"


def read_pairs(pairs: Pairs) -> Iterator[tuple[str, str]]:
    for number, pair in enumerate(Table(pairs) if isinstance(pairs, str | os.PathLike) else pairs, 1):
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise NextwordError(f"Item {number:,} is not a (source, target) pair: {str(pair)[:80]!r}.")
        yield one_line(pair[0]), one_line(pair[1])
