"""Subtitles: SRT and WebVTT."""

import html
import itertools
import re
from collections.abc import Iterator

from nextword.formats.files import TextFile
from nextword.formats.records import Records, paragraphs, records_of
from nextword.text.spaces import SPACE

TIMING = re.compile(r"\s*\d+:[\d:.,]+\s*-->\s*\d+:\d.*")
STYLING = re.compile(r"</?[a-zA-Z][^<>]*>|<[\d:.]+>|\{\\[^{}]*\}")


def read_cues(file: TextFile, lines: Iterator[list[str]]) -> Records:
    """A cue's text runs from its timing to a blank line, and is one line without its styling."""

    def cues() -> Iterator[dict[str, str]]:
        for block in paragraphs(lines):
            for timing, end in find_cues(block):
                text = html.unescape(STYLING.sub("", " ".join(block[timing + 1 : end])))
                yield {"timing": block[timing], "text": text.strip(SPACE)}

    return records_of(file, cues())


def find_cues(lines: list[str]) -> Iterator[tuple[int, int]]:
    """The place of each cue's timing, and the place after its text. YouTube begins a text with a line of one space."""
    timings = [place for place, line in enumerate(lines) if TIMING.fullmatch(line.rstrip())]
    for timing, following in itertools.pairwise([*timings, len(lines)]):
        end = timing + 1 + (timing + 1 < following and lines[timing + 1].rstrip("\r\n") == " ")
        while end < following and lines[end].strip():
            end += 1
        is_numbered = end == following < len(lines) and lines[end - 1].strip().isdecimal()
        yield timing, end - is_numbered  # The next cue's number may have no blank line before it.
