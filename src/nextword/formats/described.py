"""A file of text or of pairs, as the options for reading describe it."""

from pathlib import Path

from nextword.errors import NextwordError
from nextword.formats.files import TextFile
from nextword.formats.pairs import Table
from nextword.options import Reading


def text_file(path: Path, reading: Reading) -> TextFile:
    if reading.columns:
        raise NextwordError("--columns is for a table of pairs. To take a text from one column, give --field.")
    return TextFile(path, **reading.given)


def table_file(path: Path, reading: Reading) -> Table:
    if reading.field or reading.sentences:
        raise NextwordError("--field and --sentences are for text. To choose a table's pairs, give --columns.")
    return Table(path, **reading.given)
