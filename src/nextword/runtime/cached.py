"""A language model of running text with its cache, whose equation is in nets/cache.py."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nextword.errors import NextwordError
from nextword.runtime.joining import join_tensors
from nextword.runtime.predictor import NetPredictor, NetState
from nextword.runtime.sessions import Sessions
from nextword.search.protocol import NOTHING, Predictor, Step, narrow
from nextword.storage.state import StateTensor
from nextword.text.tokens import Floats, Ids


class Recent(NamedTuple):
    keys: Floats  # [B, N, H]
    words: Ids  # [B, N]


class CachedPredictor(Predictor):
    def __init__(self, net: NetPredictor, sessions: Sessions, declared: tuple[StateTensor, ...]) -> None:
        if len(declared) != len(Recent._fields):
            raise NextwordError("The model is damaged: it does not declare its cache's state.")
        self.net, self.sessions, self.declared, self.size = net, sessions, declared, net.size
        self._nothing = Recent(*(np.zeros(each.shape(1, each.initial_length), each.dtype) for each in declared))

    def without_cache(self) -> Predictor:
        return self.net

    def _recall(self, recent: Recent, hidden: Floats, tokens: Ids) -> tuple[Floats, Ids, Recent]:
        feed = {"hidden": hidden, "tokens": tokens, "keys": recent.keys, "words": recent.words}
        weights, followers, *after = self.sessions.get("cache").run(None, feed)
        return weights, followers, Recent(*after)

    def start(self, sources: Sequence[Ids], history: Ids) -> tuple[NetState, Recent]:
        state, recent = self.net.start([NOTHING], NOTHING), self._nothing
        for tokens, hidden, after in self.net.read(state, history[None]):
            state, recent = after, self._recall(recent, self.net.on_host(hidden), tokens)[2]
        return self.select((state, recent), np.zeros((len(sources), 1), int))

    def step(
        self, state: tuple[NetState, Recent], tokens: Ids, best: int | None = None, candidates: Ids | None = None
    ) -> Step:
        logprobs, hidden, after = self.net.whole_step(state[0], tokens)
        weights, followers, recent = self._recall(state[1], hidden[:, None], tokens[:, None])
        _mix_in(logprobs, weights[:, 0], followers)
        return narrow(logprobs, (after, recent), best, candidates)

    def select(self, state: tuple[NetState, Recent], rows: Ids) -> tuple[NetState, Recent]:
        return self.net.select(state[0], rows), Recent(*(part.take(rows.ravel(), 0) for part in state[1]))

    def join(self, states: Sequence[tuple[NetState, Recent]]) -> tuple[NetState, Recent]:
        net_states, recents = zip(*states)
        return self.net.join(net_states), Recent(*join_tensors(recents, self.declared, np.full, pad_start=True))

    def score_stream(self, ids: Ids, carried: Any = None) -> tuple[Floats, Any]:
        inner, recent = carried or (None, self._nothing)
        of_targets, totals = [], []

        def watch(hidden: Floats, tokens: Ids, targets: Ids) -> None:
            nonlocal recent
            (weights,), followers, recent = self._recall(recent, hidden, tokens)
            of_targets.append(np.einsum("tm,tm->t", weights, followers == targets[:, None]))
            totals.append(weights.sum(1))

        logprobs, inner = self.net.score_stream(ids, inner, watch)
        with np.errstate(divide="ignore"):
            mixed = np.logaddexp(logprobs + np.log1p(-np.concatenate(totals)), np.log(np.concatenate(of_targets)))
        return mixed, (inner, recent)


def _mix_in(logprobs: Floats, weights: Floats, followers: Ids) -> None:
    """Scales the softmax's [B, V] to leave room for `weights` [B, M], and adds those to their followers, in place."""
    rows, size = logprobs.shape
    logprobs += np.log1p(-weights.sum(1, keepdims=True))
    places = (np.maximum(followers, 0) + size * np.arange(rows)[:, None]).ravel()  # Padding is -1, with no weight.
    from_softmax = np.exp(logprobs.take(places))
    logprobs.put(places, 0)  # As room to add up the weights of each token that stands more than once.
    np.add.at(logprobs.reshape(-1), places, weights.ravel())
    logprobs.put(places, np.log(logprobs.take(places) + from_softmax + np.float32(1e-37)))
