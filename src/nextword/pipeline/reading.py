"""From a line to the sentences that the net reads. Training, translating and scoring all go this way."""

import itertools
import re
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from nextword.pipeline.boundaries import may_have_gaps, sentence_ranges, wrapped_breaks
from nextword.pipeline.case import case_edits, in_capitals, is_usual
from nextword.pipeline.lexicon import Lexicon
from nextword.pipeline.markup import Mark, lift_marks, take_marks
from nextword.pipeline.sentence import Line, Sentence
from nextword.pipeline.spans import (
    MARKERS,
    NAME,
    NUMBERS,
    TERM,
    UNSPACED_LETTER,
    WORD,
    Edit,
    Span,
    apply_edits,
    find_spans,
    has_letters,
    places_of,
)
from nextword.text.spaces import UNICODE_SPACES, ZERO_WIDTH_SPACE, nfc

# For a net that knows no markers. Most nets copy a short number, and put it where its source stood.
_PLAIN_STAND_INS = ("20", "30", "40", "50", "60", "70", "80", "90", "15", "25", "35", "45")
_OTHER_SPACE = re.compile(f"[{UNICODE_SPACES.replace(ZERO_WIDTH_SPACE, '')}]")


@dataclass(frozen=True)
class Reader:
    lexicon: Lexicon
    copied: Collection[str]  # The kinds of span that a translation holds unchanged.
    markers: bool  # Whether the net was trained on markers.
    tags: Mapping[str, str] = field(default_factory=dict)  # Those that the net can place, and what it reads for each.

    def read(self, line: str, glossary: Mapping[str, str] | None = None) -> Line:
        """The line's sentences. Their spans are found, but not yet hidden."""
        text, marks, spans = self.lifted(line)
        if not (marks or spans or may_have_gaps(text)):
            return Line([self.with_words_read(Sentence(text), glossary)], ["", ""])
        sentences, gaps, done = [], [], 0
        waiting_marks, waiting_spans = deque(marks), deque(spans)
        for start, end in sentence_ranges(text, spans, self.lexicon):
            own_spans = []
            while waiting_spans and waiting_spans[0].start < end:
                if (span := waiting_spans.popleft()).start >= start:
                    own_spans.append(span._replace(start=span.start - start, end=span.end - start))
            if not self._has_words(text[start:end], own_spans):
                continue
            gaps.append(_with_marks(text[done:start], take_marks(waiting_marks, done, start - 1)))
            sentence = Sentence(text[start:end], own_spans, take_marks(waiting_marks, start, end))
            sentences.append(self.with_words_read(sentence, glossary))
            done = end
        gaps.append(_with_marks(text[done:], take_marks(waiting_marks, done, len(text) + 1)))
        return Line(sentences, gaps)

    def lifted(self, line: str) -> tuple[str, list[Mark], list[Span]]:
        line = nfc(line)
        spans = find_spans(line, self.copied)
        if "\n" in line:
            spans = sorted([*spans, *wrapped_breaks(line, spans, self.lexicon)])
        return lift_marks(line, spans)

    def _has_words(self, text: str, spans: Sequence[Span]) -> bool:
        """Numbers count as words for a model that rewrites them."""
        rest = apply_edits(text, [Edit(span.start, span.end, "") for span in spans]) if spans else text
        return has_letters(rest) or ("number" not in self.copied and any(map(str.isdigit, rest)))

    def with_words_read(self, sentence: Sentence, glossary: Mapping[str, str] | None = None) -> Sentence:
        """The sentence in its usual case and with plain spaces, with spans for its terms and its new words."""
        sentence = self._with_spans_for_words(self._with_foreign_script(sentence), glossary)
        if self.lexicon.entries and _OTHER_SPACE.search(sentence.text):  # Formats 1 and 2 learned each kind of space.
            return sentence._replace(text=_OTHER_SPACE.sub(" ", sentence.text))
        return sentence

    def _with_foreign_script(self, sentence: Sentence) -> Sentence:
        """Text without spaces has no words to look up, so it is new if all its characters are."""
        if NAME not in self.copied or max(sentence.text, default="") < "\u0e00":  # Where those scripts begin.
            return sentence
        runs = re.finditer(f"{UNSPACED_LETTER}+", _blanked(sentence))
        new = [Span(*run.span(), NAME, run[0]) for run in runs if self.lexicon.characters.isdisjoint(run[0])]
        return sentence._replace(spans=sorted([*sentence.spans, *new]))

    def _with_spans_for_words(self, sentence: Sentence, glossary: Mapping[str, str] | None) -> Sentence:
        if glossary:
            sentence = _with_terms(sentence, glossary)
        elif is_usual(WORD.findall(_blanked(sentence)), self.lexicon):
            return _with_merged(sentence, sentence.spans)
        words = list(WORD.finditer(_blanked(sentence)))
        capitals = in_capitals(words, self.lexicon)
        if edits := case_edits(words, self.lexicon, capitals):
            sentence = sentence.edited(edits)._replace(capitals=capitals)
            if glossary:
                sentence = _with_terms(sentence, glossary)
            words = list(WORD.finditer(_blanked(sentence)))
        spans = list(sentence.spans)
        if NAME in self.copied:
            spans += [Span(*word.span(), NAME, word[0]) for word in words if self.lexicon.is_new(word[0])]
        return _with_merged(sentence, sorted(spans))

    def first_reading(self, sentence: Sentence) -> Sentence:
        """A glossary's words are left to be seen, as the net may well write the term, and fit the grammar to it."""
        if not (self.markers and sentence.spans):
            return sentence
        return sentence.hiding([span for span in sentence.spans if span.kind != TERM], itertools.cycle(MARKERS))

    def second_reading(self, sentence: Sentence, lost: Collection[Span]) -> Sentence:
        """With stand-ins also for the spans that the first translation lost."""
        if self.markers:
            hidden = [span for span in sentence.spans if span.kind != TERM or span in lost]
            return sentence.hiding(hidden, itertools.cycle(MARKERS))
        hidden = [span for span in sentence.spans if span in lost and span.kind not in (TERM, NAME)]
        return sentence.hiding(hidden, (each for each in _PLAIN_STAND_INS if each not in sentence.text))


def _with_marks(text: str, marks: Sequence[Mark]) -> str:
    return apply_edits(text, [Edit(mark.at, mark.at + (mark.space == "instead"), mark.written) for mark in marks])


def _blanked(sentence: Sentence) -> str:
    """The text with spaces in the place of its spans."""
    if not sentence.spans:
        return sentence.text
    return apply_edits(sentence.text, [Edit(start, end, " " * (end - start)) for start, end, *_ in sentence.spans])


def _with_terms(sentence: Sentence, glossary: Mapping[str, str]) -> Sentence:
    """A longer entry goes before a shorter. An entry takes the place of any spans that lie within it."""
    spans = list(sentence.spans)
    for source in sorted((each for each in glossary if each in sentence.text), key=len, reverse=True):
        for start, end in places_of(source, sentence.text):
            term = Span(start, end, TERM, glossary[source])
            outside = [span for span in spans if span.kind == TERM or span.start < start or span.end > end]
            if not term.overlaps(outside):
                spans = [*outside, term]
    return sentence._replace(spans=sorted(spans))


def _with_merged(sentence: Sentence, spans: Sequence[Span]) -> Sentence:
    """A name of several words is one span. So is a number in groups, or with its currency."""
    merged = list(spans[:1])
    for span in spans[1:]:
        last, between = merged[-1], sentence.text[merged[-1].end : span.start]
        is_name = last.kind == span.kind == NAME and between in (" ", "-", "'", "’")
        is_amount = {last.kind, span.kind} <= {*NUMBERS, "symbol"} and between in ("", " ", "\xa0", "\u202f")
        if (is_name or is_amount) and not any(last.end <= mark.at <= span.start for mark in sentence.marks):
            merged[-1] = Span(last.start, span.end, NAME if is_name else "number", sentence.text[last.start : span.end])
        else:
            merged.append(span)
    return sentence._replace(spans=merged) if merged else sentence
