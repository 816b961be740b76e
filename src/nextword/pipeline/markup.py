"""Tags, emoji and wrapped lines' breaks. They are no words, so they are lifted out before the net reads the rest."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from nextword.pipeline.spans import Edit, Span, apply_edits

_LIFTED = ("tag", "emoji", "control", "line break")
_TAG_NAME = re.compile(r"</?([\w:.-]+)")
_BARE_TAG = re.compile(r"<(?!(?:br|hr|wbr|p|li)>)[\w :.-]+>", re.IGNORECASE)
Space = Literal["before", "after", "instead", None]


class Mark(NamedTuple):
    at: int  # Its place in the text without marks.
    text: str
    pair: int | None = None  # The same number for an opening tag and the tag that closes it.
    space: Space = None  # Where a space was lifted with it; or that a space stands instead of it.

    @property
    def opens(self) -> bool:
        return self.pair is not None and not self.text.startswith("</")

    @property
    def written(self) -> str:
        """As it stood in the text."""
        return " " * (self.space == "before") + self.text + " " * (self.space == "after")


def lift_marks(text: str, spans: Sequence[Span]) -> tuple[str, list[Mark], list[Span]]:
    """The text without its marks, the marks, and the other spans as they stand in that text."""
    if not any(span.kind in _LIFTED for span in spans):
        return text, [], list(spans)
    pairs = _paired_tags(spans)
    marks, others, edits, shift, done = [], [], [], 0, 0
    previous = " "  # The last character that stays.
    for index, (start, end, kind, written, _) in enumerate(spans):
        previous = text[start - 1] if start > done else previous
        if kind == "tag" and index not in pairs and _BARE_TAG.fullmatch(written):
            kind = "placeholder"  # Such as <file>, which stands for a word.
        if kind not in _LIFTED:
            others.append(Span(start + shift, end + shift, kind, written))
            continue
        following = text[end : end + 1]
        space: Space = None
        if kind == "line break" or (previous.isalnum() and following.isalnum() and written.lower().startswith("<br")):
            space = "instead"
        elif previous == " " and following == " ":
            end, space = end + 1, "after"
        elif start > done and previous == " " and following and following in ".,!?" and index not in pairs:
            start, space = start - 1, "before"
        gap = " " if space == "instead" else ""
        marks.append(Mark(start + shift, written, pairs.get(index), space))
        edits.append(Edit(start, end, gap))
        shift, done, previous = shift + len(gap) - (end - start), end, gap or previous
    return apply_edits(text, edits), marks, others


def _paired_tags(spans: Sequence[Span]) -> dict[int, int]:
    """For each tag that is properly paired, by its index, the index of the opening one."""
    pairs: dict[int, int] = {}
    unclosed: list[tuple[str, int]] = []
    for index, span in enumerate(spans):
        name = _TAG_NAME.match(span.text) if span.kind == "tag" else None
        if not name or span.text.endswith("/>"):
            continue
        if not span.text.startswith("</"):
            unclosed.append((name[1].lower(), index))
            continue
        for depth in reversed(range(len(unclosed))):
            if unclosed[depth][0] == name[1].lower():
                pairs[index] = pairs[unclosed[depth][1]] = unclosed[depth][1]
                del unclosed[depth:]
                break
    return pairs
