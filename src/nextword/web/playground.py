"""The page, and the routes that draw its pictures. Those give markup by name, and are the page's own."""

from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any

from fastapi import APIRouter, FastAPI, Response
from fastapi.responses import FileResponse
from starlette.exceptions import HTTPException

from nextword.models.language_model import LanguageModel
from nextword.models.neural import NeuralModel
from nextword.models.results import Output
from nextword.models.translator import Translator
from nextword.pictures import style_sheet
from nextword.pictures.charts import image
from nextword.pictures.words import bars
from nextword.web import forms
from nextword.web.api import check_drawable
from nextword.web.service import Service, check_work

_STATIC = Path(__file__).parent / "static"
# Python's own table takes in the system's, which on Windows may call a script plain text.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_DRAWN_CHARACTERS = 5_000


class TextRequest(forms.ModelRequest):
    text: str = ""


def _static_file(name: str) -> Response:
    for path in _STATIC.iterdir():
        if path.name == name and path.suffix in _MEDIA_TYPES:
            return FileResponse(path, media_type=_MEDIA_TYPES[path.suffix])
    raise HTTPException(404, "Not Found")


def add_routes(app: FastAPI, service: Service) -> None:
    router, drawing = APIRouter(include_in_schema=False), Lock()

    @router.get("/")
    async def page() -> Response:
        return _static_file("index.html")

    @router.get("/static/pictures.css")
    async def pictures_style() -> Response:
        return Response(style_sheet(), media_type="text/css")

    @router.api_route("/static/{name}", methods=["GET", "HEAD"])
    async def static_file(name: str) -> Response:
        return _static_file(name)

    @router.post("/playground/read")
    async def read(request: TextRequest) -> dict[str, Any]:
        model, text = service.find(request.model, LanguageModel), request.text[-_DRAWN_CHARACTERS:]

        def draw() -> dict[str, Any]:
            lines, unfinished = text.split("\n"), model.tokeniser.spaced and bool(text[-1:].strip())
            candidates = model.predict(text, 8, partial=unfinished)
            completes = unfinished and bool(candidates) and candidates[0].word != text.split()[-1]
            if unfinished and not completes:  # The last word is whole already, so show what follows it.
                candidates = model.predict(text, 8)
            return {
                "words": [each.word for each in candidates],
                "completes": completes,
                "spaced": model.tokeniser.spaced,
                "unknown": model.tokenisers[0].unseen_in(lines),
                "next": candidates.picture(),
                "surprisal": "".join(each.picture() for each in model.score(lines, words=True, end=False)),
            }

        return await service.batcher.call(draw)

    @router.post("/playground/translate")
    async def translate(request: forms.TranslateRequest) -> dict[str, Any]:
        model, lines = service.find(request.model, Translator), [str(request.text)]
        check_drawable(model, lines, request)
        options: dict[str, Any] = forms.given(request, "confidence", "logprob") | {"attention": True, "trace": True}
        (pictures,) = await service.translate(model, lines, Output.pictures, **options)
        return {**pictures, "unknown": model.tokenisers[0].unseen_in(lines)}

    @cache
    def curves_of(model: Any) -> str:
        with drawing:  # Matplotlib's settings are shared by all threads.
            return image("Learning curves", model.draw_history()) if model.history else ""

    @router.post("/playground/curves")
    async def curves(request: forms.ModelRequest) -> dict[str, str]:
        model = service.find(request.model)
        return {"curves": await service.batcher.call(lambda: curves_of(model))}

    @router.post("/playground/neighbours")
    async def neighbours(request: TextRequest) -> dict[str, str]:
        model = service.find(request.model, NeuralModel)
        check_work([request.text])
        return {"neighbours": await service.batcher.call(lambda: bars(model.neighbours(request.text), False))}

    app.include_router(router)
