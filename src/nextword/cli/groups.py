"""Commands that take whole groups of options. A parameter annotated with a group stands for a flag of each option."""

import inspect
import os
import typing
from collections.abc import Callable
from typing import Annotated, Any

import typer

from nextword.options import Options, flag, value_type
from nextword.options.base import Declaration

Command = Callable[..., None]


def with_flags(command: Command) -> Command:
    """The command as Typer takes it. An option that the command has a parameter of its own for gets no second flag."""
    parameters = inspect.signature(command).parameters
    groups = {name: each.annotation for name, each in parameters.items() if _is_group(each.annotation)}
    flags = {
        name: _flag_parameter(name, declaration)
        for group in groups.values()
        for name, declaration in group.declarations().items()
        if name not in parameters
    }

    def run(**values: Any) -> None:
        given = {name: values.pop(name) for name in flags}
        for parameter, group in groups.items():
            values[parameter] = group.of({name: _as_given(given.get(name)) for name in group.declarations()})
        command(**values)

    shown = [*(each for name, each in parameters.items() if name not in groups), *flags.values()]
    run.__doc__ = command.__doc__
    run.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in shown}
    return run


def _is_group(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, Options)


def _flag_parameter(name: str, declaration: Declaration) -> inspect.Parameter:
    """Its default is None, so that an option which was not given differs from one given its default value."""
    kind, help = value_type(declaration.kind), declaration.help
    names = [flag(name), *filter(None, [declaration.short])]
    if typing.get_origin(kind) is tuple:
        kind = list[str]
    elif kind is bool:
        names = names if declaration.default is False else []  # With none, Typer adds --no-NAME.
    elif declaration.default is not None and "Default" not in help:
        help += f" Default: {declaration.default}."
    annotation = Annotated[kind | None, typer.Option(*names, help=help, rich_help_panel=declaration.panel)]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _as_given(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(argument_text, value)) or None
    return argument_text(value) if isinstance(value, str) else value


def argument_text(text: str) -> str:
    """Arguments are UTF-8, whatever the locale."""
    return os.fsencode(text).decode(errors="replace")
