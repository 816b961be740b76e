"""Where sentences end, in any script. No language is assumed: doubts are settled by the model's own words."""

import bisect
import re
from collections.abc import Iterator, Sequence

from nextword.pipeline.lexicon import Lexicon
from nextword.pipeline.spans import WORD, Span

_STOPS = ".!?…։؟۔।॥።፧။។"
_WIDE_STOPS = "。！？｡"  # These need no space after them.
_CLOSERS = r"""["'“”‘’«»)\]」』）]"""
_GAP = re.compile(
    rf"(?![A-Za-z]| [A-Za-z])(?:(?P<stop>[{_STOPS}])(?:{_CLOSERS}| »(?=\s))*+(?P<after_stop>\s+)"
    rf"|[{_WIDE_STOPS}]++[”’」』）)]*+(?P<after_wide_stop>\s*)"
    r"|(?<!\s)(?P<layout>\s*[\n\r\t\f\v\x85\u2028\u2029]\s*| {3,}))"
)
_LAYOUT = re.compile(r"[\n\r\t\f\v\x85\u2028\u2029]| {3}")
_SIGN_OF_GAP = re.compile(rf"[{_STOPS}{_WIDE_STOPS}].|[\n\r\t\f\v\x85\u2028\u2029]|   ")
_LAST_WORD = re.compile(r"(?:[^\W\d]+|\d+)\Z")
_OPENING = re.compile(r"""["'„“‚‘«»(\[¿¡]* ?""")
_LINE_BREAK = re.compile(r"[^\s.!?:;]( ?\r?\n)")
_BULLET = re.compile(r"(?:[-*+•–—>#]+|\d{1,2}[.)])\s+(?=\S)")
_NEARBY, _LONGEST_SENTENCE = 200, 600  # Characters.


def may_have_gaps(text: str) -> bool:
    """A quick test. If it fails, the text is one sentence from end to end."""
    return (
        not text[:1].isalpha() or text[-1].isspace() or len(text) > _LONGEST_SENTENCE or bool(_SIGN_OF_GAP.search(text))
    )


def sentence_ranges(text: str, spans: Sequence[Span], lexicon: Lexicon | None) -> Iterator[tuple[int, int]]:
    """Each sentence's start and end. What lies between them is space, or the bullet of a list.

    Without a `lexicon`, only a number or a single letter puts the full stop after it in doubt.
    """
    start, last = len(text) - len(text.lstrip()), len(text.rstrip())
    start = _after_bullet(text, start)
    for gap in _GAP.finditer(text, start, last):
        end, following = gap.span(gap.lastgroup or 0)
        if end <= start or following == last or _span_around(end, spans):
            continue
        on_new_line = _LAYOUT.search(gap[0])
        if on_new_line or not gap["stop"] or _ends_sentence(text, gap, lexicon):
            yield from _in_parts(text, start, end, spans)
            start = _after_bullet(text, following) if on_new_line else following
    if start < last:
        yield from _in_parts(text, start, last, spans)


def _span_around(place: int, spans: Sequence[Span]) -> Span | None:
    earlier = bisect.bisect_left(spans, place, key=lambda span: span.start)
    return spans[earlier - 1] if earlier and place < spans[earlier - 1].end else None


def _in_parts(text: str, start: int, end: int, spans: Sequence[Span]) -> Iterator[tuple[int, int]]:
    """A net would drop most of a sentence that runs on and on, so that is cut: at a comma, or else at a space."""
    while end - start > _LONGEST_SENTENCE:
        half, limit = start + _LONGEST_SENTENCE // 2, start + _LONGEST_SENTENCE
        cut = text.rfind(", ", half, limit) + 1 or text.rfind(" ", half, limit)
        cut = cut if cut > 0 else limit
        if span := _span_around(cut, spans):
            cut = span.end
        yield start, start + len(text[start:cut].rstrip())
        start = cut
        while start < end and text[start].isspace():
            start += 1
    if start < end:
        yield start, end


def _after_bullet(text: str, start: int) -> int:
    """A number counts as a bullet only before a capital, or else it may be an ordinal."""
    bullet = _BULLET.match(text, start)
    if not bullet or (bullet[0][0].isdigit() and not text[bullet.end()].isupper()):
        return start
    return bullet.end()


def _ends_sentence(text: str, gap: re.Match[str], lexicon: Lexicon | None) -> bool:
    opening = _OPENING.match(text, gap.end())
    following = WORD.match(text, opening.end() if opening else gap.end())
    before = _LAST_WORD.search(text, max(0, gap.start() - 30), gap.start())
    doubtful = False
    if before and gap["stop"] == ".":
        is_short = lexicon.may_be_abbreviation(before[0]) if lexicon else len(before[0]) == 1
        doubtful = is_short or before[0].isdigit()
    if not following:
        return not doubtful and text[gap.end()] not in _STOPS
    word = following[0]
    if word[0].islower():  # That settles it, unless the writer uses no capitals.
        nearby = text[max(0, gap.start() - _NEARBY) : gap.end() + _NEARBY]
        return bool(before) and not doubtful and nearby.islower()
    if before and len(before[0]) == 1 and text.startswith(".", following.end()):  # As in "z. B." or "J. R. Smith".
        return False
    return not doubtful or bool(lexicon and lexicon.is_raised(word))


def wrapped_breaks(text: str, spans: Sequence[Span], lexicon: Lexicon) -> Iterator[Span]:
    """The line breaks that stand inside sentences, as they do in subtitles and in wrapped prose."""
    for match in _LINE_BREAK.finditer(text):
        line = text[text.rfind("\n", 0, match.start()) + 1 : match.start(1)]
        following = WORD.match(text, match.end())
        if not following or not (line[-1] == "," or WORD.match(line[-1])):
            continue
        if (
            _span_around(match.end() - 1, spans)
            or text.startswith(":", following.end())
            or _LAYOUT.search(line.strip())
        ):
            continue
        least_words = 2 if following[0].islower() else 4
        if len(line.split()) >= least_words and not lexicon.is_raised(following[0]):
            yield Span(*match.span(1), "line break", match[1])
