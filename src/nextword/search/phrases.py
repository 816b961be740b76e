"""Required and banned phrases. They match whole words of the text, however it was cut into tokens."""

import unicodedata
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from nextword.text.spaces import nfc
from nextword.text.tokens import END, UNKNOWN, Ids, Tokeniser


def _breaks(character: str) -> bool:
    """Whether a character, or the lack of one, can stand next to a whole word."""
    return not character or unicodedata.category(character)[0] in "ZPS" or character.isspace()


def holds(text: str, phrase: str, spaced: bool = True) -> bool:
    at = text.find(phrase)
    while at >= 0:
        after = at + len(phrase)
        if not spaced or (_breaks(text[at - 1 : at] if at else "") and _breaks(text[after : after + 1])):
            return True
        at = text.find(phrase, at + 1)
    return False


class Phrases:
    def __init__(self, tokeniser: Tokeniser, phrases: Sequence[str]) -> None:
        self.tokeniser = tokeniser
        self.texts = [" ".join(nfc(phrase).split()) for phrase in phrases]
        self.spaced = tokeniser.spaced
        self._gap = " " if self.spaced and not tokeniser.leading_space else ""  # Characters spell their own.
        self.tokens = [tokeniser.encode_exactly([self._gap + text])[:-1].tolist() for text in self.texts]
        if not self.spaced:
            self.tokens = [ids[1:] if tokeniser.pieces[ids[0]] == b" " else ids for ids in self.tokens]

    def __bool__(self) -> bool:
        return bool(self.texts)

    @property
    def unwritable(self) -> list[str]:
        return [text for text, tokens in zip(self.texts, self.tokens) if UNKNOWN in tokens]

    @cached_property
    def word_breaks(self) -> Ids:
        """The tokens that end the word before them."""
        pieces = self.tokeniser.pieces
        return np.flatnonzero([_breaks(piece.decode(errors="ignore")[:1] or "x") for piece in pieces])

    @cached_property
    def whole_tokens(self) -> list[int]:
        """The tokens that by themselves write one of the phrases."""
        if self.tokeniser.kind != "word":
            return []
        words = list(enumerate(piece.decode() for piece in self.tokeniser.pieces))
        return [token for text in self.texts for token, word in words if text in word and holds(word, text)]

    def completing(self, written: list[int]) -> list[int]:
        """The next tokens that would make one of the phrases stand in the text."""
        tail = written[-4 * max(map(len, self.texts)) - 4 :]
        text, tokens = self.tokeniser.decode(tail), []
        for phrase, ids in zip(self.texts, self.tokens):
            # A word's last character is allowed, as the word may go on. Its last subword is not.
            if not self._gap and written[len(written) + 1 - len(ids) :] == ids[:-1]:
                tokens.append(ids[-1])
            if self.spaced and text.endswith(phrase) and holds(text[-len(phrase) - 1 :], phrase):
                tokens += [END, *self.word_breaks.tolist()]
            if self.tokeniser.kind == "word" and " " in phrase and text.endswith(phrase.rpartition(" ")[0]):
                tokens += self._last_words[phrase]
        return tokens

    @cached_property
    def _last_words(self) -> dict[str, list[int]]:
        return {text: Phrases(self.tokeniser, text.split()[-1:]).whole_tokens for text in self.texts}

    def progress(self, written: list[int]) -> tuple[int, list[int]]:
        """How many of the phrases' tokens the text has met, and the tokens that would take it further."""
        text = self.tokeniser.decode(written)
        if self._gap:
            written = [self.tokens[0][0], *written]
        met, partly, following = 0, 0, []
        for phrase, ids in zip(self.texts, self.tokens):
            if holds(text, phrase, self.spaced):
                met += len(ids)
                continue
            begun = max(count for count in range(len(ids)) if not count or written[-count:] == ids[:count])
            partly = max(partly, begun)
            following.append(ids[begun])
        return met + partly, following
