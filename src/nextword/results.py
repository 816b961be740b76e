"""What the models' methods return."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from nextword.evaluation.perplexity import finite, perplexity
from nextword.search.beam import TraceStep
from nextword.text.tokens import Floats, Tokeniser


class Candidate(NamedTuple):
    word: str
    probability: float


class Surprisal(NamedTuple):
    word: str
    surprisal: float  # Bits.


class Score(NamedTuple):
    logprob: float  # A natural logarithm.
    tokens: int  # The end symbol is one.
    oov: int = 0
    zero_probability_tokens: int = 0
    words: list[Surprisal] | None = None

    @property
    def log10(self) -> float:
        return self.logprob / math.log(10)

    @property
    def perplexity(self) -> float:
        return perplexity(self.logprob, self.tokens)

    def to_json(self) -> dict[str, Any]:
        figures = self._asdict() | {"logprob": finite(self.logprob), "perplexity": finite(self.perplexity)}
        del figures["words"]
        if self.words is None:
            return figures
        return figures | {"words": [{"word": word, "surprisal": finite(bits)} for word, bits in self.words]}


class Output:
    """A translation or a generated text. Its probabilities are the float32 model's, worked out on first use."""

    def __init__(self, text: str, ids: list[int], tokeniser: Tokeniser, logprobs: Callable[[], Floats]) -> None:
        self.text, self.ids = text, ids
        self.alternatives: list[Output] = []  # With `n_best`: the best outputs, this one first.
        self.trace: list[TraceStep] | None = None  # With `trace`: each step of the beam search.
        self.attention: Floats | None = None  # With `attention`: [output tokens, source tokens].
        self.source_tokens: list[str] | None = None  # With `attention`.
        self._tokeniser = tokeniser
        self._logprobs: Callable[[], Floats] | Floats = logprobs

    @property
    def token_logprobs(self) -> Floats:
        return self._logprobs() if callable(self._logprobs) else self._logprobs

    @property
    def logprob(self) -> float:
        return float(self.token_logprobs.sum(dtype=float))

    @property
    def confidence(self) -> list[tuple[str, float]]:
        """Each token, with its probability."""
        return [(self._tokeniser.label(token), math.exp(each)) for token, each in zip(self.ids, self.token_logprobs)]

    def to_json(self, confidence: bool = False) -> dict[str, Any]:
        figures: dict[str, Any] = {"text": self.text, "logprob": finite(self.logprob)}
        if confidence:
            figures["confidence"] = [{"token": token, "probability": each} for token, each in self.confidence]
        if self.alternatives:
            figures["alternatives"] = [
                {"text": each.text, "logprob": finite(each.logprob)} for each in self.alternatives
            ]
        if self.attention is not None:
            target = list(map(self._tokeniser.label, self.ids))
            figures["attention"] = {
                "source": self.source_tokens,
                "target": target,
                "weights": self.attention.tolist(),
            }
        if self.trace is not None:
            figures["trace"] = [
                {
                    name: [each._asdict() | {"token": self._tokeniser.label(each.token)} for each in branches]
                    for name, branches in step._asdict().items()
                }
                for step in self.trace
            ]
        return figures

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_logprobs": self.token_logprobs}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Output) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"Output({self.text!r})"
