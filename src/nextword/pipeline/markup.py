"""Tags, emoji and wrapped lines' breaks. They are no words, so they are lifted out before the net reads the rest."""

import itertools
import re
from collections import deque
from collections.abc import Sequence
from typing import Literal, NamedTuple

from nextword.pipeline.spans import Edit, Span, apply_edits

_LIFTED = ("tag", "emoji", "control", "line break")
_DEEPEST = 100  # Of tags within tags.
_TAG_NAME = re.compile(r"</?([\w:.-]+)")
_BARE_TAG = re.compile(r"<(?!(?:br|hr|wbr|img|p|li)>)[\w :.-]+>", re.IGNORECASE)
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


class Element(NamedTuple):
    """A lone mark; or two tags, and the elements between them."""

    opening: Mark
    closing: Mark | None
    children: list["Element"]

    @property
    def holds_words(self) -> bool:
        return self.closing is not None and self.closing.at > self.opening.at

    @property
    def marks(self) -> list[Mark]:
        inside = [mark for child in self.children for mark in child.marks]
        return [self.opening, *inside, self.closing] if self.closing else [self.opening]

    @property
    def written(self) -> str:
        return "".join(mark.written for mark in self.marks)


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
    unclosed: deque[tuple[str, int]] = deque(maxlen=_DEEPEST)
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
                while len(unclosed) > depth:
                    unclosed.pop()
                break
    return pairs


def elements_of(marks: Sequence[Mark]) -> list[Element]:
    """A tag whose partner is in another sentence is a lone mark."""
    closings: dict[int | None, Mark] = {mark.pair: mark for mark in marks if mark.pair is not None and not mark.opens}
    levels: list[list[Element]] = [[]]
    opened: list[int | None] = []
    for mark in marks:
        if opened and mark.pair == opened[-1]:
            levels.pop()
            opened.pop()
            continue
        element = Element(mark, closings.get(mark.pair) if mark.opens else None, [])
        levels[-1].append(element)
        if element.closing:
            levels.append(element.children)
            opened.append(mark.pair)
    return levels[0]


def peeled(elements: list[Element], end: int, start: int = 0) -> tuple[str, list[Element], str]:
    """Marks at the very start or end stay there, and so do tags around everything. The others are left to be placed."""
    before, after, elements = "", "", list(elements)
    while elements:
        first, last = elements[0], elements[-1]
        if first.opening.at <= start and not first.holds_words:
            before += elements.pop(0).written
        elif last.opening.at >= end:
            after = elements.pop().written + after
        elif len(elements) == 1 and first.closing and first.opening.at <= start and first.closing.at >= end:
            before, after = before + first.opening.written, first.closing.written + after
            elements = list(first.children)
        else:
            break
    return before, elements, after


def take_marks(marks: deque[Mark], start: int, end: int) -> list[Mark]:
    """The marks up to `end`, with their places counted from `start`. A tag that opens at `end` is left."""
    taken = []
    while marks and (marks[0].at < end or (marks[0].at == end and not _opens_next(marks))):
        mark = marks.popleft()
        taken.append(mark._replace(at=max(0, mark.at - start)))
    return taken


def _opens_next(marks: deque[Mark]) -> bool:
    first = marks[0]
    same_place = itertools.takewhile(lambda mark: mark.at == first.at, itertools.islice(marks, 1, None))
    return first.opens and all(mark.pair != first.pair for mark in same_place)


def is_well_formed(tags: Sequence[Span]) -> bool:
    return len(_paired_tags(tags)) == len(tags)
