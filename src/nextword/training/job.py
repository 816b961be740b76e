"""All that a neural run is given. It is gathered, and checked, before PyTorch is imported."""

import math
from dataclasses import dataclass, replace
from typing import Any

from nextword.errors import NextwordError, log
from nextword.models.loading import model_of
from nextword.models.neural import NeuralModel
from nextword.options import Hardware, TrainOptions
from nextword.storage.manifest import CacheSettings, NeuralLanguageManifest
from nextword.text.choice import Profile
from nextword.text.tokens import Tokeniser
from nextword.training.checkpoints import StoppedRun, recorded_options
from nextword.training.data.corpus import Corpus
from nextword.training.data.vocabulary import announce, extended_tokenisers, given_tokenisers, new_tokenisers
from nextword.training.team import Team


@dataclass(frozen=True)
class Job:
    corpus: Corpus
    valid: Corpus | None
    tokenisers: list[Tokeniser]  # The source's, if any, then the target's.
    target_profile: Profile
    options: TrainOptions
    recorded_options: dict[str, Any]  # For checkpoints.
    digests: list[str]  # Of the texts, for checkpoints.
    began: float
    parent: NeuralModel | None  # A model to fine-tune.
    stopped: StoppedRun | None  # A run to go on with.
    team: Team

    @property
    def translates(self) -> bool:
        return self.corpus.sides == 2

    @property
    def fine_tunes(self) -> bool:
        return "from_model" in self.recorded_options

    @property
    def inherited_cache(self) -> CacheSettings | None:
        """The parent's, which checkpoints pass on."""
        before = self.stopped.saved if self.stopped else self.parent
        if not (before and isinstance(before.manifest, NeuralLanguageManifest) and before.manifest.cache):
            return None
        tokens = before.manifest.cache.tokens if self.options.cache is None else self.options.cache
        return replace(before.manifest.cache, tokens=tokens) if tokens and self.options.stream else None

    @property
    def seconds_before(self) -> float:
        return self.stopped.saved.manifest.training.seconds if self.stopped else 0.0

    @property
    def seconds(self) -> float:
        """What is left of a budget of time."""
        return 60 * (self.options.minutes or math.inf) - self.seconds_before


def prepare_job(
    corpus: Corpus,
    valid: Corpus | None,
    encoding: str,
    options: TrainOptions,
    began: float,
    parent: NeuralModel | None,
    stopped: StoppedRun | None,
    team: Team,
) -> Job:
    digests = [each.digest for each in (corpus, valid) if each]
    if any(each != digests for each in team.all_gather(digests)):
        raise NextwordError("The workers have different data. Give each the whole of it: they share it out themselves.")
    recorded = recorded_options(options)
    if stopped:
        stopped.check_data(digests)
        given, recorded = model_of(stopped.saved, Hardware()).tokenisers, stopped.checkpoint.options | recorded
    elif parent:
        given = extended_tokenisers(parent.tokenisers, corpus, options)
    else:
        given = given_tokenisers(options, corpus.sides, encoding)
    log.info(corpus.account())
    profiles = [corpus.profile(side) for side in range(corpus.sides)]
    tokenisers = team.broadcast(given or new_tokenisers(corpus, profiles, options) if team.is_leader else [])
    announce(tokenisers)
    return Job(corpus, valid, tokenisers, profiles[-1], options, recorded, digests, began, parent, stopped, team)
