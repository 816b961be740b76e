"""The learning curve, as the CSV file in a model folder: a row for each validation."""

import csv
import io
import json
from collections.abc import Mapping
from typing import Any

from nextword.storage.manifest import Point

_FILE = "history.csv"


def pack_history(history: list[Point]) -> dict[str, bytes]:
    columns = list(dict.fromkeys(name for point in history for name in point))
    writer = csv.DictWriter(text := io.StringIO(), columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows(history)
    return {_FILE: text.getvalue().encode()}


def read_history(files: Mapping[str, Any]) -> list[Point]:
    rows = csv.DictReader(bytes(files.get(_FILE, b"")).decode().splitlines())
    return [{name: json.loads(value) for name, value in row.items() if value} for row in rows]
