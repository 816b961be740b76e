"""What the models' methods return. In a notebook each shows as its `picture`."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from nextword.metrics.perplexity import finite, perplexity
from nextword.pictures import standalone
from nextword.pictures.tree import beam_tree
from nextword.pictures.words import attention_map, bars, ranked, surprisals
from nextword.search.beam import TraceStep
from nextword.text.spaces import nfc
from nextword.text.tokens import Floats, Tokeniser

Result = TypeVar("Result")
_MOST_SHOWN = 20  # Results that a notebook draws.


class Candidate(NamedTuple):
    word: str
    probability: float


class Candidates(list[Candidate]):
    def picture(self) -> str:
        return bars(self)

    def _repr_html_(self) -> str:
        return standalone(self.picture())


class Results(list[Result]):
    def _repr_html_(self) -> str | None:
        shown: list[Any] = self[:_MOST_SHOWN]
        pictures = [each.picture() for each in shown]
        more = f'<p class="nw-note">And {len(self) - len(shown):,} more.</p>' * (len(self) > len(shown))
        return standalone("".join(pictures) + more) if any(pictures) else None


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
        logprob, tokens, oov, zeros, words = self
        figures: dict[str, Any] = {
            "logprob": finite(logprob),
            "tokens": tokens,
            "oov": oov,
            "zero_probability_tokens": zeros,
            "perplexity": finite(perplexity(logprob, tokens)),
        }
        if words is not None:
            figures["words"] = [{"word": word, "surprisal": finite(bits)} for word, bits in words]
        return figures

    def picture(self) -> str:
        return surprisals(self.words, self.perplexity) if self.words else ""

    def _repr_html_(self) -> str | None:
        return standalone(self.picture()) if self.words else None


class Output:
    """A translation or a generated text. Its probabilities are the float32 model's, worked out on first use."""

    def __init__(self, text: str, ids: list[int], tokeniser: Tokeniser, logprobs: Callable[[], Floats]) -> None:
        self.text, self.ids = text, ids
        self.alternatives: list[Output] = []  # With `n_best`: the best outputs, this one first.
        self.trace: list[TraceStep] | None = None  # With `trace`: each step of the beam search.
        self.attention: Floats | None = None  # With `attention`: [output tokens, source tokens].
        self.source_tokens: list[str] | None = None  # With `attention`.
        self.is_checked = False  # As a translation is.
        self.warnings: list[str] = []  # The checks that it failed.
        self.sentences: list[Output] = []  # If the line has several: each one's own output.
        self.copied: dict[int, str] = {}  # The text that each of a sentence's marker tokens stands for.
        self._tokeniser = tokeniser
        self._logprobs: Callable[[], Floats] | Floats = logprobs

    @property
    def token_logprobs(self) -> Floats:
        return self._logprobs() if callable(self._logprobs) else self._logprobs

    @property
    def logprob(self) -> float:
        return float(self.token_logprobs.sum(dtype=float))

    def _label(self, token: int) -> str:
        return self.copied.get(token) or self._tokeniser.label(token)

    @property
    def tokens(self) -> list[str]:
        """The tokens as people see them."""
        return [sentence._label(token) for sentence in self.sentences or [self] for token in sentence.ids]

    @property
    def confidence(self) -> list[tuple[str, float]]:
        """Each token, with its probability."""
        return [(token, math.exp(each)) for token, each in zip(self.tokens, self.token_logprobs)]

    @property
    def word_confidence(self) -> list[tuple[str, float]]:
        """Each word, with the product of its tokens' probabilities. Without spaces, each run of whole characters."""
        if self.sentences:
            return [word for sentence in self.sentences for word in sentence.word_confidence]
        words: list[tuple[bytes, float]] = []
        for token, logprob in zip(self.ids, self.token_logprobs.tolist()):
            spelled, before = (b"", 0.0) if self._tokeniser.word_breaks[token] or not words else words.pop()
            piece = self.copied[token].encode() if token in self.copied else self._tokeniser.pieces[token]
            words.append((spelled + piece, before + logprob))
        return [(nfc(word.decode(errors="replace").strip()), math.exp(total)) for word, total in words if word.strip()]

    def pictures(self) -> dict[str, str]:
        """The ranked outputs, and the attention map and the search tree if they were asked for."""
        drawn = {"outputs": ranked([(each.word_confidence, each.logprob) for each in self.alternatives or [self]])}
        if self.attention is not None and self.source_tokens:
            drawn["attention"] = attention_map(self.source_tokens, self.tokens, self.attention)
        if self.trace:
            traced = self.sentences or [self]
            drawn["tree"] = "".join(beam_tree(each.trace, each.ids, each._label) for each in traced if each.trace)
        return drawn

    def picture(self) -> str:
        return "".join(self.pictures().values())

    def _repr_html_(self) -> str:
        return standalone(self.picture())

    def to_json(self, confidence: bool = False) -> dict[str, Any]:
        figures: dict[str, Any] = {"text": self.text, "logprob": finite(self.logprob)}
        if self.is_checked:
            figures["warnings"] = self.warnings
        if confidence:
            figures["confidence"] = [{"token": token, "probability": each} for token, each in self.confidence]
        if self.alternatives:
            figures["alternatives"] = [
                {"text": each.text, "logprob": finite(each.logprob)} for each in self.alternatives
            ]
        if self.attention is not None:
            weights = self.attention.tolist()
            figures["attention"] = {"source": self.source_tokens, "target": self.tokens, "weights": weights}
        if self.trace is not None:
            figures["trace"] = [
                {
                    name: [each._asdict() | {"token": sentence._label(each.token)} for each in branches]
                    for name, branches in step._asdict().items()
                }
                for sentence in self.sentences or [self]
                for step in sentence.trace or ()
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
