"""What the commands share: options drawn from the dataclasses, input arguments, and output."""

import inspect
import json
import os
import sys
import typing
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, fields
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from nextword.errors import NextwordError
from nextword.formats.lines import TextFile
from nextword.formats.pairs import Aligned, Table
from nextword.options import Hardware, Options, flag, option, value_type

Command = Callable[..., None]
_ENCODING = "The input files' encoding."


def input_option(help: str, *names: str) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="Input")


ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="A model folder, or an ARPA file.")]
Texts = Annotated[
    list[Path] | None, typer.Argument(metavar="[TEXT]...", help="Text files, plain or gzipped, or folders of them.")
]
Source = Annotated[Path | None, input_option("Source sentences, one on each line.")]
Target = Annotated[Path | None, input_option("Their translations, line for line.")]
PairsFile = Annotated[Path | None, input_option("A table of pairs: TSV, or CSV if its name ends in .csv.", "--pairs")]
Valid = Annotated[Path | None, input_option("Validation text, or table. Default: a held-out part.")]
ValidSource = Annotated[Path | None, input_option("Validation sources.")]
ValidTarget = Annotated[Path | None, input_option("Their translations.")]
Encoding = Annotated[str, input_option(_ENCODING)]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what is there.")]


def with_options(*groups: type[Options], without: Iterable[str] = ()) -> Callable[[Command], Command]:
    """Gives a command the groups' options. It gets those that the user set as `**options`."""

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        parameters = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
        defaults = {}
        for each in (each for group in groups for each in fields(group) if each.name not in without):
            kind, default = value_type(each.type), each.default
            if typing.get_origin(kind) is tuple:
                kind, default = list[str], None
            names = [] if kind is bool and default is not False else [flag(each.name)]  # With none, also --no-NAME.
            names += [each.metadata["short"]] if "short" in each.metadata else []
            info = typer.Option(*names, help=each.metadata["help"], rich_help_panel=each.metadata.get("panel"))
            annotation = Annotated[kind | None if default is None else kind, info]  # type: ignore[valid-type]
            parameters.append(
                inspect.Parameter(each.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
            )
            defaults[each.name] = default

        def wrapper(**values: Any) -> None:
            command(
                **{name: value for name, value in values.items() if name not in defaults or value != defaults[name]}
            )

        wrapper.__name__, wrapper.__doc__ = command.__name__, command.__doc__
        wrapper.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {each.name: each.annotation for each in parameters}
        return wrapper

    return decorate


def open_model(path: Path, options: dict[str, Any], task: str | None = None) -> Any:
    """Loads a model with the hardware options, which it takes out of `options`."""
    from nextword.models.loading import load

    model = load(path, **asdict(Hardware.take(options)))
    if task and model.settings["task"] != task:
        raise NextwordError(f"{path} is a {model.settings['task']}, and this needs a {task}.")
    return model


_input = partial(option, panel="Input")


@dataclass(frozen=True)
class Reader(Options):
    """Turns the input arguments into what the Python API reads: a list of files, or pairs."""

    encoding: str = _input("utf-8", _ENCODING)
    columns: str | None = _input(None, "The table's source and target columns. Default: 1,2. 1+3,2 joins two.")
    header: bool | None = _input(None, "Whether the table's first row names its columns.")
    delimiter: str | None = _input(None, "The character between the table's columns.")
    skip_rows: int = _input(0, "Lines above the table, such as a title.", 0)
    quoted: bool | None = _input(None, "Whether quotation marks enclose fields. Default: in CSV alone.")

    def files(self, *paths: Path) -> list[TextFile]:
        return [TextFile(path, self.encoding) for path in paths]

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
        return Table(table, **asdict(self)) if table else None


def argument_text(text: str) -> str:
    """Arguments are UTF-8, whatever the locale."""
    return os.fsencode(text).decode(errors="replace")


def as_bytes(lines: Iterable[str]) -> bytes:
    return "".join([line + "\n" for line in lines]).encode(errors="backslashreplace")


def emit_bytes(parts: Iterable[bytes]) -> None:
    """Prints each part as soon as it comes."""
    for part in parts:
        sys.stdout.buffer.write(part)
        sys.stdout.buffer.flush()


def emit(lines: Iterable[str]) -> None:
    emit_bytes([as_bytes(lines)])


def as_json(value: Any) -> str:
    """One line for any reader: these three characters end a line for some."""
    text = json.dumps(value, ensure_ascii=False, allow_nan=False)
    return text if text.isascii() else text.translate({code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)})


def show(figures: dict[str, Any], json_wanted: bool) -> None:
    """Prints figures as one JSON object, or as a name and a value on each line."""
    if json_wanted:
        return emit([as_json(figures)])
    width = max(map(len, figures))
    emit(f"{name.replace('_', ' '):{width}}  {_readable(value)}" for name, value in figures.items())


def _readable(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {_readable(each)}" for name, each in value.items() if not isinstance(each, dict))
    if isinstance(value, list):
        return "; ".join(map(_readable, value))
    if isinstance(value, bool) or value is None:
        return {True: "yes", False: "no", None: "n/a"}[value]
    if isinstance(value, float):
        return f"{value:,.2f}" if abs(value) >= 10 else f"{value:.4g}"
    return f"{value:,}" if isinstance(value, int) else str(value)
