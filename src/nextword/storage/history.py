"""The learning curve, as the CSV file in a model folder: a row for each validation."""

import csv
import io
import json
from collections.abc import Mapping
from typing import Any

_FILE, _FORMAT_1_FILE = "history.csv", "history.json"


def pack_history(history: list[dict[str, Any]]) -> dict[str, bytes]:
    columns = list(dict.fromkeys(name for point in history for name in point))
    writer = csv.DictWriter(text := io.StringIO(), columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows(history)
    return {_FILE: text.getvalue().encode()}


def read_history(files: Mapping[str, Any]) -> list[dict[str, Any]]:
    if _FORMAT_1_FILE in files:
        return list(json.loads(bytes(files[_FORMAT_1_FILE])))
    rows = csv.DictReader(bytes(files.get(_FILE, b"")).decode().splitlines())
    return [{name: json.loads(value) for name, value in row.items() if value} for row in rows]
