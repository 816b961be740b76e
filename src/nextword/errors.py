"""How nextword speaks up: one exception for a user's mistake, and one logger for notices."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# Quoted text is the user's own, and stays as it is. A flag's value is a number, quoted, or one of a few words.
_VALUE = r"\d+(?:[,+]\d+)*|'[^']*'|(?:char|word|subword|ngram|cuda|mps|cpu|utf-[\w-]+)\b"
_FLAG = re.compile(
    rf"""(?<!\w)'[^']*'|"[^"]*"|(?<![^ (])(?:--|-(?=n\b))(?P<flag>[a-z][a-z0-9-]*)(?: (?P<value>{_VALUE}))?"""
)
_RENAMED = {"from": "from_model", "weight": "weights"}
_SWITCHES = {"overwrite", "resume", "stream", "header", "quoted", "textbook", "exact", "trace", "sentences", "feedback"}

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
    """Bad input, a bad option or a damaged model. The message names the cause.

    A message is written with the command line's flags. As a string it has Python's keyword arguments in their place.
    """

    @property
    def with_flags(self) -> str:
        return super().__str__()

    def __str__(self) -> str:
        return _FLAG.sub(_as_keyword, self.with_flags)


def _as_keyword(found: re.Match[str]) -> str:
    """`--top-k` is `top_k`, `--no-header` is `header=False`, and `--tokens char` is `tokens="char"`."""
    if not (flag := found["flag"]):
        return found[0]
    name = _RENAMED.get(flag, flag).replace("-", "_")
    if value := found["value"]:
        return f"{name}={value}" if value.isdecimal() or value[0] == "'" else f'{name}="{value}"'
    if name.removeprefix("no_") in _SWITCHES:
        return f"{name.removeprefix('no_')}={not name.startswith('no_')}"
    return f"`{name}`"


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
