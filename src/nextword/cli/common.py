"""The arguments that several commands take."""

from pathlib import Path
from typing import Annotated, Any

import typer

from nextword.errors import NextwordError
from nextword.formats.described import table_file, text_file
from nextword.formats.files import TextFile
from nextword.formats.pairs import Aligned, Table
from nextword.options import Reading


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
Encoding = Annotated[str, input_option(Reading.declarations()["encoding"].help)]
Inputs = Annotated[
    list[Path] | None, typer.Argument(metavar="[FILE]...", help="Files or folders of lines. Default: standard input.")
]
Ensemble = Annotated[list[Path] | None, typer.Option(metavar="MODEL", help="Average with this model. Can be repeated.")]
Lm = Annotated[Path | None, typer.Option(metavar="MODEL", help="Add this language model's log-probabilities.")]
LmWeight = Annotated[float, typer.Option(help="Their weight.")]
Glossary = Annotated[Path | None, typer.Option(metavar="TABLE", help="Source phrases, and what each must become.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what is there.")]


class Reader(Reading):
    """Turns the input arguments into what the Python API reads: a list of files, or pairs."""

    def files(self, *paths: Path) -> list[TextFile]:
        return [text_file(path, self) for path in paths]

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
        return table_file(table, self) if table else None
