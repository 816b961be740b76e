"""Brings a model of an older format up to the present one, in memory, as it is loaded."""

import json
from typing import Any

from nextword import limits
from nextword.storage.history import pack_history


def migrate(entries: dict[str, Any], files: dict[str, Any], prefix: str = "") -> None:
    """Changes the entries of a manifest of format 1 or 2, and its model's files, in place.

    The two are not told apart, as a mix of format 2 can hold a part of format 1. A part's files begin with `prefix`.
    """
    if f"{prefix}history.json" in files:
        history = json.loads(bytes(files.pop(f"{prefix}history.json")))
        files |= {prefix + name: data for name, data in pack_history(history).items()}
    if "longest_line" in entries:  # A count model of very long lines could record more than the limit.
        entries["longest_line"] = min(entries["longest_line"], limits.OUTPUT_TOKENS)
    if "net" in entries:
        _migrate_net(entries)
    for number, part in enumerate(entries.get("mix", {}).get("parts", ()), 1):
        migrate(part, files, f"{prefix}part{number}-")


def _migrate_net(entries: dict[str, Any]) -> None:
    training = entries["training"]
    training.setdefault("device", "cpu")
    training["plan"] = {"decay": 0.1, "plateau": 0.3, "cache": 0} | training["plan"]
    if "checkpoint" in entries:
        entries["checkpoint"] |= {"options": entries.pop("options"), "data": entries.pop("data")}
