"""All that a neural run is given. It is gathered, and checked, before PyTorch is imported."""

import math
from dataclasses import dataclass, replace
from typing import Any, cast

from nextword.errors import NextwordError, log
from nextword.models.base import Model
from nextword.models.loading import model_of
from nextword.models.neural import NeuralModel
from nextword.models.translator import Translator
from nextword.options import Hardware, TrainOptions
from nextword.pipeline.spans import MARKERS, NAME, PATTERNS, TAG_MARKERS
from nextword.storage.manifest import CacheSettings, Manifest, NeuralLanguageManifest, TranslatorManifest
from nextword.text.choice import Profile
from nextword.text.tokens import Tokeniser
from nextword.training.checkpoints import StoppedRun, recorded_options
from nextword.training.data.copying import learn_dictionary, learn_reader
from nextword.training.data.corpus import Corpus
from nextword.training.data.preparing import Preparer
from nextword.training.data.vocabulary import announce, extended_tokenisers, given_tokenisers, new_tokenisers
from nextword.training.team import Team

_ALL_MARKERS = MARKERS + TAG_MARKERS
_LEXICON_BYTES_A_MINUTE = 15e6  # Of a budget of time. Counting words then takes a twentieth of it, at most.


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
    preparer: Preparer | None  # For a translator of sentences.

    @property
    def translates(self) -> bool:
        return self.corpus.sides == 2

    @property
    def fine_tunes(self) -> bool:
        return "from_model" in self.recorded_options

    @property
    def _manifest_before(self) -> Manifest | None:
        """That of the model which the run goes on from."""
        before = self.stopped.saved if self.stopped else self.parent
        return before.manifest if before else None

    @property
    def reads_by_pipeline(self) -> bool:
        """A net of format 1 or 2 was trained on lines as they stand, and goes on so."""
        before = self._manifest_before
        return not isinstance(before, TranslatorManifest) or bool(before.pipeline)

    @property
    def inherited_cache(self) -> CacheSettings | None:
        """The parent's, which checkpoints pass on."""
        before = self._manifest_before
        if not (isinstance(before, NeuralLanguageManifest) and before.cache):
            return None
        tokens = before.cache.tokens if self.options.cache is None else self.options.cache
        return replace(before.cache, tokens=tokens) if tokens and self.options.stream else None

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
    before: Model | None = parent
    if stopped:
        stopped.check_data(digests)
        before = model_of(stopped.saved, Hardware())
        given, recorded = before.tokenisers, stopped.checkpoint.options | recorded
    elif parent:
        given = extended_tokenisers(parent.tokenisers, corpus, options)
    else:
        given = given_tokenisers(options, corpus.sides, encoding)
    log.info(corpus.account())
    profiles = [corpus.profile(side) for side in range(corpus.sides)]
    tokenisers = team.broadcast(given or new_tokenisers(corpus, profiles, options) if team.is_leader else [])
    preparer = None
    if corpus.sides == 2:
        if not given:
            tokenisers = _with_markers(tokenisers, profiles)
        preparer = _preparer(corpus, tokenisers, profiles, options, cast(Translator | None, before), bool(stopped))
    announce(tokenisers)
    return Job(
        corpus, valid, tokenisers, profiles[-1], options, recorded, digests, began, parent, stopped, team, preparer
    )


def _are_sentences(profiles: list[Profile]) -> bool:
    return not any(profile.short_strings or profile.spaced_symbols for profile in profiles)


def _with_markers(tokenisers: list[Tokeniser], profiles: list[Profile]) -> list[Tokeniser]:
    """Subwords have them among their bytes. A word would run together with the punctuation after it."""
    if not _are_sentences(profiles):
        return tokenisers
    spare = len(_ALL_MARKERS)
    return [each if each.whole_words else each.extended([[_ALL_MARKERS]], len(each) + spare, 1) for each in tokenisers]


def _preparer(
    corpus: Corpus,
    tokenisers: list[Tokeniser],
    profiles: list[Profile],
    options: TrainOptions,
    before: Translator | None,
    resumes: bool,
) -> Preparer | None:
    """`before` is the model that the run goes on from. Its net keeps the way in which it reads text."""
    if not (before.translates_sentences if before else _are_sentences(profiles)):
        return None
    if before and not before.manifest.pipeline:
        return None
    reader = before.reader if before else None
    if not (reader and resumes):
        can_mark = not any(each.whole_words or each.unseen(_ALL_MARKERS) for each in tokenisers)
        max_bytes = max(8e6, _LEXICON_BYTES_A_MINUTE * (options.minutes or math.inf))
        reader = learn_reader(corpus, tokenisers[0], reader.markers if reader else can_mark, reader, max_bytes)
    rewritten = [kind for kind in (*PATTERNS, NAME) if kind not in reader.copied]
    if rewritten:
        log.info(f"The pairs do not copy these kinds of text, so they are left to the net: {', '.join(rewritten)}.")
    return Preparer(reader, learn_dictionary(corpus) if reader.markers else {})
