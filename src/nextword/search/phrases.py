"""Required and banned phrases. They match whole words of the text, however it was cut into tokens."""

import unicodedata
from collections.abc import Sequence
from functools import cached_property

from nextword.text.spaces import is_edge, nfc
from nextword.text.tokens import END, UNKNOWN, Tokeniser


def holds(text: str, phrase: str, spaced: bool = True) -> bool:
    at = text.find(phrase)
    while at >= 0:
        after = at + len(phrase)
        if not spaced or (is_edge(text[at - 1 : at] if at else "") and is_edge(text[after : after + 1])):
            return True
        at = text.find(phrase, at + 1)
    return False


def _ends_with(text: str, phrase: str) -> bool:
    """Whether the phrase is the last whole words of a text with spaces."""
    return text.endswith(phrase) and holds(text[-len(phrase) - 1 :], phrase)


class Phrases:
    def __init__(self, tokeniser: Tokeniser, phrases: Sequence[str]) -> None:
        self.tokeniser = tokeniser
        self.texts = [" ".join(nfc(phrase).split()) for phrase in phrases]
        self.spaced = tokeniser.spaced
        self._gap = " " if self.spaced and not tokeniser.leading_space else ""  # Characters spell their own.
        self.tokens = [tokeniser.encode_exactly([self._gap + text])[:-1].tolist() for text in self.texts]
        if not self.spaced:
            self.tokens = [ids[1:] if tokeniser.pieces[ids[0]] == b" " else ids for ids in self.tokens]
        self._spellings = {text: unicodedata.normalize(tokeniser.normal_form, text).encode() for text in self.texts}
        self.reach = (
            max(map(len, self._spellings.values()), default=0) + 4
        )  # Tokens for a phrase and the character before.
        self._found: dict[tuple[bytes, bool], list[int]] = {}

    def __bool__(self) -> bool:
        return bool(self.texts)

    @property
    def unwritable(self) -> list[str]:
        return [text for text, tokens in zip(self.texts, self.tokens) if UNKNOWN in tokens]

    @cached_property
    def whole_tokens(self) -> list[int]:
        """The tokens that by themselves write one of the phrases."""
        if not self.tokeniser.whole_words:
            return []
        words = list(enumerate(piece.decode() for piece in self.tokeniser.pieces))
        return [token for text in self.texts for token, word in words if text in word and holds(word, text)]

    def completing(self, written: list[int], given: Sequence[int] = (), last: bool = False) -> list[int]:
        """The next tokens that would make one of the phrases stand in the text.

        A phrase may begin in the `given` tokens, but one that also ends there is the caller's own.
        With `last`, the text stops after the next token.
        """
        tail = [*given, *written[-self.reach :]][-self.reach :]
        text, tokens = self.tokeniser.decode(tail), []
        for phrase, ids in zip(self.texts, self.tokens):
            # A word's last character is allowed, as the word may go on. Its last subword is not.
            if not self._gap and tail[len(tail) + 1 - len(ids) :] == ids[:-1]:
                tokens.append(ids[-1])
            if self.tokeniser.whole_words and " " in phrase and _ends_with(text, phrase.rpartition(" ")[0]):
                tokens += self._last_words[phrase]
            if not self.spaced:
                tokens += self._spelling_the_rest(tail, phrase)
                continue
            if written and _ends_with(text, phrase):
                tokens += [END, *self.tokeniser.phrase_breaks.tolist()]
            if last:
                finishers = self._spelling_the_rest(tail, phrase)
                tokens += [each for each in finishers if _ends_with(self.tokeniser.decode([*tail, each]), phrase)]
        return tokens

    @cached_property
    def _last_words(self) -> dict[str, list[int]]:
        return {text: Phrases(self.tokeniser, text.split()[-1:]).whole_tokens for text in self.texts}

    def _spelling_the_rest(self, tail: list[int], phrase: str) -> list[int]:
        """The tokens that hold all of the phrase, or begin with as much of it as `tail` has left unspelled."""
        spelled, whole = self.tokeniser.spell(tail), self._spellings[phrase]
        tokens = list(self._tokens_with(whole, anywhere=True))
        for cut in range(1, len(whole)):
            if spelled.endswith(whole[:cut]):
                tokens += self._tokens_with(whole[cut:], anywhere=False)
        return tokens

    def _tokens_with(self, spelling: bytes, anywhere: bool) -> list[int]:
        if (spelling, anywhere) not in self._found:
            matches = bytes.__contains__ if anywhere else bytes.startswith
            pieces = enumerate(self.tokeniser.pieces)
            self._found[spelling, anywhere] = [token for token, piece in pieces if matches(piece, spelling)]
        return self._found[spelling, anywhere]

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
