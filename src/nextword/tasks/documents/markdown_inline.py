"""The content of one Markdown paragraph, heading or table cell."""

import functools
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from markdown_it import MarkdownIt, rules_block, rules_inline
from markdown_it.token import Token

from nextword.tasks.documents.html import Page, tokens_of
from nextword.tasks.documents.pieces import Piece, Role, text_pieces, with_whole_breaks, word, written
from nextword.tasks.documents.translation import LEFT_AS_IT_WAS, check_paragraph

Rule = Callable[[rules_inline.StateInline, bool], bool]

# What CommonMark takes for text, and GitHub and site builders do not. Lengths are bounded, to keep the time linear.
_EXTENSIONS = re.compile(
    r"""
    (?P<label>
        ^\[[ xX]\](?=\s) | ^\[![A-Za-z]+\] | ^\[\^[^\s\]]{1,99}\]:     # A task's box; an alert; a footnote.
      | ^(?::::+|!!!)[ ]?[\w{}-]* | \{[\#:.][^{}]{1,200}\}$            # An admonition; a heading's attributes.
    )
    | (?P<footnote>\[\^[^\s\]]{1,99}\])
    | \[\[[^\[\]\n]{1,200}\]\]                                         # A wiki's link.
    | \{\{[^{}]{1,500}\}\} | \{%[^{}]{1,500}%\}                        # Templates.
    | \$\$[^$]+\$\$ | (?<!\w)\$(?=\S)[^$`\n]{1,200}(?<=\S)\$(?!\w)     # Mathematics.
    | (?<!\w):[a-z][a-z0-9_+-]{1,40}:(?![\w`])                         # An emoji's name.
    """,
    re.VERBOSE | re.MULTILINE,
)
_LINE_END = re.compile(r" *\\?\n[ \t]*")
_TITLE = re.compile(r'(?<=\s")[^"\\]+(?="\)$)')
_SAME_LABEL = re.compile(r"\[([^\[\]]+)\]\[\1\]")
_URL = r"https?://[\w./%?=#~+&-]*[^\W_]"
_ESCAPED_ALWAYS = r"\\(?![^\W_]| )|&(?=#?\w+;)"
_ESCAPED_IF_NEEDED = r"[`*\[\]<~|#${]|(?<![^\W_])_|_(?![^\W_])|!$|^[-+>=(:]|(?<=\d)[.)](?!\S)"
_TEXT = ("text", "text_special", "softbreak")
_EMPHASIS = ("em", "strong", "s")


@functools.cache
def parser() -> MarkdownIt:
    """It parses blocks, and leaves their content to `parser().inline`."""
    parser = MarkdownIt("commonmark")
    parser.enable(["table", "strikethrough"]).disable(["inline", "text_join"])
    parser.block.ruler.at("reference", _reference_unless_footnote)
    parser.inline.ruler.at("backticks", _noting_its_end(rules_inline.backtick))
    for name in ("link", "image", "autolink"):
        parser.inline.ruler.at(name, _noting_its_end(getattr(rules_inline, name)))
    parser.inline.ruler.push("extension", _extension)
    return parser


def _reference_unless_footnote(state: rules_block.StateBlock, start: int, end: int, silent: bool) -> bool:
    is_footnote = state.src.startswith("[^", state.bMarks[start] + state.tShift[start])
    return not is_footnote and rules_block.reference(state, start, end, silent)


def _noting_its_end(rule: Rule) -> Rule:
    """These tokens do not say how long their source was, so the rule that makes one notes where it stopped."""

    def noting(state: rules_inline.StateInline, silent: bool) -> bool:
        count, matched = len(state.tokens), rule(state, silent)
        if matched and len(state.tokens) > count:
            state.tokens[-1].meta["end"] = state.pos
        return matched

    return noting


def _extension(state: rules_inline.StateInline, silent: bool) -> bool:
    """A silent call only looks for the end of a link's text, which no extension may move."""
    found = None if silent else _EXTENSIONS.match(state.src, state.pos, state.posMax)
    if found:
        state.push(found.lastgroup or "extension", "", 0).markup = found[0]
        state.pos = found.end()
    return bool(found)


class Paragraph:
    def __init__(self, source: str, line: int, page: Page, references: dict[str, Any], is_one_line: bool) -> None:
        check_paragraph(source, line)
        self.source, self.line, self.page, self.references = source, line, page, references
        self.is_one_line = is_one_line
        self.tokens = self._parse(source)
        self._short_links: dict[str, str] = {}  # `[label]` or `[label][]` as it was written, by its label.

    def _parse(self, source: str) -> list[Token]:
        return parser().inline.parse(source, parser(), self.references, [])

    def rewrite(self) -> str:
        """It escapes no more than is needed for the parser to find the same markup as in the source."""
        depth = len(self.page.open)
        read = list(self._read())
        self.page.close_to(depth)  # An HTML tag that is never closed ends with its paragraph.
        pieces = with_whole_breaks([piece for _, own in read for piece in own])
        translated = self.page.translation.of(pieces, self.line)
        if translated == pieces:
            return self._shortened("".join(raw for raw, _ in read))
        escaped_fully = f"{_ESCAPED_ALWAYS}|{_ESCAPED_IF_NEEDED}"
        in_html = list(map(_emphasis_in_html, translated))  # `**` and `_` do not work inside a word, as in Chinese.
        for attempt, escaped in [(translated, _ESCAPED_ALWAYS), (translated, escaped_fully), (in_html, escaped_fully)]:
            text = self._shortened(written(attempt, self._escaper(escaped)))
            if self._has_same_markup(text):
                return text
        self.page.translation.warn(self.line, LEFT_AS_IT_WAS)
        return self.source

    def _read(self) -> Iterator[tuple[str, list[Piece]]]:
        """Each token's source, with any attributes translated, and its pieces."""
        start = link_start = 0
        tokens = iter(self.tokens)
        for token in tokens:
            if token.markup == "autolink":
                _, token = next(tokens), next(tokens)
            end = self._end_of(token, start)
            raw = self.source[start:end]
            if token.type in ("text", "text_special") and self.page.translates:
                yield raw, text_pieces(token.content.replace("\n", " "))
            else:
                pieces = self._markup(token, raw, self.source[link_start:start] if token.type == "link_close" else "")
                yield written(pieces), pieces
            start = end
            if token.type == "link_open":
                link_start = end

    def _end_of(self, token: Token, start: int) -> int:
        if token.type in ("softbreak", "hardbreak") and (line_end := _LINE_END.match(self.source, start)):
            return line_end.end()
        if token.type in ("text", "html_inline"):
            return start + len(token.content)
        return int(token.meta.get("end", start + len(token.markup or "[")))

    def _markup(self, token: Token, raw: str, link_text: str) -> list[Piece]:
        if token.type == "html_inline":
            return [piece for tag in tokens_of(raw) for piece in self.page.pieces(tag._replace(line=self.line))]
        if token.type == "image":
            is_plain = all(child.type == "text" for child in token.children or ())
            alt = self._attribute(token.content) if is_plain else token.content
            return [word(f"![{alt}{self._link_end(raw[2 + len(token.content) :], token.content)}")]
        if token.type == "link_close" and token.markup != "autolink":
            return [Piece(Role.CLOSE, self._link_end(raw, link_text), token.tag)]
        if token.nesting and token.markup != "autolink":
            return [Piece(Role.OPEN if token.nesting > 0 else Role.CLOSE, raw, token.tag)]
        roles = {"softbreak": Role.WRAP, "hardbreak": Role.BREAK, "label": Role.WALL, "footnote": Role.POINT}
        return [Piece(roles.get(token.type, Role.WORD), raw)]

    def _link_end(self, raw: str, text: str) -> str:
        """A link that is known by its text needs that as a label, once the text has changed."""
        if raw not in ("]", "][]"):
            return _TITLE.sub(lambda title: self._attribute(title[0]).replace('"', "&quot;"), raw)
        self._short_links[text] = f"[{text}{raw}"
        return f"][{text}]"

    def _shortened(self, text: str) -> str:
        return _SAME_LABEL.sub(lambda link: self._short_links.get(link[1], link[0]), text)

    def _attribute(self, text: str) -> str:
        pieces = text_pieces(text)
        translated = self.page.translation.of(pieces, self.line) if self.page.translates else pieces
        escape = functools.partial(re.sub, r"[\\`*\[\]<]|&(?=#?\w+;)", r"\\\g<0>")
        return text if translated == pieces else written(translated, escape)

    def _escaper(self, escaped: str) -> Callable[[str], str]:
        """Where the author always wrote a character as `\\$` or `&nbsp;`, so does the translation."""
        plain = {".", *(character for token in self.tokens if token.type == "text" for character in token.content)}
        spellings = {
            token.content: token.markup
            for token in self.tokens
            if token.type == "text_special" and token.content not in plain
        }

        def spell(found: re.Match[str]) -> str:
            return spellings.get(found[0], "\\" + found[0] if found["escaped"] else found[0])

        return functools.partial(re.compile(rf"{_URL}|(?P<escaped>{escaped})|[\W_]").sub, spell)

    def _has_same_markup(self, text: str) -> bool:
        blocks = parser().parse(f"# {text}" if self.is_one_line else text)
        is_one_block = len(blocks) == 3 and blocks[1].content == text
        return is_one_block and _markup_in(self._parse(text)) == _markup_in(self.tokens)


def _markup_in(tokens: list[Token]) -> Counter[str]:
    def kind(token: Token) -> str:
        if token.tag in _EMPHASIS:
            return f"</{token.tag}" if token.nesting < 0 else f"<{token.tag}"
        if token.type == "html_inline":
            return re.split(r"[\s>]", token.content)[0]
        return f"{token.type} {token.attrGet('href')}"

    return Counter(kind(token) for token in tokens if token.type not in _TEXT)


def _emphasis_in_html(piece: Piece) -> Piece:
    if piece.name not in _EMPHASIS or piece.text.startswith("<"):
        return piece
    return piece._replace(text=f"<{piece.name}>" if piece.role is Role.OPEN else f"</{piece.name}>")
