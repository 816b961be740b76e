"""The routes of LibreTranslate's API: /translate, /detect, /languages and /frontend/settings."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from fastapi import FastAPI, Request, Response
from pydantic import BaseModel, Field

from nextword import limits
from nextword.errors import NextwordError
from nextword.models.results import Output
from nextword.models.translator import Translator
from nextword.tasks.documents.document import Document
from nextword.tasks.documents.translation import Translated
from nextword.threads import stop_if_abandoned
from nextword.web.guard import parameters
from nextword.web.service import Answer, Service, as_list

_ANY = "und"  # ISO 639's code for a language that is not determined.
_TYPING_PAUSE_MILLISECONDS = 500  # That a client waits for, before it translates what was typed.
_LINE_ENDS = re.compile(r"(\r?\n)")


class TextRequest(BaseModel):
    q: str | list[str]
    api_key: str | None = None


class TranslationRequest(TextRequest):
    source: str = "auto"
    target: str
    format: Literal["text", "html"] = "text"
    alternatives: int = Field(0, ge=0)
    model: str | None = Field(None, description="Chooses among translators of the same languages.")


def _languages(model: Translator) -> list[str]:
    return model.manifest.languages or [_ANY, _ANY]


def _texts(output: Output) -> list[str]:
    return [each.text for each in output.alternatives or [output]]


def _assumed(language: str) -> dict[str, Any]:
    """In the place of a detected language. The text is not looked at, so there is no confidence."""
    return {"confidence": 0, "language": language}


def _named(code: str) -> dict[str, str]:
    return {"code": code, "name": code}


def _described(form: type[BaseModel]) -> dict[str, Any]:
    """For /openapi.json: a body that may be JSON or a form."""
    kinds = ("application/json", "application/x-www-form-urlencoded")
    return {"requestBody": {"content": {kind: {"schema": form.model_json_schema()} for kind in kinds}}}


async def _given(request: Request) -> dict[str, Any]:
    """A parameter that is null, or an option that is blank, counts as left out."""
    sent = await parameters(request)
    return {name: value for name, value in sent.items() if value is not None and (value != "" or name == "q")}


def add_routes(app: FastAPI, service: Service, needs_key: bool) -> None:
    pairs = {name: _languages(model) for name, model in service.models.items() if isinstance(model, Translator)}

    @app.post("/translate", tags=["LibreTranslate"], openapi_extra=_described(TranslationRequest))
    async def translate_text(request: Request) -> Response:
        """Each line of `q` is translated; HTML is translated as a document."""
        asked = TranslationRequest.model_validate(await _given(request))
        name = asked.model or _choose(pairs, asked.source, asked.target)
        translate = _translate_pages if asked.format == "html" else _translate_lines
        versions = await translate(service, service.find(name, Translator), as_list(asked.q), asked.alternatives + 1)
        answer: dict[str, Any] = {"translatedText": [each[0] for each in versions]}
        if asked.alternatives:
            answer["alternatives"] = [each[1:] for each in versions]
        if asked.source == "auto":
            answer["detectedLanguage"] = [_assumed(pairs[name][0])] * len(versions)
        if isinstance(asked.q, str):
            return Answer({field: values[0] for field, values in answer.items()})
        return Answer(answer)

    @app.post("/detect", tags=["LibreTranslate"], openapi_extra=_described(TextRequest))
    async def detect(request: Request) -> list[dict[str, Any]]:
        """Detects nothing. It names the language that the translators read, or `und` if they differ."""
        TextRequest.model_validate(await _given(request))
        sources = {source for source, _ in pairs.values()}
        return [_assumed(sources.pop() if len(sources) == 1 else _ANY)]

    @app.get("/languages", tags=["LibreTranslate"])
    async def languages() -> list[dict[str, Any]]:
        """The codes that the translators record; `und` for one that records none, and so accepts any."""
        return [
            _named(code) | {"targets": sorted({target for source, target in pairs.values() if source == code})}
            for code in sorted({code for pair in pairs.values() for code in pair})
        ]

    @app.get("/frontend/settings", tags=["LibreTranslate"])
    async def frontend_settings() -> dict[str, Any]:
        """What a client may offer its user. The languages are the first translator's."""
        source, target = next(iter(pairs.values()), [_ANY, _ANY])
        return {
            "charLimit": limits.REQUEST_CHARACTERS,
            "frontendTimeout": _TYPING_PAUSE_MILLISECONDS,
            "apiKeys": needs_key,
            "keyRequired": needs_key,
            "suggestions": False,
            "filesTranslation": False,
            "supportedFilesFormat": [],
            "language": {"source": _named(source), "target": _named(target)},
        }


def _choose(pairs: Mapping[str, list[str]], source: str, target: str) -> str:
    """The name of a translator that records those languages, or else of one that records none."""
    fitting = [name for name, pair in pairs.items() if source in ("auto", pair[0]) and target == pair[1]]
    if not fitting:
        fitting = [name for name, pair in pairs.items() if _ANY in pair]
    if not fitting:
        raise NextwordError(f"No translator from {source!r} to {target!r} is being served.")
    if len(fitting) > 1:
        raise NextwordError(f"Several translators fit. Give `source`, or `model` as one of: {', '.join(fitting)}.")
    return fitting[0]


async def _translate_pages(service: Service, model: Translator, texts: list[str], count: int) -> list[list[str]]:
    """For each page, the page with its best translations, then with its second best, and so on."""
    if count * sum(map(len, texts)) > limits.REQUEST_WORK:
        raise NextwordError(f"The request is over the server's limit of {limits.REQUEST_WORK:,} versions times length.")
    pages = [Document(text, "html") for text in texts]
    sources = await service.batcher.call(lambda: [page.sources() for page in pages])
    lines = list(dict.fromkeys(line for own in sources for line in own))
    found = dict(zip(lines, await service.translate(model, lines, _texts, n_best=count if count > 1 else None)))

    def versions(page: Document, own: list[str]) -> Iterator[str]:
        for rank in range(max((len(found[line]) for line in own), default=1)):
            stop_if_abandoned()
            yield page.with_answers({line: Translated(_ranked(found[line], rank)) for line in own}).text

    return await service.batcher.call(lambda: [list(versions(page, own)) for page, own in zip(pages, sources)])


async def _translate_lines(service: Service, model: Translator, texts: list[str], count: int) -> list[list[str]]:
    """For each text, its translations, best first."""
    documents = [_LINE_ENDS.split(text) for text in texts]
    lines = [part.strip() for parts in documents for part in parts[::2] if part.strip()]
    found = iter(await service.translate(model, lines, _texts, n_best=count if count > 1 else None))
    return [_versions(parts, found) for parts in documents]


def _versions(parts: list[str], found: Iterator[list[str]]) -> list[str]:
    """The text with each line's best translation, then with its second best, and so on."""
    choices = []
    for part in parts:
        if part.strip():
            before, _, after = part.partition(part.strip())
            choices.append([before + text + after for text in next(found)])
        else:
            choices.append([part])
    ranks = range(max(map(len, choices)))
    return ["".join(_ranked(each, rank) for each in choices) for rank in ranks]


def _ranked(texts: list[str], rank: int) -> str:
    return texts[min(rank, len(texts) - 1)]
