"""From token ids to text, a piece at a time, as they are drawn."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from nextword.text.spaces import nfc
from nextword.text.tokens import END, START, Tokeniser


def find_stop(text: str, stops: Iterable[str]) -> int | None:
    """Where the first of the stop strings begins, if the text holds one."""
    return min((text.index(stop) for stop in stops if stop in text), default=None)


class TextStream:
    """The text that follows `prompt`, whose last id is `before`, up to the first of `stops`.

    Text is held back while an accent may yet join it, or while it may be the start of a stop string.
    """

    def __init__(self, tokeniser: Tokeniser, prompt: str = "", before: int = START, stops: Sequence[str] = ()) -> None:
        self.stopped = False
        self._spell = tokeniser.speller(before)
        self._accents_follow = tokeniser.normal_form == "NFD"
        self._space_is_typed = bool(tokeniser.leading_space) and before != START and prompt.endswith((" ", "\t"))
        self._stops = stops
        self._held = ""
        self._released = 0

    @property
    def length(self) -> int:
        """The characters so far, those held back included."""
        return self._released + len(self._held)

    def add(self, token: int) -> str:
        """Takes the next token, and gives its own spelling."""
        text = self._spell(token)
        if self._space_is_typed:
            text = text.removeprefix(" ")
            self._space_is_typed = False
        self._held = nfc(self._held + text)
        return text

    def release(self) -> str:
        """The text that no later token can change."""
        settled = self._held[: self._last_letter()] if self._accents_follow else self._held
        if find_stop(settled, self._stops) is None:
            settled = settled[: self._possible_stop(settled)]
        return self._give(settled)

    def finish(self) -> str:
        """The text that is still held, with U+FFFD for a character whose last byte never came."""
        if self.stopped:
            return ""
        return self._give(self._held + self._spell(END).removesuffix("\n"))

    def _last_letter(self) -> int:
        """Where the last character begins, with its accents. No accent joins a space."""
        place = len(self._held)
        if self._held[-1:].isspace():
            return place
        while place and unicodedata.combining(self._held[place - 1]):
            place -= 1
        return max(place - 1, 0)

    def _possible_stop(self, text: str) -> int:
        """Where a stop string may have begun, or else the text's length."""
        for place in range(len(text)):
            if any(stop.startswith(text[place:]) for stop in self._stops):
                return place
        return len(text)

    def _give(self, text: str) -> str:
        if (stop := find_stop(text, self._stops)) is not None:
            text = text[:stop]
            self.stopped = True
        self._held = self._held[len(text) :]
        self._released += len(text)
        return text


def stream_text(tokeniser: Tokeniser, tokens: Iterable[int], before: int = START) -> Iterator[str]:
    """The text of `tokens`, after the id `before`, in pieces that are never empty. The last line's end is left out."""
    stream = TextStream(tokeniser, before=before)
    line_ended = False
    for token in tokens:
        if line_ended:
            stream.add(END)
        line_ended = token == END
        if not line_ended:
            stream.add(token)
        if text := stream.release():
            yield text
    if text := stream.finish():
        yield text
