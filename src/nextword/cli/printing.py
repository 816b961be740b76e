"""Results on standard output."""

import sys
from collections.abc import Iterable
from typing import Any

from nextword.tasks.lines_out import as_bytes, as_json


def emit_bytes(parts: Iterable[bytes]) -> None:
    """Prints each part as soon as it comes."""
    for part in parts:
        sys.stdout.buffer.write(part)
        sys.stdout.buffer.flush()


def emit(lines: Iterable[str]) -> None:
    emit_bytes([as_bytes(lines)])


def show(figures: dict[str, Any], json_wanted: bool) -> None:
    """Prints figures as one JSON object, or as a name and a value on each line."""
    if json_wanted:
        return emit_json(figures)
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


def emit_json(value: Any) -> None:
    emit([as_json(value)])
