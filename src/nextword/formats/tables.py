"""Tables: TSV, CSV and spreadsheets as rows, and the rows as records."""

import functools
import importlib.util
import io
import itertools
import re
from collections import Counter, deque
from collections.abc import Iterator
from types import ModuleType
from typing import NamedTuple

from nextword import limits
from nextword.errors import NextwordError, log
from nextword.formats.chunks import batched, peek
from nextword.formats.files import TextFile, check_unpacked_size
from nextword.formats.names import is_language, is_usual_name, wanted_names
from nextword.formats.records import BATCH, Record, Records
from nextword.text.spaces import SPACE

_HEAD = 50  # Rows that a table's delimiter and header are judged by.
_ONE_COLUMN, _SPACED = 0.4, 0.45  # The fit of a delimiter that cuts no row, and of one that a space always follows.
_LABEL = re.compile(r"[A-Za-z][\w-]+", re.ASCII)
_HEADING = re.compile(r"[\w#][\w ()./-]{0,30}(?<!\.)")
_NUMBER = re.compile(r"-?\d[\d.,:/-]*")


class Row(NamedTuple):
    number: int
    cells: list[str]
    raw: str | None = None


def delimited(file: TextFile, lines: Iterator[list[str]]) -> Records:
    """CSV if the file is named so, and else TSV."""
    head, lines = peek(_after(file.skip_rows, lines), [])
    delimiter, skipped = (file.delimiter or "").replace("\\t", "\t"), file.skip_rows
    if head and (declared := re.fullmatch(r"sep=(.)", head[0])):  # Excel's own way to name it.
        delimiter, skipped, lines = declared[1], skipped + 1, _after(1, lines)
    delimiter = delimiter or (_delimiter(file, head[:_HEAD]) if file.kind == "csv" else "\t")
    if len(delimiter) != 1:
        raise NextwordError(f"--delimiter takes one character, not {delimiter!r}.")
    quoted = file.quoted
    if quoted is None:
        quoted = file.kind == "csv" or _is_quoted(head, delimiter)
        if quoted and file.kind != "csv":
            log.warning(f"The fields of {file} are read as quoted. In training, --no-quoted keeps the marks as text.")
    return _records(file, _rows(file, lines, delimiter, quoted, skipped), "line")


def spreadsheet(file: TextFile) -> Records:
    """The visible sheet with the most rows."""
    import zipfile

    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    data = file.whole()
    with file.faults():
        if zipfile.is_zipfile(io.BytesIO(data)):
            check_unpacked_size(zipfile.ZipFile(io.BytesIO(data)), len(data), str(file))
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        visible = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
        loaded = (book.get_sheet_by_name(name, load_merged_cells=False) for name in visible)
        sheets = sorted((sheet for sheet in loaded if sheet.end), key=lambda sheet: -sheet.height)
    if sheets[1:]:
        log.warning(f"{file} has {len(sheets)} sheets. Only the longest, {sheets[0].name!r}, is read.")
    values = ([""] * (sheet.start or (0, 0))[1] + row for sheet in sheets[:1] for row in sheet.iter_rows())
    rows = (Row(number, list(map(_cell_text, row))) for number, row in enumerate(values, 1))
    return _records(file, batched(itertools.islice(rows, file.skip_rows, None), BATCH), "row")


def _cell_text(value: object) -> str:
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def _after(count: int, batches: Iterator[list[str]]) -> Iterator[list[str]]:
    for lines in batches:
        if len(lines) > count:
            yield lines[count:]
        count = max(0, count - len(lines))


@functools.cache
def _csv() -> ModuleType:
    """A copy of the standard parser, since its limit on a field would otherwise be the whole process's."""
    spec = importlib.util.find_spec("_csv")
    assert spec and spec.loader
    parser = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(parser)
    parser.field_size_limit(limits.RECORD_BYTES)
    return parser


def _delimiter(file: TextFile, head: list[str]) -> str:
    fits = {delimiter: _fit(head, delimiter) for delimiter in ",;\t"}
    best = [delimiter for delimiter in fits if fits[delimiter] == max(fits.values())]
    if best[1:] and fits[best[0]] > _ONE_COLUMN:
        raise NextwordError(
            f"Both {best[0]!r} and {best[1]!r} could split the columns of {file}. Say which with --delimiter."
        )
    return best[0]


def _fit(head: list[str], delimiter: str) -> float:
    """The share of rows that it cuts alike. Where a space follows, it may be punctuation, and counts for less."""
    lines = (line.replace("\r", " ") + "\n" for line in head)
    rows = [row for row in _csv().reader(lines, delimiter=delimiter) if any(row)]
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return _ONE_COLUMN
    [(width, _)] = widths.most_common(1)
    is_spaced = [any(cell.startswith(" ") for cell in row[1:]) for row in rows if len(row) == width]
    return (len(is_spaced) - (1 - _SPACED) * sum(is_spaced)) / len(rows)


def _is_quoted(head: list[str], delimiter: str) -> bool:
    """Whether quotation marks stand only around whole fields, and for a reason that a spreadsheet would have."""
    text, end = "\n".join(head) + "\n", re.escape(delimiter) + r"\n"
    if '"' not in text or not re.fullmatch(rf'(?:(?:"(?:[^"]|"")*+"|[^"{end}]*+)[{end}])*+(?:"[^"]*)?', text):
        return False
    cells = [cell for line in head for cell in line.split(delimiter) if cell and not _NUMBER.fullmatch(cell)]
    quoted = [cell for cell in cells if '"' in cell]
    doubles_marks = any('""' in cell[1:-1] for cell in quoted)
    spans_lines = any(line.count('"') % 2 and line.count(delimiter) != head[0].count(delimiter) for line in head)
    guards_commas = len(quoted) > 2 and quoted == [cell for cell in cells if "," in cell]
    return doubles_marks or spans_lines or guards_commas or len(quoted) == len(cells)


def _rows(file: TextFile, batches: Iterator[list[str]], delimiter: str, quoted: bool, done: int) -> Iterator[list[Row]]:
    waiting, taken = deque[str](), list[str]()

    def lines() -> Iterator[str]:
        for batch in batches:
            waiting.extend(batch)
            while waiting:
                taken.append(waiting.popleft())
                yield taken[-1]

    if quoted:
        ended = (line + "\n" for line in lines())
        parsed = _csv().reader(ended, delimiter=delimiter, skipinitialspace=True, strict=True)
    else:
        parsed = (line.split(delimiter) for line in lines())
    rows = []
    try:
        for cells in parsed:
            rows.append(Row(done + 1, cells, "\n".join(taken)))
            done += len(taken)
            taken.clear()
            if not waiting or len(rows) == 4 * BATCH:
                yield rows
                rows = []
    except _csv().Error as error:
        raise NextwordError(
            f"{file}, line {done + 1:,}, is not valid CSV: {error}. If another character splits its columns, give "
            "--delimiter. If its quotation marks are text, give --no-quoted."
        ) from None


def _records(file: TextFile, batches: Iterator[list[Row]], unit: str) -> Records:
    """A field has its column's name, or else its number. A blank row has no fields."""
    first, batches = peek(batches, [])
    head = [Row(row.number, _trimmed(row.cells), row.raw) for row in first if any(_trimmed(row.cells))][:_HEAD]
    header = _header(file, head)
    names = _column_names(header.cells) if header else []
    if header and not file.header:
        log.info(f"{file}, {unit} {header.number:,}, names the columns: {', '.join(names[:20])}.")
    width = len(names) or (len(head[0].cells) if head else 0)
    by_number = file.field and not wanted_names(file.field)

    def record(row: Row) -> Record:
        if not any(cell.strip(SPACE) for cell in row.cells):
            return Record(row.number, {}, row.raw)
        if width and len(row.cells) > width and not by_number and any(_trimmed(row.cells[width:])):
            raise NextwordError(
                f"{file}, {unit} {row.number:,}, has {len(row.cells)} columns where the first row has {width}. If a "
                "field holds the delimiter, mend it or give --delimiter. To ignore the rest, choose by number, as "
                "in --columns 1,2 or --field 1."
            )
        names.extend(str(column + 1) for column in range(len(names), len(row.cells)))
        return Record(row.number, dict(itertools.zip_longest(names, row.cells, fillvalue="")), row.raw)

    def is_data(row: Row) -> bool:
        """Tables that were joined with `cat` repeat their header."""
        return not header or (row.number > header.number and row.cells != header.cells)

    records = ([record(row) for row in rows if is_data(row)] for rows in batches)
    return Records(str(file), records, unit, is_table=True, header=(header and header.raw) or "")


def _trimmed(cells: list[str]) -> list[str]:
    return [cell.strip(SPACE) for cell in cells]


def _column_names(cells: list[str]) -> list[str]:
    return [cell if cell and cell not in cells[:column] else str(column + 1) for column, cell in enumerate(cells)]


def _header(file: TextFile, head: list[Row]) -> Row | None:
    """The row that names the columns. A row of one cell above wider ones is a title."""
    if file.header is False or not head:
        return None
    start = _after_title(head, [name.casefold() for name in wanted_names(file.field) or ["text"]])
    top, below = head[start], head[start + 1 :]
    if file.header or _is_header(top, below, wanted_names(file.field)):
        return top
    if start and _is_header(head[0], [], wanted_names(file.field)):
        return head[0]
    if start:
        raise NextwordError(
            f"{file} has text in only one column up to line {top.number - 1:,}. If that is a title, give "
            f"--skip-rows {top.number - 1}; if it is data, --no-header. If another character splits the columns, "
            "name it, as in --delimiter ';'."
        )
    if _may_be_header(top, below):
        raise NextwordError(
            f"The first row of {file} ({', '.join(top.cells)}) looks like a header. "
            "Give --header to skip it, or --no-header to keep it."
        )
    return None


def _after_title(head: list[Row], wanted: list[str]) -> int:
    """The place of the first row with several cells; in a single column, that of its name, if it is near the top."""
    for at, row in enumerate(head):
        if sum(map(bool, row.cells)) > 1:
            return at - 1 if at and _is_index_header(head[at - 1], head[at:]) else at
    return next((at for at, row in enumerate(head[:4]) if row.cells[0].casefold() in wanted), 0)


def _is_header(top: Row, below: list[Row], wanted: list[str]) -> bool:
    """Whether the row holds a name that was asked for, or usual names, or a label above a column of numbers."""
    cells = [cell.casefold() for cell in top.cells if cell]
    if any(name.casefold() in cells for name in wanted) or _is_index_header(top, below):
        return True
    usual = sum(is_usual_name(cell) or is_language(cell) for cell in cells)
    if usual == len(cells):
        return True
    has_text_column = "text" in cells and (len(cells) > 2 or not _are_labels(below))
    if (usual >= 2 or has_text_column) and all(map(_HEADING.fullmatch, cells)):
        return True
    return any(_LABEL.fullmatch(cell) and _are_numbers(below, column) for column, cell in enumerate(top.cells))


def _is_index_header(top: Row, below: list[Row]) -> bool:
    """pandas writes its index as a first column with no name."""
    return not top.cells[0] and all(top.cells[1:]) and _are_numbers(below, 0)


def _may_be_header(top: Row, below: list[Row]) -> bool:
    """Whether the row is of bare labels, and one is a usual name or no row below is like it."""
    cells = [cell.casefold() for cell in top.cells if cell]
    if not all(map(_LABEL.fullmatch, cells)):
        return False
    is_named = any(is_usual_name(cell) or (is_language(cell) and len(cell) > 3) for cell in cells)
    return is_named or (bool(below) and not any(_are_labels([row]) for row in below))


def _are_labels(rows: list[Row]) -> bool:
    return all(_LABEL.fullmatch(cell) for row in rows for cell in row.cells if cell)


def _are_numbers(rows: list[Row], column: int) -> bool:
    cells = [cell for row in rows for cell in row.cells[column : column + 1] if cell]
    return bool(cells) and all(map(_NUMBER.fullmatch, cells))
