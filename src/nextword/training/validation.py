"""A net's true cross-entropy on held-out text, over the whole vocabulary."""

import math
from typing import Any

import numpy as np
import torch

from nextword.nets import Net
from nextword.nets.base import Tensors
from nextword.training.data.batches import Batch, LineBatches, StreamBatches
from nextword.training.data.samples import Samples

_TOKENS = 1024  # That go through the net at once.


def begin(net: Net, batch: Batch, carried: Tensors) -> tuple[Tensors, Tensors]:
    """The state and the memory that a batch starts with."""
    if batch.source is not None:
        source = torch.as_tensor(batch.source, device=net.device)
        return net.encode(source, torch.as_tensor(batch.source_lengths, device=net.device))
    if batch.carries:
        return carried, ()
    return net.initial_state(len(batch.inputs)), ()


def validation_batches(valid: Samples) -> list[Batch]:
    if valid.stream:  # Few, long lanes, as each one starts with a blank state.
        return list(StreamBatches(valid, 128 * min(8, 1 + valid.tokens // 2_000), 128).epoch(np.random.default_rng(0)))
    return list(LineBatches(valid, _TOKENS).epoch(np.random.default_rng(0)))


@torch.no_grad()
def validate(net: Net, batches: list[Batch], with_exact_match: bool) -> dict[str, Any]:
    """Argmax gets a line exactly right just if each of its tokens is the likeliest, so that needs no search."""
    net.eval()
    total_loss, exact_lines = 0.0, 0
    state: Tensors = ()
    for batch in batches:
        state, memory = begin(net, batch, state)
        exact = torch.ones(len(batch.inputs), dtype=torch.bool, device=net.device)
        arrays = [torch.as_tensor(each, device=net.device) for each in (batch.inputs, batch.targets, batch.mask)]
        for inputs, targets, mask in zip(*(each.split(_TOKENS, 1) for each in arrays)):
            hidden, state = net(inputs, state, memory)
            for rows in torch.arange(len(inputs)).split(max(1, 256 // inputs.size(1))):
                logprobs = net.head.logprobs(hidden[rows])
                target_logprobs = logprobs.gather(2, targets[rows, :, None])[:, :, 0]
                total_loss -= float(target_logprobs[mask[rows]].sum())
                if with_exact_match:
                    exact[rows] &= ((target_logprobs >= logprobs.amax(2)) | ~mask[rows]).all(1)
        exact_lines += int(exact.sum())
    net.train()
    if not math.isfinite(total_loss):
        return {}
    tokens = sum(int(batch.mask.sum()) for batch in batches)
    figures = {"valid_loss": total_loss / tokens, "valid_tokens": tokens}
    if with_exact_match:
        figures["valid_exact_match"] = 100 * exact_lines / sum(len(batch.inputs) for batch in batches)
    return figures


def is_better(point: dict[str, Any], best: dict[str, Any] | None) -> bool:
    def merit(point: dict[str, Any]) -> tuple[float, float]:
        return point.get("valid_exact_match", 0.0), -point["valid_loss"]

    return "valid_loss" in point and (best is None or merit(point) >= merit(best))


def describe_point(point: dict[str, Any]) -> str:
    if "valid_loss" not in point:
        return ""
    exact = f", exact match {point['valid_exact_match']:.1f}" if "valid_exact_match" in point else ""
    return f", validation perplexity {math.exp(min(point['valid_loss'], 700)):,.2f}{exact}"
