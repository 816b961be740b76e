"""What parts words, and when two spellings are the same. Commands import this before NumPy."""

import unicodedata

SPACE = " \t\n\r\v\f"


def nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def split_words(line: str) -> list[str]:
    return [word.decode() for word in line.encode().split()]


def trim(line: str, stream: bool) -> str:
    """Running text keeps its indentation."""
    return line.rstrip(SPACE) if stream else line.strip(SPACE)
