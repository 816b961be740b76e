"""The words of a translator's training sources: which it has seen, and in what case."""

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache

from nextword.text.tokens import UNKNOWN, Tokeniser

_SHORTEST_STEM, _LONGEST_ENDING, _LONGEST_COMPOUND = 4, 2, 40  # Letters.
_COMMON = 0.3  # Of the distinct words. By Zipf's law, those that were seen about three times or more.


def word_key(word: str) -> str:
    """The same for every case, and with or without the sign of a keyboard shortcut."""
    return word.casefold().replace("_", "").replace("~", "")


class Lexicon:
    """`entries` are the words as they were written, commonest first. An abbreviation has its full stop.

    A model without entries has only its tokeniser to go by, which spells a word's usual form in the fewest tokens.
    """

    def __init__(self, entries: Sequence[str], tokeniser: Tokeniser) -> None:
        self.entries, self.tokeniser = entries, tokeniser
        self.forms = {entry.rstrip(".") for entry in entries}
        self._spelling_cost = lru_cache(1 << 16)(self._count_tokens)

    @cached_property
    def characters(self) -> set[str]:
        """Those that the tokeniser has, and need not spell in bytes."""
        return set(b" ".join(self.tokeniser.pieces).decode(errors="ignore"))

    @cached_property
    def _usual(self) -> dict[str, str]:
        return {word_key(entry.rstrip(".")): entry.rstrip(".") for entry in reversed(self.entries)}

    @cached_property
    def _abbreviations(self) -> set[str]:
        return {word_key(entry[:-1]) for entry in self.entries if entry.endswith(".")}

    @cached_property
    def _stems(self) -> set[str]:
        return _stems_of(self.entries)

    @cached_property
    def _common_stems(self) -> set[str]:
        """A net cannot tell a word in a compound unless it has met that word a few times."""
        return _stems_of(self.entries[: math.ceil(_COMMON * len(self.entries))])

    def _count_tokens(self, word: str) -> tuple[int, int]:
        """Of two spellings in as many tokens, the commoner has the lower ids."""
        ids = self.tokeniser.encode([word]).tolist()
        return len(ids) + ids.count(UNKNOWN), sum(ids)

    def usual_case(self, word: str) -> str:
        if usual := self._usual.get(word_key(word)):
            return usual if usual.casefold() == word.casefold() else word
        lower = word.lower()
        spellings = [lower, lower.replace("ss", "ß")] if word.isupper() else [lower]  # Both are SS in capitals.
        return min([*spellings, *map(str.capitalize, spellings), word], key=self._spelling_cost)

    def has_form(self, word: str) -> bool:
        """Whether the word is known in just this case."""
        return word in self.forms if self.entries else self._spelling_cost(word)[0] <= 2

    def is_raised(self, word: str) -> bool:
        """Whether the word has a capital that it would not have inside a sentence."""
        if not (word[0].isupper() and self.has_form(word.lower())):
            return False
        if self.entries:
            return self.usual_case(word).islower()
        return self._spelling_cost(word.lower())[0] <= self._spelling_cost(word.capitalize())[0]

    def may_be_abbreviation(self, word: str) -> bool:
        if len(word) <= 2 or word_key(word) in self._abbreviations:
            return True
        return len(word) <= 4 and not self.has_form(self.usual_case(word))

    def is_new(self, word: str) -> bool:
        """Whether the net has nothing to translate the word from: neither the word itself, nor its parts."""
        if word in self.forms or len(word) < 2:
            return False
        if word.isupper():
            return True
        key = word_key(word)
        if key in self._usual:
            return False
        return not (word.isalpha() and word[1:].islower() and self._has_known_parts(key))

    def _has_known_parts(self, key: str) -> bool:
        """Whether it is a known stem with another ending, or a compound of common ones."""
        cuts = range(max(_SHORTEST_STEM, len(key) - _LONGEST_ENDING), len(key) + 1)
        if any(key[:cut] in self._stems for cut in cuts):
            return True
        if not 2 * _SHORTEST_STEM <= len(key) <= _LONGEST_COMPOUND:
            return False
        reached = {0}
        for start in range(len(key)):
            for end in range(start + _SHORTEST_STEM - 1, len(key) + 1) if start in reached else ():
                if key[start:end] in self._common_stems:  # A very short word counts only as it stands.
                    ending = _LONGEST_ENDING if end - start >= _SHORTEST_STEM else 0
                    reached.update(range(end, end + ending + 1))
        return len(key) in reached


def _stems_of(entries: Sequence[str]) -> set[str]:
    """A word in lower case may take another ending. One with a capital is kept whole: Hamburg is no Hamburger."""
    stems = set()
    for entry in entries:
        stems.add(key := word_key(entry.rstrip(".")))
        if entry.islower():
            stems.update(key[:cut] for cut in range(max(_SHORTEST_STEM, len(key) - _LONGEST_ENDING), len(key)))
    return stems
