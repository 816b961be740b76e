"""vLLM's routes from text to a language model's token ids and back, which lm-evaluation-harness asks for."""

from typing import Any

from fastapi import APIRouter, Request
from pydantic import BaseModel

from nextword.models.language_model import LanguageModel
from nextword.web.prompts import START_TEXT, Prompt, start_id
from nextword.web.service import Service, check_work, model_name


class TokenizeRequest(BaseModel):
    model: str | None = None
    prompt: str
    add_special_tokens: bool = True


class DetokenizeRequest(BaseModel):
    model: str | None = None
    tokens: list[int]


def add_routes(router: APIRouter, service: Service) -> None:
    def find(http: Request, name: str | None) -> LanguageModel:
        model = service.find(model_name(http, name), LanguageModel)
        return model

    @router.get("/tokenizer_info", tags=["vLLM"])
    async def tokenizer_info(http: Request, model: str | None = None) -> dict[str, str | None]:
        """The start and end symbols. Running text has no end."""
        return {"bos_token": START_TEXT, "eos_token": None if find(http, model).stream else "\n"}

    @router.post("/tokenize", tags=["vLLM"])
    async def tokenize(http: Request, request: TokenizeRequest) -> dict[str, Any]:
        """The ids that /v1/completions reads a prompt as. The one special token is the start symbol."""
        model = find(http, request.model)
        check_work([request.prompt])
        prompt = await service.batcher.call(lambda: Prompt(model, request.prompt))
        tokens = prompt.client_ids
        if request.add_special_tokens and not prompt.start_symbols:
            tokens.insert(0, start_id(model))
        return {"tokens": tokens, "count": len(tokens)}

    @router.post("/detokenize", tags=["vLLM"])
    async def detokenize(http: Request, request: DetokenizeRequest) -> dict[str, str]:
        """The text that the ids spell."""
        model = find(http, request.model)
        check_work([request.tokens])
        return {"prompt": await service.batcher.call(lambda: Prompt(model, request.tokens).text)}
