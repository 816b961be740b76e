"""A prompt as OpenAI's API has it: text or token ids, of any number of lines, with a place for each token."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise, takewhile

import numpy as np

from nextword.errors import NextwordError
from nextword.models.language_model import LanguageModel
from nextword.text.spaces import SPACE, nfc
from nextword.text.tokens import END, START, UNKNOWN, Ids, Tokeniser, split_ids
from nextword.threads import stop_if_abandoned

START_TEXT = "<s>"
_WORD = re.compile(f"[^{SPACE}]+")
_BYTE_ORDER_MARK = "\ufeff"
_UNKNOWN_CHARACTER = "\ufffd"


def start_id(model: LanguageModel) -> int:
    """The id that clients know the start symbol by. With `START` they could not tell it from a blank first line."""
    return len(model.tokeniser)


class Prompt:
    """Every prompt is read after the start symbol, whether or not it spells that out."""

    def __init__(self, model: LanguageModel, given: str | list[int]) -> None:
        self._model = model
        self._is_typed = isinstance(given, str)
        if isinstance(given, str):
            self.start_symbols = int(given.startswith(START_TEXT))
            self._body = given.removeprefix(START_TEXT)
            self.ids = _encode(model, self._body)  # `START`, and then every line.
        else:
            self.start_symbols = len(list(takewhile(start_id(model).__eq__, given)))
            tokens = given[self.start_symbols :]
            if not all(0 <= token < start_id(model) for token in tokens):
                raise NextwordError(
                    f"The model's token ids are from 0 to {start_id(model) - 1:,}, "
                    f"and {start_id(model):,} for the start symbol, which can only stand first."
                )
            self._body = nfc("".join(_spellings(model.tokeniser, tokens)))
            self.ids = np.array([START, *tokens])
        self.text = START_TEXT * self.start_symbols + self._body

    @property
    def client_ids(self) -> list[int]:
        return [start_id(self._model)] * self.start_symbols + list(self.ids[1:].tolist())

    @property
    def context(self) -> Ids:
        """What the model goes on from. A model of lines remembers only the last."""
        if self._model.stream:
            return self.ids
        return self.ids[np.flatnonzero(self.ids == START)[-1] :]

    def token_texts(self) -> list[str]:
        """The stretch of text that each id after `START` stands for. Spaces that the model skips are kept."""
        if self._is_typed:
            ends = _typed_ends(self._model, self._body, self.ids[1:])
        else:
            ends = _spelled_ends(self._body, _spellings(self._model.tokeniser, self.ids[1:].tolist()))
        if ends:
            ends[-1] = len(self._body)
        return [self._body[start:end] for start, end in pairwise([0, *ends])]


def _encode(model: LanguageModel, text: str) -> Ids:
    if model.stream:
        return model.encode_prompt(text)
    *ended, last = text.split("\n")
    lines = []
    for line in ended:
        stop_if_abandoned()
        lines.append(model.encode_prompt(model.tokeniser.as_read(line).rstrip(SPACE)))
    return np.concatenate([*lines, model.encode_prompt(last)])  # One line's `START` is the `END` of the one before.


def _spellings(tokeniser: Tokeniser, tokens: Iterable[int]) -> Iterator[str]:
    """An unknown character is spelled as one character, so that the text gives the same ids again."""
    spell = tokeniser.speller()
    for token in tokens:
        text = spell(token)
        yield _UNKNOWN_CHARACTER if token == UNKNOWN and not tokeniser.whole_words else text


def _typed_ends(model: LanguageModel, text: str, ids: Ids) -> list[int]:
    """Where each token ends in the text that it was cut from."""
    tokeniser = model.tokeniser
    ends: list[int] = []
    line_end = 0
    for line, row in zip(tokeniser.as_read(text).split("\n"), split_ids(np.append(ids, END))):
        line_end += len(line)
        tokens = row[:-1].tolist()
        read = line.removeprefix(_BYTE_ORDER_MARK)
        if not model.stream:
            read = read.lstrip(SPACE)
        if tokeniser.whole_words:
            word_ends = (match.end() for match in _WORD.finditer(read))
            inside = [next(word_ends, len(read)) for _ in tokens]
        else:
            inside = _spelled_ends(read, _spellings(tokeniser, tokens))
        ends += [line_end - len(read) + end for end in inside]
        line_end += len("\n")
        ends.append(line_end)
    return ends[:-1]


def _spelled_ends(text: str, spellings: Iterable[str]) -> list[int]:
    """Where each spelling ends in `text`, whatever its normal form. A character goes with its last token."""
    reached = list(accumulate(map(_decomposed_length, text)))
    return [bisect_right(reached, length) for length in accumulate(map(_decomposed_length, spellings))]


def _decomposed_length(text: str) -> int:
    return len(unicodedata.normalize("NFD", text))
