"""Frozen dataclasses to JSON and back. Their annotations are the rules that each entry must meet."""

import math
import types
from dataclasses import MISSING, fields, is_dataclass
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, Union, get_args, get_origin

Record = TypeVar("Record")


class Between(NamedTuple):
    """In `Annotated`, the range of a number."""

    low: float
    high: float = math.inf


class Misstated(Exception):
    """An entry is missing, or breaks its rule. The arguments are the keys that lead to it."""


def to_json(value: Any) -> Any:
    """An optional entry is left out where it is None."""
    if is_dataclass(value):
        entries = ((each, getattr(value, each.name)) for each in fields(value))
        return {each.name: to_json(item) for each, item in entries if item is not None or each.default is not None}
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    return value


def from_json(kind: type[Record], value: Any) -> Record:
    if not isinstance(value, dict):
        raise Misstated
    entries = {}
    for each in fields(kind):  # type: ignore[arg-type]
        try:
            if each.name in value:
                entries[each.name] = _read(each.type, value[each.name])
            elif each.default is MISSING and each.default_factory is MISSING:
                raise Misstated
        except Misstated as error:
            raise Misstated(each.name, *error.args) from None
    return kind(**entries)


def _read(kind: Any, value: Any) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if is_dataclass(kind):
        return from_json(kind, value)  # type: ignore[arg-type]
    if origin in (Union, types.UnionType):
        return _read_any_of(arguments, value)
    if origin is Annotated:
        number, bounds = _read(arguments[0], value), arguments[1]
        if bounds.low <= number <= bounds.high:
            return number
    elif origin is Literal:
        if value in arguments:
            return value
    elif origin in (list, tuple):
        if isinstance(value, list):
            return origin(_read(arguments[0], item) for item in value)
    elif origin is dict:
        if isinstance(value, dict):
            return {key: _read(arguments[1], item) for key, item in value.items()}
    elif kind is Any or type(value) is kind or (kind is float and type(value) is int):
        return value
    raise Misstated


def _read_any_of(kinds: tuple[Any, ...], value: Any) -> Any:
    """The first kind that fits. If none does, the complaint is the one that got furthest."""
    errors = []
    for kind in kinds:
        try:
            return _read(kind, value)
        except Misstated as error:
            errors.append(error)
    raise max(errors, key=lambda error: len(error.args))
