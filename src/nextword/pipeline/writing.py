"""From a net's output to a translation: spans and case are restored, and marks go to the words that they were on."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from nextword.pipeline.alignment import Word, aligned_words, best_cut, best_run
from nextword.pipeline.checks import Copies
from nextword.pipeline.markup import Element, elements_of, peeled
from nextword.pipeline.sentence import Sentence
from nextword.pipeline.spans import NAME, TERM, Edit, Span, apply_edits
from nextword.text.tokens import Floats

_LEAST_SHARE = 0.3  # Of a word's attention that must be on a lost span, for the word to count as a bad copy of it.


def write(sentence: Sentence, output: str, copies: Copies, weights: Callable[[], Floats], spaced: bool) -> str:
    """`weights` aligns the two texts' characters. It is only called where something has to be placed."""
    if not (sentence.spans or sentence.marks or copies.added):
        return output.upper() if sentence.capitals else output
    before, elements, after = peeled(elements_of(sentence.marks), len(sentence.text))
    found = sorted(copy for _, copy in copies.found)
    if not (elements or copies.lost or copies.added or copies.reordered or sentence.capitals):
        return before + apply_edits(output, [Edit(copy.start, copy.end, copy.text) for copy in found]) + after
    words = aligned_words(sentence.text, output, weights(), [*found, *copies.added])
    words = _in_order(_mended(words, sentence, copies, " " * spaced), sentence)
    if sentence.capitals:
        words = [word if word.copied else word._replace(text=word.text.upper()) for word in words]
    return before + _with_elements(words, elements, sentence.text, 0, len(sentence.text)) + after


def _mended(words: list[Word], sentence: Sentence, copies: Copies, space: str) -> list[Word]:
    """The words with every span of the source among them once, and none that was added."""

    copy_of = partial(_copy, sentence)
    found = {copy.start: (span, copy.text) for span, copy in copies.found}
    found |= {added.start: (lost, lost.text) for lost, added in zip(copies.lost, copies.added)}
    unwanted = {added.start for added in copies.added[len(copies.lost) :]}
    mended, spare_space = [], ""
    for word in words:
        if word.start in unwanted:
            spare_space = spare_space or word.space
            continue
        if spare_space and word.text[0].isalnum():
            word = word._replace(space=spare_space)
        mended.append(copy_of(*found[word.start], word.space) if word.start in found else word)
        spare_space = ""
    for span in copies.lost[len(copies.added) :]:
        run = _place_for(span, mended)
        if run:
            mended[run.start : run.stop] = [copy_of(span, span.text, mended[run.start].space)]
            continue
        mended.insert(run.start, copy_of(span, span.text, space))
        if run.start + 1 < len(mended) and (run.start == 0 or mended[run.start + 1].text[0].isalnum()):
            mended[run.start + 1] = mended[run.start + 1]._replace(space=space)
    return mended


def _copy(sentence: Sentence, span: Span, text: str, space: str) -> Word:
    origin = np.zeros(len(sentence.text))
    origin[span.start : span.end] = 1 / (span.end - span.start)
    if sentence.capitals and span.kind in (NAME, TERM):
        text = text.upper()
    return Word(space, text, origin, copied=True)


def _in_order(words: list[Word], sentence: Sentence) -> list[Word]:
    """Placeholders that a program fills by position get the source's order, whatever the net made of it."""
    spans = [span for span in sentence.spans if span.keeps_order]
    texts, ordered = {span.text for span in spans}, list(words)
    places = [index for index, word in enumerate(words) if word.copied and word.text in texts]
    for index, span in zip(places, spans):
        ordered[index] = _copy(sentence, span, span.text, words[index].space)
    return ordered


def _place_for(span: Span, words: Sequence[Word]) -> range:
    """The words that the net wrote for a lost span; or an empty range, where it is to be put between words."""
    free = [index for index, word in enumerate(words) if not word.copied]
    run = best_run(words, span.start, span.end, free)
    while run and not words[run[0]].text[0].isalnum():
        run = run[1:]
    while run and not words[run[-1]].text[0].isalnum():
        run = run[:-1]
    if any(words[index].share(span.start, span.end) >= _LEAST_SHARE for index in run):
        return run
    cut = best_cut(words, span.start, range(len(words) + 1))
    return range(cut, cut)


def _with_elements(words: Sequence[Word], elements: list[Element], source: str, start: int, end: int) -> str:
    """The words as text, without the space before the first. They translate the source from `start` to `end`."""
    before, elements, after = peeled(elements, end, start)
    for number, (mark, closing, _) in enumerate(elements):
        if mark.pair is not None and not closing:  # Its partner is in another sentence, so no tags may pass it.
            cut = best_cut(words, mark.at, range(len(words) + 1))
            left = _with_elements(words[:cut], elements[:number], source, start, mark.at)
            right = _with_elements(words[cut:], elements[number + 1 :], source, mark.at, end)
            space = words[cut].space if 0 < cut < len(words) else ""
            return before + left + _between_words(space, [elements[number]], source) + right + after
    runs: dict[int, tuple[range, Element]] = {}
    lone: dict[int, list[Element]] = {}
    for run, element in _placed(words, elements):
        if run:
            runs[run.start] = run, element
        else:
            lone.setdefault(run.start, []).append(element)
    text, index = before, 0
    while index < len(words):
        text += _between_words(words[index].space if index else "", lone.get(index, []), source)
        if index in runs:
            run, (opening, closing, children) = runs[index]
            assert closing
            inside = _with_elements(words[index : run.stop], children, source, opening.at, closing.at)
            text, index = text + opening.text + inside + closing.text, run.stop
        else:
            text, index = text + words[index].text, index + 1
    return text + _between_words("", lone.get(len(words), []), source) + after


def _placed(words: Sequence[Word], elements: list[Element]) -> Iterator[tuple[range, Element]]:
    """Each element's words, which no other has. Pairs of tags may change places; lone marks keep their order."""
    free, cuts = list(range(len(words))), list(range(len(words) + 1))
    runs: dict[int, range] = {}
    pairs = [(number, each.opening.at, each.closing.at) for number, each in enumerate(elements) if each.closing]
    for number, start, end in sorted(pairs, key=lambda pair: pair[2] - pair[1]):
        if start < end and (run := best_run(words, start, end, free)):
            runs[number] = run
            free = [index for index in free if index not in run]
            cuts = [cut for cut in cuts if cut not in run[1:]]
    for number, element in enumerate(elements):
        if number not in runs:
            at_spaces = [cut for cut in cuts if cut < len(words) and words[cut].space]
            needs_space = element.opening.space in ("instead", "after")
            cut = best_cut(words, element.opening.at, at_spaces if needs_space and at_spaces else cuts)
            cuts = cuts[cuts.index(cut) :]
            runs[number] = range(cut, cut)
        yield runs[number], element


def _between_words(space: str, elements: Sequence[Element], source: str) -> str:
    """Lone marks stand on the side of the space on which they stood in the source."""
    if not elements:
        return space
    first, written = elements[0].opening, "".join(element.written for element in elements)
    if any(element.opening.space == "instead" for element in elements):
        return written
    if first.space == "after":
        return space + written if space else " " + written.rstrip(" ")
    return space + written if source[first.at - 1 : first.at] == " " else written + space
