"""Subtitles: SRT and WebVTT."""

import html
import itertools
import re
from collections.abc import Iterator

from nextword.formats.files import TextFile
from nextword.formats.records import Records, paragraphs, records_of
from nextword.text.spaces import SPACE

TIMING = re.compile(r"\s*\d+:[\d:.,]+\s*-->\s*\d+:\d.*")
_STYLING = re.compile(r"</?[a-zA-Z][^<>]*>|<[\d:.]+>|\{\\[^{}]*\}")


def read_cues(file: TextFile, lines: Iterator[list[str]]) -> Records:
    """A cue's text runs from its timing to a blank line, and is one line without its styling."""

    def cues() -> Iterator[dict[str, str]]:
        for block in paragraphs(lines):
            starts = [at for at, line in enumerate(block) if TIMING.fullmatch(line)]
            for start, stop in itertools.pairwise([*starts, None]):
                timing, *said = block[start:stop]
                if stop and said and said[-1].isdecimal():  # The next cue's number, with no blank line before it.
                    said.pop()
                text = html.unescape(_STYLING.sub("", " ".join(said)))
                yield {"timing": timing, "text": text.strip(SPACE)}

    return records_of(file, cues())
