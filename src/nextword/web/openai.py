"""The routes of OpenAI's API that fit a model with no chat: /v1/completions and /v1/models."""

import time
import uuid
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import Annotated, Any

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from nextword.errors import NextwordError
from nextword.models.language_model import LanguageModel
from nextword.models.translator import Translator
from nextword.text.spaces import nfc
from nextword.text.streaming import find_stop
from nextword.text.tokens import END
from nextword.web.completions import Completion, Piece
from nextword.web.prompts import Prompt
from nextword.web.service import Answer, Service, as_list, check_work, model_name

_UNSUPPORTED = ("frequency_penalty", "presence_penalty", "logit_bias", "suffix")
_TEXT_AND_IDS = attrgetter("text", "ids")
_DEFAULT_MAX_TOKENS = 16

Choices = Iterable[Iterable[Piece]]


class StreamOptions(BaseModel):
    include_usage: bool = False


class CompletionRequest(BaseModel):
    model: str
    prompt: str | list[str] | list[int] | list[list[int]] | None = ""
    max_tokens: int | None = Field(None, ge=0, description="Default: 16; for a translator, the whole line.")
    temperature: float | None = Field(None, ge=0, le=1e6, description="A translator ignores it, and does not sample.")
    top_p: float | None = Field(None, ge=0, le=1)
    top_k: int | None = Field(None, ge=1)
    n: int | None = Field(None, ge=1)
    seed: int | None = None
    stop: str | Annotated[list[str], Field(max_length=16)] | None = None
    echo: bool | None = None
    logprobs: int | None = Field(None, ge=0, le=20)
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    best_of: int | None = None
    frequency_penalty: float | None = None
    presence_penalty: float | None = None
    logit_bias: dict[str, float] | None = None
    suffix: str | None = None

    @property
    def prompts(self) -> list[Any]:
        """Each is a string or a list of ids."""
        if not self.prompt:
            return [""]
        if isinstance(self.prompt, str) or isinstance(self.prompt[0], int):
            return [self.prompt]
        return list(self.prompt)

    @property
    def samples(self) -> int:
        return self.n or 1

    @property
    def stops(self) -> list[str]:
        return [nfc(stop) for stop in as_list(self.stop or []) if stop]

    @property
    def sampling(self) -> dict[str, Any]:
        """OpenAI allows a `top_p` of 0 and a negative seed, and our options do not."""
        top_p = None if self.top_p is None else max(self.top_p, 1e-9)
        seed = None if self.seed is None else self.seed % 2**63
        return {"temperature": self.temperature, "top_k": self.top_k, "top_p": top_p, "seed": seed}

    def check_supported(self) -> None:
        for name in _UNSUPPORTED:
            if getattr(self, name):
                raise NextwordError(f"`{name}` is not supported.")
        if (self.best_of or 1) > self.samples:
            raise NextwordError("`best_of` is not supported.")


def add_routes(router: APIRouter, service: Service) -> None:
    started = int(time.time())

    def described(name: str) -> dict[str, Any]:
        return {"id": name, "object": "model", "created": started, "owned_by": "nextword"}

    @router.get("/v1/models", tags=["OpenAI"])
    async def list_models() -> dict[str, Any]:
        return {"object": "list", "data": list(map(described, service.models))}

    @router.get("/v1/models/{name}", tags=["OpenAI"])
    async def retrieve_model(name: str) -> dict[str, Any]:
        service.find(name)
        return described(name)

    @router.post("/v1/completions", tags=["OpenAI"])
    async def create_completion(http: Request, request: CompletionRequest) -> Response:
        """A language model continues each prompt, and a translator translates it."""
        model = service.find(model_name(http, request.model))
        request.check_supported()
        if isinstance(model, Translator):
            choices = await _translations(service, model, request)
        else:
            choices = await _continuations(service, model, request)
        head = {
            "id": f"cmpl-{uuid.uuid4().hex}",
            "object": "text_completion",
            "created": int(time.time()),
            "model": request.model,
        }
        if request.stream:
            return await service.events(_chunks(head, choices, request))
        return Answer(head | await service.batcher.call(lambda: _whole(choices, request)))


async def _continuations(service: Service, model: LanguageModel, request: CompletionRequest) -> Choices:
    """All prompts are read now, so that a mistake gets its status. The rest is worked out as it is asked for."""
    max_tokens = _DEFAULT_MAX_TOKENS if request.max_tokens is None else request.max_tokens
    check_work(request.prompts, request.samples, max_tokens)
    prompts = await service.batcher.call(lambda: [Prompt(model, given) for given in request.prompts])
    completion = Completion(model, max_tokens, request.stops, request.logprobs, bool(request.echo), request.sampling)
    return (completion.pieces(prompt, number) for prompt in prompts for number in range(request.samples))


async def _translations(service: Service, model: Translator, request: CompletionRequest) -> Choices:
    """Always by beam search, as clients send a temperature that their users never chose."""
    if request.echo or request.logprobs is not None or request.samples > 1:
        raise NextwordError("A translator takes no `echo`, `logprobs` or `n`. /api/translate gives more.")
    if not isinstance(request.prompts[0], str):
        raise NextwordError("A translator takes its prompt as text, not as token ids.")
    found = await service.translate(model, request.prompts, _TEXT_AND_IDS, max_length=request.max_tokens)
    choices = []
    for prompt, (text, ids) in zip(request.prompts, found):
        stop = find_stop(text, request.stops)
        cut_short = stop is None and bool(ids) and ids[-1] != END
        prompt_tokens = int((model.source_tokeniser.encode([prompt]) != END).sum())
        choices.append([Piece(text[:stop], [], "length" if cut_short else "stop", prompt_tokens, len(ids))])
    return choices


def _choice(index: int, pieces: list[Piece], request: CompletionRequest) -> dict[str, Any]:
    tokens = [token for piece in pieces for token in piece.tokens]
    columns = ("tokens", "token_logprobs", "top_logprobs", "text_offset")
    logprobs = {name: [token[place] for token in tokens] for place, name in enumerate(columns)}
    return {
        "index": index,
        "text": "".join(piece.text for piece in pieces),
        "logprobs": None if request.logprobs is None else logprobs,
        "finish_reason": pieces[-1].finish_reason,
    }


def _usage(last_pieces: list[Piece], request: CompletionRequest) -> dict[str, int]:
    read = sum(each.prompt_tokens for each in last_pieces) // request.samples  # A prompt counts once.
    written = sum(each.completion_tokens for each in last_pieces)
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}


def _whole(choices: Choices, request: CompletionRequest) -> dict[str, Any]:
    drawn = [list(pieces) for pieces in choices]
    return {
        "choices": [_choice(index, pieces, request) for index, pieces in enumerate(drawn)],
        "usage": _usage([pieces[-1] for pieces in drawn], request),
    }


def _chunks(head: dict[str, Any], choices: Choices, request: CompletionRequest) -> Iterator[dict[str, Any]]:
    last_pieces = []
    for index, pieces in enumerate(choices):
        for piece in pieces:
            yield head | {"choices": [_choice(index, [piece], request)]}
        last_pieces.append(piece)
    if request.stream_options and request.stream_options.include_usage:
        yield head | {"choices": [], "usage": _usage(last_pieces, request)}
