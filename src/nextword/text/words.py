"""Word tokens: whatever stands between spaces."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Self

import numpy as np

from nextword.text.conventions import Conventions
from nextword.text.spaces import nfc, split_words
from nextword.text.tokens import (
    END,
    PLAIN,
    RESERVED,
    UNKNOWN,
    UNKNOWN_WORD,
    Ids,
    ListedTokeniser,
    as_read,
    commonest,
)

_LINE_END = b"\xff"  # No UTF-8 holds this byte, so no word can be mistaken for it.


class Words(ListedTokeniser):
    """`data` holds one word on each line, from id 2 up. A literal `<unk>` is the unknown word."""

    kind, suffix, whole_words = "word", ".txt", True
    ngram_order = 5

    @classmethod
    def of(cls, symbols: Iterable[str], conventions: Conventions = PLAIN) -> Self:
        return cls("".join(word + "\n" for word in symbols).encode(), conventions)

    @classmethod
    def train(
        cls, blocks: Iterable[Sequence[str]], size: int | None, min_count: int = 1, conventions: Conventions = PLAIN
    ) -> Self:
        counts: Counter[bytes] = Counter()
        for lines in blocks:
            counts.update(nfc(as_read(" ".join(lines), conventions)).encode().split())
        del counts[UNKNOWN_WORD.encode()]
        return cls.of(
            commonest(Counter({word.decode(): n for word, n in counts.items()}), size, min_count), conventions
        )

    @property
    def symbols(self) -> list[str]:
        return self.data.decode().split("\n")[:-1]

    def _check(self) -> None:
        """Without building its tables, which are large."""
        self.data.decode()

    def __len__(self) -> int:
        return self._size

    @cached_property
    def _size(self) -> int:
        return self.data.count(b"\n") + RESERVED

    def _spellings(self) -> Iterable[bytes]:
        return (b" " + self.data.replace(b"\n", b"\n ")).split(b"\n")[:-1]

    @cached_property
    def _ids(self) -> dict[bytes, int]:
        return dict(zip(self.data.split(b"\n")[:-1], range(RESERVED, len(self)))) | {_LINE_END: END}

    @cached_property
    def _ids_by_nfc(self) -> dict[str, int]:
        """An imported vocabulary may hold words that are not in NFC."""
        found = {word.decode(): token for word, token in self._ids.items() if token and not word.isascii()}
        return {nfc(word): token for word, token in found.items()} | found

    def find(self, word: bytes) -> int:
        """A word's id: by its bytes first, then by NFC."""
        if (token := self._ids.get(word)) is not None:
            return token
        if word.isascii():
            return UNKNOWN
        composed = nfc(word.decode())
        return self._ids.get(composed.encode()) or self._ids_by_nfc.get(composed, UNKNOWN)

    def _encode(self, lines: Sequence[str], threads: int) -> Ids:
        words = b"".join([line.encode() + b" \xff " for line in lines]).split()
        known = self._ids
        return np.array([known[word] if word in known else self.find(word) for word in words], np.int32)

    def unseen(self, line: str) -> list[str]:
        return [
            word
            for word in split_words(self.as_read(line))
            if word != UNKNOWN_WORD and self.find(word.encode()) == UNKNOWN
        ]
