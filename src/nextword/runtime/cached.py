"""A language model of running text with its cache, whose equation is in nets/cache.py."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nextword.runtime.predictor import NetPredictor, NetState
from nextword.runtime.sessions import Sessions
from nextword.search.protocol import NOTHING, Predictor, Step, narrow
from nextword.text.tokens import Floats, Ids


class Recent(NamedTuple):
    keys: Floats  # [B, N, H]
    words: Ids  # [B, N]


class CachedPredictor(Predictor):
    def __init__(self, net: NetPredictor, sessions: Sessions) -> None:
        self.net, self.sessions, self.size = net, sessions, net.size

    @cached_property
    def _nothing(self) -> Recent:
        width = self.sessions.get("cache").get_inputs()[0].shape[-1]
        return Recent(np.zeros((1, 0, width), np.float32), np.zeros((1, 0), np.int64))

    def _recall(self, recent: Recent, hidden: Floats, tokens: Ids) -> tuple[Floats, Ids, Recent]:
        feed = {"hidden": hidden, "tokens": tokens, "keys": recent.keys, "words": recent.words}
        weights, followers, *after = self.sessions.get("cache").run(None, feed)
        return weights, followers, Recent(*after)

    def start(self, sources: Sequence[Ids], history: Ids) -> tuple[NetState, Recent]:
        state, recent = self.net.start([NOTHING], NOTHING), self._nothing
        for tokens, hidden, after in self.net.read(state, history[None]):
            state, recent = after, self._recall(recent, self.net.on_host(hidden), tokens)[2]
        return self.select((state, recent), np.zeros((len(sources), 1), int))

    def step(self, state: tuple[NetState, Recent], tokens: Ids, best: int | None = None) -> Step:
        logprobs, hidden, after = self.net.whole_step(state[0], tokens)
        weights, followers, recent = self._recall(state[1], hidden[:, None], tokens[:, None])
        logprobs += np.log1p(-weights.sum(2))
        places = (followers + self.size * np.arange(len(tokens))[:, None]).ravel()
        chances = np.exp(logprobs.take(places))
        logprobs.put(places, 0)  # As room to add up the weights of each token that stands more than once.
        np.add.at(logprobs.reshape(-1), places, weights.ravel())
        logprobs.put(places, np.log(logprobs.take(places) + chances + np.float32(1e-37)))
        return narrow(logprobs, (after, recent), best)

    def select(self, state: tuple[NetState, Recent], rows: Ids) -> tuple[NetState, Recent]:
        return self.net.select(state[0], rows), Recent(*(part.take(rows.ravel(), 0) for part in state[1]))

    def score_stream(self, ids: Ids, carried: Any = None) -> tuple[Floats, Any]:
        inner, recent = carried or (None, self._nothing)
        rights, totals = [], []

        def watch(hidden: Floats, tokens: Ids, targets: Ids) -> None:
            nonlocal recent
            (weights,), followers, recent = self._recall(recent, hidden, tokens)
            rights.append(np.einsum("tm,tm->t", weights, followers == targets[:, None]))
            totals.append(weights.sum(1))

        logprobs, inner = self.net.score_stream(ids, inner, watch)
        with np.errstate(divide="ignore"):
            mixed = np.logaddexp(logprobs + np.log1p(-np.concatenate(totals)), np.log(np.concatenate(rights)))
        return mixed, (inner, recent)
