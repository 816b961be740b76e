"""The routes of OpenAI's API that fit a model with no chat: /v1/completions and /v1/models."""

import time
import uuid
from collections.abc import Iterator
from operator import attrgetter
from typing import Annotated, Any

from fastapi import FastAPI, Response
from pydantic import BaseModel, Field

from nextword.errors import NextwordError
from nextword.models.translator import Translator
from nextword.web.completions import Completion, Piece
from nextword.web.service import Answer, Service, as_list, check_work

_UNSUPPORTED = ("frequency_penalty", "presence_penalty", "logit_bias", "suffix")
_TEXT_AND_IDS = attrgetter("text", "ids")


class StreamOptions(BaseModel):
    include_usage: bool = False


class CompletionRequest(BaseModel):
    model: str
    prompt: str | list[str] | list[int] | list[list[int]] | None = ""
    max_tokens: int | None = Field(None, ge=0, description="Default: 16; for a translator, the whole line.")
    temperature: float | None = Field(None, ge=0)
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
        several = isinstance(self.prompt, list) and self.prompt and not isinstance(self.prompt[0], int)
        return list(self.prompt or ()) if several else [self.prompt or ""]

    @property
    def sampling(self) -> dict[str, Any]:
        top_p, seed = None if self.top_p is None else max(self.top_p, 1e-9), self.seed and self.seed % 2**63
        return {"temperature": self.temperature, "top_k": self.top_k, "top_p": top_p, "seed": seed}


def add_routes(app: FastAPI, service: Service) -> None:
    started = int(time.time())

    def described(name: str) -> dict[str, Any]:
        return {"id": name, "object": "model", "created": started, "owned_by": "nextword"}

    @app.get("/v1/models", tags=["OpenAI"])
    async def list_models() -> dict[str, Any]:
        return {"object": "list", "data": list(map(described, service.models))}

    @app.get("/v1/models/{name}", tags=["OpenAI"])
    async def retrieve_model(name: str) -> dict[str, Any]:
        service.find(name)
        return described(name)

    @app.post("/v1/completions", tags=["OpenAI"])
    async def create_completion(request: CompletionRequest) -> Response:
        """A language model continues each prompt, and a translator translates it."""
        model, count = service.find(request.model), request.n or 1
        refused = [name for name in _UNSUPPORTED if getattr(request, name)]
        if refused := refused + ["best_of"] * ((request.best_of or 1) > count):
            raise NextwordError(f"`{refused[0]}` is not supported.")
        head = {"id": f"cmpl-{uuid.uuid4().hex}", "object": "text_completion", "created": int(time.time())}
        head |= {"model": request.model}
        most = 16 if request.max_tokens is None else request.max_tokens
        check_work(request.prompts, count, most)
        choices: Iterator[Any]
        if isinstance(model, Translator):
            choices = iter(await _translations(service, model, request))
        else:
            stops = [each for each in as_list(request.stop or []) if each]
            completion = Completion(model, most, stops, request.logprobs, bool(request.echo), request.sampling)
            completion.check(request.prompts)
            choices = (completion.pieces(prompt, number) for prompt in request.prompts for number in range(count))
        if request.stream:
            return await service.events(_chunks(head, choices, request))
        whole = await service.batcher.call(lambda: [list(pieces) for pieces in choices])
        answers = [_choice(index, pieces, request) for index, pieces in enumerate(whole)]
        return Answer(head | {"choices": answers, "usage": _usage([each[-1] for each in whole], count)})


async def _translations(service: Service, model: Translator, request: CompletionRequest) -> list[list[Piece]]:
    if request.echo or request.logprobs is not None or (request.n or 1) > 1 or request.stop:
        raise NextwordError("A translator takes no `echo`, `logprobs`, `n` or `stop`. /api/translate gives more.")
    options = request.sampling if request.temperature else {}
    found = await service.translate(model, request.prompts, _TEXT_AND_IDS, max_length=request.max_tokens, **options)
    read = [len(model.source_tokeniser.encode([prompt])) - 1 for prompt in request.prompts]
    return [
        [Piece(text, [], "length" if ids and ids[-1] else "stop", size, sum(map(bool, ids)))]
        for (text, ids), size in zip(found, read)
    ]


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


def _usage(last_pieces: list[Piece], count: int) -> dict[str, int]:
    read, written = sum(each.read for each in last_pieces) // count, sum(each.written for each in last_pieces)
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}


def _chunks(head: dict[str, Any], choices: Iterator[Any], request: CompletionRequest) -> Iterator[dict[str, Any]]:
    last_pieces = []
    for index, pieces in enumerate(choices):
        for piece in pieces:
            yield head | {"choices": [_choice(index, [piece], request)]}
        last_pieces.append(piece)
    if request.stream_options and request.stream_options.include_usage:
        yield head | {"choices": [], "usage": _usage(last_pieces, request.n or 1)}
