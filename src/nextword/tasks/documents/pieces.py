"""A paragraph of any format, as a list of words, spaces and markup."""

import io
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable
from enum import Enum, auto
from typing import NamedTuple


class Role(Enum):
    TEXT = auto()
    SPACE = auto()
    OPEN = auto()
    CLOSE = auto()
    WORD = auto()  # Markup that takes a word's place in its sentence, such as code or an image.
    POINT = auto()  # Markup that a reader does not see, such as a comment.
    WRAP = auto()  # A line end that means no more than a space.
    BREAK = auto()  # A line end that a reader sees. A sentence may run on past it.
    WALL = auto()  # No sentence runs on past it.


class Piece(NamedTuple):
    role: Role
    text: str  # Text is as a reader sees it. Markup is as the file spells it.
    name: str = ""  # The same in an OPEN and its CLOSE.


SPACE = Piece(Role.SPACE, " ")
LINE_ENDS = (Role.WRAP, Role.BREAK)
GAPS = (Role.SPACE, *LINE_ENDS)
LONE = (Role.WORD, Role.POINT)
_SPACES = re.compile(r"([ \t\r\n]+)")


def lines_of(text: str) -> list[str]:
    """Each with its LF, CRLF or CR."""
    return io.StringIO(text, newline="").readlines()


def text_pieces(text: str, line_end: Role = Role.WRAP) -> list[Piece]:
    pieces = []
    for part in filter(None, _SPACES.split(text)):
        if not _SPACES.match(part):
            pieces.append(Piece(Role.TEXT, part))
        else:
            pieces.append(Piece(line_end if "\n" in part or "\r" in part else Role.SPACE, part))
    return pieces


def split_pieces(
    text: str,
    pattern: re.Pattern[str],
    markup: Callable[[str], Piece],
    rest: Callable[[str], list[Piece]] = text_pieces,
) -> list[Piece]:
    """Each match of the pattern as one piece of markup, and what lies between them as text."""
    pieces, done = [], 0
    for found in pattern.finditer(text):
        pieces += [*rest(text[done : found.start()]), markup(found[0])]
        done = found.end()
    return pieces + rest(text[done:])


def word(text: str) -> Piece:
    return Piece(Role.WORD, text)


def with_whole_breaks(pieces: list[Piece]) -> list[Piece]:
    """A break and the spaces beside it become one piece, so that they move together. Two breaks are a wall."""
    merged = []
    for _, run in itertools.groupby(pieces, lambda piece: piece.role in GAPS):
        gap = list(run)
        if breaks := sum(piece.role is Role.BREAK for piece in gap):
            gap = [Piece(Role.BREAK if breaks == 1 else Role.WALL, written(gap))]
        merged += gap
    return merged


def written(pieces: Iterable[Piece], escape: Callable[[str], str] = str) -> str:
    """The pieces as the file spells them. `escape` keeps text from being read as markup."""
    parts = []
    for is_text, run in itertools.groupby(pieces, lambda piece: piece.role in (Role.TEXT, Role.SPACE)):
        text = "".join(piece.text for piece in run)
        parts.append(escape(text) if is_text else text)
    return "".join(parts)


def visible(pieces: Iterable[Piece]) -> str:
    """What a reader sees, on one line, with one character for markup that stands for a word."""
    stand_ins = {Role.WORD: "\N{OBJECT REPLACEMENT CHARACTER}"} | dict.fromkeys(GAPS, " ")
    return "".join(text if role is Role.TEXT else stand_ins.get(role, "") for role, text, _ in pieces).strip()


def partners(pieces: list[Piece]) -> dict[int, int]:
    """The place of each OPEN's CLOSE, and of each CLOSE's OPEN. Where two pairs overlap, the later is no pair."""
    found: dict[int, int] = {}
    stack: list[int] = []
    open_names = Counter[str]()
    for place, piece in enumerate(pieces):
        if piece.role is Role.OPEN:
            stack.append(place)
            open_names[piece.name] += 1
        while piece.role is Role.CLOSE and open_names[piece.name] and place not in found:
            start = stack.pop()
            open_names[pieces[start].name] -= 1
            if pieces[start].name == piece.name:
                found[start], found[place] = place, start
    return found


def roles_in_sentence(pieces: list[Piece]) -> list[Role]:
    """Each piece's role, except that half a pair, and a whole pair with no words in it, count as lone markup."""
    partner, roles = partners(pieces), [piece.role for piece in pieces]
    words_before = [0, *itertools.accumulate(map(is_words, pieces))]
    for place in range(len(pieces)):
        if roles[place] not in (Role.OPEN, Role.CLOSE):
            continue
        if place not in partner:
            roles[place] = Role.POINT
        elif place < (end := partner[place]) and words_before[end] == words_before[place]:
            role = Role.WORD if visible(pieces[place:end]) else Role.POINT
            roles[place : end + 1] = [role] * (end + 1 - place)
    return roles


def is_words(piece: Piece) -> bool:
    return piece.role is Role.TEXT and any(map(str.isalnum, piece.text))


def peeled(pieces: list[Piece]) -> tuple[list[Piece], list[Piece], list[Piece]]:
    """What comes before the sentences, the sentences, and what comes after. A pair around them all is outside."""
    partner, roles = partners(pieces), roles_in_sentence(pieces)
    unseen = (*GAPS, Role.POINT, Role.WALL)
    start, end = 0, len(pieces)
    while start < end:
        if roles[start] in unseen or pieces[start].text.isspace():
            start += 1
        elif roles[end - 1] in unseen or pieces[end - 1].text.isspace():
            end -= 1
        elif partner.get(start) == end - 1:
            start, end = start + 1, end - 1
        else:
            break
    return pieces[:start], pieces[start:end], pieces[end:]


def split_at(pieces: list[Piece], *roles: Role) -> tuple[list[list[Piece]], list[Piece]]:
    """The stretches between the pieces of those roles, and the pieces themselves, which are one fewer."""
    places = [place for place, piece in enumerate(pieces) if piece.role in roles]
    bounds = itertools.pairwise([-1, *places, len(pieces)])
    return [pieces[before + 1 : after] for before, after in bounds], [pieces[place] for place in places]
