"""Sentences that run over several lines: finding them, and laying their translations over the same lines."""

import bisect
import itertools
import re
from collections.abc import Iterator

from nextword.tasks.documents.pieces import LINE_ENDS, SPACE, Piece, Role, split_at, visible
from nextword.text.sentences import is_unspaced

_FULL_STOPS = tuple(".!?…。！？۔؟।॥։።។")
_COMMAS = tuple(",，、،")
_CLOSING = "\"'“”‘’«»‹›)]」』）"
_PAUSE_BONUS = 15  # How many characters a cut may move, to follow punctuation as the source's line did.
_LIST_MARK = re.compile(r"[-–—+*>#=|~:]|\d+[.)]$")  # At the start of a line, these would mean something.


def ends_sentence(text: str) -> bool:
    return text.rstrip(_CLOSING).endswith(_FULL_STOPS)


def _ends_clause(text: str) -> bool:
    return ends_sentence(text) or text.endswith((*_COMMAS, ":", ";"))


def runs_on(line: str, following: str) -> bool:
    """Whether a sentence goes on past a line break, as in verse, and not as in an address or under a title."""
    if not (line and following) or ends_sentence(line) or line.endswith(":") or _LIST_MARK.match(following):
        return False
    if line.endswith(_COMMAS) or following[0].islower():
        return True
    words = line.split()
    is_unfinished = is_unspaced(line[-1]) or (len(words) > 2 and not words[-1][0].isupper())
    return is_unfinished and any(map(ends_sentence, following.split()))


def segments_of(pieces: list[Piece]) -> Iterator[list[Piece]]:
    """The stretches that are translated apart. Each but the last ends in a wall, or in a break that ends a sentence."""
    lines, ends = split_at(pieces, Role.BREAK, Role.WALL)
    segment: list[Piece] = []
    for line, end, following in zip(lines, ends, lines[1:]):
        segment += [*line, end]
        if end.role is Role.WALL or not runs_on(visible(line), visible(following)):
            yield segment
            segment = []
    yield segment + lines[-1]


def joined(lines: list[list[Piece]]) -> list[Piece]:
    """Lines as one. There is a space between two, but not between Chinese or Japanese characters."""
    pieces = list(lines[0])
    for before, line in itertools.pairwise(lines):
        edges = visible(before)[-1:] + visible(line)[:1]
        pieces += line if edges and all(map(is_unspaced, edges)) else [SPACE, *line]
    return pieces


def unwrapped(pieces: list[Piece]) -> list[Piece]:
    return joined(split_at(pieces, *LINE_ENDS)[0])


def wrapped_like(source: list[Piece], translated: list[Piece]) -> list[Piece]:
    """The translation with the source's line ends. With too few words for that, those that a reader sees come first."""
    source_lines, ends = split_at(source, *LINE_ENDS)
    first, *lines = shared_out(translated, source_lines)
    if len(lines) < len(ends):
        ends.sort(key=lambda end: end.role is Role.WRAP)
    return first + [piece for end, line in zip(ends, lines) for piece in (end, *line)]


def shared_out(pieces: list[Piece], like: list[list[Piece]], splits_pairs: bool = True) -> list[list[Piece]]:
    """The pieces cut into parts of the same proportions as `like`; into fewer, if the words are too few."""
    if len(like) == 1:
        return [pieces]
    pieces = [part for piece in pieces for part in _with_gaps(piece)]
    gaps = _gaps(pieces, splits_pairs)
    offsets = list(itertools.accumulate(len(visible([piece])) or piece == SPACE for piece in pieces))
    models = [visible(part) for part in like[: len(gaps) + 1]]
    model_ends = list(itertools.accumulate(len(model) + 1 for model in models))
    cuts, first = [], 0
    for number, model in enumerate(models[:-1]):
        wanted = (offsets[-1] + 1) * model_ends[number] / model_ends[-1]
        last = len(gaps) - (len(models) - 1 - number)  # This leaves a gap for each later cut.
        near = min(bisect.bisect(gaps, wanted, first, last, key=offsets.__getitem__), last)
        costs = {}
        for choice in range(max(first, near - 8), min(last, near + 8) + 1):
            gap = gaps[choice]
            follows_pause = _ends_clause(model) and _ends_clause(visible(pieces[max(0, gap - 3) : gap]))
            costs[choice] = abs(offsets[gap] - wanted) - _PAUSE_BONUS * follows_pause
        best = min(costs, key=costs.__getitem__)
        cuts.append(gaps[best])
        first = best + 1
    return [pieces[before + 1 : after] for before, after in itertools.pairwise([-1, *cuts, len(pieces)])]


def _with_gaps(piece: Piece) -> Iterator[Piece]:
    """Chinese and Japanese may be cut between any two letters, so an empty space is put there."""
    start, text = 0, piece.text
    if piece.role is Role.TEXT and not text.isascii():
        for place in range(1, len(text)):
            if is_unspaced(text[place - 1]) and is_unspaced(text[place]) and text[place].isalpha():
                yield from (Piece(Role.TEXT, text[start:place]), Piece(Role.SPACE, ""))
                start = place
    yield piece._replace(text=text[start:])


def _gaps(pieces: list[Piece], splits_pairs: bool) -> list[int]:
    """The places of the spaces that may become line ends."""
    gaps, depth = [], 0
    for place, (piece, following) in enumerate(itertools.pairwise(pieces)):
        depth += (piece.role is Role.OPEN) - (piece.role is Role.CLOSE)
        starts_list = following.role is Role.TEXT and _LIST_MARK.match(following.text)
        if piece.role is Role.SPACE and (splits_pairs or depth <= 0) and not starts_list:
            gaps.append(place)
    return gaps
