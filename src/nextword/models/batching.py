"""Which sources go through a translator together."""

import bisect
import itertools

from nextword.search.protocol import source_width
from nextword.text.tokens import Ids
from nextword.threads import even_ranges

_SOURCE_TOKENS = 4096  # The most in a batch.
_FEW_LINES = 12  # So few do not repay a second thread.


def source_batches(sources: list[Ids], max_lines: int, threads: int) -> list[list[int]]:
    """The numbers of the lines that are not blank, in batches of similar length."""
    order = sorted((row for row, each in enumerate(sources) if len(each) > 1), key=lambda row: len(sources[row]))
    lengths = [len(sources[row]) for row in order]
    if 0 < len(order) <= max_lines and len(order) * lengths[-1] <= _SOURCE_TOKENS:
        return _one_for_each_thread(order, lengths, threads)
    max_lines, batches = min(max_lines, -(-len(sources) // threads)), []
    for width, group in itertools.groupby(order, lambda row: source_width(len(sources[row]))):
        rows = list(group)
        parts = -(-len(rows) // max(1, min(max_lines, _SOURCE_TOKENS // width)))
        batches += [rows[start:stop] for start, stop in even_ranges(len(rows), parts)]
    # Short steps fight over the interpreter's lock, so the small batches run beside the largest, not each other.
    batches.sort(key=lambda rows: len(rows) * len(sources[rows[-1]]), reverse=True)
    return batches[:1] + sorted(batches[1:], key=lambda rows: len(rows) > max_lines // 4)


def _one_for_each_thread(order: list[int], lengths: list[int], threads: int) -> list[list[int]]:
    """Too few lines to fill a batch of each width are cut into batches of equal work."""
    work = list(itertools.accumulate(length**1.5 for length in lengths))  # A long line also takes more steps.
    parts = min(threads, -(-len(order) // _FEW_LINES))
    cuts = [0, *(bisect.bisect(work, work[-1] * part / parts) for part in range(1, parts)), len(order)]
    return [order[start:stop] for start, stop in itertools.pairwise(cuts) if start < stop]
