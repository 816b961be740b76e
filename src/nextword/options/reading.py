"""How input files are read."""

from dataclasses import dataclass
from functools import partial

from nextword.options.base import Options, option

_input = partial(option, panel="Input")


@dataclass(frozen=True)
class Reading(Options):
    encoding: str = _input("utf-8", "The input files' encoding.")
    format: str | None = _input(None, "The files' format, such as jsonl, csv or txt. Default: what their names say.")
    field: str | None = _input(None, "The column or key that holds the text. Default: text, or the only one of text.")
    sentences: bool = _input(False, "Join wrapped lines, and make each sentence one sample.")
    columns: str | None = _input(None, "The source's and target's columns, as in 1,2 or de,en. 1+3,2 joins two.")
    header: bool | None = _input(None, "Whether a table's first row names its columns.")
    delimiter: str | None = _input(None, "The character between a table's columns.")
    skip_rows: int = _input(0, "Lines above a table, such as a title.", 0)
    quoted: bool | None = _input(None, "Whether quotation marks enclose a table's fields.")
