"""What a translator's pairs say about copying: which kinds of span, which words, and which word translates which."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np

from nextword.pipeline.lexicon import Lexicon
from nextword.pipeline.reading import Reader
from nextword.pipeline.spans import (
    LETTER,
    NAME,
    NUMBERS,
    PATTERNS,
    TAG_MARKERS,
    UNSPACED_LETTER,
    WORD,
    find_spans,
    places_of,
)
from nextword.text.spaces import nfc
from nextword.text.tokens import Tokeniser
from nextword.training.data.corpus import Corpus

_SAMPLE_BYTES = 2_500_000  # For rates, and for the dictionary.
_LEAST_NUMBER_RATE = 0.6
_LEAST_COPY_RATE = 0.3  # Of other kinds. Translators adapt example URLs and paths, which a net could only garble.
_DEFAULT_EXAMPLES = 10  # The default weighs as much as so many spans in the pairs.
_MOST_ADDED = 0.1  # Of the pairs: those whose target has a kind of span that the source has not.
_LEAST_NAME_RATE = 0.05  # A rare word is seldom a name. But between scripts, hardly any is copied.
_SAME_LANGUAGE_RATE = 0.6  # Of all words. A model that corrects text is there to change the words that it never saw.
_RAREST_COPIED_WORD = 10  # A word that is always copied, and is seen no more often, is left to a marker.
_LEAST_TAGS = 200
_CLOSING_TAG = re.compile(r"</(\w+)>")
_MOST_WORDS = 500_000
_LEAST_DICE, _LEAST_TOGETHER, _LONGEST_SENTENCE = 0.4, 3, 40
_TWO_UNSPACED = re.compile(rf"(?=({UNSPACED_LETTER}{{2}}))")
_BEFORE_INNER_STOP = re.compile(rf"(?<!{LETTER})({LETTER}{{3,6}})\.(?= )")


def _pairs(corpus: Corpus, max_bytes: float) -> Iterator[tuple[str, str]]:
    for lines in corpus.lines([0, 1], max_bytes):
        half = len(lines) // 2
        yield from zip(map(nfc, lines[:half]), map(nfc, lines[half:]))


def learn_reader(
    corpus: Corpus, tokeniser: Tokeniser, markers: bool, parent: Reader | None, max_bytes: float
) -> Reader:
    """A kind of span that the pairs never show is copied, or is treated as the `parent` model treats it."""
    words = _WordCounts(_pairs(corpus, max_bytes))
    entries = list(dict.fromkeys([*(parent.lexicon.entries if parent else ()), *words.entries()]))
    copied = _copied_kinds(_pairs(corpus, _SAMPLE_BYTES), parent.copied if parent else PATTERNS)
    if NAME in parent.copied if parent else words.copies_names(tokeniser):
        copied.append(NAME)
    tags = parent.tags if parent else _common_tags(_pairs(corpus, _SAMPLE_BYTES))
    return Reader(Lexicon(entries, tokeniser), copied, markers, tags if markers else {})


def _common_tags(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """The tags that are frequent enough for the net to learn where they go, each with its marker."""
    names = Counter(name for source, _ in pairs for name in _CLOSING_TAG.findall(source) if f"<{name}>" in source)
    tags = [tag for name, count in names.most_common() if count >= _LEAST_TAGS for tag in (f"<{name}>", f"</{name}>")]
    return dict(zip(tags, TAG_MARKERS))


def _copied_kinds(pairs: Iterable[tuple[str, str]], by_default: Collection[str]) -> list[str]:
    shown: Counter[str] = Counter()
    kept: Counter[str] = Counter()
    added: Counter[str] = Counter()
    count = 0
    for source, target in pairs:
        count += 1
        source_spans = find_spans(source)
        for span in source_spans:
            shown[span.kind] += 1
            kept[span.kind] += bool(places_of(span.text, target, any_separators=True))
        added.update({span.kind for span in find_spans(target)} - {span.kind for span in source_spans})
    for kind, other in (NUMBERS, NUMBERS[::-1]):
        if not shown[kind]:
            shown[kind], kept[kind] = shown[other], kept[other]

    def is_copied(kind: str) -> bool:
        if kind not in NUMBERS and added[kind] > _MOST_ADDED * count:  # It is the model's job to write these.
            return False
        rate = (kept[kind] + _DEFAULT_EXAMPLES * (kind in by_default)) / (shown[kind] + _DEFAULT_EXAMPLES)
        return rate >= (_LEAST_NUMBER_RATE if kind in NUMBERS else _LEAST_COPY_RATE)

    return [kind for kind in PATTERNS if is_copied(kind)]


class _WordCounts:
    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        self.seen: Counter[str] = Counter()
        self.first: Counter[str] = Counter()  # In a line, where a capital says nothing about the word.
        self.copied: Counter[str] = Counter()
        self.before_stop: Counter[str] = Counter()
        for source, target in pairs:
            words = WORD.findall(source)
            self.seen.update(words)
            if words:
                self.first[words[0]] += 1
            if copies := set(words).intersection(WORD.findall(target)):
                self.copied.update([word for word in words if word in copies])
            if ". " in source:
                self.before_stop.update(_BEFORE_INNER_STOP.findall(source))

    def entries(self) -> list[str]:
        def inner_count(word: str) -> float:
            return self.seen[word] - 0.99 * self.first[word] * (not word.islower())

        known = [word for word, count in self.seen.items() if count > min(self.copied[word], _RAREST_COPIED_WORD)]
        known.sort(key=lambda word: (-inner_count(word), word))
        return [word + "." * (self.before_stop[word] > 0.7 * self.seen[word]) for word in known[:_MOST_WORDS]]

    def copies_names(self, tokeniser: Tokeniser) -> bool:
        """Words that were seen once show what becomes of those that were never seen."""
        if self.copied.total() > _SAME_LANGUAGE_RATE * self.seen.total():
            return False
        others = Lexicon([word for word, count in self.seen.items() if count > 1], tokeniser)
        new = [word for word, count in self.seen.items() if count == 1 and others.is_new(word)]
        return sum(self.copied[word] for word in new) >= _LEAST_NAME_RATE * len(new)


def dictionary_words(text: str) -> list[str]:
    """Where a script has no spaces, any two characters may be a word."""
    return WORD.findall(text) + _TWO_UNSPACED.findall(text)


def learn_dictionary(corpus: Corpus) -> dict[str, tuple[str, float]]:
    """For source words, the target word with the highest Dice coefficient, and a weight that favours rare words."""
    sentences = [[sorted(set(dictionary_words(side))) for side in pair] for pair in _pairs(corpus, _SAMPLE_BYTES)]
    sentences = [pair for pair in sentences if all(0 < len(side) <= _LONGEST_SENTENCE for side in pair)]
    if not sentences:
        return {}
    source_words, sources, source_counts = _numbered([source for source, _ in sentences])
    target_words, targets, target_counts = _numbered([target for _, target in sentences])
    links = [np.add.outer(source * len(target_words), target).ravel() for source, target in zip(sources, targets)]
    distinct, together = np.unique(np.concatenate(links), return_counts=True)
    source, target = np.divmod(distinct, len(target_words))
    dice = 2 * together / (source_counts[source] + target_counts[target])
    good = np.flatnonzero((dice >= _LEAST_DICE) & (together >= _LEAST_TOGETHER))
    best_last = good[np.argsort(dice[good], kind="stable")]
    return {source_words[source[at]]: (target_words[target[at]], float(together[at]) ** -0.5) for at in best_last}


def _numbered(sentences: Sequence[list[str]]) -> tuple[list[str], list[np.ndarray], np.ndarray]:
    """The distinct words, each sentence as their numbers, and how many sentences hold each."""
    numbers: dict[str, int] = {}
    rows = [np.array([numbers.setdefault(word, len(numbers)) for word in words]) for words in sentences]
    return list(numbers), rows, np.bincount(np.concatenate(rows))
