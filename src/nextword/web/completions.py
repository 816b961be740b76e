"""A language model's continuation as OpenAI's API has it: counted in tokens, cut at stop strings, with logprobs."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from nextword.models.language_model import LanguageModel
from nextword.search.protocol import NOTHING, best_columns
from nextword.text.streaming import TextStream
from nextword.text.tokens import END, START, Ids
from nextword.threads import stop_if_abandoned
from nextword.web.prompts import START_TEXT, Prompt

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
    prompt_tokens: int = 0
    completion_tokens: int = 0


@dataclass(frozen=True)
class Completion:
    """Every token that is read or drawn has an entry, as clients find their tokens by counting from either end."""

    model: LanguageModel
    max_tokens: int
    stops: list[str]
    top: int | None  # How many likeliest tokens to list at each place; None asks for no log-probabilities.
    echo: bool
    sampling: dict[str, Any]

    def pieces(self, prompt: Prompt, number: int) -> Iterator[Piece]:
        """The sample of this `number`, after the prompt itself if that is echoed."""
        scorer = None
        if self.top is not None:
            scorer = _Scorer(self.model, prompt.ids[:1] if self.echo else prompt.context, self.top)
        if self.echo:
            yield Piece(prompt.text, scorer.read_prompt(prompt) if scorer else [])
        yield from self._continuation(prompt, number, scorer)

    def _continuation(self, prompt: Prompt, number: int, scorer: "_Scorer | None") -> Iterator[Piece]:
        stream = TextStream(self.model.tokeniser, prompt.text, int(prompt.ids[-1]), self.stops)
        drawn, ended = 0, False
        for token in self._draw(prompt.context, number):
            drawn += 1
            ended = token == END and not self.model.stream
            offset = len(prompt.text) + stream.length
            text = "" if ended else stream.add(token)
            entries = [scorer.read(token, text, offset)] if scorer else []
            yield Piece(stream.release(), entries)
            if stream.stopped:
                break
        rest = stream.finish()
        yield Piece(rest, [], "stop" if ended or stream.stopped else "length", len(prompt.client_ids), drawn)

    def _draw(self, context: Ids, number: int) -> Iterator[int]:
        if not self.max_tokens:
            return iter(())
        lines = self.max_tokens if self.model.stream else 1
        tokens = self.model.generate_tokens(context, lines, number, max_length=self.max_tokens, **self.sampling)
        return islice(tokens, self.max_tokens)


class _Scorer:
    """Follows a text, and gives the model's own log-probabilities, whatever the temperature."""

    def __init__(self, model: LanguageModel, before: Ids, top: int) -> None:
        self.model, self.top = model, top
        self._begin(before)

    def _begin(self, before: Ids) -> None:
        self.state = self.model.predictor.start([NOTHING], before[:-1])
        self.last = int(before[-1])

    def read_prompt(self, prompt: Prompt) -> list[Token]:
        entries = [
            Token(START_TEXT, 0.0, {START_TEXT: 0.0}, place * len(START_TEXT)) for place in range(prompt.start_symbols)
        ]
        offset = len(entries) * len(START_TEXT)
        for token, text in zip(prompt.ids[1:].tolist(), prompt.token_texts(), strict=True):
            entries.append(self.read(token, text, offset))
            offset += len(text)
        return entries

    def read(self, token: int, text: str, offset: int) -> Token:
        stop_if_abandoned()
        step = self.model.predictor.step(self.state, np.array([self.last], np.int64))
        logprobs = np.maximum(step.logprobs[0], _NEVER)
        likeliest: dict[str, float] = {}
        for each in [*best_columns(logprobs[None], max(1, self.top))[0, : self.top].tolist(), token]:
            likeliest.setdefault(text if each == token else self._name(each), float(logprobs[each]))
        self.state, self.last = step.state, token
        if token == END and not self.model.stream:
            self._begin(np.array([START]))
        return Token(text, float(logprobs[token]), likeliest, offset)

    def _name(self, token: int) -> str:
        """How the token would be spelled, if it came next."""
        piece = self.model.tokeniser.pieces[token]
        if self.last == START:
            piece = piece.removeprefix(self.model.tokeniser.leading_space)
        return piece.decode(errors="backslashreplace")
