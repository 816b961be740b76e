"""A model's tokenisers, to and from its manifest and its files."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

from nextword.errors import NextwordError
from nextword.storage.manifest import TokenFile
from nextword.text.choice import TOKENISERS
from nextword.text.conventions import Conventions
from nextword.text.tokens import Tokeniser


def required_file(files: Mapping[str, Any], name: str) -> bytes:
    if name not in files:
        raise NextwordError(f"The model is damaged: it lacks the file {name}.")
    return bytes(files[name])


def pack_tokeniser(tokeniser: Tokeniser, stem: str = "tokens") -> tuple[TokenFile, dict[str, Any]]:
    entry = TokenFile(**asdict(tokeniser.conventions), kind=tokeniser.kind, file=stem + tokeniser.suffix)
    return entry, {entry.file: tokeniser.data}


def unpack_tokeniser(entry: TokenFile, files: Mapping[str, Any]) -> Tokeniser:
    conventions = Conventions(*(getattr(entry, each.name) for each in fields(Conventions)))
    return TOKENISERS[entry.kind].read(required_file(files, entry.file), conventions)
