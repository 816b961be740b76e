"""The routes of LibreTranslate's API: /translate and /languages."""

import html
import re
from typing import Any, Literal

from fastapi import FastAPI, Request, Response
from pydantic import BaseModel, Field

from nextword.errors import NextwordError
from nextword.models.results import Output
from nextword.models.translator import Translator
from nextword.web.guard import parameters
from nextword.web.service import TRANSLATOR, Answer, Service, as_list

_ANY = "und"  # ISO 639's code for a language that is not determined.
_LINE_ENDS = re.compile(r"(\r?\n)")
_MARKUP = re.compile(
    r"""(<(?:script|style)\b.*?(?:</(?:script|style)\s*>|\Z)|<!--.*?(?:-->|\Z)"""
    r"""|<[a-z/!?](?:[^>"']|"[^"]*+"?|'[^']*+'?)*+>?)""",
    re.DOTALL | re.IGNORECASE,
)


class TranslationRequest(BaseModel):
    q: str | list[str]
    source: str = "auto"
    target: str
    format: Literal["text", "html"] = "text"
    alternatives: int = Field(0, ge=0)
    model: str | None = Field(None, description="Chooses among translators of the same languages.")
    api_key: str | None = None


def _languages(model: Translator) -> list[str]:
    return list(model.settings.get("languages", [_ANY, _ANY]))


def _texts(output: Output) -> list[str]:
    return [each.text for each in output.alternatives or [output]]


def add_routes(app: FastAPI, service: Service) -> None:
    translators = {name: model for name, model in service.models.items() if isinstance(model, Translator)}

    def choose(asked: TranslationRequest) -> Translator:
        """A translator that records those languages, or else one that records none."""
        if asked.model:
            return service.find(asked.model, TRANSLATOR)
        pairs = {name: _languages(model) for name, model in translators.items()}
        fitting = [
            name for name, pair in pairs.items() if asked.source in ("auto", pair[0]) and asked.target == pair[1]
        ]
        fitting = fitting or [name for name, pair in pairs.items() if _ANY in pair]
        if len(fitting) > 1:
            raise NextwordError(f"Several translators fit. Give `source`, or `model` as one of: {', '.join(fitting)}.")
        if not fitting:
            raise NextwordError(f"No translator from {asked.source!r} to {asked.target!r} is being served.")
        return translators[fitting[0]]

    schema = {"schema": TranslationRequest.model_json_schema()}
    body = {"content": dict.fromkeys(("application/json", "application/x-www-form-urlencoded"), schema)}

    @app.post("/translate", tags=["LibreTranslate"], openapi_extra={"requestBody": body})
    async def translate_text(request: Request) -> Response:
        """Each line of `q` is translated; in HTML, each stretch of text between tags."""
        asked = TranslationRequest.model_validate(await parameters(request))
        model, is_html = choose(asked), asked.format == "html"
        documents = [(_MARKUP if is_html else _LINE_ENDS).split(text) for text in as_list(asked.q)]
        lines = [html.unescape(part) if is_html else part for parts in documents for part in parts[::2] if part.strip()]
        options = {"n_best": asked.alternatives + 1} if asked.alternatives else {}
        found = iter(await service.translate(model, lines, _texts, **options))
        versions = [_versions(parts, found, is_html) for parts in documents]
        answer: dict[str, Any] = {"translatedText": [each[0] for each in versions]}
        if asked.alternatives:
            answer["alternatives"] = [each[1:] for each in versions]
        if asked.source == "auto":  # Nothing is detected: this is the language that the model reads.
            answer["detectedLanguage"] = [{"confidence": 0, "language": _languages(model)[0]}] * len(versions)
        return Answer({name: each[0] for name, each in answer.items()} if isinstance(asked.q, str) else answer)

    @app.get("/languages", tags=["LibreTranslate"])
    async def languages() -> list[dict[str, Any]]:
        """The codes that the translators record; `und` for one that records none, and so accepts any."""
        pairs = sorted({tuple(_languages(model)) for model in translators.values()})
        return [
            {"code": code, "name": code, "targets": [target for source, target in pairs if source == code]}
            for code in sorted({code for pair in pairs for code in pair})
        ]


def _versions(parts: list[str], found: Any, is_html: bool) -> list[str]:
    """The document with each text's best translation, then with its second best, and so on. Odd parts stay."""
    choices = []
    for place, part in enumerate(parts):
        if place % 2 or not part.strip():
            choices.append([part])
            continue
        before, _, after = part.partition(part.strip())
        choices.append([before + (html.escape(text, quote=False) if is_html else text) + after for text in next(found)])
    return ["".join(each[min(rank, len(each) - 1)] for each in choices) for rank in range(max(map(len, choices)))]
