"""One sentence as the net reads it, with all that it takes to turn the net's output into its translation."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from nextword.pipeline.markup import Mark, elements_of, is_well_formed, peeled
from nextword.pipeline.spans import TAG_MARKERS, Edit, Span, apply_edits, moved

_MOST_SHOWN_TAGS = 60
_TAGS_BEFORE_SPACE = re.compile(f"([{TAG_MARKERS[::2]}]+) ")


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

    def showing_tags(self, stand_ins: Mapping[str, str]) -> "Sentence":
        """The sentence with its inner tags as spans for the net to place, if it has a stand-in for each of them."""
        if not (stand_ins and 0 < len(self.marks) <= _MOST_SHOWN_TAGS):
            return self
        _, inner, _ = peeled(elements_of(self.marks), len(self.text))
        shown = [mark for element in inner for mark in element.marks]
        tags = [Span(0, 0, "tag", mark.text) for mark in shown]
        if not (shown and all(mark.text in stand_ins for mark in shown) and is_well_formed(tags)):
            return self
        if any(span.start < mark.at < span.end for mark in shown for span in self.spans):
            return self
        edits: list[Edit] = []
        for mark in shown:
            # A marker goes before the space, so that the word after it has its usual tokens.
            steps_back = mark.opens and stand_ins[mark.text] in TAG_MARKERS and self.text[mark.at - 1 : mark.at] == " "
            at = max(mark.at - steps_back, edits[-1].start if edits else 0)
            edits.append(Edit(at, at, stand_ins[mark.text]))
        spans, shift = [], 0
        for span in self.spans:
            start = moved(span.start + 1, edits) - 1
            spans.append(span._replace(start=start, end=start + span.end - span.start))
        for mark, (at, _, stand_in) in zip(shown, edits):
            spans.append(Span(at + shift, at + shift + len(stand_in), "tag", mark.text, stand_in))
            shift += len(stand_in)
        outer = [mark._replace(at=mark.at and mark.at + shift) for mark in self.marks if mark not in shown]
        return Sentence(apply_edits(self.text, edits), sorted(spans), outer, self.capitals)


def with_tags_after_spaces(output: str) -> str:
    """Undoes the step back of `showing_tags`."""
    return _TAGS_BEFORE_SPACE.sub(r" \1", output)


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
