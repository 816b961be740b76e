"""A caller's text or pairs, with the options for reading them. A model in a folder of text is never read as text."""

from collections.abc import Iterable, Sequence
from itertools import repeat
from pathlib import Path
from typing import Any, TypedDict, TypeGuard

from nextword.errors import NextwordError
from nextword.formats.chunks import one_line
from nextword.formats.lines import Text, read_items, text_with
from nextword.formats.pairs import Pairs, files_behind, pairs_with
from nextword.storage.folder import MANIFEST, model_paths, names_arpa


class ReadKeywords(TypedDict, total=False):
    """These apply wherever a `TextFile` or a `Table` sets none of its own."""

    encoding: str
    format: str | None  # In place of what the file's suffix says.
    field: str | None  # Of records: the one that holds the text.
    sentences: bool  # For text: whether to join wrapped lines, and make each sentence a line.
    columns: str | None  # For pairs: the source's and the target's.


def take_reading(keywords: dict[str, Any]) -> dict[str, Any]:
    """Takes the `ReadKeywords` out of a call's keyword arguments."""
    return {name: keywords.pop(name) for name in keywords.keys() & ReadKeywords.__annotations__}


def models_among(files: Iterable[Path]) -> list[Path]:
    """The ARPA files, and the files of any model folders."""
    models = (
        file.parent if file.name == MANIFEST else file for file in files if file.name == MANIFEST or names_arpa(file)
    )
    return [path for model in models for path in model_paths(model)]


def as_text(text: Text, without: Iterable[Path] = (), **reading: Any) -> Text:
    if reading.pop("columns", None):
        raise NextwordError("--columns is for pairs. To take a text from one column, give --field.")
    return text_with(text, without=(*without, *models_among(files_behind(text))), **reading)


def as_pairs(pairs: Pairs, without: Iterable[Path] = (), **reading: Any) -> Pairs:
    if reading.pop("sentences", False):
        raise NextwordError("--sentences is for a language model's text. Each pair is one sample as it stands.")
    return pairs_with(pairs, without=(*without, *models_among(files_behind(pairs))), **reading)


def is_list_of_strings(text: Text) -> TypeGuard[Sequence[str]]:
    return isinstance(text, list | tuple) and all(map(isinstance, text, repeat(str)))


def as_lines(text: Text) -> list[str]:
    """One line for each string, record or line of a file. Here a string is always text, and never a path."""
    if isinstance(text, str):
        return [one_line(text)]
    if is_list_of_strings(text):
        return list(map(one_line, text))
    return list(read_items(as_text(text)))
