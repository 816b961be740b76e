"""Any text that a user gives, as clean lines."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

from nextword import limits
from nextword.errors import NextwordError, log
from nextword.formats.chunks import batched, join_lines, one_line, peek, split_lines
from nextword.formats.fields import Chosen, choose
from nextword.formats.files import TextFile, with_defaults
from nextword.formats.files import files_in as files_in
from nextword.formats.names import wanted_names
from nextword.formats.readers import PLAIN, holds_records, is_plain_beside_records, read_records
from nextword.formats.records import Records, records_of, rows_of
from nextword.text.sentences import sentences_of

_MARKED = re.compile(rb"^[ \t]*+<s>[ \t]++(|.*?[^ \t\n])[ \t]*+</s>(?:[ \t]++\(\S+\))?[ \t]*+$", re.MULTILINE)
_FILE_NAME = re.compile(r"\S+\.(txt|gz|csv|tsv|jsonl|parquet)")
_IN_PYTHON = TextFile("the text")


@dataclass(frozen=True)
class Described:
    """Lines, paths or records from Python, with the options for reading them."""

    items: Any
    options: TextFile


Text: TypeAlias = str | os.PathLike[str] | TextFile | Described | Iterable[Any]
"""A file, a folder or a zip; a list of `Path`s; an iterable of lines or dicts; a data frame, or a dict of columns."""


@dataclass(frozen=True)
class Part:
    """One file, or one run of items from Python. It has plain lines, or strings, or records."""

    file: TextFile
    strings: Iterator[list[str]] | None = None
    records: Records | None = None

    @property
    def is_plain_file(self) -> bool:
        return self.strings is None and self.records is None

    @property
    def ignores_field(self) -> bool:
        return self.is_plain_file and bool(self.file.field) and not self.file.format

    def chosen(self, blank: tuple[str] | None = None) -> Iterator[Chosen]:
        assert self.records
        return choose(self.records, lambda fields: fields.text(self.file.field), limits.RECORD_BYTES, blank)

    def items(self, line_limit: int) -> Iterator[list[str]]:
        """Batches of lines, strings or records' texts. The last two may hold line breaks."""
        if self.records:
            return ([text for (text,) in each.texts] for each in self.chosen() if each.texts)
        return self.strings or map(split_lines, self.file.chunks(line_limit))

    def chunks(self, line_limit: int) -> Iterator[bytes]:
        if self.ignores_field:
            log.warning(f"{self.file} has no fields, so --field does not apply, and its lines are read whole.")
        if self.file.sentences:
            return (join_lines(batch, line_limit) for batch in batched(sentences_of(self._prose()), 4096))
        if self.is_plain_file:
            chunks = self.file.chunks(line_limit)
        else:
            limit = max(line_limit, limits.RECORD_BYTES) if self.records else line_limit
            chunks = (join_lines([item.removesuffix("\n") for item in batch], limit) for batch in self.items(limit))
        return (clean for _, clean in unmarked(self.file, chunks))

    def item_chunks(self, line_limit: int) -> Iterator[bytes]:
        """The same, but a string from Python stays one line."""
        if self.strings is None:
            return self.chunks(line_limit)
        return replace(self, strings=(list(map(one_line, batch)) for batch in self.strings)).chunks(line_limit)

    def _prose(self) -> Iterator[str]:
        """A record ends a paragraph, but a sentence may run on from one subtitle to the next."""
        ends_paragraph = self.records and self.file.kind not in ("srt", "vtt")
        for item in itertools.chain.from_iterable(self.items(limits.STREAM_LINE_BYTES)):
            yield from item.removesuffix("\n").split("\n")
            if ends_paragraph:
                yield ""


def unmarked(file: TextFile, chunks: Iterable[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """Each chunk, and the same without `<s>` and `</s>` around its lines, if the text's first line has them."""
    first, chunks = peek(chunks, b"")
    is_marked = file.format != PLAIN and bool(_MARKED.match(first.lstrip()))
    for chunk in chunks:
        yield chunk, _MARKED.sub(rb"\1", chunk) if is_marked else chunk


def text_with(text: Text, **options: Any) -> Text:
    """The same text, read with these options of `TextFile` wherever it sets none of its own."""
    if isinstance(text, os.PathLike) or (isinstance(text, str) and os.path.exists(text)):
        text = TextFile(text)
    if isinstance(text, TextFile):
        return with_defaults(text, **options)
    if isinstance(text, Described):
        return replace(text, options=with_defaults(text.options, **options))
    return Described(listed_if_paths(text), with_defaults(_IN_PYTHON, **options))


def listed_if_paths(items: Any) -> Any:
    """An iterator of paths, such as `Path.glob` gives, as a list, so that it can be named and checked."""
    if not isinstance(items, Iterator) or hasattr(items, "read"):
        return items
    first, items = peek(items, None)
    return list(items) if isinstance(first, os.PathLike | TextFile) else items


def name_of(text: Text) -> str:
    """What to call the text in a message."""
    if isinstance(text, Described):
        return name_of(text.items)
    if isinstance(text, TextFile | os.PathLike) or (isinstance(text, str) and "\n" not in text):
        return str(text)
    if isinstance(text, list | tuple) and text and isinstance(text[0], TextFile | os.PathLike):
        return ", ".join(map(str, text[:5])) + (f" and {len(text) - 5:,} more" if text[5:] else "")
    return str(_IN_PYTHON)


def parts_of(text: Text) -> Iterator[Part]:
    items, options = (text.items, text.options) if isinstance(text, Described) else (text, _IN_PYTHON)
    if isinstance(items, str):
        if "\n" in items:
            yield Part(options, strings=batched(items.removesuffix("\n").split("\n"), 4096))
            return
        if not os.path.exists(items):
            raise NextwordError(f"There is no file {items[:80]!r}. Give a path, or a list of lines.")
        items = Path(items)
    if isinstance(items, os.PathLike | TextFile):
        items = [items]
    for kind, run in itertools.groupby(rows_of(items), _kind_of):
        if kind is str:
            first, strings = peek(batched(run, 4096), [])
            _refuse_file_names(first)
            yield Part(options, strings=strings)
        elif kind is dict:
            yield Part(options, records=records_of(options, run))
        else:
            yield from (_part(file) for item in run for file in _described(item, options).parts())


def _kind_of(item: object) -> type:
    if isinstance(item, str):
        return str
    return dict if isinstance(item, Mapping) else Path


def _described(item: object, options: TextFile) -> TextFile:
    if isinstance(item, os.PathLike):
        return replace(options, path=item)
    if isinstance(item, TextFile):
        return with_defaults(item, **vars(options))
    raise NextwordError(f"Expected a line of text or a path, not {type(item).__name__}.")


def _part(file: TextFile) -> Part:
    if holds_records(file) or (file.field and not is_plain_beside_records(file)):
        return Part(file, records=read_records(file, "jsonl" if wanted_names(file.field) else "tsv"))
    return Part(file)


def _refuse_file_names(strings: list[str]) -> None:
    """A string in a list is always a line. Where every one names a file, the files were surely meant."""
    if all(_FILE_NAME.fullmatch(each) or (each.strip("./\\") and os.path.exists(each)) for each in strings):
        raise NextwordError(
            f"Strings in a list are lines of text, but these name files, such as {strings[0]!r}. To read the files, "
            "give each as a pathlib.Path. To use the names as text, end each with a line break."
        )


def read_chunks(text: Text, line_limit: int = limits.LINE_BYTES) -> Iterator[bytes]:
    """Any `Text` as chunks of whole lines: valid UTF-8, each line ending in LF."""
    for part in parts_of(text):
        yield from part.chunks(line_limit)


def read_lines(text: Text, line_limit: int = limits.LINE_BYTES) -> Iterator[str]:
    for chunk in read_chunks(text, line_limit):
        yield from split_lines(chunk)


def read_items(text: Text, line_limit: int = limits.LINE_BYTES) -> Iterator[str]:
    """One line for each line, string or record, whatever line breaks it holds. An unusable record is a blank line."""
    for part in parts_of(text):
        if not part.records:
            yield from itertools.chain.from_iterable(map(split_lines, part.item_chunks(line_limit)))
            continue
        for chosen in part.chosen(blank=("",)):
            texts = {record.number: text for record, (text,) in zip(chosen.records, chosen.texts)}
            yield from (one_line(texts.get(number, "")) for number in sorted([*texts, *chosen.skipped]))
