"""What every tokeniser shares. Ids are laid end to end, and each line's ids finish with `END`."""

import codecs
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nextword.errors import NextwordError
from nextword.options import TokenKind
from nextword.text.spaces import nfc, trim

BOUNDARY = 0  # The line boundary. This one id has three roles, and code names the role that it means.
START = BOUNDARY  # As an input.
END = BOUNDARY  # As an output.
PADDING = BOUNDARY  # After a row's last token.
UNKNOWN = 1
RESERVED = 2
UNKNOWN_WORD = "<unk>"

Ids: TypeAlias = NDArray[Any]  # Of any integer type.
Floats: TypeAlias = NDArray[Any]


def line_starts(ids: Ids) -> Ids:
    """Where each line begins in `ids`, and last where they stop."""
    return np.concatenate([[0], np.flatnonzero(ids == END) + 1])


def blank_lines(ids: Ids) -> Ids:
    """Where the end symbols of the lines with no other token stand."""
    ends = np.flatnonzero(ids == END)
    return ends[np.diff(ends, prepend=-1) == 1]


def split_ids(ids: Ids) -> list[Ids]:
    """Each line's ids, with its end symbol."""
    starts = line_starts(ids).tolist()
    return [ids[start:stop] for start, stop in pairwise(starts)]


def pad(rows: Sequence[Ids], width: int | None = None) -> NDArray[np.int64]:
    """[B, T] ids, filled out with `PADDING`."""
    lengths = np.array([len(row) for row in rows])
    padded = np.full((len(rows), width or lengths.max()), PADDING, np.int64)
    padded[np.arange(padded.shape[1]) < lengths[:, None]] = np.concatenate(rows)
    return padded


def commonest(counts: Counter[str], size: int | None, min_count: int) -> list[str]:
    """The symbols that a vocabulary of `size` has room for. Ties go by spelling, so line order is moot."""
    kept = sorted(symbol for symbol, count in counts.items() if count >= min_count)
    kept.sort(key=counts.__getitem__, reverse=True)
    return kept[: size - RESERVED] if size else kept


class Tokeniser(ABC):
    """Text to ids and back. `spaced` says whether the language puts spaces between words."""

    kind: ClassVar[TokenKind]
    suffix: ClassVar[str]
    leading_space: ClassVar[bytes] = b" "  # What stands before the first word of a line.
    whole_words: ClassVar[bool] = False  # Whether each token is one word.
    normal_form: ClassVar[Literal["NFC", "NFD"]] = "NFC"  # In NFD, an accent is a token of its own.
    byte_tokens: ClassVar[int] = 0  # With these, no text is unknown, and one text has many spellings in tokens.

    def __init__(self, data: bytes, spaced: bool = True) -> None:
        self.data, self.spaced = data, spaced

    @classmethod
    def read(cls, data: bytes, spaced: bool) -> Self:
        """A tokeniser from a file, which may be damaged."""
        try:
            (tokeniser := cls(data, spaced))._check()
        except (ValueError, TypeError, AttributeError, IndexError, RuntimeError):
            raise NextwordError(f"The model is damaged: its {cls.kind} tokens cannot be read.") from None
        return tokeniser

    def _check(self) -> None:
        """Raises an error if `data` is not of this kind."""
        len(self), self.encode(["a"])

    def __reduce__(self) -> tuple[type, tuple[bytes, bool]]:
        return type(self), (self.data, self.spaced)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self.data == other.data

    def __len__(self) -> int:
        return len(self.pieces)

    @cached_property
    def pieces(self) -> list[bytes]:
        """The UTF-8 that each id spells, with the space before it if it has one."""
        return [b"\n", self.leading_space + UNKNOWN_WORD.encode(), *self._spellings()]

    @cached_property
    def unwritable(self) -> list[int]:
        """Ids that generated text never holds."""
        return [UNKNOWN]

    @cached_property
    def word_breaks(self) -> NDArray[np.bool_]:
        """[V]: whether a token ends the word before it. Without spaces, each whole character does."""
        if self.spaced:
            breaks = np.array([piece[:1].isspace() for piece in self.pieces])
        else:
            breaks = np.array([not 0x80 <= piece[0] < 0xC0 for piece in self.pieces])
        breaks[UNKNOWN] = self.whole_words or not self.spaced
        return breaks

    @abstractmethod
    def _spellings(self) -> Iterable[bytes]: ...

    @abstractmethod
    def encode_exactly(self, lines: Sequence[str], threads: int = 1) -> Ids:
        """Like `encode`, with any spaces at the ends of the lines kept."""

    def encode(self, lines: Sequence[str], stream: bool = False, threads: int = 1) -> Ids:
        """Every line's ids, each followed by `END`. Running text keeps its indentation."""
        return self.encode_exactly([trim(line, stream) for line in lines], threads)

    def spell(self, ids: Iterable[int]) -> bytes:
        return b"".join(map(self.pieces.__getitem__, ids))

    def decode(self, ids: Iterable[int]) -> str:
        spelled = self.spell(ids).removeprefix(self.leading_space).replace(b"\n" + self.leading_space, b"\n")
        return nfc(spelled.decode(errors="replace"))

    def speller(self, before: int = END) -> Callable[[int], str]:
        """Gives each token's text in turn, after the token `before`. A character waits for its last byte."""
        decoder = codecs.getincrementaldecoder("utf-8")("replace")

        def spell(token: int) -> str:
            nonlocal before
            piece = self.pieces[token].removeprefix(self.leading_space if before == END else b"")
            before = token
            return decoder.decode(piece)

        return spell

    def label(self, token: int) -> str:
        """A token as people see it."""
        piece = self.pieces[token].removeprefix(self.leading_space) or b" "
        return "</s>" if token == END else piece.decode(errors="backslashreplace")

    def unseen(self, line: str) -> list[str]:
        """The words or letters of `line` that have no token."""
        return []

    def unseen_in(self, lines: Iterable[str]) -> list[str]:
        """Those of several lines, each once."""
        return list(dict.fromkeys(each for line in lines for each in self.unseen(line)))
