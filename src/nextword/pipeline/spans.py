"""Stretches of text that a translation must hold unchanged, and the markers that stand for them in the net."""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

# Control characters. Text has no use for them, and every subword tokeniser has a token for each.
MARKERS = "\x01\x02\x03\x04\x05\x06\x07\x08"
TAG_MARKERS = "\x0e\x0f\x10\x11\x12\x13\x14\x15"  # In pairs, for the tags that a net has learned to place.

# Of the scripts that part their words: from Latin to Sinhala, from Georgian to Greek's accents, and Hangul.
# Unlike \w, this takes vowel signs.
LETTER = (
    r"[A-Za-zªµºÀ-ÖØ-öø-\u0588\u0591-\u05f2\u0620-\u065f\u066e-\u06d3\u06d5-\u06ef\u06fa-\u0963\u0970-\u0dff"
    r"\u10a0-\u135f\u13a0-\u167f\u1e00-\u1fff\u200c\uac00-\ud7a3]"
)
UNSPACED_LETTER = r"[\u0e00-\u109f\u1780-\u17ff\u3041-\u9fff]"  # From Thai to Burmese; Khmer; Japanese and Chinese.
_ALPHABETIC = r"[A-Za-zÀ-ÖØ-öø-\u052f]"  # A smaller class is quicker to compile.
WORD = re.compile(rf"{LETTER}+(?:[\d_~]+{LETTER}*)*")  # Menus write Co_lour or Co~lour for a keyboard shortcut.

_PICTURE = r"[\u231a-\u23ff\u2600-\u27bf\u2b05-\u2b55\U0001f000-\U0001faff]"
_SYMBOL = r"[£¥§©®™\u20a0-\u20bf\u2190-\u21ff\u25a0-\u25ff]"  # Currencies, arrows and shapes.
_ATTRIBUTE = r"""\s+[\w:.-]+(?:\s*=\s*(?:"[^"]*"|'[^']*'|[^\s"'<>]+))?"""
_WIDTH = r"(?:\d+|\*(?:\d+\$)?)"
_PRINTF = rf"[-+#0']*{_WIDTH}?(?:\.{_WIDTH})?(?:hh|ll|q[+#]*[lw]*|[hlLjztw](?=[diouxXfegn]))?[A-Za-z@]"
_OPTION_NAME = rf"[A-Za-z](?:[A-Za-z\d_+-]*[A-Za-z\d+])?(?!{_ALPHABETIC})"
_STARTS = rf"(?<!{_ALPHABETIC})(?<![\d_])"
PATTERNS = {  # Where two kinds begin at one place, the first wins.
    "code": r"`[^`'\n]+`|%<.{1,80}?%>",
    "tag": rf"<!--.{{0,2000}}?-->|</?[A-Za-z][\w:.-]*(?:{_ATTRIBUTE}){{0,50}}\s*/?>",
    "emoji": rf"[\d#*]\ufe0f?\u20e3|{_PICTURE}(?:\u200d.|[\ufe0f\U000e0020-\U000e007f]|{_PICTURE})*",
    "control": r"\x1b\[[\d;]*[A-Za-z]|[\x00-\x08\x0e-\x1b]",
    "url": rf"""{_STARTS}(?:[a-z]{{2,10}}://|www\.|mailto:)[^\s<>"“”„«»。，、]*[^\s<>"“”„«»。，、.,;:!?)\]'’]""",
    "address": rf"{_STARTS}(?:[A-Za-z\d][A-Za-z\d_.+-]{{0,63}}@[A-Za-z\d-]+(?:\.[A-Za-z\d-]+)+|[@#][A-Za-z]\w+)",
    "placeholder": (
        rf"%%|%[A-Z][A-Z_\d]{{2,}}%?|%[a-z]\w{{3,30}}%(?![\w%])|%(?:\d+\$|\(\w+\)){_PRINTF}|%{_PRINTF}|%\d+|%[<>]"
        r"|\{\{[^{}\n]{0,80}\}\}|[$%]?\{(?:[^{}\s]{0,80}| ?\$[\w.-]+ ?)\}|\$\(\w+\)|\$[A-Za-z_]\w*\$?|&#?\w{2,8};"
    ),
    "option": rf"{_STARTS}(?<!-)--{_OPTION_NAME}",
    "flag": rf"""(?<![^\s'"`“„‘‚»«(\[|,/>=])-{_OPTION_NAME}""",
    "path": (
        rf"{_STARTS}(?<![/.\\-])(?:(?:~|\.\.?)?(?:/[\w.-]*\w){{2,}}/?|[A-Z]:(?:\\[\w.-]*\w)+"
        r"|[A-Za-z\d][A-Za-z\d_/-]{1,80}(?:\.[a-z][a-z\d]{1,11})+(?!\w))"
    ),
    "symbol": _SYMBOL,
    "number": rf"{_STARTS}(?:\d+(?:[.,:/-]\d+)+|\d\d+)(?:%(?![sd%]))?",
    "digit": rf"{_STARTS}\d(?:%(?![sd%]))?(?!{_ALPHABETIC})",
}
NAME, TERM = "name", "term"  # These kinds are found by the lexicon, and by a glossary.
NUMBERS = ("number", "digit")
_MAY_START = r"(?! )(?:(?![A-Za-z])|(?<![A-Za-z])(?=[\w+/-]{1,80}[.@:]\S))"  # Saves trying each kind at each letter.
_ANY_SPAN = re.compile(_MAY_START + "(?:" + "|".join(f"(?P<{kind}>{each})" for kind, each in PATTERNS.items()) + ")")
_MAY_HOLD_SPAN = re.compile(rf"[\d\x00-\x08\x0e-\x1b`<%@#{{$&/\\]|(?<!\w)-|\.[a-z]|{_PICTURE}|{_SYMBOL}")
_BY_POSITION = re.compile(rf"%(?![A-Z][A-Z_\d]{{2}}){_PRINTF}|\{{(?::[^{{}}]*)?\}}")


class Span(NamedTuple):
    start: int
    end: int
    kind: str
    text: str  # What the translation must hold.
    stand_in: str = ""  # What the net reads in its place, and is to write.

    @property
    def keeps_order(self) -> bool:
        """Whether a program fills it by its position, as it does `%s`, so that it may not pass another such."""
        return self.kind in ("placeholder", "code") and bool(_BY_POSITION.search(self.text.replace("%%", "")))

    def overlaps(self, others: Iterable["Span"]) -> bool:
        return any(self.start < other.end and other.start < self.end for other in others)


class Edit(NamedTuple):
    start: int
    end: int
    text: str


def may_hold_span(text: str) -> bool:
    """Most text has none, which this finds out many times as fast as a search for each kind."""
    return bool(_MAY_HOLD_SPAN.search(text))


def find_spans(text: str, kinds: Collection[str] = PATTERNS) -> list[Span]:
    if not may_hold_span(text):
        return []
    found = _ANY_SPAN.finditer(text)
    return [Span(*match.span(), str(match.lastgroup), match[0]) for match in found if match.lastgroup in kinds]


def places_of(phrase: str, text: str, any_separators: bool = False) -> list[tuple[int, int]]:
    """Where the phrase stands, but not as part of a longer word or number. With `any_separators`, 3.5 finds 3,5."""
    searched = text
    if any_separators:
        phrase, searched = phrase.replace(",", "."), text.replace(",", ".")
    places, start = [], searched.find(phrase)
    while start >= 0:
        end = start + len(phrase)
        if _runs_on(phrase[0], text[start - 1 : start]) or _runs_on(phrase[-1], text[end : end + 1]):
            end = start + 1
        else:
            places.append((start, end))
        start = searched.find(phrase, end)
    return places


def _runs_on(edge: str, neighbour: str) -> bool:
    if edge.isdigit():
        return neighbour.isdigit()
    return bool(WORD.match(edge) and WORD.match(neighbour))


def apply_edits(text: str, edits: Iterable[Edit]) -> str:
    """The edits are in order, and do not overlap."""
    pieces, done = [], 0
    for start, end, new in edits:
        pieces += [text[done:start], new]
        done = end
    return "".join(pieces) + text[done:]


def moved(offset: int, edits: Iterable[Edit]) -> int:
    """Where a place in the text is after the edits. A place inside an edit goes to its end."""
    shift = 0
    for start, end, new in edits:
        if offset <= start:
            break
        shift += len(new) - (min(offset, end) - start)
    return offset + shift


def has_letters(text: str) -> bool:
    return any(map(str.isalpha, text))
