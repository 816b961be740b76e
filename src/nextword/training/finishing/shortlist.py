"""Which target tokens a source token brings with it, from how often the two stand in one pair."""

import numpy as np

from nextword.export.fast_graphs import Shortlist
from nextword.text.tokens import END, Floats, Ids
from nextword.training.data.samples import Samples

_WIDTH = 8  # Tokens that a source token brings in.
_COPY_CHANCE = 0.05
_LINKS = 4_000_000  # Pairings of a source and a target token that are counted, at most.


def build_shortlist(
    train: Samples, sizes: tuple[int, int], shared: bool, common_count: int, per_source_token: int
) -> Shortlist:
    """`sizes` are the two vocabularies'. With `shared` tokens, a source token also brings in itself."""
    train = train.at_most(1_000_000)
    counts = train.target.counts(sizes[1])
    counts[END] = counts.max() + 1
    common = np.argsort(-counts, kind="stable")[:common_count]
    table, chances = _likeliest_targets(train, sizes, common)
    if shared:
        own = np.arange(sizes[0])
        lacking = ~np.isin(own, common) & (table != own[:, None]).all(1)
        table[lacking, -1], chances[lacking, -1] = own[lacking], _COPY_CHANCE
    table[END], chances[END] = 0, 0
    return Shortlist(common, table, chances, per_source_token)


def _likeliest_targets(train: Samples, sizes: tuple[int, int], common: Ids) -> tuple[Ids, Floats]:
    """For each source token, the uncommon target tokens that stand most often in its pairs, and how often."""
    assert train.source
    sources, targets, together = _count_links(train, sizes[1], common)
    order = np.lexsort((-together, sources))
    sources, targets, together = sources[order], targets[order], together[order]
    ranks = np.arange(len(sources)) - np.searchsorted(sources, sources)
    kept = ranks < _WIDTH
    table, chances = np.zeros((sizes[0], _WIDTH), np.int32), np.zeros((sizes[0], _WIDTH), np.float32)
    table[sources[kept], ranks[kept]] = targets[kept]
    chances[sources[kept], ranks[kept]] = (together / (1 + train.source.counts(sizes[0])[sources]))[kept]
    return table, chances


def _count_links(train: Samples, target_size: int, common: Ids) -> tuple[Ids, Ids, Ids]:
    """Each source token and uncommon target token that stand in one pair, and the number of times that they do."""
    assert train.source
    targets, lines = train.target.tokens(), np.repeat(np.arange(len(train)), train.target.lengths)
    rare = ~np.isin(targets, common)
    targets, lines = targets[rare], lines[rare]
    spans = train.source.lengths[lines]
    stop = np.searchsorted(np.cumsum(spans), _LINKS)
    sources = train.source.take(lines[:stop]).tokens().astype(np.int64)
    links, together = np.unique(sources * target_size + np.repeat(targets[:stop], spans[:stop]), return_counts=True)
    return links // target_size, links % target_size, together
