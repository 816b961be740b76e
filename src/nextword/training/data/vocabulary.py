"""Choosing and training a run's tokenisers, from the options and the text."""

from dataclasses import dataclass

from nextword import limits
from nextword.errors import NextwordError, log
from nextword.formats.lines import TextFile
from nextword.formats.word_lists import read_word_list
from nextword.models.loading import load
from nextword.options import COUNT_ARCHS, TrainOptions
from nextword.text.characters import Characters
from nextword.text.choice import TOKENISERS, Profile
from nextword.text.tokens import RESERVED, Tokeniser
from nextword.text.words import Words
from nextword.training.data.corpus import Corpus

_SUBWORD_SAMPLE_BYTES = 12_000_000
_PROFILE_BYTES = 100_000
_NEURAL_WORDS = 50_000


@dataclass(frozen=True)
class Vocabulary:
    """For each side, source first: its tokeniser, and what its text is like."""

    tokenisers: list[Tokeniser]
    profiles: list[Profile]


def given_tokenisers(options: TrainOptions, sides: int, encoding: str) -> list[Tokeniser] | None:
    """The tokenisers that `--vocab` or `--tokens-from` fix, if either is given."""
    if options.vocab:
        return [Words.of(read_word_list(TextFile(options.vocab, encoding)))] * sides
    if not options.tokens_from:
        return None
    other = load(options.tokens_from)
    if options.tokens not in (None, other.tokeniser.kind):
        raise NextwordError(f"{options.tokens_from} has {other.tokeniser.kind} tokens, not {options.tokens}.")
    return [other.tokenisers[0], other.tokeniser][-sides:]


def extended(tokenisers: list[Tokeniser], corpus: Corpus, options: TrainOptions) -> list[Tokeniser]:
    """The tokenisers with the corpus's new words or characters after their own. Subwords can spell any word."""
    shared = len(tokenisers) == 2 and tokenisers[0] == tokenisers[1]

    def extend(old: Tokeniser, sides: list[int]) -> Tokeniser:
        if not isinstance(old, Words | Characters):
            return old
        found = old.train(corpus.lines(sides), None, options.min_count).symbols
        size = max(len(old), options.vocab_size or len(old) + _NEURAL_WORDS) - RESERVED
        new = old.of(list(dict.fromkeys([*old.symbols, *found]))[:size])
        new.spaced = old.spaced
        return new

    return (
        [extend(tokenisers[0], [0, 1])] * 2 if shared else [extend(old, [side]) for side, old in enumerate(tokenisers)]
    )


def subword_count(size: int, minutes: float | None) -> int:
    """Each piece should be seen often: about 8,000 for 4 MB of text, growing with the square root."""
    ceiling = 8_000 if minutes is None or minutes < 20 else 16_000
    return min(ceiling, max(400, 100 * round(size**0.5 / 25)))


def build_vocabulary(corpus: Corpus, options: TrainOptions, given: list[Tokeniser] | None) -> Vocabulary:
    sides, counted = range(corpus.sides), options.arch in COUNT_ARCHS
    profiles = [
        Profile.of([line for block in corpus.lines([side], _PROFILE_BYTES) for line in block]) for side in sides
    ]
    if given:
        return Vocabulary(given, profiles)
    asked = [options.source_tokens, options.target_tokens][-corpus.sides :]
    kinds = [kind or options.tokens or profile.kind(counted) for kind, profile in zip(asked, profiles)]

    def train(kind: str, sides: list[int]) -> Tokeniser:
        size, sample = options.vocab_size, float("inf")
        if kind == "subword":
            size, sample = size or subword_count(corpus.size, options.minutes), _SUBWORD_SAMPLE_BYTES
        elif not counted:
            size = min(size or _NEURAL_WORDS, limits.NEURAL_VOCABULARY)
        if options.minutes and not counted:  # Counting takes a twentieth of the budget, at most.
            sample = min(sample, max(8e6, options.minutes * 60e6))
        tokeniser = TOKENISERS[kind].train(corpus.lines(sides, sample), size, options.min_count)
        tokeniser.spaced = kind == "word" or profiles[sides[-1]].spaced
        return tokeniser

    # Subwords are learned jointly, so that names and cognates are the same tokens on both sides.
    if kinds == ["subword", "subword"] and profiles[0].spaced == profiles[1].spaced:
        tokenisers = [train("subword", [0, 1])] * 2
    else:
        tokenisers = [train(kind, [side]) for side, kind in enumerate(kinds)]
    return Vocabulary(tokenisers, profiles)


def announce(tokenisers: list[Tokeniser]) -> None:
    sizes = [f"{len(each):,} {each.kind} tokens" for each in tokenisers]
    if len(sizes) == 2:
        shared = tokenisers[0] is tokenisers[1]
        sizes = [sizes[0] + " for both sides" if shared else f"{sizes[0]} for the source, {sizes[1]} for the target"]
    log.info(f"Vocabulary: {sizes[0]}.")
