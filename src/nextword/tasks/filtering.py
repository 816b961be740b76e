"""Scoring a corpus record by record, in constant memory, to filter or rank it."""

import json
import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from nextword.errors import NextwordError
from nextword.formats.chunks import join_lines, split_lines
from nextword.formats.files import TextFile
from nextword.formats.lines import Text, read_lines
from nextword.metrics.perplexity import finite
from nextword.models.language_model import LanguageModel
from nextword.models.results import Score
from nextword.models.scoring import Scored
from nextword.text.spaces import SPACE


@dataclass(frozen=True)
class Records:
    """Input lines and their scores. A JSON record's text may have several lines, and scores as their sum."""

    chunk: bytes
    scored: Scored
    firsts: list[int] | None = None  # For JSON: each record's first line in `scored`.

    @property
    def columns(self) -> tuple[np.ndarray, ...]:
        columns = self.scored.columns
        return columns if self.firsts is None else tuple(np.add.reduceat(each, self.firsts) for each in columns)

    def scores(self) -> list[Score]:
        if self.firsts is None:
            return self.scored.scores()
        scores = [Score(*row) for row in zip(*(column.tolist() for column in self.columns))]
        if (words := self.scored.words) is None:
            return scores
        spans = zip(self.firsts, [*self.firsts[1:], len(words)])
        return [
            each._replace(words=[word for line in words[a:b] for word in line]) for each, (a, b) in zip(scores, spans)
        ]

    def under(self, perplexity: float) -> bytes:
        """The input lines whose perplexity is at most this."""
        if not perplexity > 0:
            raise NextwordError(f"--max-perplexity must be more than 0, not {perplexity}.")
        logprobs, tokens, *_ = self.columns
        kept = compress(self.chunk.split(b"\n"), (-logprobs <= tokens * math.log(perplexity)).tolist())
        return b"\n".join([*kept, b""])


def score_records(model: LanguageModel, file: TextFile, field: str | None, **options: bool) -> Iterator[Records]:
    chunks = file.chunks(model.line_limit)
    if field is None:
        yield from (Records(scored.chunk, scored) for scored in model.score_chunks(chunks, **options))
        return
    waiting: deque[tuple[bytes, list[int]]] = deque()

    def texts() -> Iterator[bytes]:
        number = 0
        for chunk in chunks:
            lines: list[str] = []
            firsts = []
            for record in split_lines(chunk):
                number += 1
                parts = _field(record, field, f"{file}, line {number:,},").split("\n")
                firsts.append(len(lines))
                lines += parts if model.stream else [part for part in parts if part.strip(SPACE)] or [""]
            waiting.append((chunk, firsts))
            yield join_lines(lines, model.line_limit)

    for scored in model.score_chunks(texts(), **options):
        chunk, firsts = waiting.popleft()
        yield Records(chunk, scored, firsts)


def _field(record: str, field: str, where: str) -> str:
    if not record.strip(SPACE):
        return ""
    try:
        value = json.loads(record)
    except (ValueError, RecursionError) as error:
        raise NextwordError(f"{where} is not valid JSON: {error}.") from None
    if not isinstance(value, dict) or not isinstance(value.get(field), str):
        raise NextwordError(f"{where} has no text in the field {field!r}.")
    return str(value[field])


def worst_lines(model: LanguageModel, text: Text) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The text's figures, and each line's, highest perplexity first."""
    lines = list(read_lines(text, model.line_limit))
    ranked = sorted(enumerate(zip(lines, model.score(lines)), 1), key=lambda item: -item[1][1].perplexity)
    return model.evaluate(lines).to_json(), [
        {"line": number, "perplexity": finite(score.perplexity), "oov": score.oov, "text": line}
        for number, (line, score) in ranked
        if line.strip(SPACE)
    ]
