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
from nextword.text.conventions import Conventions
from nextword.text.spaces import ascii_spaces, is_edge, nfc, trim

BOUNDARY = 0  # The line boundary. This one id has three roles, and code names the role that it means.
START = BOUNDARY  # As an input.
END = BOUNDARY  # As an output.
PADDING = BOUNDARY  # After a row's last token.
UNKNOWN = 1
RESERVED = 2
UNKNOWN_WORD = "<unk>"
PLAIN = Conventions()

Ids: TypeAlias = NDArray[Any]  # Of any integer type.
Floats: TypeAlias = NDArray[Any]


def as_read(text: str, conventions: Conventions) -> str:
    return ascii_spaces(text) if conventions.unicode_spaces else text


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
    """Text to ids and back."""

    kind: ClassVar[TokenKind]
    suffix: ClassVar[str]
    leading_space: ClassVar[bytes] = b" "  # What stands before the first word of a line.
    whole_words: ClassVar[bool] = False  # Whether each token is one word.
    byte_tokens: ClassVar[int] = 0  # With these, no text is unknown, and one text has many spellings in tokens.

    def __init__(self, data: bytes, conventions: Conventions = PLAIN) -> None:
        self.data, self.conventions, self.spaced = data, conventions, conventions.spaced

    @classmethod
    @abstractmethod
    def train(
        cls, blocks: Iterable[Sequence[str]], size: int | None, min_count: int = 1, conventions: Conventions = PLAIN
    ) -> Self:
        """A tokeniser of at most `size` tokens, for text like these blocks of lines."""

    def extended(self, blocks: Iterable[Sequence[str]], size: int, min_count: int) -> Self:
        """The same tokens, and after them those that the text needs, up to `size` in all."""
        return self

    @property
    def normal_form(self) -> Literal["NFC", "NFD"]:
        """In NFD, an accent is a token of its own."""
        return "NFC"

    @property
    @abstractmethod
    def ngram_order(self) -> int:
        """The order that suits a count model of these tokens."""

    @classmethod
    def read(cls, data: bytes, conventions: Conventions) -> Self:
        """A tokeniser from a file, which may be damaged."""
        try:
            (tokeniser := cls(data, conventions))._check()
        except (ValueError, TypeError, AttributeError, IndexError, RuntimeError):
            raise NextwordError(f"The model is damaged: its {cls.kind} tokens cannot be read.") from None
        return tokeniser

    def _check(self) -> None:
        """Raises an error if `data` is not of this kind."""
        len(self), self.encode(["a"])

    def __reduce__(self) -> tuple[type, tuple[bytes, Conventions]]:
        return type(self), (self.data, self.conventions)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and (self.data, self.normal_form) == (other.data, other.normal_form)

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

    @cached_property
    def phrase_breaks(self) -> Ids:
        """The tokens that end the word before them. To a phrase, punctuation does so too."""
        first_characters = (piece.decode(errors="ignore")[:1] for piece in self.pieces)
        punctuation = np.array([bool(character) and is_edge(character) for character in first_characters])
        return np.flatnonzero(self.word_breaks | punctuation)

    @abstractmethod
    def _spellings(self) -> Iterable[bytes]: ...

    @abstractmethod
    def _encode(self, lines: Sequence[str], threads: int) -> Ids: ...

    def as_read(self, text: str) -> str:
        """The text with a plain space wherever this model sees a break between words. Its length is the same."""
        return as_read(text, self.conventions)

    def as_written(self, text: str) -> str:
        """Decoded text, with the training text's separator between its words."""
        return text.replace(" ", self.conventions.separator)

    def encode_exactly(self, lines: Sequence[str], threads: int = 1) -> Ids:
        """Like `encode`, with any spaces at the ends of the lines kept."""
        return self._encode([self.as_read(line) for line in lines], threads)

    def encode(self, lines: Sequence[str], stream: bool = False, threads: int = 1) -> Ids:
        """Every line's ids, each followed by `END`. Running text keeps its indentation."""
        return self._encode([trim(self.as_read(line), stream) for line in lines], threads)

    def spell(self, ids: Iterable[int]) -> bytes:
        return b"".join(map(self.pieces.__getitem__, ids))

    def decode(self, ids: Iterable[int]) -> str:
        spelled = self.spell(ids).removeprefix(self.leading_space).replace(b"\n" + self.leading_space, b"\n")
        return nfc(spelled.decode(errors="replace"))

    def speller(self, before: int = START) -> Callable[[int], str]:
        """Gives each token's text in turn, after the token `before`. A character waits for its last byte."""
        decoder = codecs.getincrementaldecoder("utf-8")("replace")

        def spell(token: int) -> str:
            nonlocal before
            piece = self.pieces[token].removeprefix(self.leading_space if before == START else b"")
            before = token
            return self.as_written(decoder.decode(piece))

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


class ListedTokeniser(Tokeniser):
    """Its tokens are a list of words or characters, so text can hold others that it does not know."""

    @classmethod
    @abstractmethod
    def of(cls, symbols: Iterable[str], conventions: Conventions = PLAIN) -> Self: ...

    @property
    @abstractmethod
    def symbols(self) -> list[str]:
        """The tokens from id 2 up."""

    def extended(self, blocks: Iterable[Sequence[str]], size: int, min_count: int) -> Self:
        found = self.train(blocks, None, min_count, self.conventions).symbols
        return self.of(list(dict.fromkeys([*self.symbols, *found]))[: size - RESERVED], self.conventions)
