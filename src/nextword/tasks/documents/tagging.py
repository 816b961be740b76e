"""A segment as the translator takes it, with numbered tags for its markup: `Run <w1> <g2>now</g2><x3/>.`

The translator keeps a pair such as `<g2>` around its words, and `<x3/>` beside its neighbour. It reads a tag that is
never closed, such as `<w1>`, as a placeholder, which has a word's part in the grammar.
"""

import itertools
import re

from nextword.tasks.documents.pieces import (
    LONE,
    Piece,
    Role,
    partners,
    roles_in_sentence,
    split_pieces,
    word,
)

_TAG = re.compile(r"</?g\d+>|<w\d+>|<x\d+/>")
_BLANKS = re.compile("[\0- \x7f-\x9f\u2028\u2029\ufffe\uffff]+")  # With what would end a line, or XML cannot hold.
_PAIR_EDGE = re.compile(r"(?:<g\d+> ?)+|(?: ?</g\d+>)+")


class Tagged:
    def __init__(self, pieces: list[Piece]) -> None:
        self.markup: dict[str, list[Piece]] = {}  # What each tag stands for, in the source's order.
        self._halves: set[str] = set()  # Lone tags for half of a pair, whose other half is in another segment.
        pieces = _with_whole_words(pieces)
        partner, roles, numbers = partners(pieces), roles_in_sentence(pieces), itertools.count(1)
        for place, piece in enumerate(pieces):
            if piece.role is Role.TEXT and _TAG.search(piece.text):  # The user's own `<g1>` must stay text.
                roles[place] = Role.WORD
        parts, open_numbers = [], []
        for is_lone, run in itertools.groupby(range(len(pieces)), lambda place: roles[place] in LONE):
            places = list(run)
            if is_lone:
                form = "<w{}>" if any(roles[place] is Role.WORD for place in places) else "<x{}/>"
                parts.append(self._add(form.format(next(numbers)), [pieces[place] for place in places]))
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
        tags = _TAG.findall(translation)
        if sorted(tags) != sorted(self.markup) or self._nesting(tags) != self._nesting(list(self.markup)):
            return None
        pieces = split_pieces(translation, _TAG, word)
        return [part for piece in pieces for part in self.markup.get(piece.text, [piece])]

    def _nesting(self, tags: list[str]) -> tuple[dict[str, str], list[str]]:
        """The pair that each tag is directly inside, and the order of the halves. Other lone tags may go anywhere."""
        inside, stack = {}, [""]
        for tag in tags:
            if tag in self._halves or "g" in tag:
                inside[tag] = stack[-1]
            if tag.startswith("<g"):
                stack.append(tag)
            elif tag.startswith("</") and stack[-1]:
                stack.pop()
        return inside, [tag for tag in tags if tag in self._halves]


def _with_whole_words(pieces: list[Piece]) -> list[Piece]:
    """A format may give a word in parts, such as on either side of an escape."""
    whole: list[Piece] = []
    for is_text, run in itertools.groupby(pieces, lambda piece: piece.role is Role.TEXT):
        parts = list(run)
        whole += [Piece(Role.TEXT, "".join(part.text for part in parts))] if is_text else parts
    return whole


def tidy(text: str) -> str:
    """One line with single spaces, none of them just inside a pair of tags."""

    def space_outside(edge: re.Match[str]) -> str:
        tags, space = edge[0].replace(" ", ""), " " * (" " in edge[0])
        return tags + space if tags.startswith("</") else space + tags

    return _BLANKS.sub(" ", _PAIR_EDGE.sub(space_outside, _BLANKS.sub(" ", text))).strip(" ")
