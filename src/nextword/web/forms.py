"""The requests and answers of our own API. Search options come from `DecodeOptions`."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, create_model

from nextword import limits
from nextword.options import DecodeOptions
from nextword.options.base import Declaration

Phrase = Annotated[str, Field(max_length=limits.PHRASE_CHARACTERS)]


class ModelRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")
    model: str | None = Field(None, description="Its folder's name. It can be left out where only one fits.")


def _search_field(option: Declaration) -> tuple[Any, Any]:
    phrases = Annotated[tuple[Phrase, ...], Field(max_length=limits.REQUEST_PHRASES)]
    return phrases if option.default == () else option.kind, Field(option.default, description=option.help)


_SEARCH_FIELDS: dict[str, Any] = {name: _search_field(each) for name, each in DecodeOptions.declarations().items()}
SearchRequest: Any = create_model("SearchRequest", __base__=ModelRequest, **_SEARCH_FIELDS)


def given(request: BaseModel, *but: str) -> dict[str, Any]:
    """The options that a request sets, as the Python API's keyword arguments."""
    return request.model_dump(exclude_defaults=True, exclude={"model", "text", "prompt", *but})


class ScoreRequest(ModelRequest):
    text: str | list[str] = Field(description="One line or several; for a translator, translations.")
    source: str | list[str] | None = Field(None, description="For a translator: what they translate.")
    words: bool = Field(False, description="Give each word's surprisal, in bits.")


class PredictRequest(ModelRequest):
    prompt: str = ""
    top: int = Field(10, le=limits.REQUEST_CANDIDATES)
    partial: bool = Field(False, description="Complete the prompt's last word.")


class GenerateRequest(SearchRequest):
    prompt: str = ""
    n: int = Field(1, description="How many samples; with a beam, the n best.")
    lines: int = Field(1, description="Lines to write, for a model of running text.")
    stream: bool = Field(False, description="Send one sample's continuation as server-sent events of {text}.")
    confidence: bool = Field(False, description="Give each token's probability.")


class TranslateRequest(SearchRequest):
    text: str | list[str]
    n_best: int | None = None
    logprob: bool = Field(True, description="With false, give the text alone, in half the time.")
    prefix: Phrase = Field("", description="Begin every translation with this text.")
    glossary: dict[Phrase, Phrase] | None = Field(
        None, max_length=limits.REQUEST_GLOSSARY, description="What source phrases must become."
    )
    confidence: bool = Field(False, description="Give each token's probability.")
    attention: bool = Field(False, description="Give the attention weights.")
    trace: bool = Field(False, description="Give each step's kept, dropped and finished branches.")


class WordAnswer(BaseModel):
    word: str
    surprisal: float | None


class ScoreAnswer(BaseModel):
    logprob: float | None = Field(description="A natural logarithm; null for a probability of zero.")
    tokens: int
    oov: int
    zero_probability_tokens: int
    perplexity: float | None
    words: list[WordAnswer] | None = None


class CandidateAnswer(BaseModel):
    word: str
    probability: float


class PredictAnswer(BaseModel):
    candidates: list[CandidateAnswer]


class OutputAnswer(BaseModel):
    text: str
    logprob: float | None = None
    warnings: list[str] | None = None
    alternatives: list["OutputAnswer"] | None = None
    confidence: list[dict[str, Any]] | None = None
    attention: dict[str, Any] | None = None
    trace: list[dict[str, Any]] | None = None


class GenerateAnswer(OutputAnswer):
    samples: list[OutputAnswer]
