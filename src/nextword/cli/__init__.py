"""The command line: a thin layer on the Python API."""

import io
import logging
import sys
from typing import Annotated

import typer

from nextword import __version__
from nextword.cli import building, comparing, decoding, measuring, serving
from nextword.cli.groups import Command, with_flags
from nextword.errors import NextwordError, log

COMMANDS: dict[str, Command] = {
    "demo": building.demo,
    "train": building.train,
    "predict": decoding.predict,
    "generate": decoding.generate,
    "translate": decoding.translate,
    "score": measuring.score,
    "eval": measuring.evaluate,
    "compare": comparing.compare,
    "mix": building.mix,
    "prune": building.prune,
    "export": building.export,
    "info": measuring.info,
    "serve": serving.serve,
}


def _app(arguments: list[str]) -> typer.Typer:
    """Only the command that is called gets its flags, as making them all would take longer than many commands do."""
    app = typer.Typer(
        help="Train language models and translators on your own text, and use them.",
        callback=_before_any_command,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    called = next((argument for argument in arguments if not argument.startswith("-")), None)
    for name, command in COMMANDS.items():
        app.command(name, help=command.__doc__)(with_flags(command) if name == called else lambda: None)
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"nextword {__version__}")
        raise typer.Exit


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
        _app(sys.argv[1:] if arguments is None else arguments)(arguments, prog_name="nextword")
    except NextwordError as error:
        sys.exit(f"nextword: {error.with_flags}")
    except OSError as error:
        sys.exit(f"nextword: {error.strerror or error}{f': {error.filename}' if error.filename else ''}.")
    except MemoryError:
        sys.exit("nextword: There is not enough memory.")
    finally:
        log.removeHandler(notices)
