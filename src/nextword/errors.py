"""How nextword speaks up: one exception for a user's mistake, and one logger for notices."""

import logging

log = logging.getLogger("nextword")


class NextwordError(ValueError):
    """Bad input, a bad option or a damaged model. The message names the cause."""


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
