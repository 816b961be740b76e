"""How nextword speaks up: one exception for a user's mistake, and one logger for notices."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger("nextword")


class NextwordError(ValueError):
    """Bad input, a bad option or a damaged model. The message names the cause."""


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around the imports of an optional part."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise NextwordError(
            f'{error.name} is missing. To install it, in a clone of nextword: pip install ".[{extra}]"'
        ) from None
