"""What parts words, and when two spellings are the same. Commands import this before NumPy."""

import re
import unicodedata

SPACE = " \t\n\r\v\f"
ZERO_WIDTH_SPACE = "\u200b"  # Parts words in Khmer, and sometimes in Thai, Lao and Burmese.
UNICODE_SPACES = "\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200C)))
_UNICODE_SPACE = re.compile(f"[{UNICODE_SPACES}]")


def ascii_spaces(text: str) -> str:
    """The text with a plain space for each of Unicode's others."""
    return text if text.isascii() else _UNICODE_SPACE.sub(" ", text)


def nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def has_combining_marks(text: bytes) -> bool:
    """Whether NFC would join some of these characters to a letter before them."""
    return any(unicodedata.combining(each) or "\u1161" <= each <= "\u11c2" for each in text.decode(errors="ignore"))


def is_edge(character: str) -> bool:
    """Whether a character, or the lack of one, can stand next to a whole word."""
    return not character or unicodedata.category(character)[0] in "ZPS" or character.isspace() or character < " "


def split_words(line: str) -> list[str]:
    return [word.decode() for word in line.encode().split()]


def trim(line: str, stream: bool) -> str:
    """Running text keeps its indentation."""
    return line.rstrip(SPACE) if stream else line.strip(SPACE)
