"""What stands between a format and the translator."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from nextword import limits
from nextword.errors import NextwordError
from nextword.formats.names import same_language
from nextword.tasks.documents.pieces import Piece, is_words, peeled
from nextword.tasks.documents.tagging import Tagged, tidy
from nextword.tasks.documents.wrapping import segments_of, unwrapped, wrapped_like

LEFT_AS_IT_WAS = "the translation lost its text or markup, so the source was kept"


class Translated(NamedTuple):
    text: str
    warnings: Sequence[str] = ()


class LineWarning(NamedTuple):
    line: int  # Of the source file: where the paragraph, subtitle or entry begins.
    message: str


class Fault(NextwordError):
    """What is wrong at a line of a document. Whoever knows the document's name puts it in front."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line:,}, {cause}.")


class Translation:
    """One pass over a document.

    A first pass has no answers: it changes nothing, and only collects `sources`, so that they can be translated in
    batches. A second pass writes the answers in. So what a format asks must not depend on an earlier answer.
    """

    def __init__(self, answers: Mapping[str, Translated] | None = None, language: str | None = None) -> None:
        self.answers = answers
        self.language = language  # The target's, if the model records it.
        self.sources: dict[str, None] = {}  # Each once, in order.
        self.warnings: list[LineWarning] = []

    def of(self, pieces: list[Piece], line: int) -> list[Piece]:
        """A paragraph's translation, which equals `pieces` if nothing changed."""
        translated = []
        for segment in segments_of(pieces):
            before, sentences, after = peeled(segment)
            translated += [*before, *self._of_sentences(sentences, line), *after]
        return translated

    def _of_sentences(self, pieces: list[Piece], line: int) -> list[Piece]:
        if not any(map(is_words, pieces)):
            return pieces
        source = Tagged(unwrapped(pieces))
        check_paragraph(source.text, line)
        if self.answers is None:
            self.sources[source.text] = None
            return pieces
        answer = self.answers[source.text]
        for message in answer.warnings:
            self.warn(line, message)
        text = tidy(answer.text)
        if text == source.text:
            return pieces
        if restored := source.restored(text):
            return wrapped_like(pieces, restored)
        self.warn(line, LEFT_AS_IT_WAS)
        return pieces

    def warn(self, line: int, message: str) -> None:
        self.warnings.append(LineWarning(line, message))

    def check_language(self, declared: str | None, line: int) -> None:
        if declared and self.language and not same_language(declared.partition("@")[0], self.language):
            self.warn(line, f"the file is for {declared}, but the model writes {self.language}")


def check_paragraph(text: str, line: int) -> None:
    if len(text.encode(errors="replace")) > limits.LINE_BYTES:
        raise Fault(line, f"begins a paragraph that is over the limit of {limits.LINE_BYTES:,} bytes")
