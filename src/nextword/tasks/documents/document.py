"""A whole document: reading it, and passing it through its format and a translator."""

import codecs
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Unpack

from nextword import limits
from nextword.errors import NextwordError, log, plural, without_notices
from nextword.formats.chunks import batched, decode_exactly, join_lines
from nextword.formats.files import AnyPath, TextFile, with_defaults
from nextword.options import flag
from nextword.tasks.documents.translation import Fault, LineWarning, Translated, Translation

if TYPE_CHECKING:
    from nextword.models.translator import TranslateKeywords, Translator

# By suffix, or by the name that --format gives: the module beside this one, and its function.
DOCUMENT_FORMATS = {
    "po": "po.rewrite",
    "pot": "po.rewrite",
    "xlf": "xliff.rewrite",
    "xliff": "xliff.rewrite",
    "srt": "subtitles.rewrite",
    "vtt": "subtitles.rewrite_webvtt",
    "md": "markdown.rewrite",
    "markdown": "markdown.rewrite",
    "html": "html.rewrite",
    "htm": "html.rewrite",
}
_FOR_LINES = ("n_best", "prefix", "attention", "trace", "confidence")
_BATCH = 4_096
_NAMED = 20  # Lines with warnings that get a notice each.
_MARK = "\N{ZERO WIDTH NO-BREAK SPACE}"


@dataclass(frozen=True)
class TranslatedDocument:
    text: str
    warnings: list[LineWarning]

    def to_json(self) -> dict[str, object]:
        return {"text": self.text, "warnings": [warning._asdict() for warning in self.warnings]}

    def __str__(self) -> str:
        return self.text


class Document:
    def __init__(self, text: str, kind: str, name: str = "The document") -> None:
        self.text, self.name = text, name
        module, function = DOCUMENT_FORMATS[kind].split(".")
        self._rewrite: Callable[[str, Translation], str] = getattr(import_module(f".{module}", __package__), function)

    def sources(self) -> list[str]:
        """What the translator is to be given."""
        translation = Translation()
        self._pass(translation)
        return list(translation.sources)

    def with_answers(self, answers: Mapping[str, Translated], language: str | None = None) -> TranslatedDocument:
        translation = Translation(answers, language)
        text = self._pass(translation)
        return TranslatedDocument(text, sorted(set(translation.warnings)))

    def _pass(self, translation: Translation) -> str:
        text = self.text.removeprefix(_MARK)
        try:
            return self.text.removesuffix(text) + self._rewrite(text, translation)
        except Fault as fault:
            raise NextwordError(f"{self.name}, {fault.with_flags}") from None


def translate_document(
    model: "Translator",
    document: AnyPath | TextFile,
    format: str | None = None,
    **options: Unpack["TranslateKeywords"],
) -> TranslatedDocument:
    """A PO, XLIFF, SRT, WebVTT, Markdown or HTML file with its text translated, and the rest as it was.

    With `format`, a string that names no file is the document itself. The options are those of `model.translate`.
    """
    refuse_options_for_lines(options)
    source = _document(document, format)
    answers = {}
    with without_notices():
        for batch in batched(source.sources(), _BATCH):
            for line, output in zip(batch, model.translate(batch, **options)):
                answers[line] = Translated(output.text, output.warnings)
    languages = model.manifest.languages
    translated = source.with_answers(answers, languages[1] if languages else None)
    _notice(source.name, translated.warnings)
    return translated


def refuse_options_for_lines(options: Mapping[str, object]) -> None:
    if name := next((name for name in _FOR_LINES if options.get(name)), None):
        raise NextwordError(
            f"{flag(name)} is for lines, and a document has no place for it. "
            "To translate a file as plain lines, give --format txt."
        )


def _notice(name: str, warnings: list[LineWarning]) -> None:
    messages: dict[int, list[str]] = {}
    for line, message in warnings:
        messages.setdefault(line, []).append(message)
    lines = list(messages)
    for line in lines[:_NAMED]:
        log.warning(f"{name}, line {line:,}: {'; '.join(messages[line])}.")
    if rest := lines[_NAMED:]:
        log.warning(f"{name} has warnings at {plural(len(rest), 'more line')}: {', '.join(map(str, rest))}.")


def _document(given: AnyPath | TextFile, format: str | None) -> Document:
    if not isinstance(given, str | os.PathLike | TextFile):
        raise NextwordError(f"Expected a document or its path, not {type(given).__name__}.")
    file = with_defaults(given if isinstance(given, TextFile) else TextFile(given), format=format)
    if file.kind not in DOCUMENT_FORMATS:
        raise NextwordError(f"Say what kind of document it is: --format takes one of {', '.join(DOCUMENT_FORMATS)}.")
    if not (format and isinstance(given, str)) or os.path.exists(given):
        return Document(_read(file), file.kind, str(file))
    _check_size(len(join_lines([given], limits.DOCUMENT_BYTES * 4)) - 1, "The document")
    return Document(given, file.kind)


def _check_size(size: int, name: str) -> None:
    if size > limits.DOCUMENT_BYTES:
        raise NextwordError(f"{name} is over the limit of {limits.DOCUMENT_BYTES:,} bytes for a document. Split it.")


def _read(file: TextFile) -> str:
    """The text with its own line ends. It will be written as UTF-8, so if it names its encoding, it now names that."""
    import webencodings

    with file.opened() as stream:
        data = stream.read(limits.DOCUMENT_BYTES + 1)
    _check_size(len(data), str(file))
    module = import_module(f".{DOCUMENT_FORMATS[file.kind].partition('.')[0]}", __package__)
    declaration: re.Pattern[str] | None = getattr(module, "ENCODING", None)
    encoding = file.encoding
    if declaration and encoding == "utf-8" and (found := declaration.search(data.decode("latin-1"))):
        declared = webencodings.lookup(found["encoding"])
        if declared and not declared.name.startswith("utf-16"):  # It could not have been read as Latin-1 if it were.
            encoding = declared.codec_info.name
    text = decode_exactly(data, str(file), encoding)
    if not data.startswith(codecs.BOM_UTF8) or file.kind in ("po", "pot"):  # msgfmt takes no byte-order mark.
        text = text.removeprefix(_MARK)
    if declaration and (found := declaration.search(text)) and found["encoding"].upper() not in ("UTF-8", "CHARSET"):
        text = f"{text[: found.start('encoding')]}UTF-8{text[found.end('encoding') :]}"
    return text
