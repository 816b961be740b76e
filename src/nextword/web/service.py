"""The served models, and the limits on what one request may ask of them."""

import json
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar, Unpack, overload

from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, StreamingResponse

from nextword import limits
from nextword.errors import NextwordError, without_notices
from nextword.formats.chunks import one_line
from nextword.models.base import Model
from nextword.models.language_model import LanguageModel
from nextword.models.results import Output
from nextword.models.translator import TranslateKeywords, Translator
from nextword.options import DecodeOptions
from nextword.threads import stop_if_abandoned
from nextword.web.batching import Batcher

Result = TypeVar("Result")
Wanted = TypeVar("Wanted", bound=Model)


class Answer(JSONResponse):
    def render(self, content: Any) -> bytes:
        return to_json(content)  # Many times as fast as the standard library on numbers.


class Service:
    def __init__(self, models: Mapping[str, Model], workers: int) -> None:
        self.models = dict(models)
        self.batcher = Batcher(max(2, workers))
        for model in models.values():
            _warm_up(model)

    @overload
    def find(self, name: str | None) -> LanguageModel | Translator: ...
    @overload
    def find(self, name: str | None, kind: type[Wanted]) -> Wanted: ...
    def find(self, name: str | None, kind: type[Model] = Model) -> Model:
        """The model of that name. With no name, the only one of the kind."""
        fitting = [each for each, model in self.models.items() if isinstance(model, kind)]
        if name in fitting or (name is None and len(fitting) == 1):
            return self.models[name or fitting[0]]
        if name in self.models:
            raise NextwordError(f"{name} is not {kind.noun}.")
        choice = (
            f"Give `model` as one of: {', '.join(fitting)}." if fitting else f"The server does not hold {kind.noun}."
        )
        raise HTTPException(400 if name is None and fitting else 404, choice)

    async def translate(
        self,
        model: Translator,
        lines: list[str],
        finish: Callable[[Output], Result],
        **options: Unpack[TranslateKeywords],
    ) -> list[Result]:
        """`finish` runs on each output, off the event loop. Calls share a batch if it is the same function."""
        check_search(lines, options, options.get("n_best") or 1, searches_by_default=True)
        check_sources(model, lines, by_sentence=True)

        def translate(batch: list[str]) -> list[Result]:
            results = []
            for output in model.translate(batch, **options):
                stop_if_abandoned()
                results.append(finish(output))
            return results

        return await self.batcher.map((id(model), finish, repr(options)), translate, lines)

    async def events(self, objects: Iterator[Any]) -> StreamingResponse:
        """Server-sent events. The first is drawn now, so that a mistake still gets its status."""
        slices = self.batcher.stream(objects)
        first: list[Any] = await anext(slices, [])

        def lines(some: list[Any]) -> str:
            return "".join(f"data: {json.dumps(each)}\n\n" for each in some)

        async def body() -> AsyncIterator[str]:
            yield lines(first)
            async for some in slices:
                yield lines(some)
            yield "data: [DONE]\n\n"

        return StreamingResponse(body(), media_type="text/event-stream")


def _warm_up(model: Model) -> None:
    """Opens graphs and compiles kernels, so that no request waits for that."""
    with without_notices():
        if isinstance(model, Translator):
            model.translate("a", max_length=2).to_json()
        elif isinstance(model, LanguageModel):
            model.predict()
            model.score("")


def model_name(http: Request, in_body: str | None) -> str | None:
    """The model that a request names, in its body or by the prefix /models/NAME."""
    in_path: str | None = http.path_params.get("name_in_path")
    if in_path and in_body and in_path != in_body:
        raise NextwordError("The address and `model` name different models.")
    return in_path or in_body


def as_list(text: str | list[str]) -> list[str]:
    return [text] if isinstance(text, str) else text


def check_work(texts: Sequence[Sequence[Any]], width: int = 1, written: int = 0) -> None:
    """`width` is the branches or samples of each text, and `written` the most tokens asked of each."""
    work = width * sum(max(len(text), written) for text in texts)
    for amount, limit, what in [
        (len(texts), limits.REQUEST_LINES, "lines"),
        (sum(map(len, texts)), limits.REQUEST_CHARACTERS, "characters"),
        (width, limits.REQUEST_WIDTH, "branches or samples"),
        (written, limits.REQUEST_TOKENS, "tokens to write"),
        (work, limits.REQUEST_WORK, "branches or samples times length"),
    ]:
        if amount > limit:
            raise NextwordError(f"The request is over the server's limit of {limit:,} {what}.")


def check_search(
    texts: Sequence[str], keywords: Mapping[str, Any], outputs: int, searches_by_default: bool, lines: int = 1
) -> None:
    options = DecodeOptions.of({name: keywords[name] for name in keywords.keys() & DecodeOptions.declarations()})
    width = max(options.beam_width(outputs, searches_by_default), outputs)
    check_work(texts, width, lines * (options.max_length or options.min_length or 0))


def check_sources(
    model: Translator, lines: Sequence[str], max_tokens: int = limits.TRAINING_PAIR_TOKENS, by_sentence: bool = False
) -> None:
    """With `by_sentence`, the limit is on each sentence of a line."""

    def is_too_long(text: str) -> bool:
        return 4 * len(text) >= max_tokens and len(model.source_tokeniser.encode([one_line(text)])) > max_tokens

    for number, line in enumerate(lines, 1):
        if not is_too_long(line):
            continue
        if not by_sentence or any(is_too_long(sentence.text) for sentence in model.read(line).sentences):
            raise NextwordError(
                f"Line {number} is over the server's limit of {max_tokens} tokens. Split it into sentences."
            )
