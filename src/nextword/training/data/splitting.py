"""Which part of a text to hold out."""

import numpy as np

from nextword.text.tokens import Ids

_DRAWN_FROM = 250_000  # Rows. Grouping takes 50 bytes for each.


def held_rows(keys: Ids, sizes: Ids, seed: int, least_keys: int, share: float = 0.04, most: int = 20_000) -> np.ndarray:
    """A mask of random whole groups of rows with equal keys, with `share` of the total size or `most`."""
    if len(keys) > _DRAWN_FROM:  # Keys are hashes, so those with one remainder are a fair draw of whole groups.
        parts = 1 + len(keys) // _DRAWN_FROM
        held = np.concatenate([part % parts == 0 for part in np.array_split(keys, parts)])
        if least_keys < np.count_nonzero(held) < len(keys):
            held[held] = held_rows(keys[held], sizes[held], seed, least_keys, share, most)
            if held.any():
                return held
    distinct, group = np.unique(keys, return_inverse=True)
    if len(distinct) < least_keys:
        return np.zeros(len(keys), bool)
    totals = np.bincount(group, sizes)
    wanted = min(most, share * totals.sum())
    order = np.random.default_rng(seed).permutation(len(distinct))
    order = order[totals[order] <= 2 * wanted]  # One much-repeated line must not stand for the whole text.
    count = min(1 + int(np.searchsorted(np.cumsum(totals[order]), wanted)), round(2 * share * len(distinct)))
    return np.isin(group, order[:count])
