"""Which part of the source each word of an output came from, going by the net's attention."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nextword.pipeline.spans import LETTER, MARKERS, Span
from nextword.text.tokens import END, UNKNOWN, Floats, Tokeniser

_UNIT = re.compile(rf"(?:{LETTER}|[\d_~]|(?<=\w)['’](?=\w))+|\S[\u0e31\u0e34-\u0e3a\u0e47-\u0e4e]*")
_SAME_SPELLING = 0.5  # What a word's standing in the source counts for, where all of its attention counts for 1.


class Word(NamedTuple):
    """A word or a punctuation mark of the output. Without spaces, a character."""

    space: str  # Before it.
    text: str
    origin: Floats  # For each character of the source, how much of this word came from it. They sum to 1.
    start: int = -1  # In the output.
    copied: bool = False

    def share(self, start: int, end: int) -> float:
        return float(self.origin[start:end].sum())


def character_tokens(tokeniser: Tokeniser, ids: Sequence[int], text: str) -> np.ndarray:
    """For each character of the text, the place in `ids` of the token that spells it."""
    ids = [token for token in ids if token != END]
    if tokeniser.whole_words:
        ends = [word.end() for word in re.finditer(r"[^ \t]+", tokeniser.as_read(text))]
    else:
        pieces = [b"?" if token == UNKNOWN else tokeniser.pieces[token] for token in ids]
        lengths = [sum(not 0x80 <= byte < 0xC0 for byte in piece) for piece in pieces]
        ends = list(np.cumsum(lengths) - (bool(pieces) and pieces[0].startswith(b" ") and not text.startswith(" ")))
    sizes = [len(unicodedata.normalize(tokeniser.normal_form, character)) for character in text]
    return np.searchsorted(ends, np.cumsum(sizes) - sizes, "right").clip(max=max(0, len(ids) - 1))


def character_weights(attention: Floats, source: str, source_tokens: np.ndarray, output_tokens: np.ndarray) -> Floats:
    """From [T, S] between tokens to [output's characters, source's characters]. The end symbols are left out."""
    attention = attention[: output_tokens.max() + 1, : source_tokens.max() + 1] ** 2 + 1e-9
    # Tokens compete for each other (Sinkhorn and Knopp 1967). An article looks at its noun, but the noun looks harder.
    for _ in range(3):
        attention /= attention.sum(1, keepdims=True)
        attention /= attention.sum(0) + 0.1
    is_text = np.array([not character.isspace() for character in source], np.float32)
    shares = is_text / np.maximum(np.bincount(source_tokens, is_text), 1)[source_tokens]
    return attention[output_tokens][:, source_tokens] * shares.astype(np.float32)


def diagonal(source: str, output: str) -> Floats:
    """The weights for a net without attention: words are taken to keep their order."""
    distances = np.subtract.outer(np.linspace(0, 1, len(output)), np.linspace(0, 1, len(source)))
    return np.exp(-np.abs(distances) * len(source) / 3) + 1e-9


def aligned_words(source: str, output: str, weights: Floats, whole: Sequence[Span]) -> list[Word]:
    """Each span of the output in `whole` is one word."""
    ranges, done = [], 0
    for span in [*sorted(whole), Span(len(output), len(output), "", "")]:
        ranges += [unit.span() for unit in _UNIT.finditer(output, done, span.start)]
        ranges.append((span.start, done := span.end))
    in_source: dict[str, list[tuple[int, int]]] = {}
    for unit in _UNIT.finditer(source):
        in_source.setdefault(unit[0].casefold(), []).append(unit.span())
    words, done = [], 0
    for start, end in ranges[:-1]:
        text, origin = output[start:end], weights[start:end].sum(0)
        origin /= origin.sum()
        if (same := in_source.get(text.casefold())) and text not in MARKERS and (len(text) > 3 or not text.isalpha()):
            first, last = max(same, key=lambda place: origin[slice(*place)].sum())
            origin[first:last] += _SAME_SPELLING / (last - first)
        words.append(Word(output[done:start], text, origin / origin.sum(), start))
        done = end
    return words


def best_run(words: Sequence[Word], start: int, end: int, free: Sequence[int]) -> range:
    """The consecutive `free` words that came from that part of the source. It is empty only if none is free."""
    shares = [words[index].share(start, end) for index in free]
    threshold = min(0.45, 0.7 * max(shares, default=0))
    best, best_gain, first, gain = range(0), -np.inf, 0, 0.0
    for place, (index, share) in enumerate(zip(free, shares)):
        if gain <= 0 or index != free[place - 1] + 1:
            first, gain = index, 0.0
        gain += share - threshold
        if gain > best_gain:
            best, best_gain = range(first, index + 1), gain
    return best


def best_cut(words: Sequence[Word], at: int, cuts: Sequence[int]) -> int:
    """Of the `cuts` between words, that which best parts what came from before `at` from what came after it."""
    gains = np.cumsum([0, *(word.share(0, at) - 0.5 for word in words)])
    return max(cuts, key=gains.__getitem__)
