"""A segment as the translator takes it, with numbered tags for its markup: `a <g1>red</g1> shirt <x2/>`."""

import itertools
import re

from nextword.tasks.documents.pieces import (
    LONE,
    Piece,
    Role,
    partners,
    roles_in_sentence,
    split_pieces,
    text_pieces,
    word,
    written,
)

_TAG = re.compile(r"</?g\d+>|<x\d+/>")
_BLANKS = re.compile("[\0- \x7f-\x9f\u2028\u2029\ufffe\uffff]+")  # With what would end a line, or XML cannot hold.
_PAIR_EDGE = re.compile(r"(?:<g\d+> ?)+|(?: ?</g\d+>)+")


class Tagged:
    def __init__(self, pieces: list[Piece]) -> None:
        self.markup: dict[str, list[Piece]] = {}  # What each tag stands for, in the source's order.
        self._halves: set[str] = set()  # Lone tags for half of a pair, whose other half is in another segment.
        self._lookalikes = set(_TAG.findall(written(pieces)))  # The user's own text, which stays text.
        taken = {tag.strip("</gx>") for tag in self._lookalikes}
        numbers = (number for number in map(str, itertools.count(1)) if number not in taken)
        partner, roles = partners(pieces), roles_in_sentence(pieces)
        parts, open_numbers = [], []
        for is_lone, run in itertools.groupby(range(len(pieces)), lambda place: roles[place] in LONE):
            places = list(run)
            if is_lone:
                parts.append(self._add(f"<x{next(numbers)}/>", [pieces[place] for place in places]))
                if any(pieces[place].role in (Role.OPEN, Role.CLOSE) and place not in partner for place in places):
                    self._halves.add(parts[-1])
                continue
            for piece in (pieces[place] for place in places):
                if piece.role is Role.OPEN:
                    open_numbers.append(next(numbers))
                    parts.append(self._add(f"<g{open_numbers[-1]}>", [piece]))
                elif piece.role is Role.CLOSE:
                    parts.append(self._add(f"</g{open_numbers.pop()}>", [piece]))
                else:
                    parts.append(piece.text)
        self.text = tidy("".join(parts))

    def _add(self, tag: str, pieces: list[Piece]) -> str:
        self.markup[tag] = pieces
        return tag

    def restored(self, translation: str) -> list[Piece] | None:
        """The translation with the markup in place of its tags. None if they are not all there, nested as they were."""
        tags = [tag for tag in _TAG.findall(translation) if tag not in self._lookalikes]
        if sorted(tags) != sorted(self.markup) or self._nesting(tags) != self._nesting(list(self.markup)):
            return None
        pieces = []
        for piece in split_pieces(translation, _TAG, word):
            if piece.role is Role.WORD:
                pieces += self.markup.get(piece.text) or text_pieces(piece.text)
            else:
                pieces.append(piece)
        return pieces

    def _nesting(self, tags: list[str]) -> tuple[dict[str, str], list[str]]:
        """The pair that each tag is directly inside, and the order of the halves. Other lone tags may go anywhere."""
        inside, stack = {}, [""]
        for tag in tags:
            if tag in self._halves or not tag.startswith("<x"):
                inside[tag] = stack[-1]
            if tag.startswith("<g"):
                stack.append(tag)
            elif tag.startswith("</") and stack[-1]:
                stack.pop()
        return inside, [tag for tag in tags if tag in self._halves]


def tidy(text: str) -> str:
    """One line with single spaces, none of them just inside a pair of tags."""

    def space_outside(edge: re.Match[str]) -> str:
        tags, space = edge[0].replace(" ", ""), " " * (" " in edge[0])
        return tags + space if tags.startswith("</") else space + tags

    return _BLANKS.sub(" ", _PAIR_EDGE.sub(space_outside, _BLANKS.sub(" ", text))).strip(" ")
