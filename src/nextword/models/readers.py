"""A translator's reader, to and from its manifest and its files."""

from collections.abc import Mapping
from typing import Any

from nextword.models.tokenisers import required_file
from nextword.pipeline.lexicon import Lexicon
from nextword.pipeline.reading import Reader
from nextword.pipeline.spans import TAG_MARKERS
from nextword.storage.manifest import Pipeline
from nextword.text.tokens import Tokeniser

LEXICON_FILE = "lexicon.txt"


def pack_reader(reader: Reader | None) -> tuple[Pipeline, dict[str, Any]]:
    if not reader:
        return Pipeline(sentences=False, copied=[], markers=False), {}
    words = "".join(entry + "\n" for entry in reader.lexicon.entries)
    return Pipeline(True, list(reader.copied), reader.markers, list(reader.tags)), {LEXICON_FILE: words.encode()}


def unpack_reader(entry: Pipeline, files: Mapping[str, Any], tokeniser: Tokeniser) -> Reader:
    entries = required_file(files, LEXICON_FILE).decode(errors="replace").split()
    return Reader(Lexicon(entries, tokeniser), entry.copied, entry.markers, dict(zip(entry.tags, TAG_MARKERS)))
