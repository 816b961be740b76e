"""Choosing and training a run's tokenisers, from the options and the text."""

from nextword import limits
from nextword.errors import NextwordError, log
from nextword.formats.files import TextFile
from nextword.formats.word_lists import read_vocabulary
from nextword.models.loading import load
from nextword.options import TokenKind, TrainOptions
from nextword.text.choice import TOKENISERS, Profile
from nextword.text.conventions import Conventions
from nextword.text.tokens import Tokeniser
from nextword.text.words import Words
from nextword.training.data.corpus import Corpus

_SUBWORD_SAMPLE_BYTES = 12_000_000
_NEURAL_WORDS = 50_000


def given_tokenisers(options: TrainOptions, sides: int, encoding: str) -> list[Tokeniser]:
    """The tokenisers that `--vocab` or `--tokens-from` fix, if either is given."""
    if options.vocab:
        words, unknown = read_vocabulary(TextFile(options.vocab, encoding))
        return [Words.of(words, Conventions(unicode_spaces=True, unknown=unknown))] * sides
    if not options.tokens_from:
        return []
    other = load(options.tokens_from)
    if options.tokens not in (None, other.tokeniser.kind):
        raise NextwordError(f"{options.tokens_from} has {other.tokeniser.kind} tokens, not {options.tokens}.")
    return [other.tokenisers[0], other.tokeniser][-sides:]


def extended_tokenisers(tokenisers: list[Tokeniser], corpus: Corpus, options: TrainOptions) -> list[Tokeniser]:
    """A parent's tokenisers, with the corpus's new words or characters after their own."""

    def extend(old: Tokeniser, sides: list[int]) -> Tokeniser:
        size = max(len(old), options.vocab_size or len(old) + _NEURAL_WORDS)
        return old.extended(corpus.lines(sides), size, options.min_count)

    if len(tokenisers) == 2 and tokenisers[0] == tokenisers[1]:
        return [extend(tokenisers[0], [0, 1])] * 2
    return [extend(old, [side]) for side, old in enumerate(tokenisers)]


def subword_count(size: int, minutes: float | None) -> int:
    """Each piece should be seen often: about 8,000 for 4 MB of text, growing with the square root."""
    ceiling = 8_000 if minutes is None or minutes < 20 else 16_000
    return min(ceiling, max(400, 100 * round(size**0.5 / 25)))


def new_tokenisers(
    corpus: Corpus, profiles: list[Profile], options: TrainOptions, composed: bool = False
) -> list[Tokeniser]:
    """One for each side. `composed` asks for characters of NFC."""
    asked = [options.source_tokens, options.target_tokens][-corpus.sides :]
    kinds = [kind or options.tokens or profile.kind(options.counted) for kind, profile in zip(asked, profiles)]

    def train(kind: TokenKind, sides: list[int]) -> Tokeniser:
        size, sample = options.vocab_size, float("inf")
        if kind == "subword":
            size, sample = size or subword_count(corpus.size, options.minutes), _SUBWORD_SAMPLE_BYTES
        elif not options.counted:
            size = min(size or _NEURAL_WORDS, limits.NEURAL_VOCABULARY)
        if options.minutes and not options.counted:  # Counting takes a twentieth of the budget, at most.
            sample = min(sample, max(8e6, options.minutes * 60e6))
        conventions = profiles[sides[-1]].conventions(kind, corpus.sides == 2, composed)
        return TOKENISERS[kind].train(corpus.lines(sides, sample), size, options.min_count, conventions)

    # Subwords are learned jointly, so that names and cognates are the same tokens on both sides.
    if kinds == ["subword", "subword"] and profiles[0].spaced == profiles[1].spaced:
        return [train("subword", [0, 1])] * 2
    return [train(kind, [side]) for side, kind in enumerate(kinds)]


def announce(tokenisers: list[Tokeniser]) -> None:
    first, *others = (f"{len(each):,} {each.kind} tokens" for each in tokenisers)
    if not others:
        log.info(f"Vocabulary: {first}.")
    elif tokenisers[0] is tokenisers[1]:
        log.info(f"Vocabulary: {first} for both sides.")
    else:
        log.info(f"Vocabulary: {first} for the source, {others[0]} for the target.")
