"""The sampled softmax: which columns of the output head a step trains."""

import numpy as np

from nextword.text.tokens import Floats, Ids


class ColumnSampler:
    """Picks the output columns for a step: the batch's targets, and other words by frequency^0.5.

    The others are drawn by priority sampling (Duffield et al. 2007), which gives a fixed number of columns.
    With minus the log of its chance of inclusion added to each logit, a softmax over the columns is best
    served by the same weights as the full one (Bengio and Senecal 2008).
    """

    def __init__(self, counts: Ids, columns: int, tokens: float) -> None:
        self.weights = np.sqrt(counts + 0.1, dtype=np.float32)
        self.absent = np.exp(-tokens * counts / counts.sum()).astype(np.float32)  # From a batch's targets.
        self.columns = columns

    def draw(self, targets: Ids, random: np.random.Generator) -> tuple[Ids, Floats, Ids]:
        """The columns, their corrections, and the targets' places among them."""
        priority = self.weights / (1 - random.random(len(self.weights), np.float32))
        priority[targets] = np.inf
        count = max(self.columns, 256 * (int(np.isinf(priority).sum()) // 256 + 2))
        if count >= len(priority):
            return np.arange(len(priority)), np.zeros_like(priority), targets
        ranked = np.argpartition(priority, -count - 1)[-count - 1 :]
        columns = np.sort(ranked[1:])
        undrawn = np.maximum(0, 1 - self.weights[columns] / priority[ranked[0]])
        return columns, -np.log(1 - undrawn * self.absent[columns]), np.searchsorted(columns, targets)
