"""Scoring files."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nextword.errors import NextwordError
from nextword.formats.chunks import batched
from nextword.formats.files import TextFile
from nextword.formats.pairs import Aligned, Table
from nextword.models.loading import load
from nextword.models.translator import Translator
from nextword.tasks.filtering import score_records
from nextword.tasks.lines_out import as_bytes, as_json
from nextword.tasks.many_files import Job, Render


@dataclass(frozen=True, kw_only=True)
class ScoreJob(Job):
    model: Path
    target: Path | None
    encoding: str
    words: bool
    log10: bool
    json: bool
    field: str | None
    max_perplexity: float | None
    start: bool
    end: bool

    def open(self) -> Render:
        loaded: Any = load(self.model, threads=self.hardware.threads, device=self.hardware.device)

        def of_pairs(file: Path) -> Iterator[bytes]:
            rows: Any = Table(file, header=False, encoding=self.encoding, keep_blank=True)
            if self.target:
                rows = Aligned(TextFile(file, self.encoding), TextFile(self.target, self.encoding))
            for part in batched(rows, 1 if str(file) == "-" and not self.target else 2048):
                yield as_bytes(
                    _score_line(each, self.log10, self.json) for each in loaded.score(*zip(*part), words=self.words)
                )

        def of_lines(file: Path) -> Iterator[bytes]:
            for records in score_records(
                loaded, TextFile(file, self.encoding), self.field, words=self.words, start=self.start, end=self.end
            ):
                if self.max_perplexity is not None:
                    yield records.under(self.max_perplexity)
                elif self.json or self.words:
                    yield as_bytes(_score_line(each, self.log10, self.json) for each in records.scores())
                else:
                    totals = (records.columns[0] / (math.log(10) if self.log10 else 1)).tolist()
                    yield b"%.4f\n" * len(totals) % tuple(totals)

        if isinstance(loaded, Translator):
            if self.field or self.max_perplexity is not None or not (self.start and self.end):
                raise NextwordError("--field, --max-perplexity, --no-start and --no-end are for language models.")
            return of_pairs
        if self.target:
            raise NextwordError(f"{self.model} is a language model. --source and --target are for a translator.")
        return of_lines


def _score_line(score: Any, log10: bool, json: bool) -> str:
    if json:
        figures = score.to_json()
        return as_json(figures | {"log10": figures["logprob"] and score.log10} if log10 else figures)
    words = "".join(f"\t{word} {bits:.2f}" for word, bits in score.words or ())
    return f"{score.log10 if log10 else score.logprob:.4f}{words}"
