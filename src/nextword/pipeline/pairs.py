"""A source and its given translation, as the net meets them: in training, and when a translation is scored."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from nextword.pipeline.boundaries import sentence_ranges
from nextword.pipeline.markup import take_marks
from nextword.pipeline.reading import Reader
from nextword.pipeline.sentence import Sentence
from nextword.pipeline.spans import MARKERS, TAG_MARKERS, Edit, Span, apply_edits, places_of

_MOST_UNEVEN = 1.7  # How far a sentence's ratio of lengths may be from its line's, for the two to count as a pair.


class Link(NamedTuple):
    """A stretch of the source, and the stretch of the target that gets the same marker."""

    source: Span
    target: Span


class SentencePair(NamedTuple):
    source: str
    target: str
    links: list[Link]

    def marked(self, first_marker: int = 0) -> tuple[str, str]:
        if not self.links:
            return self.source, self.target
        source_edits, target_edits = [], []
        for number, (source, target) in enumerate(sorted(self.links), first_marker):
            source_edits.append(Edit(source.start, source.end, MARKERS[number % len(MARKERS)]))
            target_edits.append(Edit(target.start, target.end, MARKERS[number % len(MARKERS)]))
        return apply_edits(self.source, source_edits), apply_edits(self.target, sorted(target_edits))

    def unmarked(self, text: str) -> str:
        """Some of the marked target, with its spans again."""
        spans = {ord(marker): link.target.text for marker, link in zip(MARKERS, sorted(self.links))}
        return text.translate(spans | dict.fromkeys(map(ord, TAG_MARKERS)))


def read_pair(reader: Reader, source: str, target: str) -> list[SentencePair]:
    """A pair for each sentence; or one for the whole line, if the two sides' sentences do not match."""
    sentences, gaps = reader.read(source)
    text, marks, spans = reader.lifted(target)
    if len(sentences) == 1 and not (any(gaps) or sentences[0].capitals):
        return [_linked(reader, sentences[0], Sentence(text, (), marks))]
    targets, waiting = [], deque(marks)
    for start, end in sentence_ranges(text, spans, None):
        take_marks(waiting, 0, start - 1)
        targets.append(Sentence(text[start:end], (), take_marks(waiting, start, end)))
    if sentences and _match(sentences, targets) and not any(each.capitals for each in sentences):
        return [_linked(reader, *pair) for pair in zip(sentences, targets)]
    source_text, source_marks, source_spans = reader.lifted(source)
    whole = Sentence(source_text, source_spans, source_marks)
    read = reader.with_words_read(whole)
    return [_linked(reader, whole if read.capitals else read, Sentence(text, (), marks))]


def _match(sentences: Sequence[Sentence], targets: Sequence[Sentence]) -> bool:
    if len(sentences) != len(targets):
        return False
    ratio = sum(len(each.text) for each in targets) / sum(len(each.text) for each in sentences)
    ratios = ((len(target.text) + 10) / (ratio * len(each.text) + 10) for each, target in zip(sentences, targets))
    return all(1 / _MOST_UNEVEN < each < _MOST_UNEVEN for each in ratios)


def _linked(reader: Reader, sentence: Sentence, translation: Sentence) -> SentencePair:
    """A span that the target lacks stays as text. Tags that it lacks are left out."""
    if sentence.marks and reader.tags:
        shown = [side.showing_tags(reader.tags) for side in (sentence, translation)]
        source_tags, target_tags = (sorted(span.text for span in side.spans if span.kind == "tag") for side in shown)
        if source_tags == target_tags:
            sentence, translation = shown
    target, spans = translation.text, [span for span in sentence.spans if span.kind != "tag"]
    links: list[Link] = []
    for span in sorted(spans, key=lambda span: -len(span.text)) if reader.markers else ():
        for start, end in places_of(span.text, target, any_separators=span.kind == "number"):
            copy = Span(start, end, span.kind, target[start:end])
            if not copy.overlaps(link.target for link in links):
                links.append(Link(span, copy))
                break
    return SentencePair(sentence.text, target, links)
