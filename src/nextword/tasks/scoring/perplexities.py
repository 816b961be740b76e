"""The perplexity that a filter goes by. It charges for faults that a model's own perplexity lets through."""

import math
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from nextword.errors import without_notices
from nextword.models.scoring import Scored
from nextword.text.tokens import UNKNOWN, UNKNOWN_WORD, Floats, Ids, Tokeniser

if TYPE_CHECKING:
    from nextword.models.translator import Translator

_CHARACTER_LOSS = 16 * math.log(2)  # Nats, for a character that the model lacks.
_UNKNOWN_BYTES = np.frombuffer(UNKNOWN_WORD.encode(), np.uint8)
_SHORTFALL_WEIGHT = 18.0  # Nats a token, for each squared logarithm of the expected length over a target's.
_COPYING_WEIGHT = 36.0  # Nats a token, for the square of how much more like its source a target is than expected.
_LEAST_SOURCE_GAIN = 1.0  # Nats a token, that knowing the source takes off the loss of a true translation.
_UNRELATED_WEIGHT = 2.0  # For each nat that is missing from that.


def text_perplexities(tokeniser: Tokeniser, scored: Scored) -> Floats:
    """A model gives all unknown words the probability of `<unk>`, which can be high. Here each is spelled out too."""
    loss = -scored.columns.logprob
    if len(places := np.flatnonzero(scored.ids == UNKNOWN)):
        records = np.searchsorted(scored.bounds, places, "right") - 1
        loss += np.bincount(records, _spelling_losses(tokeniser, scored.chunk, places), len(loss))
    return _perplexities(loss / np.maximum(scored.columns.tokens, 1))


def _spelling_losses(tokeniser: Tokeniser, chunk: bytes, places: Ids) -> Floats:
    """For the tokens at these places. A word's bytes, and its end, are as likely as they are in the vocabulary."""
    if not tokeniser.whole_words:
        return np.full(len(places), _CHARACTER_LOSS)
    text = np.frombuffer(chunk if chunk.isascii() else tokeniser.as_read(chunk.decode()).encode(), np.uint8)
    spaces = (text == ord(" ")) | (text - ord("\t") < 5)  # ASCII has five more, from the tab on.
    after_space = np.concatenate([[True], spaces[:-1]])
    is_token = (after_space & ~spaces) | (text == ord("\n"))
    starts = np.flatnonzero(is_token)[places]
    word_ends = np.flatnonzero(spaces & ~after_space)
    lengths = word_ends[np.searchsorted(word_ends, starts)] - starts
    firsts = np.cumsum(lengths) - lengths
    spelled = text[np.repeat(starts - firsts, lengths) + np.arange(lengths.sum())]  # All the words' bytes, in a row.
    byte_losses = _byte_losses(tokeniser.data)
    losses = np.add.reduceat(byte_losses[spelled], firsts) + byte_losses[ord("\n")]
    alike = np.flatnonzero(lengths == len(_UNKNOWN_BYTES))
    is_literal = (text[starts[alike, None] + np.arange(len(_UNKNOWN_BYTES))] == _UNKNOWN_BYTES).all(1)
    losses[alike[is_literal]] = 0  # The text's own `<unk>` has no spelling.
    return losses


@lru_cache(1)
def _byte_losses(vocabulary: bytes) -> Floats:
    counts = np.bincount(np.frombuffer(vocabulary, np.uint8), minlength=256) + 1
    return -np.log(counts / counts.sum())


def pair_perplexities(model: "Translator", sources: list[str], targets: list[str], scored: Scored) -> Floats:
    """Each token of half a translation is as likely as those of a whole one. A net that was trained on a noisy corpus
    also finds a copied source very likely, and any fluent target fairly so. Each of those faults is charged for."""
    from rapidfuzz.distance.Indel import normalized_similarity as similarity

    with without_notices():
        translations = [output.text for output in model.translate(sources, beam=1)]
        without_source = model.score_pairs([""] * len(targets), targets, False)
    shortfall = np.log([(len(own) + 1) / (len(target) + 1) for own, target in zip(translations, targets)])
    rows = zip(sources, targets, translations)
    copying = np.array([similarity(target, source) - similarity(own, source) for source, target, own in rows])
    losses = _losses(scored)
    source_gain = _losses(without_source) - losses
    return _perplexities(
        losses
        + _SHORTFALL_WEIGHT * np.maximum(0, shortfall) ** 2
        + _COPYING_WEIGHT * np.maximum(0, copying) ** 2
        + _UNRELATED_WEIGHT * np.maximum(0, _LEAST_SOURCE_GAIN - source_gain)
    )


def _losses(scored: Scored) -> Floats:
    return -scored.columns.logprob / scored.columns.tokens


def _perplexities(losses: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return np.exp(losses)
