"""A count model: a language model with ARPA, pruning and a word-by-word state. It never imports PyTorch."""

import os
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from nextword.errors import NextwordError
from nextword.models.base import pack_tokenisers
from nextword.models.language_model import LanguageModel
from nextword.models.scoring import Scored
from nextword.ngram.lexicon import Lexicon
from nextword.ngram.lookup import LN10, NgramPredictor, score
from nextword.ngram.trie import Trie
from nextword.options import Hardware, check_count
from nextword.storage.folder import Saved
from nextword.storage.writing import replacing
from nextword.text.tokens import END, UNKNOWN, Ids, Tokeniser
from nextword.text.words import Words
from nextword.threads import stream_threads

State: TypeAlias = tuple[int, ...]
"""Opaque and hashable. Equal states give equal futures, so a decoder may merge them."""

_SMALL_CHUNK = 2_000  # Bytes. Under this, building the compiled lexicon is not worth it.


class WordScore(NamedTuple):
    log10: float
    state: State
    length: int  # Of the longest n-gram that matched.
    oov: bool

    @property
    def logprob(self) -> float:
        return self.log10 * LN10


class NgramModel(LanguageModel):
    def __init__(self, saved: Saved, hardware: Hardware | None = None) -> None:
        super().__init__(saved, hardware)
        self.trie = Trie.from_files(saved.files, self.settings["ngram"]["counts"])
        self.order = self.trie.order
        if self.trie.size != len(self.tokeniser):
            raise NextwordError("The model is damaged: its n-grams and its tokeniser differ in size.")

    @classmethod
    def of(cls, trie: Trie, tokeniser: Tokeniser, hardware: Hardware, about: dict[str, Any], **settings: Any) -> Self:
        """`about` says how the n-grams came to be, and `settings` replaces the defaults."""
        entries, files = pack_tokenisers([tokeniser])
        defaults = {
            "task": "language model",
            "arch": "ngram",
            "stream": False,
            "longest_line": 200 if tokeniser.kind == "word" else 1_000,
            "training": {"steps": 0, "tokens": 0, "workers": 0, "seconds": 0},
        }
        own = {
            "parameters": sum(trie.counts) + sum(trie.counts[:-1]),
            "ngram": about | {"order": trie.order, "counts": trie.counts},
        }
        return cls(Saved(defaults | settings | entries | own, files | trie.files()), hardware)

    @classmethod
    def from_arpa(cls, path: Path, encoding: str, hardware: Hardware) -> Self:
        from nextword.ngram.arpa_reading import read_arpa

        return cls.of(*read_arpa(path, encoding, hardware.cores), hardware, {"smoothing": "imported from ARPA"})

    def export_arpa(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Writes an ARPA file, gzipped if its name ends in `.gz`."""
        from nextword.ngram.arpa_writing import write_arpa

        if self.stream:
            raise NextwordError("ARPA cannot hold n-grams that run across line ends. Train without --stream.")
        with replacing(path, overwrite) as partial:
            write_arpa(self.trie, self.tokeniser, partial, self.threads, self.settings["ngram"].get("note", ""))

    def prune(self, ngrams: int | None = None, megabytes: float | None = None) -> Self:
        """A smaller model, by entropy pruning: at most so many n-grams in all, or so large a folder."""
        from nextword.ngram.reshaping import importances, keep_best, renormalise

        if (ngrams is None) == (megabytes is None):
            raise NextwordError("Give one size to prune to: --ngrams or --megabytes.")
        trie = self.trie
        least = len(self.tokeniser.data) + 16 * (trie.size + self.order) + 4_000  # With room for model.json.
        if ngrams is not None and check_count("ngrams", ngrams, 2**62) < trie.size:
            raise NextwordError(f"--ngrams must be at least {trie.size:,}, as every 1-gram is kept.")
        if megabytes is not None and not megabytes * 1e6 >= least:
            raise NextwordError(f"--megabytes must be at least {least / 1e6 + 0.005:.2f}, as every 1-gram is kept.")
        room = float("inf") if megabytes is None else megabytes * 1e6 - least
        count = min(sum(trie.counts), ngrams or 2**62) - trie.size

        def size(trie: Trie) -> int:
            return sum(table.nbytes for table in trie.files().values()) - trie.levels[0].nbytes

        if self.order == 1 or (count == sum(trie.counts[1:]) and size(trie) <= room):
            return self
        worths, count = importances(trie, self.threads), int(min(count, room / 8))
        while size(trie := keep_best(self.trie, worths, count, self.threads)) > room and count:
            count = int(count * 0.998 * room / size(trie))
        renormalise(trie, self.threads)
        about = self.settings["ngram"] | {"entropy_pruned_from": sum(self.trie.counts)}
        return self.of(trie, self.tokeniser, self.hardware, about, **self.settings)

    @cached_property
    def predictor(self) -> NgramPredictor:
        return NgramPredictor(self.trie)

    @cached_property
    def _lexicon(self) -> Lexicon:
        assert isinstance(self.tokeniser, Words)
        return Lexicon.of(self.tokeniser)

    def _encode(self, chunk: bytes) -> Ids:
        if isinstance(self.tokeniser, Words) and len(chunk) > _SMALL_CHUNK:
            return self._lexicon.encode(chunk, self.tokeniser)
        return super()._encode(chunk)

    def _scored(self, chunks: Iterable[bytes], start: bool) -> Iterator[Scored]:
        if self.stream:
            return super()._scored(chunks, start)

        def scored(chunk: bytes) -> Scored:
            ids = self._encode(chunk)
            return Scored(chunk, ids, self.predictor.score_lines(ids, start=start))

        return stream_threads(scored, chunks, 1 if isinstance(chunks, list) and len(chunks) == 1 else self.threads)

    def begin(self, start: bool = True) -> State:
        """The state after the start symbol or, without `start`, with no context at all."""
        return tuple(self.predictor.context(start).tolist())

    def advance(self, state: State, word: str) -> WordScore:
        """The score of `word` after `state`, with the state that follows. A character model takes any string."""
        tokeniser = self.tokeniser
        ids = (
            [tokeniser.find(word.encode())]
            if isinstance(tokeniser, Words)
            else tokeniser.encode_exactly([word])[:-1].tolist()
        )
        return self._read(state, [END] if word == "</s>" and ids == [UNKNOWN] else ids)

    def finish(self, state: State) -> WordScore:
        """The score of the end symbol after `state`."""
        return self._read(state, [END])

    def _read(self, state: State, ids: list[int]) -> WordScore:
        if len(state) != self.order:
            raise NextwordError("That state is not this model's. Get one from begin() or advance().")
        context, out = np.array(state, np.int64), np.empty(len(ids), np.float32)
        length = score(self.trie.layout, np.array(ids, np.int32), context, True, 1.0, out)
        return WordScore(sum(out.tolist()), tuple(context.tolist()), length, UNKNOWN in ids)

    def __contains__(self, word: str) -> bool:
        return not self.tokeniser.unseen(word)
