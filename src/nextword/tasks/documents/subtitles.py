"""SRT and WebVTT. A sentence that runs over several cues is translated whole, and shared out among them again."""

import functools
import html
import itertools
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from nextword.formats.subtitles import STYLING, find_cues
from nextword.tasks.documents.pieces import (
    Piece,
    Role,
    is_words,
    lines_of,
    peeled,
    split_pieces,
    text_pieces,
    visible,
    written,
)
from nextword.tasks.documents.translation import Fault, Translation
from nextword.tasks.documents.wrapping import ends_sentence, joined, shared_out, unwrapped, wrapped_like

_PAUSE_SECONDS = 2.0  # After a longer pause, a cue begins a new sentence.
_RUN_CUES = 6  # The most that are translated together.
_MARKUP = re.compile(rf"<rt\b[^<>]*>[^<>]*(?:</rt>)?|{STYLING.pattern}")  # A ruby's reading is not for translating.
_NEW_SPEAKER = r"(?:[-–—]|&gt;&gt;|>>)[ \t]*|<v[ .][^<>]*>"
_TURN = re.compile(rf"(?<=[\r\n])(?=(?:{STYLING.pattern}|[ \t])*?(?:{_NEW_SPEAKER}))")
_SPEAKER_MARK = re.compile(rf"((?:{STYLING.pattern}|[ \t])*?)({_NEW_SPEAKER})")
_ASIDE_ENDS = tuple("])♪♫")
_ELLIPSES = ("...", "…")


class Turn(NamedTuple):
    """What one speaker says in one cue."""

    start: int  # In the file.
    end: int
    line: int
    seconds: tuple[float, float]
    is_new_speaker: bool
    before: list[Piece]
    said: list[Piece]
    after: list[Piece]


def rewrite(text: str, translation: Translation, is_webvtt: bool = False) -> str:
    read: Callable[[str], str] = html.unescape if is_webvtt else str
    escape = _escape_webvtt if is_webvtt else _escape_srt
    parts, done = [], 0
    for run in _runs(list(_turns(text, read))):
        for turn, said in zip(run, _translated(run, translation)):
            if said != turn.said:
                parts += [text[done : turn.start], written(turn.before), written(said, escape), written(turn.after)]
                done = turn.end
    return "".join(parts) + text[done:]


rewrite_webvtt = functools.partial(rewrite, is_webvtt=True)


def _turns(text: str, read: Callable[[str], str]) -> Iterator[Turn]:
    lines = lines_of(text)
    line_starts = [0, *itertools.accumulate(map(len, lines))]
    cues = list(find_cues(lines))
    if not cues and text.strip() and not text.startswith("WEBVTT"):
        raise Fault(1, "begins a file with no subtitles in it. To translate it as plain lines, give --format txt")
    for timing, last in cues:
        first = timing + 1
        begins, ends = map(_seconds, lines[timing].split("-->")[:2])
        start = line_starts[first]
        for raw in _TURN.split(text[start : line_starts[last]]):
            mark = _SPEAKER_MARK.match(raw)
            opening = [*_pieces(mark[1], str), Piece(Role.POINT, mark[2])] if mark else []
            before, said, after = peeled(opening + _pieces(raw[mark.end() if mark else 0 :], read))
            if said:
                yield Turn(start, start + len(raw), first + 1, (begins, ends), bool(mark), before, said, after)
            start += len(raw)


def _seconds(time: str) -> float:
    """SRT has a comma before the milliseconds, and WebVTT a full stop. Some programs write a colon."""
    clock, _, fraction = time.split()[0].replace(",", ".").partition(".")
    parts = reversed(re.findall(r"\d{1,9}", clock)[:3])
    seconds = sum(int(part) * 60**place for place, part in enumerate(parts))
    return seconds + (float(f"0.{fraction}") if fraction.isdecimal() else 0)


def _pieces(raw: str, read: Callable[[str], str]) -> list[Piece]:
    return split_pieces(raw, _MARKUP, _tag, lambda text: text_pieces(read(text)))


def _tag(raw: str) -> Piece:
    tag = re.match(r"<(/?)([a-zA-Z]+)", raw)
    if not tag or raw.startswith("<rt"):
        return Piece(Role.POINT, raw)
    return Piece(Role.CLOSE if tag[1] else Role.OPEN, raw, tag[2].lower())


def _runs(turns: list[Turn]) -> Iterator[list[Turn]]:
    """The turns that are translated together. Where no full stop comes to end them, a capital letter parts them."""
    run: list[Turn] = []
    for turn, following in itertools.zip_longest(turns, turns[1:]):
        run.append(turn)
        if following and len(run) < _RUN_CUES and _may_run_on(turn, following):
            continue
        cuts = []
        if not ends_sentence(visible(turn.said)):
            cuts = [place for place in range(1, len(run)) if _begins_anew(run[place - 1], run[place])]
        yield from (run[start:end] for start, end in itertools.pairwise([0, *cuts, len(run)]))
        run = []


def _may_run_on(turn: Turn, following: Turn) -> bool:
    said, next_said = visible(turn.said), visible(following.said)
    pause = following.seconds[0] - turn.seconds[1]
    is_same_voice = "<v" in written(turn.before) and turn.before == following.before
    if abs(pause) > _PAUSE_SECONDS or (following.is_new_speaker and not is_same_voice):
        return False
    if not (any(map(is_words, turn.said)) and any(map(is_words, following.said))):
        return False
    if said.endswith(_ELLIPSES):
        return next_said.startswith(_ELLIPSES) or next_said[:1].islower()
    return not (ends_sentence(said) or said.endswith(_ASIDE_ENDS) or next_said.startswith(tuple("[(♪♫")))


def _begins_anew(turn: Turn, following: Turn) -> bool:
    return visible(following.said)[:1].isupper() and not visible(turn.said).endswith((",", *_ELLIPSES))


def _translated(run: list[Turn], translation: Translation) -> list[list[Piece]]:
    """What each turn says. Where the words are too few for that, the last of them stay on the screen."""
    last = len(run) - 1
    framed = [_without_ellipses(turn.said, place > 0, place < last) for place, turn in enumerate(run)]
    sources = [said for _, said, _ in framed]
    source = joined(list(map(unwrapped, sources)))
    translated = translation.of(source, run[0].line)
    if translated == source:
        return [turn.said for turn in run]
    shares = shared_out(translated, sources, splits_pairs=False)
    shares += [[piece for piece in shares[-1] if piece.role in (Role.TEXT, Role.SPACE)]] * (len(run) - len(shares))
    return [[*before, *wrapped_like(said, share), *after] for (before, said, after), share in zip(framed, shares)]


def _without_ellipses(said: list[Piece], at_start: bool, at_end: bool) -> tuple[list[Piece], ...]:
    """Sets apart the dots that only show a sentence going on from cue to cue."""
    said, before, after = list(said), [], []
    if at_start and said[0].role is Role.TEXT and said[0].text.startswith(_ELLIPSES):
        rest = said[0].text.lstrip(".…")
        before, said[:1] = text_pieces(said[0].text.removesuffix(rest)), text_pieces(rest)
    if at_end and said[-1].role is Role.TEXT and said[-1].text.endswith(_ELLIPSES):
        rest = said[-1].text.rstrip(".…")
        after, said[-1:] = text_pieces(said[-1].text.removeprefix(rest)), text_pieces(rest)
    inner_before, said, inner_after = peeled(said)
    return before + inner_before, said, inner_after + after


def _escape_webvtt(text: str) -> str:
    return html.escape(text, quote=False).replace("{\\", "{&#92;")


def _escape_srt(text: str) -> str:
    """SRT has no escapes, so what would be read as a tag or a timing is written with characters that look alike."""
    return re.sub(r"<(?=[/\w])", "‹", text).replace("-->", "→").replace("{\\", "{⧵")
