"""Character tokens, cut from NFD so that an unseen syllable or accented letter is made of known parts."""

import json
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Self

import numpy as np

from nextword.text.tokens import END, RESERVED, UNKNOWN, Ids, Tokeniser, commonest

_CODE_POINTS = 0x110000


def _code_points(lines: Sequence[str]) -> Ids:
    text = unicodedata.normalize("NFD", "".join([line + "\n" for line in lines]))
    return np.frombuffer(text.encode("utf-32-le"), np.int32)


class Characters(Tokeniser):
    """`data` is a JSON list of characters, from id 2 up."""

    kind, suffix, leading_space = "char", ".json", b""
    normal_form = "NFD"

    @classmethod
    def train(cls, blocks: Iterable[Sequence[str]], size: int | None, min_count: int = 1) -> Self:
        counts: Counter[str] = Counter()
        for lines in blocks:
            seen = np.bincount(_code_points(lines))
            counts.update({chr(point): int(seen[point]) for point in np.flatnonzero(seen)})
        del counts["\n"]
        return cls.of(commonest(counts, size, min_count))

    @classmethod
    def of(cls, characters: Iterable[str]) -> Self:
        return cls(json.dumps(list(characters)).encode())

    @property
    def symbols(self) -> list[str]:
        return list(json.loads(self.data))

    def _spellings(self) -> Iterable[bytes]:
        return [character.encode() for character in self.symbols]

    @cached_property
    def _ids(self) -> Ids:
        table = np.full(_CODE_POINTS, UNKNOWN, np.int32)
        table[[ord(character) for character in self.symbols]] = range(RESERVED, len(self))
        table[ord("\n")] = END
        return table

    def encode_exactly(self, lines: Sequence[str], threads: int = 1) -> Ids:
        return self._ids[_code_points(lines)]

    def unseen(self, line: str) -> list[str]:
        points = _code_points([line])
        return [chr(point) for point in points[self._ids[points] == UNKNOWN]]
