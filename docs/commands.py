"""Writes commands.md from the commands' own help: python docs/commands.py"""

import inspect
from collections import defaultdict
from pathlib import Path
from typing import Literal, get_args, get_origin

from typer.models import ArgumentInfo

from nextword.cli import COMMANDS
from nextword.cli.groups import with_flags
from nextword.options import value_type

INTRODUCTION = """# Commands

`nextword COMMAND --help` gives the same. `nextword --quiet COMMAND` shows warnings but no progress. `MODEL` is a model
folder or, for a language model, an ARPA file. Results go to standard output, and notices to standard error. A mistake
exits with a status other than 0, and a line that names the cause.
"""


def described(parameter, kind, info):
    """An option's flags and meaning."""
    flags = [each for each in (info.default, *(info.param_decls or ())) if isinstance(each, str)]
    if not flags:
        name = parameter.name.replace("_", "-")
        flags = [f"--{name}", *[f"--no-{name}"] * (kind is bool)]
    meaning = info.help
    if get_origin(kind) is Literal:
        meaning += f" One of {', '.join(f'`{each}`' for each in get_args(kind))}."
    if parameter.default not in (None, "", parameter.empty) and kind is not bool and "Default" not in meaning:
        meaning += f" Default: {parameter.default}."
    return ", ".join(f"`{flag}`" for flag in flags), meaning


def page():
    lines, panels = [INTRODUCTION, "| Command | Does |", "|---|---|"], defaultdict(lambda: defaultdict(list))
    for name, command in COMMANDS.items():
        usage = [name]
        for parameter in inspect.signature(with_flags(command)).parameters.values():
            kind, info = get_args(parameter.annotation)
            if isinstance(info, ArgumentInfo):
                usage.append(info.metavar or f"[{parameter.name.upper()}]")
            else:
                panels[info.rich_help_panel or "Options"][described(parameter, value_type(kind), info)].append(name)
        lines.append(f"| `{' '.join(usage)}` | {command.__doc__} |")
    for panel, options in panels.items():
        lines += ["", f"## {panel}", "", "| Option | Of | Meaning |", "|---|---|---|"]
        lines += [f"| {flags} | {', '.join(names)} | {meaning} |" for (flags, meaning), names in options.items()]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(page(), encoding="utf-8")
