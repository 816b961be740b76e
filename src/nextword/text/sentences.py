"""From prose to sentences."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

from nextword.text.spaces import SPACE

_PARAGRAPH_CHARACTERS = 20_000  # A longer paragraph is split in parts, so that memory stays flat.
_HYPHENATED = re.compile(r"\w-")


def split_sentences(paragraph: str) -> list[str]:
    """Every script's full stops end a sentence, but only English abbreviations are known."""
    import sentencex

    sentences = (sentence.strip(SPACE) for sentence in sentencex.segment("en", paragraph))
    return [sentence for sentence in sentences if sentence]


def sentences_of(lines: Iterable[str]) -> Iterator[str]:
    """The sentences of wrapped lines. A blank line ends a paragraph."""
    paragraph = ""
    for line in lines:
        line = line.strip(SPACE)
        if not line:
            yield from split_sentences(paragraph)
            paragraph = ""
            continue
        paragraph = _unwrapped(paragraph, line)
        if len(paragraph) > _PARAGRAPH_CHARACTERS:
            sentences = split_sentences(paragraph)
            paragraph = sentences.pop() if len(sentences) > 1 else ""  # The last may go on in the next line.
            yield from sentences
    yield from split_sentences(paragraph)


def _unwrapped(text: str, line: str) -> str:
    """A line break stands for a space, but not after a hyphen, or between Chinese or Japanese characters."""
    if not text or _HYPHENATED.fullmatch(text[-2:]) or (is_unspaced(text[-1]) and is_unspaced(line[0])):
        return text + line
    return f"{text} {line}"


def is_unspaced(character: str) -> bool:
    return unicodedata.east_asian_width(character) in "WF" and "HANGUL" not in unicodedata.name(character, "")
