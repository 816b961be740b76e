"""The model families, and which options each one takes.

A neural family's file, nets/NAME.py, may list `OPTIONS`. A name there is an option of `TrainOptions` that only some
families take, and a dict declares an option of the family's own. `TRANSLATOR_OPTIONS` lists those that its
translator adds. Both lists are read from the file's source, so that `--help` does not wait for PyTorch.
"""

import ast
import re
from functools import cache
from pathlib import Path
from typing import Any, Literal, get_args

from nextword.options.base import Declaration

CountArch = Literal["bigram", "ngram"]
TranslatorArch = Literal["rnn", "gru", "lstm", "transformer"]  # Each makes language models too.
NetArch = Literal["window", TranslatorArch, "mingru"]
Arch = Literal[CountArch, NetArch]

ARCHS: tuple[str, ...] = get_args(Arch)
COUNT_ARCHS: tuple[str, ...] = get_args(CountArch)
TRANSLATOR_ARCHS: tuple[str, ...] = get_args(TranslatorArch)

_COUNT_OPTIONS = {"bigram": ["smoothing"], "ngram": ["order", "prune"]}
_RECURRENT_TRANSLATOR_OPTIONS = ["heads", "attention", "feedback"]


@cache
def _listed(arch: str, name: str) -> list[Any] | None:
    source = (Path(__file__).parents[1] / "nets" / f"{arch}.py").read_text(encoding="utf-8")
    found = re.search(rf"^{name} = (\[.*?\])$", source, re.MULTILINE | re.DOTALL)
    return ast.literal_eval(found[1]) if found else None


def family_options(arch: str, translator: bool) -> set[str]:
    """The options that this family takes, and some others do not."""
    if arch in COUNT_ARCHS:
        return set(_COUNT_OPTIONS[arch])
    entries = _listed(arch, "OPTIONS") or []
    if translator:
        entries = entries + (_listed(arch, "TRANSLATOR_OPTIONS") or _RECURRENT_TRANSLATOR_OPTIONS)
    return {entry if isinstance(entry, str) else entry["name"] for entry in entries}


def own_declarations(arch: str) -> dict[str, Declaration]:
    """The options that a family's file declares. Each has the type of its default."""
    declarations = {}
    for entry in () if arch in COUNT_ARCHS else _listed(arch, "OPTIONS") or ():
        if isinstance(entry, dict):
            details = {key: value for key, value in entry.items() if key != "name"}
            declarations[entry["name"]] = Declaration(**details, panel="Neural models", kind=type(entry["default"]))
    return declarations
