"""A fixed vocabulary, from a list of words, a table of symbols or a lexicon."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from nextword import limits
from nextword.errors import NextwordError
from nextword.formats.files import TextFile
from nextword.formats.lexicons import COUNT_FIRST, headword
from nextword.formats.lines import Part, Text, name_of, parts_of, text_with
from nextword.formats.readers import PLAIN
from nextword.text.spaces import nfc, split_words

_CONTROL = ("<unk>", "<UNK>", "<s>", "</s>", "<eps>")
_DISAMBIGUATION = re.compile(r"#\d+")


class WordList(NamedTuple):
    words: list[str]
    unknown: str  # How the list spells the unknown word. An ARPA file that is to go with it must do the same.


def read_vocabulary(text: Text) -> WordList:
    """The first word of each line or record, so that a lexicon or a list with counts serves too."""
    text = text_with(text)
    if isinstance(text, TextFile) and text.kind in ("tsv", "dict"):  # No header is guessed: `text` may be a word.
        text = replace(text, format=PLAIN)
    lines = [
        nfc(line) for part in parts_of(text) for line in _lines(part) if line.strip() and not line.startswith(";;;")
    ]
    place = 1 if all(map(COUNT_FIRST.fullmatch, lines)) else 0  # As `uniq -c` writes them.
    entries = [split_words(line) for line in lines]
    listed = {entry[place] for entry in entries}
    words = dict.fromkeys(
        headword(entry[place]) if entry[1:] or headword(entry[0]) in listed else entry[0] for entry in entries
    )
    is_kaldi = "<eps>" in words or "#0" in words
    kept = [word for word in words if word not in _CONTROL and not (is_kaldi and _DISAMBIGUATION.fullmatch(word))]
    if not kept:
        raise NextwordError(f"There are no words in {name_of(text)}.")
    return WordList(kept, "<UNK>" if "<UNK>" in words and "<unk>" not in words else "<unk>")


def _lines(part: Part) -> Iterator[str]:
    if part.records:
        return (word for batch in part.records.batches for record in batch for word in _words_of(record.fields))
    return (line for batch in part.items(limits.LINE_BYTES) for line in batch)


def _words_of(fields: Mapping[str, Any]) -> list[str]:
    """The keys of a `vocab.json`, which maps words to numbers; else the record's first string."""
    return [value for value in fields.values() if isinstance(value, str)][:1] or list(fields)
