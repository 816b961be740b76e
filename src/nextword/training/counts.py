"""From text to a bigram or Kneser-Ney model."""

import itertools
import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil

from nextword import limits
from nextword.errors import NextwordError, log, plural
from nextword.formats.lines import Text, name_of, read_chunks, split_lines
from nextword.models.ngram import NgramModel
from nextword.ngram.counting import count_orders
from nextword.ngram.lexicon import Lexicon, choose_words, read_words
from nextword.ngram.smoothing import FALLBACK, add_k, kneser_ney
from nextword.ngram.trie import Trie
from nextword.options import Hardware, TrainOptions
from nextword.text.choice import Profile
from nextword.text.tokens import END, Ids, Tokeniser, blank_lines
from nextword.text.words import Words
from nextword.threads import stream_threads
from nextword.training.data.corpus import Corpus
from nextword.training.data.vocabulary import announce, build_vocabulary, given_tokenisers

_TOO_LARGE = (
    "Counting this text needs more memory than is free. Give a lower --order, prune rare n-grams with "
    "--prune 0,1, or use less text: nextword counts in memory."
)


def free_memory() -> int:
    """Bytes that this process can still take, within its container's limit if it has one."""
    free, group = psutil.virtual_memory().available, Path("/sys/fs/cgroup/memory.max")
    if group.exists() and (limit := group.read_text().strip()).isdigit():
        free = min(free, int(limit) - psutil.Process().memory_info().rss)
    return int(free)


def _reserve(size: int) -> None:
    if size > 1 << 20 and size > 0.9 * free_memory():
        raise MemoryError


def train_count_model(text: Text, valid: Text | None, encoding: str, options: TrainOptions, began: float) -> NgramModel:
    try:
        model = _estimate(text, encoding, options)
    except MemoryError:
        raise NextwordError(_TOO_LARGE) from None
    if valid is not None:
        result = model.evaluate(valid)
        log.info(f"Validation perplexity {result.perplexity:,.2f}, with {plural(result.oov, 'unknown token')}.")
    model.settings["training"]["seconds"] = round(time.monotonic() - began, 2)
    return model


def _read(text: Text, encoding: str, options: TrainOptions) -> tuple[Ids, Tokeniser]:
    """The text as ids, after one `END`. Words go straight from bytes to ids, in one pass."""
    given = given_tokenisers(options, 1, encoding)
    chunks = _within_memory(read_chunks(text, limits.line_bytes(options.stream)))
    head: list[bytes] = []
    while sum(map(len, head)) < 100_000 and (chunk := next(chunks, None)):
        head.append(chunk)
    kind = given[0].kind if given else options.tokens or Profile.of(split_lines(b"".join(head))).kind(counted=True)
    chunks = itertools.chain(head, chunks)
    tokeniser: Tokeniser
    if kind != "word":
        with Corpus.of_chunks(chunks, name_of(text), options.stream) as corpus:
            (tokeniser,) = build_vocabulary(corpus, replace(options, tokens=kind), given).tokenisers
            parts = [tokeniser.encode(lines, options.stream, options.cores) for (lines,) in corpus.blocks()]
    elif given and isinstance(words := given[0], Words):
        tokeniser, lexicon = words, Lexicon.of(words)
        parts = list(stream_threads(lambda chunk: lexicon.encode(chunk, words).copy(), chunks, options.cores))
    else:
        parts, seen = read_words(chunks)
        tokeniser = choose_words(parts, seen, options.vocab_size, options.min_count)
    if not any(part.any() for part in parts):
        raise NextwordError(f"There is no text in {name_of(text)}.")
    if not options.stream:
        parts = list(map(_without_blank_lines, parts))
    announce([tokeniser])
    return np.concatenate([np.array([END], np.int32), *parts]), tokeniser


def _within_memory(chunks: Iterable[bytes]) -> Iterator[bytes]:
    for number, chunk in enumerate(chunks):
        if number % 64 == 63:
            _reserve(64 * 8 * len(chunk))
        yield chunk


def _without_blank_lines(ids: Ids) -> Ids:
    blank = blank_lines(ids)
    return np.delete(ids, blank) if len(blank) else ids


def _estimate(source: Text, encoding: str, options: TrainOptions) -> NgramModel:
    text, tokeniser = _read(source, encoding, options)
    tokens = len(text) - 1
    if len(text) >= 2**32 - 1:
        raise NextwordError(f"The text is over the limit of {2**32 - 2:,} tokens for a count model.")
    size, threads, lines = len(tokeniser), options.cores, int(np.count_nonzero(text == END)) - 1
    usual = {"word": 5, "subword": 6, "char": 8 if tokeniser.spaced else 5}[tokeniser.kind]
    order = 2 if options.arch == "bigram" else options.order or usual
    _reserve(4 * len(text))
    orders = count_orders(text, size, order, options.stream, threads, _reserve)
    del text  # The counter frees it before the top order, which is the peak.
    about: dict[str, object]
    if options.arch == "bigram":
        k = (0.0 if options.textbook else 1.0) if options.smoothing is None else options.smoothing
        levels, about = add_k(orders, size, k), {"smoothing": "add-k", "k": k}
    else:
        prune = [0, *[*options.prune, *[options.prune[-1] if options.prune else 0] * order][1:order]]
        if prune != sorted(prune) or len(options.prune) > order:
            raise NextwordError(f"--prune takes up to {order} counts, one for each order, that never fall: 0,0,1.")
        levels, discounts = kneser_ney(orders, size, order, prune, threads)
        about = {"smoothing": "modified Kneser-Ney", "discounts": discounts, "prune": prune}
        if fallen := [str(n) for n, each in enumerate(discounts, 1) if each is FALLBACK]:
            log.info(f"The counts cannot set the discounts of order {', '.join(fallen)}, so those are 0.5, 1 and 1.5.")
    trie = Trie.build(levels, threads)
    log.info(
        f"Counted {plural(tokens, 'token')} in {plural(lines, 'line')}. "
        f"N-grams by order: {'; '.join(f'{count:,}' for count in trie.counts)}."
    )
    return NgramModel.of(
        trie,
        tokeniser,
        Hardware(options.threads, options.device),
        about,
        arch=options.arch,
        stream=options.stream,
        longest_line=max(100, math.ceil(8 * tokens / lines)),
        training={"steps": 0, "tokens": tokens, "workers": 1},
    )
