"""From text to a bigram or Kneser-Ney model."""

import time
from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np

from nextword.errors import NextwordError, log, plural, without_notices
from nextword.formats.checks import training_chunks
from nextword.formats.chunks import split_lines
from nextword.formats.lines import Text, name_of
from nextword.models.ngram import KENLM_ORDER, NgramModel
from nextword.ngram.counting import Counts, count_orders
from nextword.ngram.lexicon import Lexicon, choose_words, read_words
from nextword.ngram.smoothing import FALLBACK, add_k, kneser_ney
from nextword.ngram.trie import Trie
from nextword.options import TrainOptions
from nextword.options.hardware import free_memory
from nextword.storage.manifest import Ngrams, Training
from nextword.text.choice import TOKENISERS, Profile, sample_lines
from nextword.text.tokens import END, START, Ids, Tokeniser, blank_lines
from nextword.text.words import Words
from nextword.threads import stream_threads
from nextword.training.data.corpus import Corpus
from nextword.training.data.lengths import line_length_limit
from nextword.training.data.vocabulary import announce, given_tokenisers, new_tokenisers

_TOO_LARGE = (
    "Counting this text needs more memory than is free. Give a lower --order, prune rare n-grams with "
    "--prune 0,1, or use less text: nextword counts in memory."
)


def train_count_model(
    text: Text, valid: Corpus | None, encoding: str, options: TrainOptions, began: float, for_arpa: bool
) -> NgramModel:
    """With `for_arpa`, the defaults are those that other readers of ARPA files can take."""
    if list(options.prune[1:]) != sorted(options.prune[1:]):
        raise NextwordError("--prune takes a count for each order, and they never fall: 0,0,1.")
    try:
        model = _estimate(text, encoding, options, began, for_arpa)
    except MemoryError:
        raise NextwordError(_TOO_LARGE) from None
    if valid:
        with without_notices():
            result = model.evaluate(line for (block,) in valid.blocks() for line in block)
        log.info(f"Validation perplexity {result.perplexity:,.2f}, with {plural(result.oov, 'unknown token')}.")
    return model


def _reserve(size: int) -> None:
    if size > 1 << 20 and size > 0.9 * free_memory():
        raise MemoryError


def _within_memory(chunks: Iterable[bytes]) -> Iterator[bytes]:
    for number, chunk in enumerate(chunks):
        if number % 64 == 63:
            _reserve(64 * 8 * len(chunk))
        yield chunk


def _read(text: Text, encoding: str, options: TrainOptions, for_arpa: bool) -> tuple[Ids, Tokeniser]:
    """The text as ids, after one `START`. It is held in memory until its kind is known, as its n-grams will be."""
    given = next(iter(given_tokenisers(options, 1, encoding)), None)
    held = deque(_within_memory(training_chunks(text, options.stream)))
    profile = Profile.of(sample_lines(list(held), split_lines))
    chunks = (held.popleft() for _ in range(len(held)))
    kind = given.kind if given else options.tokens or profile.kind(counted=True)
    tokeniser: Tokeniser
    if isinstance(given, Words):
        tokeniser, lexicon = given, Lexicon.of(given)
        parts = list(stream_threads(lambda chunk: lexicon.encode(chunk, given).copy(), chunks, options.cores))
    elif TOKENISERS[kind].whole_words:  # These go straight from bytes to ids, in one pass.
        parts, seen = read_words(chunks)
        tokeniser = choose_words(parts, seen, options.vocab_size, options.min_count, profile.conventions(kind))
    else:
        with Corpus.of_chunks(chunks, name_of(text), options.stream) as corpus:
            tokeniser = given or new_tokenisers(corpus, [profile], options, composed=for_arpa)[0]
            parts = [tokeniser.encode(lines, options.stream, options.cores) for (lines,) in corpus.blocks()]
    if not any(part.any() for part in parts):
        raise NextwordError(f"There is no text in {name_of(text)}.")
    if not options.stream:
        parts = list(map(_without_blank_lines, parts))
    announce([tokeniser])
    return np.concatenate([np.array([START], np.int32), *parts]), tokeniser


def _without_blank_lines(ids: Ids) -> Ids:
    blank = blank_lines(ids)
    return np.delete(ids, blank) if len(blank) else ids


def _estimate(source: Text, encoding: str, options: TrainOptions, began: float, for_arpa: bool) -> NgramModel:
    text, tokeniser = _read(source, encoding, options, for_arpa)
    tokens, lines, longest_line = len(text) - 1, int(np.count_nonzero(text == END)) - 1, line_length_limit(text[1:])
    if len(text) >= 2**32 - 1:
        raise NextwordError(f"The text is over the limit of {2**32 - 2:,} tokens for a count model.")
    usual_order = min(tokeniser.ngram_order, KENLM_ORDER) if for_arpa else tokeniser.ngram_order
    order = 2 if options.arch == "bigram" else options.order or usual_order
    _reserve(4 * len(text))
    orders = count_orders(text, len(tokeniser), order, options.stream, options.cores, _reserve)
    del text  # The counter frees it before the top order, which is the peak.
    smooth = _add_k if options.arch == "bigram" else _kneser_ney
    levels, about = smooth(orders, len(tokeniser), order, options)
    trie = Trie.build(levels, options.cores)
    log.info(
        f"Counted {plural(tokens, 'token')} in {plural(lines, 'line')}. "
        f"N-grams by order: {'; '.join(f'{count:,}' for count in trie.counts)}."
    )
    training = Training(tokens=tokens, seconds=round(time.monotonic() - began, 2))
    return NgramModel.of(trie, tokeniser, options.hardware, about, options.arch, options.stream, longest_line, training)


def _add_k(orders: Iterator[Counts], size: int, order: int, options: TrainOptions) -> tuple[list[np.ndarray], Ngrams]:
    k = options.smoothing
    if k is None:
        k = 0.0 if options.textbook else 1.0
    return add_k(orders, size, k), Ngrams(smoothing="add-k", k=k)


def _kneser_ney(
    orders: Iterator[Counts], size: int, order: int, options: TrainOptions
) -> tuple[list[np.ndarray], Ngrams]:
    if len(options.prune) > order:
        raise NextwordError(f"--prune takes up to {order} counts, one for each order.")
    prune = [*options.prune] or [0]
    prune += prune[-1:] * (order - len(prune))
    prune[0] = 0  # Every 1-gram is kept.
    levels, discounts = kneser_ney(orders, size, order, prune, options.cores)
    if fallen := [str(n) for n, each in enumerate(discounts, 1) if each is FALLBACK]:
        log.info(f"The counts cannot set the discounts of order {', '.join(fallen)}, so those are 0.5, 1 and 1.5.")
    return levels, Ngrams(smoothing="modified Kneser-Ney", discounts=list(map(list, discounts)), prune=prune)
