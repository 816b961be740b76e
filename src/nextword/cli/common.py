"""The arguments that several commands take."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from nextword.errors import NextwordError
from nextword.formats.files import TextFile
from nextword.formats.pairs import Aligned, Table
from nextword.options import Options, option

_ENCODING = "The input files' encoding."


def input_option(help: str, *names: str) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="Input")


ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="A model folder, or an ARPA file.")]
Texts = Annotated[
    list[Path] | None, typer.Argument(metavar="[TEXT]...", help="Files of text or records, or folders of them.")
]
Source = Annotated[Path | None, input_option("Source sentences, one on each line.")]
Target = Annotated[Path | None, input_option("Their translations, line for line.")]
PairsFile = Annotated[
    Path | None, input_option("Pairs: a table, JSON Lines, Parquet, TMX, XLIFF, PO or a lexicon.", "--pairs")
]
Valid = Annotated[Path | None, input_option("Validation text, or table. Default: a held-out part.")]
ValidSource = Annotated[Path | None, input_option("Validation sources.")]
ValidTarget = Annotated[Path | None, input_option("Their translations.")]
Encoding = Annotated[str, input_option(_ENCODING)]
Inputs = Annotated[
    list[Path] | None, typer.Argument(metavar="[FILE]...", help="Files or folders of lines. Default: standard input.")
]
Ensemble = Annotated[list[Path] | None, typer.Option(metavar="MODEL", help="Average with this model. Can be repeated.")]
Lm = Annotated[Path | None, typer.Option(metavar="MODEL", help="Add this language model's log-probabilities.")]
LmWeight = Annotated[float, typer.Option(help="Their weight.")]
Glossary = Annotated[Path | None, typer.Option(metavar="TABLE", help="Source phrases, and what each must become.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what is there.")]


_input = partial(option, panel="Input")


@dataclass(frozen=True)
class Reader(Options):
    """Turns the input arguments into what the Python API reads: a list of files, or pairs."""

    encoding: str = _input("utf-8", _ENCODING)
    format: str | None = _input(None, "The files' format, such as jsonl, csv or txt. Default: what their names say.")
    field: str | None = _input(None, "The column or key that holds the text. Default: text, or the only one of text.")
    sentences: bool = _input(False, "Join wrapped lines, and make each sentence one sample.")
    columns: str | None = _input(None, "The source's and target's columns, as in 1,2 or de,en. 1+3,2 joins two.")
    header: bool | None = _input(None, "Whether a table's first row names its columns.")
    delimiter: str | None = _input(None, "The character between a table's columns.")
    skip_rows: int = _input(0, "Lines above a table, such as a title.", 0)
    quoted: bool | None = _input(None, "Whether quotation marks enclose a table's fields.")

    def files(self, *paths: Path) -> list[TextFile]:
        if self.columns:
            raise NextwordError("--columns is for --pairs. To take a text from one column, give --field.")
        return [TextFile(path, **self.given) for path in paths]

    def table(self, path: Path) -> Table:
        if self.field or self.sentences:
            raise NextwordError("--field and --sentences are for text. To choose a table's pairs, give --columns.")
        return Table(path, **self.given)

    def main(self, text: list[Path] | None, source: Path | None, target: Path | None, pairs: Path | None) -> Any:
        if sum(map(bool, (text, source or target, pairs))) != 1:
            raise NextwordError("Give one of: text files; --source with --target; or --pairs.")
        return self.files(*text) if text else self._pairs("--", pairs, source, target)

    def extra(self, name: str, main: Any, path: Path | None, source: Path | None, target: Path | None) -> Any:
        """Validation or test data of the same kind as `main`, or None."""
        if (source or target) and (path or isinstance(main, list)):
            raise NextwordError(f"--{name}-source and --{name}-target are for a translator that has no --{name}.")
        return path and self.files(path) if isinstance(main, list) else self._pairs(f"--{name}-", path, source, target)

    def _pairs(
        self, prefix: str, table: Path | None, source: Path | None, target: Path | None
    ) -> Table | Aligned | None:
        if bool(source) != bool(target):
            raise NextwordError(f"{prefix}source and {prefix}target go together.")
        if source and target:
            return Aligned(*self.files(source, target))
        return self.table(table) if table else None
