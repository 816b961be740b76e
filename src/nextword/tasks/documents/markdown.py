"""Markdown's blocks: CommonMark with GitHub's tables. The parser says what is text, and the rest is copied."""

import itertools
import re
from typing import Any

from markdown_it.token import Token

from nextword.tasks.documents.html import Page
from nextword.tasks.documents.markdown_inline import Paragraph, parser
from nextword.tasks.documents.pieces import lines_of
from nextword.tasks.documents.translation import Translation

_FRONT_MATTER = re.compile(r"\A(---|\+\+\+)[ \t]*\n(?![ \t]*\n).*?^(?:\1|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)


def rewrite(text: str, translation: Translation) -> str:
    body = _FRONT_MATTER.sub(lambda found: "\n" * found[0].count("\n"), re.sub(r"\r\n?", "\n", text))
    line_starts = [0, *itertools.accumulate(map(len, lines_of(text)))]
    page, references = Page(translation), dict[str, Any]()
    tokens = parser().parse(body, references)
    parts, done = [], 0
    for opening, token in itertools.pairwise([Token("", "", 0), *tokens]):
        if token.type not in ("inline", "html_block") or not (token.map and token.content):
            continue
        source, (first, last) = token.content.removesuffix("\n"), token.map
        is_cell = opening.type in ("th_open", "td_open")
        if token.type == "html_block":
            translated = page.rewrite(source, first + 1)
        else:
            is_one_line = is_cell or opening.markup.startswith("#")
            translated = Paragraph(source, first + 1, page, references, is_one_line).rewrite()
        if is_cell:
            source, translated = source.replace("|", "\\|"), translated.replace("|", "\\|")
        if spans := _spans(text, source.split("\n"), line_starts[first : last + 1], done, is_cell):
            start, end = spans[0][0], spans[-1][1]
            parts += [
                text[done:start],
                text[start:end] if translated == source else _laid_over(text, spans, translated),
            ]
            done = end
    return "".join(parts) + text[done:]


def _spans(text: str, lines: list[str], line_starts: list[int], done: int, is_cell: bool) -> list[tuple[int, int]]:
    """Where each line of a block's content is in the file, inside the margin of its list, quotation or table."""
    spans, search = [], text.find if is_cell else text.rfind
    for line, (start, end) in zip(lines, itertools.pairwise(line_starts)):
        end -= text.endswith("\n", start, end) + text.endswith(("\r\n", "\r"), start, end)
        place = search(line, max(start, done), end)
        if place < 0:  # Part of a tab was taken for the margin, and the rest of it became spaces.
            line = line.lstrip(" ")
            place = search(line, max(start, done), end)
        if place < 0:
            return []
        spans.append((place, place + len(line)))
    return spans


def _laid_over(text: str, spans: list[tuple[int, int]], translated: str) -> str:
    """The translation's lines, with the line ends and margins that the source's had."""
    between = (text[end:start] for (_, end), (start, _) in itertools.pairwise(spans))
    margins = itertools.chain([""], between, itertools.repeat(" "))
    return "".join(margin + line for margin, line in zip(margins, translated.split("\n")))
