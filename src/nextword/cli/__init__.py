"""The command line: a thin layer on the Python API."""

import io
import logging
import sys
from typing import Annotated

import typer

from nextword import __version__
from nextword.cli import building, comparing, decoding, measuring, serving
from nextword.errors import NextwordError, log

app = typer.Typer(
    help="Train language models and translators on your own text, and use them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    building.demo,
    building.train,
    decoding.predict,
    decoding.generate,
    decoding.translate,
    measuring.score,
    measuring.evaluate,
    comparing.compare,
    building.mix,
    building.prune,
    building.export,
    measuring.info,
    serving.serve,
):
    app.command({"evaluate": "eval"}.get(command.__name__))(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"nextword {__version__}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Show warnings, but no progress.")] = False,
) -> None:
    log.setLevel(logging.WARNING if quiet else logging.INFO)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr, flush=True)  # Looked up anew: a progress bar replaces it.


def main(arguments: list[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    log.addHandler(notices := _Notices())
    try:
        app(arguments, prog_name="nextword")
    except (NextwordError, OSError, MemoryError) as error:
        if isinstance(error, OSError):
            cause = f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}."
        else:
            cause = "There is not enough memory." if isinstance(error, MemoryError) else str(error)
        sys.exit(f"nextword: {cause}")
    finally:
        log.removeHandler(notices)
