"""Fits a cache's three numbers to validation text, for a net that is trained already."""

import itertools
import math

import numpy as np
import torch

from nextword.errors import log, plural
from nextword.nets import Net
from nextword.nets.base import Tensors
from nextword.nets.cache import Cache
from nextword.storage.manifest import Plan
from nextword.training.data.samples import Samples
from nextword.training.hardware import autocast, compute_dtype
from nextword.training.validation import begin, validation_batches

_TOKENS, _LEAST_GAIN = 12_000, 0.01  # Of validation text; of its loss.
_SHARPNESSES, _DOUBTS, _SHARES = (6.0, 9.0, 13.0, 19.0), (0.1, 0.3, 1.0, 3.0), (0.05, 0.1, 0.15, 0.2, 0.3, 0.5)


def choose_cache(net: Net, valid: Samples, plan: Plan) -> Cache | None:
    """The best cache, if it pays. It is fitted on the text's start, which runs on unbroken."""
    rows = 1 + np.searchsorted(np.cumsum(valid.target.lengths), min(_TOKENS, plan.valid_tokens))
    with autocast(device := net.output_bias.device, compute_dtype(device)):
        cache, without, loss = _fit(net, valid.take(np.arange(len(valid))[:rows]), plan.cache)
    if loss > (1 - _LEAST_GAIN) * without:
        log.info("The model has no cache, as one did little on validation.")
        return None
    gain = 1 - math.exp(loss - without)
    log.info(f"A cache of the last {plural(cache.tokens, 'token')} takes {gain:.0%} off the perplexity of a sample.")
    return cache


@torch.no_grad()
def _fit(net: Net, valid: Samples, size: int) -> tuple[Cache, float, float]:
    """The best cache of `size` tokens, and the loss in nats a token without it and with it."""
    width, device, state = net.output_weight.size(1), net.output_bias.device, Tensors()
    chances, sums = [], []
    for batch in validation_batches(valid):
        inputs, targets, mask = (torch.as_tensor(x, device=device) for x in (batch.inputs, batch.targets, batch.mask))
        if not batch.carries:
            keys, words = net.zeros(len(inputs), 0, width), inputs[:, :0]
        hidden, state = net(inputs, *begin(net, batch, state))
        chances.append(net.logits(hidden).float().softmax(2).gather(2, targets[:, :, None])[:, :, 0][mask])
        own = []
        for sharpness in _SHARPNESSES:
            weights, followers, *after = Cache(size, sharpness).recall(hidden.float(), inputs, keys, words, width)
            weights = weights.float()
            own.append(torch.stack([(weights * (followers[:, None] == targets[:, :, None])).sum(2), weights.sum(2)]))
        keys, words = after
        sums.append(torch.stack(own)[:, :, mask])
    chance, shares = torch.cat(chances).cpu().numpy() + 1e-30, torch.cat(sums, 2).cpu().numpy()
    scores = shares / np.maximum(1 - shares[:, 1:], 1e-6)  # With a doubt of 1: the sums of w, for the target and all.
    losses = {}
    for (sharpness, (right, total)), doubt, share in itertools.product(zip(_SHARPNESSES, scores), _DOUBTS, _SHARES):
        mixed = chance + share * (right - total * chance) / (doubt + total)
        losses[Cache(size, sharpness, doubt, share)] = -float(np.log(mixed).mean())
    best = min(losses, key=losses.__getitem__)
    return best, -float(np.log(chance).mean()), losses[best]
