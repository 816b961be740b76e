"""What can be wrong with a net's output, as far as it can be seen without knowing the language."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from nextword.pipeline.markup import is_well_formed
from nextword.pipeline.sentence import Sentence
from nextword.pipeline.spans import MARKERS, NAME, NUMBERS, TAG_MARKERS, Span, find_spans, may_hold_span, places_of

AT_LIMIT = "reached the length limit"
LOOP = "repeats itself"
TOO_SHORT = "much shorter than usual"
TOO_LONG = "much longer than usual"

_MARKER = re.compile(f"[{MARKERS}{TAG_MARKERS}]")
_REPEATS = re.compile(r"(.)\1{3}|(.{2,4})\2\2|(.{5,24})\3", re.DOTALL)
_FREELY_WRITTEN = (
    *NUMBERS,
    NAME,
    "flag",
    "symbol",
    "path",
    "control",
)  # A translation may have these where its source has not.


class Copies(NamedTuple):
    """What became of a sentence's spans. In `found` and `added`, places are the output's."""

    found: Sequence[tuple[Span, Span]] = ()  # A span of the source, and its copy.
    lost: Sequence[Span] = ()
    added: Sequence[Span] = ()

    @property
    def reordered(self) -> bool:
        starts = [copy.start for span, copy in self.found if span.keeps_order]
        return starts != sorted(starts)

    @property
    def tags_are_broken(self) -> bool:
        """Of those that the net was given to place."""
        copies = sorted(copy for span, copy in self.found if span.kind == "tag")
        if any(span.kind == "tag" for span in self.lost):
            return True
        return bool(copies) and (not is_well_formed(copies) or any(span.kind == "tag" for span in self.added))

    @property
    def warnings(self) -> list[str]:
        guessed = [f"the place of {span.text!r} is a guess" for span in self.lost]
        removed = [f"an added {span.kind} was taken out" for span in self.added[len(self.lost) :]]
        return guessed + removed + ["placeholders may be mixed up"] * self.reordered


NO_COPIES = Copies()


def find_copies(sentence: Sentence, output: str, kinds: Collection[str], allowed: str = "") -> Copies:
    """`allowed` is text that the output was told to hold."""
    if not (sentence.spans or may_hold_span(output)):
        return NO_COPIES
    others = [span for span in find_spans(output, kinds) if span.kind != "control"]
    others += [Span(*match.span(), "copy", match[0]) for match in _MARKER.finditer(output)]
    found: list[tuple[Span, Span]] = []
    lost = []
    for span in sorted(sentence.spans, key=lambda span: -len(span.stand_in or span.text)):
        if copy := _copy_of(span, output, [copy for _, copy in found]):
            found.append((span, copy))
        else:
            lost.append(span)
    numbers_are_suspect = any(span.kind in NUMBERS for span in lost)
    stand_ins = {span.stand_in for span in sentence.spans}
    added: list[Span] = []
    for span in others:
        if span.overlaps(added) or span.overlaps(copy for _, copy in found) or span.text in allowed:
            continue
        is_free = span.kind in _FREELY_WRITTEN or span.text.startswith("&")
        if not is_free or span.text in stand_ins or (numbers_are_suspect and span.kind == "number"):
            added.append(span)
    return Copies(sorted(found), sorted(lost), sorted(added))


def _copy_of(span: Span, output: str, taken: Sequence[Span]) -> Span | None:
    """A number may have the separators of the target language."""
    for sought in filter(None, (span.stand_in, span.text)):
        for start, end in places_of(sought, output, any_separators=span.kind == "number"):
            copy = Span(start, end, span.kind, span.text if sought == span.stand_in else output[start:end])
            if not copy.overlaps(taken):
                return copy
    return None


def loops(ids: Sequence[int]) -> bool:
    """Whether some tokens come several times in a row: the fewer they are, the more often."""
    return len(ids) - len(set(ids)) >= 3 and bool(_REPEATS.search("".join(map(chr, ids))))


def usual_lengths(expected: float, spread: float) -> tuple[float, float]:
    """The fewest and the most tokens of an output that raise no doubt. `spread` is how far the pairs' lengths stray."""
    return 0.65 * expected - spread / 3, 2 * expected + spread
