"""Translating files: a document as a document, and any other file line by line or record by record."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nextword.errors import NextwordError
from nextword.formats.chunks import batched, split_lines
from nextword.formats.files import TextFile
from nextword.formats.glossary import read_glossary
from nextword.formats.lines import read_items
from nextword.formats.readers import FORMATS, holds_records
from nextword.models.loading import load, load_partners
from nextword.models.results import Output
from nextword.models.translator import Translator
from nextword.options import DecodeOptions
from nextword.tasks.documents.document import DOCUMENT_FORMATS, refuse_options_for_lines, translate_document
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
    reading: Mapping[str, Any]  # The options of a `TextFile`.

    def open(self) -> Render:
        described, formats = TextFile("-", **self.reading), dict.fromkeys([*FORMATS, *DOCUMENT_FORMATS])
        if described.format and described.kind not in formats:
            raise NextwordError(f"--format takes one of {', '.join(formats)}, not {described.format!r}.")
        model = load(self.model, kind=Translator, threads=self.hardware.threads, device=self.hardware.device)
        keywords: dict[str, Any] = {
            **self.decoding.given,
            **load_partners(self.ensemble, self.lm, self.lm_weight, self.hardware),
            "glossary": read_glossary(self.glossary, described.encoding) if self.glossary else None,
            "n_best": self.n_best,
            "prefix": self.prefix,
            "attention": self.attention,
            "trace": self.trace,
        }
        model.translate([], **keywords)

        def render(path: Path) -> Iterator[bytes]:
            file = TextFile(path, **self.reading)
            if file.kind in DOCUMENT_FORMATS and not (file.field or file.sentences):
                refuse_options_for_lines(vars(self))
                document = translate_document(model, file, **keywords)
                yield as_bytes([as_json(document.to_json())]) if self.json else document.text.encode()
                return
            number = 1
            for lines in _batches(file):
                outputs = model.translate(lines, first_line=number, **keywords)
                number += len(outputs)
                yield as_bytes(map(self._line, outputs))

        return render

    def _line(self, best: Output) -> str:
        if self.json:
            return as_json(best.to_json(self.confidence))
        return "\t".join(f"{each.text}\t{each.logprob:.4f}" for each in best.alternatives) or best.text


def _batches(file: TextFile) -> Iterator[list[str]]:
    """One line for each line or record. What comes down a pipe is answered at once."""
    if holds_records(file) or file.field or file.sentences or file.kind == "zip":
        return batched(read_items(file), 4_096 if file.can_reread else 1)
    return map(split_lines, file.chunks())
