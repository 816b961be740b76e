"""The perplexity that a filter goes by. It charges for faults that a model's own perplexity lets through."""

import math
from functools import lru_cache

import numpy as np

from nextword.errors import without_notices
from nextword.models.scoring import Scored
from nextword.models.translator import Translator
from nextword.text.tokens import UNKNOWN, UNKNOWN_WORD, Floats, Ids, Tokeniser

_CHARACTER_LOSS = 16 * math.log(2)  # Nats, for a character that the model lacks.
_UNKNOWN_BYTES = np.frombuffer(UNKNOWN_WORD.encode(), np.uint8)
_SHORTFALL_WEIGHT = 18.0  # Nats a token, for each squared logarithm of the expected length over a target's.
_COPYING_WEIGHT = 36.0  # Nats a token, for the square of how much more like its source a target is than expected.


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


def pair_perplexities(model: Translator, sources: list[str], targets: list[str], scored: Scored) -> Floats:
    """Each token of half a translation is as likely as those of a whole one, and a net that met copied sources in
    training finds them likeliest of all. So each target is also compared with the model's own translation."""
    from rapidfuzz.distance.Indel import normalized_similarity

    with without_notices():
        translations = [output.text for output in model.translate(sources, beam=1)]
    losses = -scored.columns.logprob / scored.columns.tokens
    for at, (source, target, own) in enumerate(zip(sources, targets, translations)):
        shortfall = math.log((len(own) + 1) / (len(target) + 1))
        copying = normalized_similarity(target, source) - normalized_similarity(own, source)
        losses[at] += _SHORTFALL_WEIGHT * max(0, shortfall) ** 2 + _COPYING_WEIGHT * max(0, copying) ** 2
    return _perplexities(losses)


def _perplexities(losses: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return np.exp(losses)
