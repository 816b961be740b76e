"""One sentence as the net reads it, with all that it takes to turn the net's output into its translation."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nextword.pipeline.markup import Mark
from nextword.pipeline.spans import Edit, Span, apply_edits, moved


class Sentence(NamedTuple):
    text: str
    spans: Sequence[Span] = ()
    marks: Sequence[Mark] = ()
    capitals: bool = False  # Whether it was written in capitals, as its translation will be.

    def edited(self, edits: Sequence[Edit]) -> "Sentence":
        if not edits:
            return self
        spans = [span._replace(start=moved(span.start, edits), end=moved(span.end, edits)) for span in self.spans]
        marks = [mark._replace(at=moved(mark.at, edits)) for mark in self.marks]
        return Sentence(apply_edits(self.text, edits), spans, marks, self.capitals)

    def hiding(self, spans: Iterable[Span], stand_ins: Iterable[str]) -> "Sentence":
        """The sentence with a stand-in for each of these spans."""
        chosen = dict(zip(spans, stand_ins))
        marked = self._replace(spans=[span._replace(stand_in=chosen.get(span, "")) for span in self.spans])
        return marked.edited([Edit(span.start, span.end, stand_in) for span, stand_in in chosen.items()])


class Line(NamedTuple):
    """`gaps` holds the text before each sentence, and after the last. That text is copied."""

    sentences: list[Sentence]
    gaps: list[str]

    def joined(self, translations: Iterable[str], space_between: str | None = None) -> str:
        """`space_between` replaces the usual gap between sentences, where only one of the languages has spaces."""
        gaps = list(self.gaps)
        if space_between is not None:
            gaps[1:-1] = [space_between if gap in ("", " ") else gap for gap in gaps[1:-1]]
        return gaps[0] + "".join(translation + gap for translation, gap in zip(translations, gaps[1:]))
