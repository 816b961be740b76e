"""Character tokens. Cut from NFD, as they usually are, an unseen syllable or accented letter has known parts."""

import json
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Literal, Self

import numpy as np

from nextword.text.conventions import Conventions
from nextword.text.tokens import END, PLAIN, RESERVED, UNKNOWN, Ids, ListedTokeniser, commonest

_CODE_POINTS = 0x110000


class Characters(ListedTokeniser):
    """`data` is a JSON list of characters, from id 2 up."""

    kind, suffix, leading_space = "char", ".json", b""

    @property
    def normal_form(self) -> Literal["NFC", "NFD"]:
        return "NFC" if self.conventions.composed else "NFD"

    @property
    def ngram_order(self) -> int:
        return 8 if self.spaced else 5

    @classmethod
    def train(
        cls, blocks: Iterable[Sequence[str]], size: int | None, min_count: int = 1, conventions: Conventions = PLAIN
    ) -> Self:
        counts: Counter[str] = Counter()
        reader = cls.of([], conventions)
        for lines in blocks:
            seen = np.bincount(reader._code_points(lines))
            counts.update({chr(point): int(seen[point]) for point in np.flatnonzero(seen)})
        del counts["\n"]
        return cls.of(commonest(counts, size, min_count), conventions)

    @classmethod
    def of(cls, symbols: Iterable[str], conventions: Conventions = PLAIN) -> Self:
        return cls(json.dumps(list(symbols)).encode(), conventions)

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

    def _code_points(self, lines: Sequence[str]) -> Ids:
        text = unicodedata.normalize(self.normal_form, self.as_read("".join([line + "\n" for line in lines])))
        return np.frombuffer(text.encode("utf-32-le"), np.int32)

    def _encode(self, lines: Sequence[str], threads: int) -> Ids:
        return self._ids[self._code_points(lines)]

    def unseen(self, line: str) -> list[str]:
        points = self._code_points([line])
        return [chr(point) for point in points[self._ids[points] == UNKNOWN]]
