"""Which part of a text to hold out. Equal lines stay together, and so do neighbours in running text."""

import numpy as np

from nextword.text.tokens import Ids

_DRAWN_FROM = 250_000  # Rows. Grouping takes 50 bytes for each.


def line_keys(ids: Ids, starts: Ids) -> Ids:
    """A 64-bit hash of each line."""
    places = np.arange(len(ids)) - np.repeat(starts[:-1], np.diff(starts))
    mixed = (ids + (places << 32)).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9)
    return np.add.reduceat(mixed ^ mixed >> np.uint64(32), starts[:-1])


def neighbour_keys(count: int, longest_run: int) -> Ids:
    """One key for each run of consecutive rows. There are about 100 runs, or more if they would be too long."""
    return np.arange(count) // max(1, min(longest_run, count // 100))


def held_rows(
    keys: Ids, sizes: Ids, seed: int, least_keys: int, fraction: float = 0.04, max_size: int = 20_000
) -> np.ndarray:
    """A mask of random whole groups of rows with equal keys, with `fraction` of the total size or `max_size`."""
    if len(keys) > _DRAWN_FROM:  # Keys are hashes, so those with one remainder are a fair draw of whole groups.
        parts = 1 + len(keys) // _DRAWN_FROM
        held = np.concatenate([part % parts == 0 for part in np.array_split(keys, parts)])
        if least_keys < np.count_nonzero(held) < len(keys):
            held[held] = held_rows(keys[held], sizes[held], seed, least_keys, fraction, max_size)
            if held.any():
                return held
    distinct, group = np.unique(keys, return_inverse=True)
    if len(distinct) < least_keys:
        return np.zeros(len(keys), bool)
    totals = np.bincount(group, sizes)
    wanted = min(max_size, fraction * totals.sum())
    order = np.random.default_rng(seed).permutation(len(distinct))
    order = order[totals[order] <= 2 * wanted]  # One much-repeated line must not stand for the whole text.
    count = min(1 + int(np.searchsorted(np.cumsum(totals[order]), wanted)), round(2 * fraction * len(distinct)))
    return np.isin(group, order[:count])
