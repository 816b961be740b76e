"""Results as lines of output."""

import json
from collections.abc import Iterable
from typing import Any

_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}  # For some readers, these end a line.


def as_bytes(lines: Iterable[str]) -> bytes:
    return "".join([line + "\n" for line in lines]).encode(errors="backslashreplace")


def as_json(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False, allow_nan=False)
    return text if text.isascii() else text.translate(_LINE_BREAKS)
