"""HTML. The standard library's parser says where each tag is, so all but the text is copied as it stands."""

import html
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from html.parser import HTMLParser
from typing import NamedTuple

from nextword.tasks.documents.pieces import Piece, Role, text_pieces, with_whole_breaks, word, written
from nextword.tasks.documents.translation import Translation

ENCODING = re.compile(r"<meta\s[^<>]*?charset\s*=\s*[\"']?(?P<encoding>[\w:.-]+)", re.IGNORECASE)


def _names(names: str) -> frozenset[str]:
    return frozenset(names.split())


_ENDS_PARAGRAPH = _names(
    "address article aside blockquote center dd details dialog dir div dl dt fieldset figcaption figure footer form "
    "h1 h2 h3 h4 h5 h6 header hgroup hr li listing main menu nav ol p pre search section summary table ul xmp"
)
# Every other element, also one that the page defines, is part of its sentence.
_BLOCKS = _ENDS_PARAGRAPH | _names(
    "audio body button canvas caption col colgroup datalist desc head html iframe legend link meta noscript object "
    "optgroup option select tbody td template text textarea tfoot th thead title tr video"
)
_VOID = _names("area base br col embed hr img input link meta param source track wbr")
_CODE = _names("code kbd listing math pre samp script style textarea tt var xmp")
_CELLS = _names("td th p")
_ENDED_BY = {  # A start tag, and the open elements whose end tags it implies.
    **dict.fromkeys(_ENDS_PARAGRAPH, _names("p")),
    **dict.fromkeys(["dd", "dt"], _names("dd dt p")),
    **dict.fromkeys(["td", "th"], _CELLS),
    **dict.fromkeys(["tbody", "tfoot"], _CELLS | _names("tr thead tbody caption")),
    "tr": _CELLS | {"tr"},
    "li": _names("li p"),
    "option": _names("option"),
    "optgroup": _names("option optgroup"),
    "body": _names("head"),
}
_TEXT_ATTRIBUTES = _names("alt title placeholder aria-label aria-description")
_TEXT_METADATA = _names("description og:title og:description twitter:title twitter:description")
_ATTRIBUTE = re.compile(r"""(?P<name>[^\s/>=]+)(?:\s*=\s*(?P<value>"[^"]*"|'[^']*'|[^\s>]*))?""")


class Token(NamedTuple):
    kind: str  # start, empty (as in `<br/>`), end, text or other.
    name: str
    attributes: dict[str, str | None]
    line: int
    raw: str = ""


class _Scanner(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.found: list[tuple[Token, int]] = []  # Each with its column.

    def note(self, kind: str, name: str = "", attributes: list[tuple[str, str | None]] | None = None) -> None:
        line, column = self.getpos()
        self.found.append((Token(kind, name, dict(attributes or ()), line), column))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.note("empty" if tag in _VOID else "start", tag, attrs)

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.note("empty", tag, attrs)

    def handle_endtag(self, tag: str) -> None:
        self.note("end", tag)

    def handle_data(self, data: str) -> None:
        if not self.found or self.found[-1][0].kind != "text":
            self.note("text")

    def handle_comment(self, data: str) -> None:
        self.note("other")

    handle_decl = handle_pi = unknown_decl = handle_comment  # type: ignore[assignment]

    def parse_marked_section(self, i: int, report: bool = True) -> int:
        """As a browser reads `<![`. The parser's own method raises an error for a keyword that it does not know."""
        return self.parse_bogus_comment(i)


def tokens_of(page: str) -> Iterator[Token]:
    """All of the page. A tag or comment that never ends takes the rest of it, as in a browser."""
    scanner = _Scanner()
    scanner.feed(page)  # Not closed: some versions then take quadratic time over unfinished tags.
    if re.match(r"<[a-zA-Z/!?]", scanner.rawdata):
        scanner.note("other")
    elif scanner.rawdata:
        scanner.handle_data(scanner.rawdata)
    line_starts = [0, *(found.end() for found in re.finditer("\n", page))]
    starts = [line_starts[token.line - 1] + column for token, column in scanner.found]
    for (token, _), (start, end) in zip(scanner.found, itertools.pairwise([0, *starts[1:], len(page)])):
        yield token._replace(raw=page[start:end])


class Page:
    """Follows the open elements, to know which text is to be translated."""

    def __init__(self, translation: Translation) -> None:
        self.translation = translation
        self.open: list[tuple[str, bool]] = []  # Each element's name, and whether its text is translated.
        self._open_names = Counter[str]()

    @property
    def translates(self) -> bool:
        return self.open[-1][1] if self.open else True

    def rewrite(self, page: str, first_line: int = 1) -> str:
        parts = []
        for is_block, run in itertools.groupby(tokens_of(page), lambda token: token.name in _BLOCKS):
            tokens = [token._replace(line=token.line + first_line - 1) for token in run]
            each_token = list(map(self.pieces, tokens))
            pieces = with_whole_breaks([piece for own in each_token for piece in own])
            translated = pieces if is_block else self.translation.of(pieces, _line_of_text(tokens))
            if translated != pieces:
                parts.append(written(translated, _escape))
            else:
                parts += [token.raw if token.kind == "text" else written(own) for token, own in zip(tokens, each_token)]
        return "".join(parts)

    def pieces(self, token: Token) -> list[Piece]:
        if token.kind == "text" and self.translates:
            return text_pieces(html.unescape(token.raw))
        if token.kind == "text":
            is_seen = self.open[-1][0] not in ("script", "style")
            return [Piece(Role.WORD if is_seen else Role.POINT, token.raw)]
        if token.kind == "other":
            return [Piece(Role.POINT, token.raw)]
        if token.kind == "end":
            while self._open_names[token.name] and self._pop() != token.name:
                pass
            return [Piece(Role.CLOSE, token.raw, token.name)]
        return [self._start(token)]

    def _start(self, token: Token) -> Piece:
        self._imply_ends(token.name)
        translates = self._is_for_translating(token)
        raw = self._with_attributes_translated(token) if translates else token.raw
        if token.kind == "start":
            self.open.append((token.name, translates and token.name not in _CODE))
            self._open_names[token.name] += 1
            return Piece(Role.OPEN, raw, token.name)
        if token.name == "br":
            return Piece(Role.BREAK, raw)
        return word(raw) if token.name in ("img", "input") else Piece(Role.POINT, raw)

    def _imply_ends(self, name: str) -> None:
        ended = _ENDED_BY.get(name, ())
        while self.open and self.open[-1][0] in ended:
            self._pop()

    def _pop(self) -> str:
        name, _ = self.open.pop()
        self._open_names[name] -= 1
        return name

    def close_to(self, depth: int) -> None:
        while len(self.open) > depth:
            self._pop()

    def _is_for_translating(self, token: Token) -> bool:
        asked = (token.attributes.get("translate", "inherit") or "yes").lower()
        if asked == "no" or "notranslate" in (token.attributes.get("class") or "").split():
            return False
        return asked == "yes" or self.translates

    def _with_attributes_translated(self, token: Token) -> str:
        names = _text_attributes(token)

        def translate(attribute: re.Match[str]) -> str:
            value = attribute["value"]
            if not value or attribute["name"].lower() not in names:
                return attribute[0]
            quote = value[0] if value[0] in "\"'" else ""
            pieces = text_pieces(html.unescape(value.strip(quote)))
            translated = self.translation.of(pieces, token.line)
            if translated == pieces:
                return attribute[0]
            quote = quote or '"'
            text = written(translated, _escape).replace(quote, html.escape(quote))
            return attribute[0].removesuffix(value) + quote + text + quote

        return _ATTRIBUTE.sub(translate, token.raw) if names & token.attributes.keys() else token.raw


def rewrite(page: str, translation: Translation) -> str:
    """A whole page that names no encoding, and needed none, must not come to need one."""
    translated = Page(translation).rewrite(page)
    if page.isascii() and "<html" in page.lower() and not ENCODING.search(page):
        return translated.encode("ascii", "xmlcharrefreplace").decode()
    return translated


def _text_attributes(token: Token) -> frozenset[str]:
    name, type, property = ((token.attributes.get(key) or "").lower() for key in ("name", "type", "property"))
    if token.name == "meta" and (name or property) in _TEXT_METADATA:
        return _TEXT_ATTRIBUTES | {"content"}
    if token.name == "input" and type in ("button", "reset", "submit") and not name:  # A named one's value is sent.
        return _TEXT_ATTRIBUTES | {"value"}
    if token.name in ("option", "optgroup", "track"):
        return _TEXT_ATTRIBUTES | {"label"}
    return _TEXT_ATTRIBUTES


def _line_of_text(tokens: list[Token]) -> int:
    first = next((token for token in tokens if token.kind == "text" and token.raw.strip()), tokens[0])
    return first.line + first.raw.removesuffix(first.raw.lstrip()).count("\n")


def _escape(text: str) -> str:
    return html.escape(text, quote=False).replace("\xa0", "&nbsp;")
