"""Sentences among annotation: Kaldi's transcripts, and treebanks."""

import re
from collections.abc import Iterator

from nextword.formats.files import TextFile
from nextword.formats.records import Records, paragraphs, records_by_line, records_of
from nextword.text.spaces import SPACE


def kaldi_text(file: TextFile, lines: Iterator[list[str]]) -> Records:
    """Kaldi's `text`: an utterance's id, and then its words."""
    return records_by_line(file, lines, lambda line: dict(zip(("id", "text"), [*line.split(None, 1), ""])))


def treebank(file: TextFile, lines: Iterator[list[str]]) -> Records:
    """CoNLL-U. `text` is a sentence as it was written, and `words` its words with spaces between."""

    def sentences() -> Iterator[dict[str, str]]:
        for block in paragraphs(lines):
            rows = [line.split("\t") for line in block]
            words = " ".join(row[1] for row in rows if row[0].isdecimal() and row[1:])
            written = [line.partition("=")[2].strip(SPACE) for line in block if re.match(r"#\s*text\s*=", line)]
            yield {"text": written[0] if written else words, "words": words}

    return records_of(file, sentences())
