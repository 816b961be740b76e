"""Fits a cache's three numbers to validation text, for a net that is trained already."""

import itertools
import math

import numpy as np
import torch

from nextword.errors import log, plural
from nextword.nets import Net
from nextword.nets.base import Tensors, zero_state
from nextword.nets.cache import Cache, CacheHead
from nextword.storage.manifest import Plan
from nextword.text.tokens import Floats
from nextword.training.data.samples import Samples
from nextword.training.hardware import autocast, compute_dtype
from nextword.training.validation import begin, validation_batches

_TOKENS, _LEAST_GAIN = 12_000, 0.01  # Of validation text; of its loss.
_SHARPNESSES, _DOUBTS, _SHARES = (6.0, 9.0, 13.0, 19.0), (0.1, 0.3, 1.0, 3.0), (0.05, 0.1, 0.15, 0.2, 0.3, 0.5)


def choose_cache(net: Net, valid: Samples, plan: Plan) -> Cache | None:
    """The best cache, if it pays. It is fitted on the text's start, which runs on unbroken."""
    rows = 1 + np.searchsorted(np.cumsum(valid.target.lengths), min(_TOKENS, plan.valid_tokens))
    with autocast(net.device, compute_dtype(net.device)):
        cache, without, loss = _fit(net, valid.take(np.arange(len(valid))[:rows]), plan.cache)
    if loss > (1 - _LEAST_GAIN) * without:
        log.info("The model has no cache, as one did little on validation.")
        return None
    gain = 1 - math.exp(loss - without)
    log.info(f"A cache of the last {plural(cache.tokens, 'token')} takes {gain:.0%} off the perplexity of a sample.")
    return cache


def _fit(net: Net, valid: Samples, size: int) -> tuple[Cache, float, float]:
    """The best cache of `size` tokens, and the loss in nats a token without it and with it."""
    from_softmax, score_sums = _read(net, valid, size)
    losses = {}
    for sharpness, (of_target, of_all) in zip(_SHARPNESSES, score_sums):
        for doubt, share in itertools.product(_DOUBTS, _SHARES):
            mixed = from_softmax + share * (of_target - of_all * from_softmax) / (doubt + of_all)
            losses[Cache(size, sharpness, doubt, share)] = -float(np.log(mixed).mean())
    best = min(losses, key=losses.__getitem__)
    return best, -float(np.log(from_softmax).mean()), losses[best]


@torch.no_grad()
def _read(net: Net, valid: Samples, size: int) -> tuple[Floats, Floats]:
    """The softmax's probability of each target, and [sharpnesses, 2, tokens]: the sum of w for it, and for all."""
    heads = [CacheHead(net.head, Cache(size, sharpness)) for sharpness in _SHARPNESSES]
    state: Tensors = ()
    logprobs, recalled = [], []
    for batch in validation_batches(valid):
        inputs, targets, mask = (
            torch.as_tensor(x, device=net.device) for x in (batch.inputs, batch.targets, batch.mask)
        )
        if not batch.carries:
            recent = zero_state(heads[0].declare_state(), len(inputs), net.device)
        hidden, state = net(inputs, *begin(net, batch, state))
        logprobs.append(net.head.scores(hidden, targets[:, :, None])[:, :, 0][mask])
        by_sharpness = []
        for head in heads:
            recall = head.recall(hidden.float(), inputs, recent)
            by_sharpness.append(torch.stack([recall.of_targets(targets), recall.weights.sum(2)]))
        recent = recall.later_keys, recall.later_words
        recalled.append(torch.stack(by_sharpness)[:, :, mask])
    probabilities = torch.cat(recalled, 2).float().cpu().numpy()  # With d = λ = 1, each is a sum of w / (1 + Σ w).
    score_sums = probabilities / np.maximum(1 - probabilities[:, 1:], 1e-6)
    return torch.cat(logprobs).exp().cpu().numpy() + 1e-30, score_sums
