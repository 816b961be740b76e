"""From counts to probabilities: modified Kneser-Ney (Chen and Goodman 1998), and add-k for the bigram.

    p(w|c) = (a - D(a)) / Z + gamma(c) p(w|c'),    gamma(c) = (D1 N1 + D2 N2 + D3 N3+) / Z

Here a is the adjusted count of cw, Z is the sum of a over c's continuations, and c' is c less its first
word. The recursion ends in 1/V. The conventions are those of KenLM's lmplz.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from nextword.ngram.counting import Counts
from nextword.ngram.machine import address_of, kernel, prefetch
from nextword.ngram.trie import BACKOFF, CHILD, LOGPROB, WORD, floats, keep_rows, new_level
from nextword.text.tokens import Floats, Ids
from nextword.threads import map_threads

FALLBACK = (0.5, 1.0, 1.5)


def discounts(adjusted: np.ndarray) -> tuple[float, ...]:
    """D1, D2 and D3 from t_k, the number of n-grams with a = k; `FALLBACK` where those cannot give them."""
    t = [0] + [int(np.count_nonzero(adjusted == k)) for k in (1, 2, 3, 4)]
    if not all(t[1:4]):
        return FALLBACK
    y = t[1] / (t[1] + 2 * t[2])
    found = tuple(k - (k + 1) * y * t[k + 1] / t[k] for k in (1, 2, 3))
    return found if all(0 < value <= k for k, value in enumerate(found, 1)) else FALLBACK


def kneser_ney(
    orders: Iterable[Counts], size: int, order: int, prune: Sequence[int], threads: int
) -> tuple[list[np.ndarray], list[tuple[float, ...]]]:
    """The trie's levels and each order's discounts. An n-gram with a raw count of `prune[n - 1]` or less goes."""
    levels, found = [], []
    contexts, kept_contexts, lower = new_level(1, top=False), None, np.array([1 / size], np.float32)
    for counts in orders:  # Not enumerate, which would hold on to each order's counts while the next is made.
        found.append(discounts(counts.adjusted))
        n = len(found)
        rows, chances = (
            new_level(len(counts.words), top=n == order),
            np.empty(len(counts.words) * (n < order), np.float32),
        )
        floor = prune[n - 1] if n > 1 and prune[n - 1] else -1
        contexts[:, CHILD] = counts.children
        cuts = np.searchsorted(counts.children, np.linspace(0, len(counts.words), 4 * threads + 1).astype(np.uint32))
        cuts[-1] = len(contexts) - 1
        given, discount = (counts.words, counts.suffixes, counts.starts, counts.adjusted), np.array([0, *found[-1]])
        spans = list(pairwise(cuts.tolist()))
        map_threads(partial(_interpolate, given, discount, floor, lower, chances, contexts, rows), spans, threads)
        kept = np.diff(counts.starts) > floor if floor > 0 else None
        if n > 1:
            levels.append(keep_rows(contexts, kept_contexts, kept))
        contexts, kept_contexts, lower = rows, kept, chances
        del counts, given
    return [*levels, keep_rows(contexts, kept_contexts, None)], found


@kernel
def _interpolate(
    counts: tuple[Ids, ...],
    discount: Floats,
    floor: int,
    lower: Floats,
    chances: Floats,
    contexts: Ids,
    rows: Ids,
    span: tuple[int, int],
) -> None:
    words, suffixes, starts, adjusted = counts
    context_values, values = contexts.view(np.float32), rows.view(np.float32)
    for context in range(span[0], span[1]):
        begin, end = contexts[context, CHILD], contexts[context + 1, CHILD]
        total, freed = 0.0, 0.0
        for node in range(begin, end):
            prefetch(address_of(lower) + 4 * np.int64(suffixes[min(node + 32, len(suffixes) - 1)]))
            pruned = starts[node + 1] - starts[node] <= floor  # It gives its whole count to gamma.
            total += adjusted[node]
            freed += adjusted[node] if pruned else discount[min(adjusted[node], 3)]
        if total:
            gamma = freed / total
            context_values[context, BACKOFF] = np.log10(np.float32(gamma))
            for node in range(begin, end):
                chance = (adjusted[node] - discount[min(adjusted[node], 3)]) / total + gamma * lower[suffixes[node]]
                if len(chances):  # The next order needs them.
                    chances[node] = chance
                rows[node, WORD] = words[node]
                values[node, LOGPROB] = np.log10(np.float32(min(chance, 1.0)))


def add_k(orders: Iterable[Counts], size: int, k: float) -> list[np.ndarray]:
    """p(w|c) = (count(cw) + k) / (count(c) + kV). Unseen bigrams back off to a uniform unigram level."""
    _, bigrams = orders
    contexts, rows = new_level(size, top=False), new_level(len(bigrams.words), top=True)
    totals = np.diff(bigrams.starts[bigrams.children]) + k * size
    contexts[:-1, WORD], contexts[:, CHILD], rows[:-1, WORD] = np.arange(size), bigrams.children, bigrams.words
    floats(contexts, LOGPROB)[:] = -np.log10(size)
    with np.errstate(divide="ignore", invalid="ignore"):  # With k = 0, a context never seen is uniform.
        floats(contexts, BACKOFF)[:] = np.where(totals > 0, np.log10(k * size / totals), 0)
    floats(rows, LOGPROB)[:] = np.log10((np.diff(bigrams.starts) + k) / np.repeat(totals, np.diff(bigrams.children)))
    return [contexts, rows]
