"""Which target tokens a source token brings with it, from how often the two stand in one pair."""

from collections.abc import Sequence

import numpy as np

from nextword.runtime.fast_graphs import Shortlist
from nextword.text.tokens import END, Ids
from nextword.training.samples import Samples

_LINKS = 4_000_000  # Pairings of a source and a target token that are counted, at most.


def build_shortlist(train: Samples, sizes: tuple[int, int], shared: bool, common_count: int, width: int) -> Shortlist:
    """`sizes` are the two vocabularies'. With `shared` tokens, a source token also brings in itself."""
    train = train.at_most(1_000_000)
    assert train.source
    counts = train.target.counts(sizes[1])
    counts[END] = counts.max() + 1
    common = np.argsort(-counts, kind="stable")[:common_count]
    targets, lines = train.target.tokens(), np.repeat(np.arange(len(train)), train.target.lengths)
    rare = ~np.isin(targets, common)
    targets, lines = targets[rare], lines[rare]
    spans = train.source.lengths[lines]
    stop = np.searchsorted(np.cumsum(spans), _LINKS)
    sources = train.source.take(lines[:stop]).tokens()
    links, together = np.unique(
        sources.astype(np.int64) * sizes[1] + np.repeat(targets[:stop], spans[:stop]), return_counts=True
    )
    sources, targets = np.divmod(links, sizes[1])
    order = np.lexsort((-together, sources))
    sources, targets = sources[order], targets[order]
    ranks = np.arange(len(sources)) - np.searchsorted(sources, sources)
    table = np.zeros((sizes[0], width), np.int64)
    table[sources[ranks < width], ranks[ranks < width]] = targets[ranks < width]
    if shared:
        own = np.arange(sizes[0])
        lacking = ~np.isin(own, common) & (table != own[:, None]).all(1)
        table[lacking, -1] = own[lacking]
    table[END] = 0
    return Shortlist(common, table)


def coverage(shortlist: Shortlist, sources: Sequence[Ids], outputs: Sequence[list[int]]) -> float:
    """The share of the outputs' tokens that their lines' shortlists hold."""
    assert shortlist.table is not None
    common = set(shortlist.common.tolist())
    missed = sum(
        len(set(output) - common - set(shortlist.table[source].ravel().tolist()))
        for source, output in zip(sources, outputs)
    )
    return 1 - missed / sum(map(len, outputs))
