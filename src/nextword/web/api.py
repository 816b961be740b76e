"""Our own API: the Python calls, with the command line's JSON. One string gives one answer, and a list a list."""

from functools import partial
from typing import Any

from fastapi import FastAPI, Response

from nextword import limits
from nextword.errors import NextwordError
from nextword.models.language_model import LanguageModel
from nextword.models.results import Output
from nextword.models.translator import Translator
from nextword.web import forms
from nextword.web.service import Answer, Service, as_list, check_search, check_sources, check_work

_LONGEST_DEFAULT_OUTPUT = 1_000  # Tokens.
_TO_JSON = {confidence: partial(Output.to_json, confidence=confidence) for confidence in (False, True)}


def _text_alone(output: Output) -> dict[str, Any]:
    return {"text": output.text, "warnings": output.warnings} if output.warnings else {"text": output.text}


def add_routes(app: FastAPI, service: Service) -> None:
    @app.post("/api/translate", response_model=forms.OutputAnswer | list[forms.OutputAnswer])
    async def translate(request: forms.TranslateRequest) -> Response:
        """Each line's translation: by a beam of 5, by argmax or by sampling."""
        model, lines = service.find(request.model, Translator), as_list(request.text)
        if request.attention or request.trace:
            check_drawable(model, lines, request)
        finish = _TO_JSON[request.confidence] if request.logprob else _text_alone
        answers = await service.translate(model, lines, finish, **forms.given(request, "confidence", "logprob"))
        return Answer(answers[0] if isinstance(request.text, str) else answers)

    @app.post("/api/score", response_model=forms.ScoreAnswer | list[forms.ScoreAnswer])
    async def score(request: forms.ScoreRequest) -> Response:
        """Each line's log-probability; for a translator, that of given translations."""
        model: Any = service.find(request.model, LanguageModel if request.source is None else Translator)
        sides = [as_list(side) for side in (request.source, request.text) if side is not None]
        if len(sides[0]) != len(sides[-1]):
            raise NextwordError("Give as many of `source` as of `text`.")
        for side in sides:
            check_work(side)
            if request.source is not None:
                check_sources(model, side)

        def score_rows(rows: list[Any]) -> list[dict[str, Any]]:
            return [each.to_json() for each in model.score(*zip(*rows), words=request.words)] if rows else []

        # In running text a line's score depends on those before it, so requests must stay apart.
        key = object() if isinstance(model, LanguageModel) and model.stream else (id(model), request.words)
        answers = await service.batcher.map(key, score_rows, list(zip(*sides)))
        return Answer(answers[0] if isinstance(request.text, str) else answers)

    @app.post("/api/predict", response_model=forms.PredictAnswer)
    async def predict(request: forms.PredictRequest) -> Response:
        """The likeliest next words."""
        model = service.find(request.model, LanguageModel)
        check_work([request.prompt])
        found = await service.batcher.call(lambda: model.predict(request.prompt, request.top, request.partial))
        return Answer({"candidates": [each._asdict() for each in found]})

    @app.post("/api/generate", response_model=forms.GenerateAnswer)
    async def generate(request: forms.GenerateRequest) -> Response:
        """The prompt, continued: by sampling, by argmax or by beam search."""
        model, options = service.find(request.model, LanguageModel), forms.given(request, "n", "stream", "confidence")
        usual_length = min(model.manifest.longest_line, _LONGEST_DEFAULT_OUTPUT)
        options.setdefault("max_length", max(usual_length, request.min_length or 0))
        check_search([request.prompt], options, request.n, searches_by_default=False, lines=request.lines)
        if request.stream:
            if request.n != 1:
                raise NextwordError("A stream holds one sample, so it cannot go with `n`.")
            return await service.events({"text": piece} for piece in model.generate_stream(request.prompt, **options))
        samples = await service.batcher.call(
            lambda: [each.to_json(request.confidence) for each in model.generate(request.prompt, request.n, **options)]
        )
        return Answer(samples[0] | {"samples": samples})

    @app.get("/api/models")
    async def models() -> dict[str, dict[str, Any]]:
        """What `nextword info` says of each model, by name."""
        return {name: model.info() for name, model in service.models.items()}

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Answers at once, without an API key, however full the queue is."""
        return {"status": "ok"}


def check_drawable(model: Translator, lines: list[str], request: forms.TranslateRequest) -> None:
    """A trace or an attention map is far larger than its translation."""
    asked = max(request.max_length or 0, request.min_length or 0)
    if len(lines) > limits.DRAWN_LINES or asked > limits.DRAWN_TOKENS:
        raise NextwordError(
            f"With attention or a trace, the limits are {limits.DRAWN_LINES} lines and {limits.DRAWN_TOKENS} tokens."
        )
    check_sources(model, lines, limits.DRAWN_TOKENS)
