"""Which kind of token suits a text, judged from a sample drawn from all over it."""

import bisect
import itertools
import random
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Self, TypeVar

from nextword.options import TokenKind
from nextword.text.characters import Characters
from nextword.text.conventions import Conventions
from nextword.text.spaces import ZERO_WIDTH_SPACE, ascii_spaces
from nextword.text.subwords import Subwords
from nextword.text.tokens import Tokeniser
from nextword.text.words import Words

TOKENISERS: dict[str, type[Tokeniser]] = {each.kind: each for each in (Words, Characters, Subwords)}
Block = TypeVar("Block")

_SAMPLE_BLOCKS, _SAMPLE_CHARACTERS, _LINE_CHARACTERS = 32, 200_000, 10_000
# Chinese is written without spaces, and so are Japanese and the abugidas Thai, Lao, Tibetan, Burmese and Khmer.
Script = Literal["spaced", "Han", "kana", "abugida"]
_HAN = "[\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]"
_KANA = "[\u3040-\u30ff]"
_ABUGIDAS = "[\u0e00-\u109f\u1780-\u17ff]"
_LONGEST_WORD: dict[Script, int] = {"spaced": 23, "Han": 5, "kana": 6, "abugida": 10}  # What is longer is a clause.


def sample_lines(blocks: Sequence[Block], lines_of: Callable[[Block], Sequence[str]]) -> list[str]:
    """The same fraction of the lines of blocks that are spread over the whole text."""
    stride = -(-len(blocks) // _SAMPLE_BLOCKS) or 1
    lines = [line for block in blocks[stride // 2 :: stride] for line in lines_of(block)]
    count = len(lines) * _SAMPLE_CHARACTERS // max(1, sum(map(len, lines)))
    return random.Random(0).sample(lines, min(len(lines), max(200, count)))


@dataclass(frozen=True)
class Profile:
    words_per_line: float
    word_length: int  # Half of the characters stand in words that are no longer.
    script: Script
    distinct_words: int
    separator: str

    @classmethod
    def of(cls, lines: Sequence[str]) -> Self:
        lines = [line[:_LINE_CHARACTERS] for line in lines if line]
        text = "\n".join(lines)
        words = Counter(ascii_spaces(text).split())
        characters = sum(len(word) * count for word, count in words.items())
        return cls(
            words_per_line=words.total() / max(1, len(lines)),
            word_length=_median_word_length(words),
            script=_script_of(text, characters),
            distinct_words=len(words),
            separator=ZERO_WIDTH_SPACE if text.count(ZERO_WIDTH_SPACE) > text.count(" ") else " ",
        )

    @property
    def spaced(self) -> bool:
        """False for Chinese, Japanese or Thai, unless the text has been cut into words."""
        return self.word_length <= _LONGEST_WORD[self.script] and (
            self.script == "spaced" or self.words_per_line >= 1.5
        )

    @property
    def short_strings(self) -> bool:
        """Each line is about one word: a name, a spelling, a lemma."""
        return self.word_length <= _LONGEST_WORD[self.script] and self.words_per_line < 2.5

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

    def conventions(self, kind: TokenKind, translator: bool = False, composed: bool = False) -> Conventions:
        """A translator of subwords or characters keeps each kind of space as it is, so that it can write it."""
        whole_words = TOKENISERS[kind].whole_words
        unicode_spaces = whole_words or (self.spaced and not translator)
        separator = self.separator if unicode_spaces else " "
        return Conventions(whole_words or self.spaced, unicode_spaces, separator, composed)


def _script_of(text: str, characters: int) -> Script:
    han, kana, abugida = (len(re.findall(letters, text)) for letters in (_HAN, _KANA, _ABUGIDAS))
    if 2 * (han + kana + abugida) <= characters:
        return "spaced"
    if abugida > han + kana:
        return "abugida"
    return "kana" if 10 * kana > han else "Han"


def _median_word_length(words: Counter[str]) -> int:
    characters: Counter[int] = Counter()
    for word, count in words.items():
        characters[len(word)] += len(word) * count
    lengths = sorted(characters)
    running = list(itertools.accumulate(characters[length] for length in lengths))
    return lengths[bisect.bisect_left(running, running[-1] / 2)] if lengths else 0
