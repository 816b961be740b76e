"""Subword tokens: byte-pair encoding by SentencePiece, with bytes for characters that it has not seen."""

import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Self

import numpy as np
import sentencepiece

from nextword.errors import NextwordError
from nextword.text.conventions import Conventions
from nextword.text.spaces import nfc
from nextword.text.tokens import END, PLAIN, RESERVED, UNKNOWN, Ids, Tokeniser, as_read

_MARK = "\u2581"  # SentencePiece reads this as a space, so where users write it, it goes as bytes.
_BYTES = 256
_STRETCH = 4096
_STRETCHES = re.compile(rf"{_MARK}|[^{_MARK}]{{1,{_STRETCH}}}(?= |{_MARK}|\Z)|[^{_MARK}]{{1,{_STRETCH}}}")
_WORDS = re.compile(rf" ?[^ \t\n{_MARK}]{{1,64}}| (?= )")


class Subwords(Tokeniser):
    """`data` is a SentencePiece model that neither normalises text nor adds the leading space."""

    kind, suffix, byte_tokens = "subword", ".model", _BYTES
    ngram_order = 6

    @classmethod
    def train(
        cls, blocks: Iterable[Sequence[str]], size: int | None, min_count: int = 1, conventions: Conventions = PLAIN
    ) -> Self:
        size = size or 8_000
        if size < RESERVED + _BYTES + 2:
            raise NextwordError(
                f"Subwords need a --vocab-size of at least {RESERVED + _BYTES + 2}, as {_BYTES} tokens "
                "stand for bytes. For a smaller vocabulary give --tokens char."
            )
        words: Counter[str] = Counter({" .": 1})  # The trainer refuses an empty list.
        for lines in blocks:
            words.update(_WORDS.findall(nfc(as_read(" " + " ".join(lines), conventions))))
        # It also refuses an alphabet larger than the vocabulary, so the rarest letters are left to bytes.
        letters: Counter[str] = Counter()
        for word, count in words.items():
            for letter in word:
                letters[letter] += count
        room = size - RESERVED - _BYTES
        ranked = sorted(letters, key=lambda letter: (letter != " ", -letters[letter], letter))
        rare = dict.fromkeys(map(ord, ranked[room:]))
        rows = (f"{word.translate(rare) or ' '}\t{count}" for word, count in sorted(words.items()))
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=rows,
            input_format="tsv",
            model_writer=model,
            model_type="bpe",
            vocab_size=size,
            hard_vocab_limit=False,
            character_coverage=1.0,
            byte_fallback=True,
            normalization_rule_name="identity",
            remove_extra_whitespaces=False,
            add_dummy_prefix=False,
            eos_id=END,
            unk_id=UNKNOWN,
            bos_id=-1,
            num_threads=1,
            minloglevel=2,
        )
        return cls(model.getvalue(), conventions)

    @cached_property
    def _processor(self) -> sentencepiece.SentencePieceProcessor:
        return sentencepiece.SentencePieceProcessor(model_proto=self.data)

    def _check(self) -> None:
        if not (self.data and self._processor.is_byte(RESERVED + _BYTES - 1)):
            raise ValueError
        super()._check()

    def _spellings(self) -> Iterable[bytes]:
        merged = self._processor.id_to_piece(list(range(RESERVED + _BYTES, self._processor.get_piece_size())))
        return [bytes([byte]) for byte in range(_BYTES)] + [piece.replace(_MARK, " ").encode() for piece in merged]

    @cached_property
    def unwritable(self) -> list[int]:
        return [UNKNOWN, RESERVED + ord("\n")]

    def _encode(self, lines: Sequence[str], threads: int) -> Ids:
        texts = [" " + nfc(line) if line else "" for line in lines]
        usual = [text if len(text) <= _STRETCH and _MARK not in text else "" for text in texts]
        # A list costs the start of a thread, which a few lines do not repay.
        rows = (
            self._processor.encode(usual, num_threads=threads)
            if len(usual) > 32
            else map(self._processor.encode, usual)
        )
        ids: list[int] = []
        for text, row in zip(texts, rows):
            ids += row or self._encode_in_stretches(text)
            ids.append(END)
        return np.array(ids, np.int32)

    def _encode_in_stretches(self, text: str) -> list[int]:
        ids: list[int] = []
        for stretch in _STRETCHES.findall(text):
            ids += [RESERVED + byte for byte in _MARK.encode()] if stretch == _MARK else self._processor.encode(stretch)
        return ids
