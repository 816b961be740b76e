"""Whole words from a model of any tokens: the likeliest next ones, and each one's surprisal.

The space after a word belongs to that word (Pimentel and Meister 2024). With B the probability that the
next token is a space, begins with one or ends the line, P(word) = P(its tokens) * B(after) / B(before).
"""

import bisect
import math
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from nextword.formats.lines import batched
from nextword.search.protocol import NOTHING, Predictor, best_columns
from nextword.text.spaces import nfc
from nextword.text.tokens import END, RESERVED, Floats, Ids, Tokeniser, pad

_LONGEST_WORD = 48  # Tokens.
_LONGEST_PIECE = 64  # Bytes: SentencePiece joins at most 16 characters.


class WordReader:
    def __init__(self, model: Predictor, tokeniser: Tokeniser) -> None:
        self.model, self.tokeniser = model, tokeniser
        self.tokens_are_words = tokeniser.kind == "word" or not tokeniser.spaced

    @cached_property
    def breaks(self) -> np.ndarray:
        """[V]: whether a token ends the word before it."""
        breaks = np.array([piece[:1].isspace() for piece in self.tokeniser.pieces])
        breaks[RESERVED - 1] = False
        return breaks

    @cached_property
    def _ending(self) -> Floats:
        return self.breaks.astype(np.float32)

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
        state, last = self.model.start([NOTHING], prompt[:-1]), prompt[-1:].astype(np.int64)
        begun = unicodedata.normalize("NFD" if self.tokeniser.kind == "char" else "NFC", typed).encode()
        if not self.tokens_are_words:
            gap = b" " if prompt[-1] != END else self.tokeniser.leading_space
            return self._spell_out(state, last, top, gap + begun if begun or gap else b"", bool(begun))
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

    def _spell_out(self, state: Any, tokens: Ids, top: int, prefix: bytes, given: bool) -> list[tuple[str, float]]:
        """Beam search to the end of a word, adding up the different ways to spell each one."""
        pieces, words = self.tokeniser.pieces, defaultdict[str, float](float)
        spellings, chances, whole = [b""], np.ones(1), 0.0
        for length in range(_LONGEST_WORD + len(prefix)):
            step = self.model.step(state, tokens)
            following = np.exp(step.logprobs, out=step.logprobs)
            ending = chances * np.einsum("rv,v->r", following, self._ending)
            if not length and not given:
                whole = 1.0 if tokens[0] == END else ending[0]
            for row, spelled in enumerate(spellings):
                if rest := prefix[len(spelled) :]:
                    covering, allowed = self._beginning(rest), np.zeros(self.model.size, bool)
                    whole += chances[row] * following[row, covering].sum(dtype=float) * given
                    allowed[covering] = True
                    for size in range(1, min(len(rest), _LONGEST_PIECE + 1)):
                        allowed[self._beginning(rest[:size], exactly=True)] = True
                    following[row] *= allowed
                    continue
                following[row] *= self._inside
                if spelled.strip() and "\ufffd" not in (word := nfc(spelled.decode(errors="replace").strip())):
                    words[word] += ending[row]
            floor = sorted(words.values())[-top] / 100 if len(words) >= top else 0
            places = np.flatnonzero(following > (floor / np.maximum(chances, floor)).astype(np.float32)[:, None])
            extended = following.take(places) * chances[places // self.model.size]
            kept = best_columns(extended[None], max(32, 3 * top))[0]
            if not len(kept := kept[extended[kept] > floor]):
                break
            rows, tokens = np.divmod(places[kept], self.model.size)
            spellings = [spellings[row] + pieces[token] for row, token in zip(rows.tolist(), tokens.tolist())]
            state, chances = self.model.select(step.state, rows[None]), extended[kept]
        ranked = sorted(words.items(), key=lambda item: -item[1])[:top]
        return [(word, float(chance / whole)) for word, chance in ranked if chance]

    def break_logprobs(
        self, lines: Sequence[Ids], stream: bool, state: Any, sources: Sequence[Ids] = ()
    ) -> tuple[list[Floats], Any]:
        """log B before each token of each line. Running text goes on from `state`, and gives the next."""
        found: list[Floats] = [np.zeros(0)] * len(lines)
        breaks = np.flatnonzero(self.breaks)
        order = range(len(lines)) if stream else sorted(range(len(lines)), key=lambda row: len(lines[row]))
        for rows in batched(order, 1 if stream else 64):
            batch, columns = [lines[row] for row in rows], []
            if state is None or not stream:
                state = self.model.start([sources[row] for row in rows] if sources else batch, NOTHING)
            for tokens in np.ascontiguousarray(np.roll(pad(batch), 1, 1).T):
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
            if has_text and self.breaks[token]:
                values.append((total + log_break) / -math.log(2))
                total, has_text = -log_break if log_break > -math.inf else 0.0, False
            total, has_text = total + logprob, has_text or not self.tokeniser.pieces[token].isspace()
        return values
