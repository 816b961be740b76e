"""The perplexity that a filter goes by. It charges for faults that a model's own perplexity lets through."""

import math
from functools import lru_cache

import numpy as np

from nextword.models.scoring import Scored
from nextword.models.translator import Translator
from nextword.text.tokens import UNKNOWN, UNKNOWN_WORD, Floats, Ids, Tokeniser, line_starts

_CHARACTER_LOSS = 16 * math.log(2)  # Nats, for a character that the model lacks.
_UNKNOWN_BYTES = np.frombuffer(UNKNOWN_WORD.encode(), np.uint8)
_LENGTH_WEIGHT = 12.0  # Nats a token, for each squared logarithm of a target's length over its usual length.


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
    """Each token of half a translation is as likely as those of a whole one, so its length is charged for."""
    source_tokens = np.diff(line_starts(model.source_tokeniser.encode(sources)))
    deviation = np.log(scored.columns.tokens / (source_tokens * model.manifest.output_length.ratio / 1.25))
    return _perplexities(-scored.columns.logprob / scored.columns.tokens + _LENGTH_WEIGHT * deviation**2)


def _perplexities(losses: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return np.exp(losses)
