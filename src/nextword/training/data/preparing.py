"""A translator's pairs as its net will meet them in use: in sentences, with markers for the spans that are copied."""

import random
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field

from nextword.pipeline.pairs import Link, SentencePair, read_pair
from nextword.pipeline.reading import Reader
from nextword.pipeline.spans import MARKERS, NAME, Span, places_of
from nextword.training.data.copying import dictionary_words

_PRACTICE_RATE = 0.12  # Of the sentences without a span.
_PRACTICE_WORDS = (1, 1, 1, 2, 2, 3)


@dataclass(frozen=True)
class Preparer:
    """Most text has too few spans to teach markers, so now and then a word and its translation become one too."""

    reader: Reader
    dictionary: Mapping[str, tuple[str, float]] = field(default_factory=dict)  # A word's translation, and its weight.

    def prepare(self, sources: list[str], targets: list[str]) -> tuple[list[list[str]], list[int]]:
        """The sources and the targets for the net, and the row that each of them came from."""
        sides: list[list[str]] = [[], []]
        rows = []
        chance = random.Random(zlib.crc32("".join(sources[:8]).encode()))  # A block is the same in every run.
        for row, line in enumerate(zip(sources, targets)):
            for pair in read_pair(self.reader, *line):
                if self.dictionary and not pair.links and chance.random() < _PRACTICE_RATE:
                    pair = self._with_practice(pair, chance)
                # The later markers are seldom needed, and must be learned as well as the first.
                shifted = self.dictionary and pair.links and chance.random() < 0.5
                source, target = pair.marked(chance.randrange(len(MARKERS)) if shifted else 0)
                if not (source.strip() and target.strip()):
                    source, target = line
                sides[0].append(source)
                sides[1].append(target)
                rows.append(row)
        return sides, rows

    def _with_practice(self, pair: SentencePair, chance: random.Random) -> SentencePair:
        candidates = []
        for word in dictionary_words(pair.source):
            translation, weight = self.dictionary.get(word, ("", 0.0))
            if weight and len(places := places_of(translation, pair.target)) == 1 and pair.source.count(word) == 1:
                start = pair.source.index(word)
                link = Link(Span(start, start + len(word), NAME, word), Span(*places[0], NAME, translation))
                candidates.append((chance.expovariate(weight), link))
        links: list[Link] = []
        for _, link in sorted(candidates)[: chance.choice(_PRACTICE_WORDS)]:
            if not any(link.source.overlaps([source]) or link.target.overlaps([target]) for source, target in links):
                links.append(link)
        return pair._replace(links=links)
