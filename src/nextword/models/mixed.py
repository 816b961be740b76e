"""A linear interpolation of language models. Its folder holds a copy of each part."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from nextword.errors import NextwordError, log
from nextword.models.language_model import LanguageModel
from nextword.models.tokenisers import pack_tokeniser
from nextword.options import Hardware
from nextword.search.mixtures import Mixture, Widened
from nextword.search.protocol import Predictor
from nextword.storage.folder import Saved
from nextword.storage.manifest import Manifest, Mix, MixManifest, Ngrams, Training, read_manifest
from nextword.storage.writing import AnyPath
from nextword.text.tokens import END, RESERVED, UNKNOWN, Ids, Tokeniser
from nextword.text.words import Words


class MixedModel(LanguageModel):
    noun = "a mix"
    manifest: MixManifest

    def __init__(self, saved: Saved[MixManifest], hardware: Hardware, parts: Sequence[LanguageModel]) -> None:
        self.parts, self.mix_weights = list(parts), saved.manifest.mix.weights
        super().__init__(saved, hardware, lambda: Mixture(widened(parts, self.tokeniser), self.mix_weights))

    @classmethod
    def of(cls, parts: Sequence[LanguageModel], weights: list[float], hardware: Hardware, seconds: float) -> Self:
        tokens, files = pack_tokeniser(joint_tokeniser(parts))
        for number, part in enumerate(parts, 1):
            files |= {f"part{number}-{name}": data for name, data in part.saved.files.items()}
        manifest = MixManifest(
            arch="mix",
            tokens=tokens,
            parameters=sum(part.manifest.parameters for part in parts),
            training=Training(seconds=seconds),
            stream=any(part.stream for part in parts),
            longest_line=max(part.manifest.longest_line for part in parts),
            mix=Mix(weights, [part.manifest.to_json() for part in parts]),
        )
        return cls(Saved(manifest, files), hardware, parts)

    def __reduce__(self) -> tuple[Callable[..., "MixedModel"], tuple[Any, ...]]:
        return self.of, (self.parts, self.mix_weights, self.hardware, self.manifest.training.seconds)

    def info(self) -> dict[str, Any]:
        return super().info() | {"mix": {"weights": self.mix_weights, "parts": [part.arch for part in self.parts]}}

    def export_arpa(self, path: AnyPath, overwrite: bool = False) -> None:
        """Writes a mix of count models as one ARPA file: exact on their n-grams, approximate where it backs off."""
        from nextword.models.ngram import NgramModel
        from nextword.ngram.reshaping import merge

        parts = [part for part in self.parts if isinstance(part, NgramModel)]
        if len(parts) < len(self.parts):
            raise NextwordError("Only a mix of n-gram models can be written as ARPA.")
        own_ids = [_own_ids(part.tokeniser, self.tokeniser) for part in parts]
        trie = merge([part.trie for part in parts], own_ids, self.mix_weights, self.threads)
        note = "An approximation of a mixture: exact for the n-grams listed, approximate where it backs off."
        merged = NgramModel.of(trie, self.tokeniser, self.hardware, Ngrams(note=note), stream=self.stream)
        with self._exporting():
            merged.export_arpa(path, overwrite)
        log.warning(note)


def saved_parts(saved: Saved[MixManifest]) -> Iterator[Saved[Manifest]]:
    for number, entries in enumerate(saved.manifest.mix.parts, 1):
        prefix = f"part{number}-"
        files = {name.removeprefix(prefix): data for name, data in saved.files.items() if name.startswith(prefix)}
        yield Saved(read_manifest(entries), files)


def joint_tokeniser(parts: Sequence[LanguageModel]) -> Tokeniser:
    first = parts[0].tokeniser
    if all(part.tokeniser == first for part in parts):
        return first
    if not all(part.tokeniser.whole_words for part in parts):
        raise NextwordError("These models cut text differently. To mix them, train each with --tokens-from the first.")
    return Words.of(dict.fromkeys(word for part in parts for word in part.vocabulary[RESERVED:]), first.conventions)


def widened(parts: Sequence[LanguageModel], joint: Tokeniser) -> list[Predictor]:
    """Each part's predictor, over the joint vocabulary."""
    return [
        part.predictor if part.tokeniser == joint else Widened(part.predictor, _own_ids(part.tokeniser, joint))
        for part in parts
    ]


def _own_ids(own: Tokeniser, joint: Tokeniser) -> Ids:
    if own == joint:
        return np.arange(len(joint))
    ids = dict(zip(own.pieces[RESERVED:], range(RESERVED, len(own))))
    return np.array([END, UNKNOWN, *(ids.get(piece, UNKNOWN) for piece in joint.pieces[RESERVED:])])
