"""Translating files, line by line."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nextword.formats.chunks import split_lines
from nextword.formats.files import TextFile
from nextword.formats.glossary import read_glossary
from nextword.models.loading import load, load_partners
from nextword.models.results import Output
from nextword.models.translator import Translator
from nextword.options import DecodeOptions
from nextword.tasks.lines_out import as_bytes, as_json
from nextword.tasks.many_files import Job, Render


@dataclass(frozen=True, kw_only=True)
class TranslateJob(Job):
    model: Path
    ensemble: tuple[Path, ...]
    lm: Path | None
    lm_weight: float
    glossary: Path | None
    decoding: DecodeOptions
    n_best: int | None
    prefix: str
    attention: bool
    trace: bool
    confidence: bool
    json: bool
    encoding: str

    def open(self) -> Render:
        model = load(self.model, kind=Translator, threads=self.hardware.threads, device=self.hardware.device)
        keywords: dict[str, Any] = {
            **self.decoding.given,
            **load_partners(self.ensemble, self.lm, self.lm_weight, self.hardware),
            "glossary": read_glossary(self.glossary, self.encoding) if self.glossary else None,
            "n_best": self.n_best,
            "prefix": self.prefix,
            "attention": self.attention,
            "trace": self.trace,
        }
        model.translate([], **keywords)

        def render(file: Path) -> Iterator[bytes]:
            number = 1
            for chunk in TextFile(file, self.encoding).chunks():
                outputs = model.translate(split_lines(chunk), first_line=number, **keywords)
                number += len(outputs)
                yield as_bytes(map(self._line, outputs))

        return render

    def _line(self, best: Output) -> str:
        if self.json:
            return as_json(best.to_json(self.confidence))
        return "\t".join(f"{each.text}\t{each.logprob:.4f}" for each in best.alternatives) or best.text
