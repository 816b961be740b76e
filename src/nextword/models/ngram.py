"""A count model: a language model with ARPA, pruning and a word-by-word state. It never imports PyTorch."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from nextword.errors import NextwordError, log
from nextword.models.language_model import LanguageModel
from nextword.models.scoring import Passage, Scored
from nextword.models.tokenisers import pack_tokeniser
from nextword.ngram.lexicon import Lexicon
from nextword.ngram.lookup import LN10, NgramPredictor, score
from nextword.ngram.trie import Trie
from nextword.options import Hardware, check_count
from nextword.storage.folder import Saved
from nextword.storage.manifest import NgramManifest, Ngrams, Training
from nextword.storage.writing import AnyPath, replacing
from nextword.text.spaces import has_combining_marks
from nextword.text.tokens import END, UNKNOWN, Ids, Tokeniser
from nextword.text.words import Words
from nextword.threads import stream_threads

State: TypeAlias = tuple[int, ...]
"""Opaque and hashable. Equal states give equal futures, so a decoder may merge them."""

KENLM_ORDER = 6  # The highest that KenLM loads, as it is usually built.
_SMALL_CHUNK = 2_000  # Bytes. Under this, building the compiled lexicon is not worth it.
_UNTRAINED = Training(workers=0)


class WordScore(NamedTuple):
    log10: float
    state: State
    length: int  # Of the longest n-gram that matched.
    oov: bool

    @property
    def logprob(self) -> float:
        return self.log10 * LN10


class NgramModel(LanguageModel):
    noun = "an n-gram model"
    manifest: NgramManifest
    predictor: NgramPredictor
    steps_repay_threads = False

    def __init__(self, saved: Saved[NgramManifest], hardware: Hardware) -> None:
        self.trie = trie = Trie.from_files(saved.files, saved.manifest.ngram.counts)
        super().__init__(saved, hardware, lambda: NgramPredictor(trie))
        self.order = trie.order
        if trie.size != len(self.tokeniser):
            raise NextwordError("The model is damaged: its n-grams and its tokeniser differ in size.")

    @classmethod
    def of(
        cls,
        trie: Trie,
        tokeniser: Tokeniser,
        hardware: Hardware,
        about: Ngrams,
        arch: str = "ngram",
        stream: bool = False,
        longest_line: int | None = None,
        training: Training = _UNTRAINED,
    ) -> Self:
        """`about` says how the n-grams came to be."""
        tokens, files = pack_tokeniser(tokeniser)
        manifest = NgramManifest(
            arch=arch,
            tokens=tokens,
            parameters=sum(trie.counts) + sum(trie.counts[:-1]),
            training=training,
            stream=stream,
            longest_line=longest_line or (200 if tokeniser.whole_words else 1_000),
            ngram=replace(about, order=trie.order, counts=trie.counts),
        )
        return cls(Saved(manifest, files | trie.files()), hardware)

    @classmethod
    def from_arpa(cls, path: Path, encoding: str, hardware: Hardware) -> Self:
        from nextword.ngram.arpa_reading import read_arpa

        model = cls.of(*read_arpa(path, encoding, hardware.cores), hardware, Ngrams(smoothing="imported from ARPA"))
        model.saved = replace(model.saved, path=path)
        return model

    def export_arpa(self, path: AnyPath, overwrite: bool = False) -> None:
        """Writes an ARPA file, gzipped if its name ends in `.gz`."""
        from nextword.ngram.arpa_writing import write_arpa

        if self.stream:
            raise NextwordError("ARPA cannot hold n-grams that run across line ends. Train without --stream.")
        gzipped = Path(path).suffix.lower() == ".gz"
        with self._exporting(), replacing(path, overwrite) as file:
            write_arpa(self.trie, self.tokeniser, file, gzipped, self.threads, self.manifest.ngram.note)
        if self.order > KENLM_ORDER:
            log.warning(f"The order is {self.order}. KenLM loads up to {KENLM_ORDER}, unless it is built for more.")
        if self.tokeniser.normal_form == "NFD" and has_combining_marks(self.tokeniser.spell(range(self.trie.size))):
            log.warning("This model's accents are tokens of their own, so give other programs their text in NFD.")

    def prune(self, ngrams: int | None = None, megabytes: float | None = None) -> Self:
        """A smaller model, by entropy pruning: at most so many n-grams in all, or so large a folder."""
        from nextword.ngram.reshaping import prune_to_size

        if (ngrams is None) == (megabytes is None):
            raise NextwordError("Give one size to prune to: --ngrams or --megabytes.")
        unigrams = self.trie.size
        least_bytes = len(self.tokeniser.data) + 16 * (unigrams + self.order) + 4_000  # With room for model.json.
        if ngrams is not None and check_count("ngrams", ngrams, 2**62) < unigrams:
            raise NextwordError(f"--ngrams must be at least {unigrams:,}, as every 1-gram is kept.")
        if megabytes is not None and not megabytes * 1e6 >= least_bytes:
            least = least_bytes / 1e6 + 0.005
            raise NextwordError(f"--megabytes must be at least {least:.2f}, as every 1-gram is kept.")
        room = float("inf") if megabytes is None else megabytes * 1e6 - least_bytes
        trie = prune_to_size(self.trie, (ngrams or 2**62) - unigrams, room, self.threads)
        if trie is self.trie:
            return self
        old = self.manifest
        about = replace(old.ngram, entropy_pruned_from=sum(self.trie.counts))
        return self.of(trie, self.tokeniser, self.hardware, about, old.arch, old.stream, old.longest_line, old.training)

    @cached_property
    def _lexicon(self) -> Lexicon:
        assert isinstance(self.tokeniser, Words)
        return Lexicon.of(self.tokeniser)

    def _encode(self, chunk: bytes) -> Ids:
        if isinstance(self.tokeniser, Words) and len(chunk) > _SMALL_CHUNK:
            return self._lexicon.encode(chunk, self.tokeniser)
        return super()._encode(chunk)

    def _scored(self, passages: Iterable[Passage], start: bool) -> Iterator[Scored]:
        if self.stream:
            return super()._scored(passages, start)

        def scored(passage: Passage) -> Scored:
            ids = self._encode(passage.chunk)
            return Scored(
                passage.chunk, ids, self.predictor.score_lines(ids, start=start), passage.firsts, passage.block
            )

        is_one = isinstance(passages, list) and len(passages) == 1
        return stream_threads(scored, passages, 1 if is_one else self.threads)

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
