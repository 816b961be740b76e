"""Any pairs that a user gives: two aligned texts, two fields of records, or tuples."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sized
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

from nextword import limits
from nextword.errors import NextwordError, plural
from nextword.formats.chunks import one_line, peek
from nextword.formats.fields import Chosen, Fields, Languages, Sides, choose, language_of
from nextword.formats.files import AnyPath, TextFile, files_in, with_defaults
from nextword.formats.lines import Described, Text, listed_if_paths, name_of, read_items, text_with
from nextword.formats.names import same_language
from nextword.formats.readers import read_records
from nextword.formats.records import Records, records_of, rows_of
from nextword.text.spaces import SPACE

_NOTHING: Any = object()
_SHARED_OPTIONS = ("encoding", "format", "header", "delimiter", "skip_rows", "quoted", "without")


def aligned_lines(*texts: Text) -> Iterator[tuple[str, ...]]:
    """Item N of each text, together. Blank lines at the end of a longer one do not count."""
    rows = itertools.zip_longest(*(read_items(text) for text in texts))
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
    """Records that hold pairs. `columns="de,en"` chooses by name, and `"1+3,2"` joins two columns as the source."""

    path: Any  # A file, a folder or a zip; a list of paths; or records from Python, such as a data frame.
    columns: str | None = None
    header: bool | None = None  # None here and below goes by the table's first rows.
    delimiter: str | None = None
    encoding: str = "utf-8"
    skip_rows: int = 0
    quoted: bool | None = None
    _: KW_ONLY
    format: str | None = None
    source_language: str | None = None
    target_language: str | None = None
    without: tuple[AnyPath, ...] = ()
    keep_blank: bool = False  # Whether a blank row is a pair of blanks.

    def __str__(self) -> str:
        files = self._files()
        return name_of(files) if files else "the data"

    def __iter__(self) -> Iterator[tuple[str, ...]]:
        for _, chosen in self.chosen():
            yield from chosen.texts

    def _files(self) -> list[TextFile]:
        paths = self.path if isinstance(self.path, list | tuple) else [self.path]
        if not all(isinstance(path, str | os.PathLike | TextFile) for path in paths):
            return []
        wanted = self.columns or ",".join(filter(None, (self.source_language, self.target_language)))
        options = {name: getattr(self, name) for name in _SHARED_OPTIONS}
        files = (path if isinstance(path, TextFile) else TextFile(path) for path in paths)
        return [with_defaults(file, field=wanted or None, **options) for file in files]

    def _sources(self) -> Iterator[Records]:
        if files := self._files():
            return (read_records(part) for file in files for part in file.parts())
        return iter([records_of(self, rows_of(self.path))])

    def chosen(self) -> Iterator[tuple[Records, Chosen]]:
        """Batches of records, each with its two sides as trimmed lines."""
        if self.columns and (self.columns.count(",") != 1 or not all(self.columns.replace("+", ",").split(","))):
            raise NextwordError(f"--columns takes a source and a target, as in 1,2 or de,en, not {self.columns!r}.")
        earlier: Languages = (None, None)
        for source in self._sources():
            for chosen in choose(source, self._pick, limits.LINE_BYTES, ("", "") if self.keep_blank else None):
                earlier = _agreed(earlier, languages_of(chosen), source.name)
                trimmed = [tuple([one_line(side).strip(SPACE) for side in pair]) for pair in chosen.texts]
                yield source, replace(chosen, texts=trimmed)

    def _pick(self, fields: Fields) -> Sides:
        return fields.pair(self.columns, (self.source_language, self.target_language))


def _agreed(earlier: Languages, found: Languages, name: str) -> Languages:
    for old, new in zip(earlier, found):
        if old and new and not same_language(old.split("-")[0], new):
            raise NextwordError(
                f"{name} has {new} where an earlier file has {old}. "
                "Give the files of one pair of languages, and set their order with --columns."
            )
    return earlier[0] or found[0], earlier[1] or found[1]


def languages_of(chosen: Chosen) -> Languages:
    source, target = [language_of(side[0]) for side in chosen.sides] or (None, None)
    return source, target


Pairs: TypeAlias = str | os.PathLike[str] | TextFile | Iterable[Any]
"""A `Table`, or whatever its path may be; an `Aligned`; or an iterable of (source, target)."""


def pairs_with(pairs: Pairs, **options: Any) -> Table | Aligned | Iterable[Any]:
    """The same pairs, read with these options of `Table` wherever they set none. `field` is for `Aligned` texts."""
    field = options.pop("field", None)
    if isinstance(pairs, Aligned):
        shared = {name: value for name, value in options.items() if name in _SHARED_OPTIONS}
        return Aligned(text_with(pairs.source, field=field, **shared), text_with(pairs.target, field=field, **shared))
    if isinstance(pairs, Table):
        return with_defaults(pairs, **options)
    if isinstance(pairs, str | os.PathLike | TextFile):
        return with_defaults(Table(pairs), **options)
    pairs = listed_if_paths(pairs)
    first, rows = peek(rows_of(pairs), _NOTHING)
    if not isinstance(pairs, Sized) or first is _NOTHING:
        pairs = rows
    is_file = isinstance(first, os.PathLike | TextFile) or (isinstance(first, str) and os.path.isfile(first))
    if is_file or isinstance(first, Mapping):
        return with_defaults(Table(pairs), **options)
    if options.get("columns") and isinstance(first, tuple | list):
        numbered = ({str(column): cell for column, cell in enumerate(row, 1)} for row in rows)
        return with_defaults(Table(numbered), **options)
    return pairs


def pairs_name(pairs: Pairs) -> str:
    return str(pairs) if isinstance(pairs, str | os.PathLike | TextFile | Table | Aligned) else "the list of pairs"


def read_pairs(pairs: Pairs) -> Iterator[tuple[str, str]]:
    for number, pair in enumerate(pairs_with(pairs), 1):
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise NextwordError(f"Item {number:,} is not a (source, target) pair: {str(pair)[:80]!r}.")
        yield one_line(pair[0]), one_line(pair[1])


def declared_languages(pairs: Pairs) -> Languages:
    """The codes that name the source's and the target's fields. Pairs that can be read only once declare none."""
    table = pairs_with(pairs) if isinstance(pairs, os.PathLike | TextFile | Sized) else pairs
    if not isinstance(table, Table):
        return None, None
    if isinstance(table.path, Iterator) or not all(file.can_reread for file in table._files()):
        return None, None
    return next((languages_of(chosen) for _, chosen in table.chosen()), (None, None))


def files_behind(data: Text | Pairs | None, without: Iterable[AnyPath] = ()) -> list[Path]:
    """The files on disk that reading a text or pairs would open. No iterator is advanced."""
    without = tuple(without)
    if isinstance(data, Aligned):
        return files_behind(data.source, without) + files_behind(data.target, without)
    if isinstance(data, Table):
        return files_behind(data._files(), without)
    if isinstance(data, Described):
        return files_behind(data.items, without + tuple(data.options.without))
    if isinstance(data, list | tuple | set):
        paths = (item for item in data if isinstance(item, os.PathLike | TextFile))
        return [file for path in paths for file in files_behind(path, without)]
    if isinstance(data, str | os.PathLike | TextFile):
        return [Path(file.path) for file in files_in(data, without) if file.can_reread]
    return files_behind(data.name) if hasattr(data, "read") and hasattr(data, "name") else []  # type: ignore[union-attr]
