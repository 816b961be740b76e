"""A language model's continuation as OpenAI's API has it: counted in tokens, cut at stop strings, with logprobs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nextword.errors import NextwordError
from nextword.models.language_model import LanguageModel
from nextword.options import DecodeOptions
from nextword.search.protocol import NOTHING, best_columns
from nextword.text.spaces import nfc
from nextword.text.tokens import END, Ids
from nextword.threads import stop_if_abandoned

_NEVER = -9999.0  # The API's log-probability for what cannot happen.


class Token(NamedTuple):
    text: str
    logprob: float
    likeliest: dict[str, float]
    offset: int  # Characters before it, the prompt's included.


class Piece(NamedTuple):
    text: str
    tokens: list[Token]
    finish_reason: str | None = None  # It and the counts of tokens stand in the last piece.
    read: int = 0
    written: int = 0


@dataclass(frozen=True)
class Completion:
    model: LanguageModel
    most_tokens: int
    stops: list[str]
    top: int | None  # How many likeliest tokens to list at each place; None asks for no log-probabilities.
    echo: bool
    sampling: dict[str, Any]

    def check(self, prompts: list[str | list[int]]) -> None:
        """Before a stream begins, so that a mistake gets its status."""
        DecodeOptions.of(self.sampling)
        size = len(self.model.tokeniser)
        if not all(0 <= token < size for prompt in prompts if not isinstance(prompt, str) for token in prompt):
            raise NextwordError(f"The model's token ids are from 0 to {size - 1:,}.")

    def pieces(self, prompt: str | list[int], number: int) -> Iterator[Piece]:
        model, tokeniser = self.model, self.model.tokeniser
        ids = model.encode_prompt(prompt) if isinstance(prompt, str) else np.array([END, *prompt])
        typed = prompt if isinstance(prompt, str) else tokeniser.decode(prompt)
        reader = None if self.top is None else _Reader(model, ids[:1] if self.echo else ids, self.top)
        if self.echo:
            spell, offset, tokens = tokeniser.speller(), 0, []
            for token in ids[1:].tolist() if reader else ():
                tokens.append(reader.read(token, spell(token), offset))  # type: ignore[union-attr]
                offset += len(tokens[-1].text)
            yield Piece(typed, tokens)

        # Text waits while it may be the start of a stop string, or while an accent may yet join it.
        waits = max([tokeniser.kind == "char", *(len(stop) - 1 for stop in self.stops)])
        spell, held, offset, written, reason = tokeniser.speller(ids[-1]), "", len(typed), 0, "length"
        lines = self.most_tokens if model.stream else 1
        drawn = model.generate_tokens(ids, lines, number, max_length=self.most_tokens or 1, **self.sampling)
        for _, token in zip(range(self.most_tokens), drawn):
            if token == END and not model.stream:
                reason = "stop"
                break
            text = spell(token)
            if not written and tokeniser.leading_space and typed.endswith(" "):
                text = text.removeprefix(" ")
            tokens = [reader.read(token, text, offset)] if reader else []
            held, offset, written = nfc(held + text), offset + len(text), written + 1
            if found := [held.index(stop) for stop in self.stops if stop in held]:
                held, reason = held[: min(found)], "stop"
                break
            ready = max(0, len(held) - waits)
            yield Piece(held[:ready], tokens)
            held = held[ready:]
        yield Piece(held, [], reason, len(ids) - 1, written)


class _Reader:
    """Follows a text, and gives the model's own log-probabilities, whatever the temperature."""

    def __init__(self, model: LanguageModel, before: Ids, top: int) -> None:
        self.predictor, self.pieces, self.top = model.predictor, model.tokeniser.pieces, top
        self.state, self.last = self.predictor.start([NOTHING], before[:-1]), int(before[-1])

    def read(self, token: int, text: str, offset: int) -> Token:
        stop_if_abandoned()
        step = self.predictor.step(self.state, np.array([self.last], np.int64))
        self.state, self.last = step.state, token
        row = np.maximum(step.logprobs[0], _NEVER)
        likeliest: dict[str, float] = {}
        for each in [*best_columns(row[None], max(1, self.top))[0, : self.top].tolist(), token]:
            name = text if each == token else self.pieces[each].decode(errors="backslashreplace")
            likeliest.setdefault(name, float(row[each]))
        return Token(text, float(row[token]), likeliest, offset)
