"""How nextword speaks up: one exception for a user's mistake, and one logger for notices."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_silenced = ContextVar("silenced", default=False)


class _Notices(logging.LoggerAdapter[logging.Logger]):
    """Passes notices to a logger, unless they come from work that is `without_notices`."""

    def isEnabledFor(self, level: int) -> bool:
        return not _silenced.get() and super().isEnabledFor(level)

    @property
    def level(self) -> int:
        return self.logger.level

    def addHandler(self, handler: logging.Handler) -> None:
        self.logger.addHandler(handler)

    def removeHandler(self, handler: logging.Handler) -> None:
        self.logger.removeHandler(handler)


log = _Notices(logging.getLogger("nextword"))


@contextmanager
def without_notices() -> Iterator[None]:
    """Silences the work inside, and that of any thread which is given its context. Other work is still heard."""
    token = _silenced.set(True)
    try:
        yield
    finally:
        _silenced.reset(token)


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
