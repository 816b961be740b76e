"""A glossary: source phrases, and what each must become."""

import itertools
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from nextword.errors import NextwordError, log
from nextword.formats.chunks import one_line
from nextword.formats.files import TextFile
from nextword.formats.readers import read_records
from nextword.text.spaces import SPACE, nfc


def read_glossary(path: Path, encoding: str = "utf-8") -> dict[str, str]:
    """`encoding` is that of the text to translate, and a glossary is often saved apart from it, in UTF-8."""
    if encoding != "utf-8" and os.path.isfile(path):
        with suppress(NextwordError):
            return _entries(path, "utf-8")
    return _entries(path, encoding)


def _entries(path: Path, encoding: str) -> dict[str, str]:
    glossary: dict[str, str] = {}
    notices = []
    for where, cells in _rows(TextFile(path, encoding, field="1,2", header=False)):
        if len(cells) == 1 and len(parts := _split_at_spaces(cells[0])) == 2:
            notices.append(f"{where} has spaces for its tab, and is read as {parts[0]!r} and {parts[1]!r}.")
            cells = parts
        if len(cells) < 2 or not all(cells[:2]):
            raise NextwordError(
                f"{where} is not a phrase and its translation: {' '.join(cells)[:80]!r}. "
                "Put a tab between the two, or a comma in a file named .csv."
            )
        phrase, translation = cells[:2]
        if glossary.get(phrase, translation) != translation:
            notices.append(f"{where} gives {phrase!r} again. It becomes {translation!r}, not {glossary[phrase]!r}.")
        glossary[phrase] = translation
    for notice in notices:
        log.warning(notice)
    return glossary


def _rows(glossary: TextFile) -> Iterator[tuple[str, list[str]]]:
    """Where each row or unit of translation stands, and its cells."""
    for source in map(read_records, glossary.parts()):
        for record in itertools.chain.from_iterable(source.batches):
            if not source.is_table and not isinstance(record.fields.get("translation"), Mapping):
                raise NextwordError(f"{source.where(record)} is not a row of a table. Save the glossary as TSV.")
            fields = record.fields if source.is_table else record.fields["translation"]
            cells = [nfc(one_line(str(cell or ""))).strip(SPACE) for cell in fields.values()]
            if record.raw and record.raw == fields.get("1"):  # The row holds no delimiter.
                cells = cells[:1]
            if any(cells):
                yield source.where(record), cells


def _split_at_spaces(row: str) -> list[str]:
    """A row with spaces for its tab is clear if it has two words, or one wider gap."""
    for parts in (row.split(), [part.strip() for part in row.split("  ") if part]):
        if len(parts) == 2:
            return parts
    return [row]
