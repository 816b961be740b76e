"""How an option is declared, and how its value is checked."""

import difflib
import os
import re
import typing
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cache
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from nextword.errors import NextwordError

# For each type of option: the values that it accepts, and what a message calls them.
_ACCEPTED: dict[type, tuple[Any, str]] = {
    int: (Integral, "a whole number"),
    float: (Real, "a number"),
    bool: (bool, "True or False"),
    str: (str, "text"),
    Path: ((str, os.PathLike), "a path"),
}


class Declaration(NamedTuple):
    default: Any
    help: str
    low: float | None = None
    high: float | None = None
    above: float | None = None  # A lower bound that is itself too low.
    short: str | None = None  # A flag of one letter.
    panel: str | None = None  # Its heading in `--help`.
    kind: Any = None  # The type annotation.


def option(default: Any, help: str, low: float | None = None, high: float | None = None, **more: Any) -> Any:
    """Declares a field of an `Options` group. The arguments are those of `Declaration`."""
    return field(default=default, metadata={"declaration": Declaration(default, help, low, high, **more)})


def flag(name: str) -> str:
    return ("--" if len(name) > 1 else "-") + name.removesuffix("_model").replace("_", "-")


def value_type(annotation: Any) -> Any:
    """`int` from `int | None`; other annotations as they are."""
    parts = typing.get_args(annotation)
    return parts[0] if type(None) in parts else annotation


@dataclass(frozen=True)
class Options:
    """A group of options. Made by `of`, it checks their values and remembers which ones were given."""

    given: Mapping[str, Any] = field(default_factory=dict, kw_only=True, compare=False, repr=False)

    @classmethod
    @cache
    def declarations(cls) -> dict[str, Declaration]:
        declared = (each for each in fields(cls) if "declaration" in each.metadata)
        return {each.name: each.metadata["declaration"]._replace(kind=each.type) for each in declared}

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """A value of None counts as not given."""
        declarations = cls.declarations()
        for name in values.keys() - declarations:
            nearest = difflib.get_close_matches(name, declarations, 1)
            raise NextwordError(f"There is no option {name}." + (f" Did you mean {nearest[0]}?" if nearest else ""))
        given = {name: _checked(name, value, declarations[name]) for name, value in values.items() if value is not None}
        return cls(**{name: value for name, value in given.items() if name in cls.__dataclass_fields__}, given=given)

    def updated(self, **values: Any) -> Self:
        """The same options, as if these had been given too."""
        return self.of({**self.given, **values})

    def changed(self) -> list[str]:
        """The names of the given options whose values are not the defaults."""
        declarations = self.declarations()
        return [name for name, value in self.given.items() if value != declarations[name].default]


def _checked(name: str, value: Any, declaration: Declaration) -> Any:
    kind = value_type(declaration.kind)
    if typing.get_origin(kind) is not tuple:
        return _checked_item(name, value, kind, declaration)
    item_kind = kind.__args__[0]
    items = [value] if isinstance(value, str | Real) else value
    if item_kind is int:  # The command line gives "0,0,1".
        items = [int(item) if item.isdecimal() else item for item in re.findall(r"[^, ]+", ",".join(map(str, items)))]
    return tuple(_checked_item(name, item, item_kind, declaration) for item in items)


def _checked_item(name: str, value: Any, kind: Any, declaration: Declaration) -> Any:
    def refuse(wanted: str) -> NextwordError:
        return NextwordError(f"{flag(name)} must be {wanted}, not {value!r}.")

    if typing.get_origin(kind) is Literal:
        if value not in kind.__args__:
            raise refuse("one of " + ", ".join(kind.__args__))
        return value
    accepted, wanted = _ACCEPTED[kind]
    if not isinstance(value, accepted):
        raise refuse(wanted)
    if declaration.above is not None and not value > declaration.above:
        raise refuse(f"more than {declaration.above:,}")
    if declaration.low is not None and not value >= declaration.low:
        raise refuse(f"at least {declaration.low:,}")
    if declaration.high is not None and not value <= declaration.high:
        raise refuse(f"at most {declaration.high:,}")
    return kind(value)


def check_count(name: str, value: Any, most: int) -> int:
    return int(_checked_item(name, value, int, Declaration(None, "", 1, most)))
