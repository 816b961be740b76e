"""A word on each line, with its pronunciation or its count."""

import re
from collections.abc import Iterator

from nextword.formats.files import TextFile
from nextword.formats.records import Records, records_by_line
from nextword.text.spaces import SPACE

COUNTED = re.compile(r"\s*+(?=\S{0,200}?[^\W\d])(?P<word>\S{1,200}?)[\t ,;]++(?P<count>\d++)\s*")
COUNT_FIRST = re.compile(r"\s*(?P<count>\d+)[\t ]+(?P<word>[^\s\d]\S*)\s*")
_VARIANT = re.compile(r"(?<=.)\(\d+\)$")
_PROBABILITIES = re.compile(r"(?:(?:\d+\.\d+(?:e[+-]?\d+)?|\de-\d+|1)[\t ]+){1,4}", re.IGNORECASE)
_COMMENT = re.compile(r"\s#\s.*")


def word_counts(file: TextFile, lines: Iterator[list[str]]) -> Records:
    def parse(line: str) -> dict[str, str]:
        entry = COUNTED.fullmatch(line) or COUNT_FIRST.fullmatch(line)
        return entry.groupdict() if entry else {}

    return records_by_line(file, lines, parse)


def lexicon(file: TextFile, lines: Iterator[list[str]]) -> Records:
    """CMUdict's, Kaldi's and the Montreal Forced Aligner's: a word, perhaps probabilities, and its phones."""
    return records_by_line(file, lines, _entry)


def _entry(line: str) -> dict[str, str] | None:
    if _is_comment(line):
        return None
    line = _COMMENT.sub("", line).strip(SPACE)
    word, phones, *_ = [*line.split("\t" if "\t" in line else None, 1), "", ""]
    if probabilities := _PROBABILITIES.match(phones := phones.strip(SPACE)):
        phones = phones[probabilities.end() :]
    return {"word": headword(word.strip(SPACE)), "pronunciation": " ".join(phones.split())}


def _is_comment(line: str) -> bool:
    return line.startswith((";;;", "## "))


def headword(word: str) -> str:
    """`the(2)` is a second pronunciation of `the`."""
    return _VARIANT.sub("", word)


def is_lexicon(head: list[str]) -> bool:
    """Whether nine lines in ten are a word and short symbols, and are not simply two columns of TSV."""
    lines = [line for line in head if line.strip() and not _is_comment(line)][:200]

    def fits(line: str) -> bool:
        phones = (_entry(line) or {})["pronunciation"].split()
        is_table = "\t" in line and not re.match(r"[^\t]+\t\d\.[\dEe+-]+\t", line)
        return bool(phones) and max(map(len, phones)) <= 4 and not is_table and not re.search(r"\w[,;]", line)

    return bool(lines) and sum(map(fits, lines)) >= 0.9 * len(lines)
