"""Tries a new translator's speed-ups on its validation text, and keeps them only if they cost next to nothing."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from nextword.errors import log
from nextword.export.fast_graphs import Shortlist, calibrate, fast_graphs
from nextword.metrics.translation import bleu
from nextword.models.translator import Translator
from nextword.storage.folder import Saved
from nextword.text.tokens import pad
from nextword.training.finishing.shortlist import build_shortlist
from nextword.training.run import Run

MOST_BLEU_LOST, MOST_EXACT_MATCH_LOST = 0.3, 0.5
_SHORTLISTS = ((768, 2), (1536, 3), (3072, 4))  # Common tokens, and own tokens for each source token.
_LEAST_LINES, _MOST_LINES = 100, 1_000


def with_speed_ups(model: Translator, run: Run, deadline: float) -> Translator:
    """The model with the first set of speed-ups that passes, or as it was. No trial begins after `deadline`."""
    valid = run.valid
    if not (valid and valid.source and len(valid) >= _LEAST_LINES and run.trial_tokens):
        return model
    valid = valid.at_most(min(run.trial_tokens, _MOST_LINES * valid.tokens // len(valid)))
    assert valid.source
    sources, targets = ([side.row(row) for row in range(len(valid))] for side in (valid.source, valid.target))
    texts = [model.source_tokeniser.decode(ids[:-1]) for ids in sources]
    references = [model.tokeniser.decode(ids[:-1]) for ids in targets]
    by_match = model.settings["training"]["plan"]["by_exact_match"]
    metric, allowed = ("exact_match", MOST_EXACT_MATCH_LOST) if by_match else ("bleu", MOST_BLEU_LOST)

    def measure(translator: Translator) -> float:
        written = [output.text for output in translator.translate(texts, notices=False)]
        return 100 * float(np.mean(np.array(written, object) == references)) if by_match else bleu(written, references)

    exact = measure(model)
    source, inputs = torch.from_numpy(pad(sources[:64])), torch.from_numpy(np.roll(pad(targets[:64]), 1, 1)[:, :32])
    ranges = calibrate(run.net, source, torch.tensor(list(map(len, sources[:64]))), inputs)
    for shortlist in _shortlists(model, run):
        settings: dict[str, Any] = dict(model.settings)
        fast = Translator(Saved(settings, model.saved.files | fast_graphs(run.net, ranges, shortlist)), model.hardware)
        if exact - (score := measure(fast)) <= allowed:
            cut = shortlist.table is not None
            settings["speed_ups"] = {
                "shortlist": len(shortlist.common) if cut else None,
                "metric": metric,
                "exact": exact,
                "fast": score,
                "lines": len(texts),
            }
            log.info(
                f"Speed-ups are on (int8{', shortlist' * cut}): "
                f"validation {metric} {score:.2f}, or {exact:.2f} with --exact."
            )
            return fast
        if time.monotonic() > deadline:
            break
    log.info(f"Speed-ups are off, as those tried cost more than {allowed} in validation {metric}.")
    return model


def _shortlists(model: Translator, run: Run) -> Iterator[Shortlist]:
    """The shortest first, and last the whole vocabulary."""
    sizes = len(model.source_tokeniser), len(model.tokeniser)
    for common, share in _SHORTLISTS:
        if 2 * common < sizes[1]:
            yield build_shortlist(run.train, sizes, model.source_tokeniser is model.tokeniser, common, share)
    yield Shortlist(np.arange(sizes[1]))
