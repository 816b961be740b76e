"""The command that compares models."""

import json as json_module
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

import nextword
from nextword.cli import common as c
from nextword.cli.printing import emit
from nextword.errors import NextwordError, log
from nextword.options import TrainOptions
from nextword.tasks.lines_out import as_json


def compare(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FOLDER", help="For the models and the report.")],
    text: c.Texts = None,
    arch: Annotated[list[str] | None, typer.Option(help="A family to train. Can be repeated. Default: all.")] = None,
    vary: Annotated[list[str] | None, typer.Option(help="Train with each value, as in order=2,3,5.")] = None,
    model: Annotated[list[Path] | None, typer.Option(help="A trained model to measure. Can be repeated.")] = None,
    source: c.Source = None,
    target: c.Target = None,
    pairs: c.PairsFile = None,
    valid: c.Valid = None,
    valid_source: c.ValidSource = None,
    valid_target: c.ValidTarget = None,
    test: Annotated[
        Path | None, c.input_option("The text, or table, to measure on. Default: --valid, or a held-out part.")
    ] = None,
    test_source: Annotated[Path | None, c.input_option("Sources to measure on.")] = None,
    test_target: c.ValidTarget = None,
    overwrite: c.Overwrite = False,
    json: c.Json = False,
    *,
    reader: c.Reader,
    options: TrainOptions,
) -> None:
    """Train families on one footing, or take trained models, and report on them side by side."""
    data = reader.main(text, source, target, pairs)
    held = (
        reader.extra("valid", data, valid, valid_source, valid_target),
        reader.extra("test", data, test, test_source, test_target),
    )
    given: dict[str, Any] = {"text" if text else "pairs": data, "valid": held[0], "test": held[1]}
    given |= {"archs": arch or (), "vary": dict(map(_varied, vary or ())), "models": model or ()}
    comparison = nextword.compare(output, overwrite=overwrite, **given, **options.given)
    emit([as_json(comparison.to_json()) if json else str(comparison)])
    log.info(f"The report is {output / 'report.html'}.")


def _varied(argument: str) -> tuple[str, list[Any]]:
    name, _, values = argument.partition("=")
    if not values:
        raise NextwordError(f"--vary takes an option and its values, as in order=2,3,5, not {argument!r}.")

    def parsed(value: str) -> Any:
        with suppress(ValueError):
            return json_module.loads(value.lower())
        return value

    return name.strip("- ").replace("-", "_"), [parsed(value.strip()) for value in values.split(",")]
