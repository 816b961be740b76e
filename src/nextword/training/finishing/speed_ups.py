"""Tries a new translator's speed-ups on its validation text, and keeps them only if they cost next to nothing."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import cast

import numpy as np
import torch

from nextword.errors import log, without_notices
from nextword.export.fast_graphs import Shortlist, calibrate, fast_graphs
from nextword.metrics.overlap import References, bleu, chrf
from nextword.metrics.translation import exact_match
from nextword.models.translator import Translator
from nextword.nets import Net
from nextword.options import Hardware
from nextword.storage.folder import Saved
from nextword.storage.manifest import NetManifest, SpeedUps, TranslatorManifest
from nextword.text.spaces import nfc
from nextword.text.tokens import Ids, pad
from nextword.training.data.samples import Samples
from nextword.training.finishing.shortlist import build_shortlist

ALLOWED_LOSS = {"bleu": 0.3, "chrf": 0.3, "exact_match": 0.5}
_METRICS: dict[str, Callable[[list[str], References], float]] = {
    "bleu": lambda outputs, references: bleu(outputs, references).score,
    "chrf": lambda outputs, references: chrf(outputs, references).score,
    "exact_match": exact_match,
}
_LEAST_SCORE = 5.0  # A lower one has no room to fall, so it would pass anything.
_SHORTLISTS = ((768, 2), (1536, 3), (3072, 4))  # Common tokens, and own tokens for each source token.
_LEAST_LINES, _MOST_LINES = 100, 2_000


def trial_samples(valid: Samples, tokens: int) -> Samples | None:
    """The part of the validation text that speed-ups are tried on, if there is enough of it."""
    if len(valid) < _LEAST_LINES:
        return None
    return valid.at_most(min(tokens, _MOST_LINES * valid.tokens // len(valid)))


def with_speed_ups(
    saved: Saved[NetManifest],
    threads: int | None,
    net: Net,
    train: Samples,
    valid: Samples,
    pairs: list[tuple[str, str]],
    must_end: Callable[[], bool],
) -> Saved[NetManifest]:
    """The model with the first set of speed-ups that passes, or as it was. `pairs` are `valid` as it was written."""
    model = Translator(cast(Saved[TranslatorManifest], saved), Hardware(threads))
    trial = _Trial(model, valid, pairs)
    if not (baseline := trial.baseline()):
        log.info("Speed-ups are off, as the validation scores are too low to show what they would cost.")
        return saved
    metric, exact = baseline
    ranges = calibrate(net, *trial.calibration_batch())
    for shortlist in _shortlists(model, train):
        files = saved.files | fast_graphs(net, ranges, shortlist)
        fast = trial.score(metric, Translator(Saved(model.manifest, files), model.hardware))
        if exact - fast <= ALLOWED_LOSS[metric]:
            common = None if shortlist.table is None else len(shortlist.common)
            used = "int8, shortlist" if common else "int8"
            log.info(f"Speed-ups are on ({used}): validation {metric} {fast:.2f}, or {exact:.2f} with --exact.")
            speed_ups = SpeedUps(common, metric, exact, fast, len(pairs))
            return Saved(replace(model.manifest, speed_ups=speed_ups), files)
        if must_end():
            break
    log.info(f"Speed-ups are off, as those tried cost more than {ALLOWED_LOSS[metric]} in validation {metric}.")
    return saved


class _Trial:
    def __init__(self, model: Translator, valid: Samples, pairs: list[tuple[str, str]]) -> None:
        assert valid.source
        self.model = model
        self.sources: list[Ids] = [valid.source.row(row) for row in range(len(valid))]
        self.targets: list[Ids] = [valid.target.row(row) for row in range(len(valid))]
        self.texts = [source for source, _ in pairs]
        self.references = [[nfc(target)] for _, target in pairs]

    def _outputs(self, model: Translator) -> list[str]:
        with without_notices():
            return [output.text for output in model.translate(self.texts)]

    def baseline(self) -> tuple[str, float] | None:
        """The first metric that could fall, and the model's score in it."""
        outputs = self._outputs(self.model)
        for metric in ("exact_match" if self.model.manifest.training.plan.by_exact_match else "bleu", "chrf"):
            if (score := _METRICS[metric](outputs, self.references)) >= _LEAST_SCORE:
                return metric, score
        return None

    def score(self, metric: str, model: Translator) -> float:
        return _METRICS[metric](self._outputs(model), self.references)

    def calibration_batch(self) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Some sources, their lengths, and the decoder's first inputs."""
        sources, inputs = self.sources[:64], np.roll(pad(self.targets[:64]), 1, 1)[:, :32]
        return torch.from_numpy(pad(sources)), torch.tensor(list(map(len, sources))), torch.from_numpy(inputs)


def _shortlists(model: Translator, train: Samples) -> Iterator[Shortlist]:
    """The shortest first, and last the whole vocabulary."""
    sizes = len(model.source_tokeniser), len(model.tokeniser)
    for common, per_source_token in _SHORTLISTS:
        if 2 * common < sizes[1]:
            yield build_shortlist(train, sizes, model.source_tokeniser is model.tokeniser, common, per_source_token)
    yield Shortlist(np.arange(sizes[1]))
