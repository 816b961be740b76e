"""Whole words from a model of any tokens: the likeliest next ones, and each one's surprisal.

The space after a word belongs to that word (Pimentel and Meister 2024). With B the probability that the
next token is a space, begins with one or ends the line, P(word) = P(its tokens) * B(after) / B(before).
"""

import bisect
import math
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from nextword.search.protocol import NOTHING, Predictor, best_columns, shifted_right
from nextword.text.spaces import nfc
from nextword.text.tokens import RESERVED, START, Floats, Ids, Tokeniser, pad
from nextword.threads import stop_if_abandoned

_LONGEST_WORD = 48  # Tokens.
_LONGEST_PIECE = 64  # Bytes: SentencePiece joins at most 16 characters.
_BATCH_LINES = 64


class WordReader:
    def __init__(self, model: Predictor, tokeniser: Tokeniser) -> None:
        self.model, self.tokeniser = model, tokeniser
        self.tokens_are_words = tokeniser.whole_words or not tokeniser.spaced

    @cached_property
    def _ending(self) -> Floats:
        """[V]: 1 at the tokens that end the word before them, else 0."""
        return self.tokeniser.word_breaks.astype(np.float32)

    @cached_property
    def _inside(self) -> Floats:
        """[V]: 1 at the tokens that go on with a word, else 0."""
        return (1 - self._ending) * (np.arange(self.model.size) >= RESERVED)

    @cached_property
    def _sorted(self) -> tuple[list[bytes], Ids]:
        pieces = self.tokeniser.pieces
        order = sorted(range(RESERVED, len(pieces)), key=pieces.__getitem__)
        return [pieces[token] for token in order], np.array(order, int)

    def _beginning(self, prefix: bytes, exactly: bool = False) -> Ids:
        """The tokens whose spelling begins with `prefix`, or is it."""
        pieces, tokens = self._sorted
        stop = bisect.bisect_right(pieces, prefix if exactly else prefix + b"\xff\xff")
        return tokens[bisect.bisect_left(pieces, prefix) : stop]

    def next_words(self, prompt: Ids, top: int, typed: str = "") -> list[tuple[str, float]]:
        """The likeliest words after `prompt` that begin with `typed`, with their probabilities given that."""
        stop_if_abandoned()
        state, last = self.model.start([NOTHING], prompt[:-1]), prompt[-1:].astype(np.int64)
        begun = unicodedata.normalize(self.tokeniser.normal_form, typed).encode()
        if not self.tokens_are_words:
            gap = b" " if prompt[-1] != START else self.tokeniser.leading_space
            return self._spell_out(state, last, top, gap + begun, bool(begun))
        if typed:
            tokens = self._beginning(self.tokeniser.leading_space + begun)
            chances = np.exp(self.model.step(state, last).logprobs[0, tokens].astype(float))
            order = best_columns(chances[None], top)[0]
            tokens, chances = tokens[order], chances[order] / max(chances.sum(), 1e-300)
        else:
            step = self.model.step(state, last, top + RESERVED)
            assert step.tokens is not None
            tokens, chances = step.tokens[0], np.exp(step.logprobs[0].astype(float))
        found = zip(tokens.tolist(), chances.tolist())
        return [(self.tokeniser.label(token), chance) for token, chance in found if token >= RESERVED and chance][:top]

    def _spell_out(self, state: Any, tokens: Ids, top: int, prefix: bytes, typed: bool) -> list[tuple[str, float]]:
        """Beam search to the end of a word that begins with `prefix`, adding up the ways to spell each one.

        Probabilities are given the prefix, if any of it was `typed`, and else given that a word begins here.
        """
        pieces, words = self.tokeniser.pieces, defaultdict[str, float](float)
        spellings, chances, condition = [b""], np.ones(1), 0.0
        for length in range(_LONGEST_WORD + len(prefix)):
            stop_if_abandoned()
            step = self.model.step(state, tokens)
            following = np.exp(step.logprobs, out=step.logprobs)
            ending = chances * np.einsum("rv,v->r", following, self._ending)
            if not length and not typed:
                condition = 1.0 if tokens[0] == START else ending[0]
            for row, spelled in enumerate(spellings):
                if rest := prefix[len(spelled) :]:
                    if typed:
                        condition += chances[row] * following[row, self._beginning(rest)].sum(dtype=float)
                    following[row] *= self._agreeing_with(rest)
                else:
                    following[row] *= self._inside
                    if word := _word_of(spelled):
                        words[word] += ending[row]
            floor = sorted(words.values())[-top] / 100 if len(words) >= top else 0
            rows, tokens, chances = _best_extensions(following, chances, floor, max(32, 3 * top))
            if not len(rows):
                break
            spellings = [spellings[row] + pieces[token] for row, token in zip(rows.tolist(), tokens.tolist())]
            state = self.model.select(step.state, rows[None])
        ranked = sorted(words.items(), key=lambda item: -item[1])[:top]
        return [(word, float(chance / condition)) for word, chance in ranked if chance]

    def _agreeing_with(self, spelling: bytes) -> np.ndarray:
        """[V]: whether a token begins with `spelling`, or is its beginning."""
        mask = np.zeros(self.model.size, bool)
        mask[self._beginning(spelling)] = True
        for size in range(1, min(len(spelling), _LONGEST_PIECE + 1)):
            mask[self._beginning(spelling[:size], exactly=True)] = True
        return mask

    def break_logprobs(
        self, lines: Sequence[Ids], stream: bool, state: Any, sources: Sequence[Ids] = ()
    ) -> tuple[list[Floats], Any]:
        """log B before each token of each line. Running text goes on from `state`, and gives the next."""
        found: list[Floats] = [np.zeros(0)] * len(lines)
        breaks = np.flatnonzero(self.tokeniser.word_breaks)
        if stream:
            batches: Iterable[list[int]] = ([row] for row in range(len(lines)))
        else:
            batches = _of_like_length([max(len(line), len(source)) for line, source in zip(lines, sources or lines)])
        for rows in batches:
            batch, columns = [lines[row] for row in rows], []
            if state is None or not stream:
                state = self.model.start([sources[row] for row in rows] if sources else batch, NOTHING)
            for tokens in np.ascontiguousarray(shifted_right(pad(batch)).T):
                stop_if_abandoned()
                logprobs, _, _, state = self.model.step(state, tokens)
                columns.append(np.exp(logprobs.take(breaks, 1)).sum(1))
            with np.errstate(divide="ignore"):
                for row, values in zip(rows, np.log(columns).T):
                    found[row] = values[: len(lines[row])]
        return found, state

    def surprisals(self, line: Ids, logprobs: Floats, breaks: Floats | None) -> list[float]:
        """Each word's surprisal in bits. `breaks` comes from `break_logprobs`, unless tokens are words."""
        if breaks is None:
            return [float(logprob) / -math.log(2) for logprob in logprobs[:-1]]
        values, total, has_text = [], 0.0, False
        for token, logprob, log_break in zip(line.tolist(), logprobs.tolist(), breaks.tolist()):
            if has_text and self.tokeniser.word_breaks[token]:
                values.append((total + log_break) / -math.log(2))
                total = -log_break if log_break > -math.inf else 0.0
                has_text = False
            total += logprob
            has_text = has_text or not self.tokeniser.pieces[token].isspace()
        return values


def _word_of(spelled: bytes) -> str:
    """The word that some tokens spell, or nothing if they stop inside a character."""
    word = nfc(spelled.decode(errors="replace").strip())
    return "" if "\ufffd" in word else word


def _best_extensions(following: Floats, chances: Floats, floor: float, count: int) -> tuple[Ids, Ids, Floats]:
    """The rows, tokens and probabilities of the best `count` in chances [K] * following [K, V] that exceed `floor`."""
    size = following.shape[1]
    places = np.flatnonzero(following > (floor / np.maximum(chances, floor)).astype(np.float32)[:, None])
    extended = following.take(places) * chances[places // size]
    kept = best_columns(extended[None], count)[0]
    kept = kept[extended[kept] > floor]
    return places[kept] // size, places[kept] % size, extended[kept]


def _of_like_length(lengths: Sequence[int]) -> Iterator[list[int]]:
    """Indices in batches where none is over twice as long as another, so that padding at most doubles the work."""
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        if batch and (len(batch) == _BATCH_LINES or lengths[index] > 2 * lengths[batch[0]]):
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch
