"""What an output may not hold: control symbols, banned words, repeats, or too few or too many tokens."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nextword.search.phrases import Phrases
from nextword.text.tokens import END, Floats, Ids, Tokeniser


class Quotas:
    """Tokens that an output may hold only as often as its source does."""

    def __init__(self, tokens: Sequence[int], counts: Ids, size: int) -> None:
        """`counts` is [sources, tokens], and `size` is V."""
        self.tokens, self.counts = np.array(tokens), counts
        self._is_counted = np.zeros(size, bool)
        self._is_counted[self.tokens] = True

    def restrict(self, logprobs: Floats, ids: Ids | None, written: Ids, lines: Ids) -> None:
        """Rules out the tokens that a row has used up. `ids` are the columns' tokens, unless there is one for each."""
        if ids is None:
            ids = np.broadcast_to(np.arange(logprobs.shape[1]), logprobs.shape)
            rows, columns = np.repeat(np.arange(len(ids)), len(self.tokens)), np.tile(self.tokens, len(ids))
        else:
            rows, columns = self._is_counted.take(ids).nonzero()
        if len(rows):
            tokens = ids[rows, columns][:, None]
            allowed = self.counts[lines[rows * len(lines) // len(ids)], (tokens == self.tokens).argmax(1)]
            used_up = (written[rows] == tokens).sum(1) >= allowed
            logprobs[rows[used_up], columns[used_up]] = -np.inf


class BeamExtras(NamedTuple):
    """Rules that only a beam heeds."""

    quotas: Quotas | None = None
    min_lengths: Ids | None = None  # For each source.
    best_few_suffice: bool = False  # With `no_repeat`: whether to give up a branch whose best few tokens all repeat.


class Rules:
    """`max_lengths` has an entry for each source, and so have `required` and `usual_lengths` if they are given.

    `usual_lengths` are the limits that apply by default. A beam holds no hope of a branch's growing longer.
    """

    def __init__(
        self,
        tokeniser: Tokeniser,
        max_lengths: Sequence[int],
        min_length: int = 0,
        no_repeat: int | None = None,
        banned: Phrases | None = None,
        required: Sequence[Phrases] | None = None,
        usual_lengths: Sequence[int] | None = None,
        extras: BeamExtras | None = None,
    ) -> None:
        self.extras = extras or BeamExtras()
        self.tokeniser, self.max_lengths, self.min_length = tokeniser, np.array(max_lengths), min_length
        self.usual_lengths = self.max_lengths if usual_lengths is None else np.minimum(usual_lengths, max_lengths)
        self.no_repeat, self.banned, self.required = no_repeat, banned, required
        self.never = [*tokeniser.unwritable, *(banned.whole_tokens if banned else ())]

    @property
    def need_every_token(self) -> bool:
        """Whether a step's best few tokens might all be ruled out."""
        return bool((self.no_repeat and not self.extras.best_few_suffice) or self.banned or self.required)

    @cached_property
    def penalty(self) -> Floats:
        """[V]: minus infinity at the tokens that are never written, else 0."""
        penalty = np.zeros(len(self.tokeniser), np.float32)
        penalty[self.never] = -np.inf
        return penalty

    def restrict(self, logprobs: Floats, written: Ids, prompt: Ids, lines: Ids) -> None:
        """Rules tokens out of [G * K, V], given what each row has written since the prompt, and its G sources."""
        logprobs[:, self.never] = -np.inf
        length = written.shape[1]
        if length < self.min_length:
            logprobs[:, END] = -np.inf
        if self.no_repeat:
            logprobs[self._repeating(self.no_repeat, written, prompt)] = -np.inf
        if self.banned:
            given = prompt[1:][-self.banned.reach :].tolist()
            is_last = np.repeat(self.max_lengths[lines] == length + 1, len(written) // len(lines))
            for row, tokens, last in zip(logprobs, written.tolist(), is_last.tolist()):
                row[self.banned.completing(tokens, given, last)] = -np.inf

    def restrict_best(self, logprobs: Floats, ids: Ids, written: Ids, prompt: Ids) -> None:
        """Rules repeats out of each row's best few tokens."""
        if self.no_repeat:
            rows, tokens = self._repeating(self.no_repeat, written, prompt)
            matches, columns = np.nonzero(ids[rows] == tokens[:, None])
            logprobs[rows[matches], columns] = -np.inf

    def _repeating(self, count: int, written: Ids, prompt: Ids) -> tuple[Ids, Ids]:
        """The rows, and in them the next tokens, that would make `count` tokens stand in the text for a second time."""
        text = np.concatenate([np.tile(prompt[1:], (len(written), 1)), written], 1)
        if text.shape[1] < count:
            return np.zeros(0, int), np.zeros(0, int)
        windows = sliding_window_view(text, count, 1)
        rows, places = np.nonzero((windows[:, :, :-1] == windows[:, -1:, 1:]).all(2))
        return rows, windows[rows, places, -1]
