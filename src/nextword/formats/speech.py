"""The line formats of speech and linguistics: subtitles, transcripts, treebanks, lexicons and word counts."""

import html
import itertools
import re
from collections.abc import Callable, Iterator

from nextword.formats.files import TextFile
from nextword.formats.records import Record, Records, numbered_lines, records_of
from nextword.text.spaces import SPACE

TIMING = re.compile(r"\s*[\d:]+[.,:]\d+\s*-->\s*[\d:]+[.,:]\d+.*")
COUNTED = re.compile(r"\s*(?P<word>[^\s]*[^\W\d][^\s]*?)[\t ,;]+(?P<count>\d+)\s*")
COUNT_FIRST = re.compile(r"\s*(?P<count>\d+)[\t ]+(?P<word>[^\s\d]\S*)\s*")
_STYLING = re.compile(r"</?[a-zA-Z][^<>]*>|<[\d:.]+>|\{\\[^{}]*\}")
_VARIANT = re.compile(r"(?<=.)\(\d+\)$")
_PROBABILITIES = re.compile(r"(?:(?:\d+\.\d+(?:e[+-]?\d+)?|\de-\d+|1)[\t ]+){1,4}", re.IGNORECASE)
_COMMENT = re.compile(r"\s#\s.*")


def subtitles(file: TextFile, lines: Iterator[list[str]]) -> Records:
    """SRT and WebVTT. A cue's text runs from its timing to a blank line, and is one line without its styling."""

    def cues() -> Iterator[dict[str, str]]:
        for block in _blocks(lines):
            starts = [at for at, line in enumerate(block) if TIMING.fullmatch(line)]
            for start, stop in itertools.pairwise([*starts, None]):
                timing, *said = block[start:stop]
                if stop and said and said[-1].isdecimal():  # The next cue's number, with no blank line before it.
                    said.pop()
                text = html.unescape(_STYLING.sub("", " ".join(said)))
                yield {"timing": timing, "text": text.strip(SPACE)}

    return records_of(file, cues())


def treebank(file: TextFile, lines: Iterator[list[str]]) -> Records:
    """CoNLL-U. `text` is a sentence as it was written, and `words` its words with spaces between."""

    def sentences() -> Iterator[dict[str, str]]:
        for block in _blocks(lines):
            rows = [line.split("\t") for line in block]
            words = " ".join(row[1] for row in rows if row[0].isdecimal() and row[1:])
            written = [line.partition("=")[2].strip(SPACE) for line in block if re.match(r"#\s*text\s*=", line)]
            yield {"text": written[0] if written else words, "words": words}

    return records_of(file, sentences())


def _blocks(batches: Iterator[list[str]]) -> Iterator[list[str]]:
    lines = (line.strip(SPACE) for batch in batches for line in batch)
    return (list(block) for is_filled, block in itertools.groupby(lines, bool) if is_filled)


def _by_line(file: TextFile, lines: Iterator[list[str]], parse: Callable[[str], dict[str, str] | None]) -> Records:
    """`parse` gives None for a comment."""
    batches = (
        [Record(number, fields, line) for number, line in batch if (fields := parse(line)) is not None]
        for batch in numbered_lines(lines)
    )
    return Records(str(file), batches)


def transcripts(file: TextFile, lines: Iterator[list[str]]) -> Records:
    """Kaldi's `text`: an utterance's id, and then its words."""
    return _by_line(file, lines, lambda line: dict(zip(("id", "text"), [*line.split(None, 1), ""])))


def word_counts(file: TextFile, lines: Iterator[list[str]]) -> Records:
    def parse(line: str) -> dict[str, str]:
        entry = COUNTED.fullmatch(line) or COUNT_FIRST.fullmatch(line)
        return entry.groupdict() if entry else {}

    return _by_line(file, lines, parse)


def lexicon(file: TextFile, lines: Iterator[list[str]]) -> Records:
    """CMUdict's, Kaldi's and the Montreal Forced Aligner's: a word, perhaps probabilities, and its phones."""
    return _by_line(file, lines, _entry)


def _entry(line: str) -> dict[str, str] | None:
    if is_comment(line):
        return None
    line = _COMMENT.sub("", line).strip(SPACE)
    word, phones, *_ = [*line.split("\t" if "\t" in line else None, 1), "", ""]
    if probabilities := _PROBABILITIES.match(phones := phones.strip(SPACE)):
        phones = phones[probabilities.end() :]
    return {"word": headword(word.strip(SPACE)), "pronunciation": " ".join(phones.split())}


def is_comment(line: str) -> bool:
    return line.startswith((";;;", "## "))


def headword(word: str) -> str:
    """`the(2)` is a second pronunciation of `the`."""
    return _VARIANT.sub("", word)


def is_lexicon(head: list[str]) -> bool:
    """Whether nine lines in ten are a word and short symbols, and are not simply two columns of TSV."""
    lines = [line for line in head if line.strip() and not is_comment(line)][:200]

    def fits(line: str) -> bool:
        phones = (_entry(line) or {})["pronunciation"].split()
        is_table = "\t" in line and not re.match(r"[^\t]+\t[01]\.\d+\t", line)
        return bool(phones) and max(map(len, phones)) <= 4 and not is_table and not re.search(r"\w[,;]", line)

    return bool(lines) and sum(map(fits, lines)) >= 0.9 * len(lines)
