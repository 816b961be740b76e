"""Which kind of token suits a text, judged from a sample of its lines."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from nextword.options import TokenKind
from nextword.text.characters import Characters
from nextword.text.subwords import Subwords
from nextword.text.words import Words

TOKENISERS: dict[str, type[Words | Characters | Subwords]] = {each.kind: each for each in (Words, Characters, Subwords)}


@dataclass(frozen=True)
class Profile:
    words_per_line: float
    word_length: float  # Of the word that an average character stands in.
    distinct_words: int
    letters: int

    @classmethod
    def of(cls, lines: Sequence[str]) -> Self:
        lines = [line[:10_000] for line in lines if line]
        words = Counter(word for line in lines for word in line.split())
        characters = sum(len(word) * count for word, count in words.items())
        return cls(
            words_per_line=words.total() / max(1, len(lines)),
            word_length=sum(len(word) ** 2 * count for word, count in words.items()) / max(1, characters),
            distinct_words=len(words),
            letters=len(set("".join(words))),
        )

    @property
    def spaced(self) -> bool:
        """False for Chinese, Japanese or Thai, where what stands between spaces is a clause or more."""
        return self.word_length < (8 if self.letters > 1_000 else 24)

    @property
    def short_strings(self) -> bool:
        """Each line is about one word: a name, a spelling, a lemma."""
        return self.spaced and self.words_per_line < 2.5

    @property
    def spaced_symbols(self) -> bool:
        """The words come from a small closed set of short symbols, such as phones."""
        return self.words_per_line >= 2.5 and self.distinct_words <= 400 and self.word_length <= 3

    def kind(self, counted: bool) -> TokenKind:
        """Count models take words where there are any; neural models learn more from subwords."""
        if not self.spaced:
            return "char"
        if counted or self.spaced_symbols:
            return "word"
        return "char" if self.short_strings else "subword"
