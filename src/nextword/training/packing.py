"""A net in training, as a saved model."""

import time
from dataclasses import asdict
from typing import Any

from nextword.export.graphs import export
from nextword.models.readers import pack_reader
from nextword.models.tokenisers import pack_tokeniser
from nextword.nets.cache import Cache
from nextword.storage.folder import Saved
from nextword.storage.history import pack_history
from nextword.storage.manifest import (
    CacheSettings,
    NetManifest,
    NetTraining,
    NeuralLanguageManifest,
    TranslatorManifest,
)
from nextword.training.data.lengths import line_length_limit, translation_length_limit
from nextword.training.data.samples import Samples
from nextword.training.job import Job
from nextword.training.loop import Trainer


def pack(job: Job, trainer: Trainer, train: Samples, cache: Cache | None = None) -> Saved[NetManifest]:
    """The model with the best weights so far."""
    options, typical = job.options, train.shard(0)
    if job.inherited_cache and not cache:
        cache = Cache(**asdict(job.inherited_cache))
    tokens, files = pack_tokeniser(job.tokenisers[-1])
    files |= export(trainer.best_net(), cache) | pack_history(trainer.record.history)
    common: dict[str, Any] = {
        "arch": options.arch,
        "tokens": tokens,
        "parameters": trainer.optimiser.weights.numel(),
        "net": trainer.net.config,
        "training": _training(job, trainer, train),
    }
    if not typical.source:
        return Saved(
            NeuralLanguageManifest(
                **common,
                stream=train.stream,
                longest_line=line_length_limit(train.target.ids[1:]),
                cache=CacheSettings(**asdict(cache)) if cache else None,
            ),
            files,
        )
    shared = job.tokenisers[0] is job.tokenisers[1]
    source_tokens, source_files = pack_tokeniser(job.tokenisers[0], "tokens" if shared else "source-tokens")
    languages = [each for each in (options.source_language, options.target_language) if each]
    pipeline, lexicon_files = pack_reader(job.preparer.reader if job.preparer else None)
    manifest = TranslatorManifest(
        **common,
        source_tokens=source_tokens,
        output_length=translation_length_limit(typical.source.lengths, typical.target.lengths),
        target_is_one_word=job.target_profile.short_strings,
        languages=languages or None,
        pipeline=pipeline if job.reads_by_pipeline else None,
    )
    return Saved(manifest, files | source_files | lexicon_files)


def seconds_so_far(job: Job) -> float:
    return round(job.seconds_before + time.monotonic() - job.began, 2)


def _training(job: Job, trainer: Trainer, train: Samples) -> NetTraining:
    record = trainer.record
    return NetTraining(
        steps=record.steps,
        tokens=record.tokens,
        workers=job.team.size,
        seconds=seconds_so_far(job),
        loop_seconds=round(record.loop_seconds, 3),
        epochs=round(record.tokens / train.tokens, 3),
        interrupted=record.done < 1,
        seed=job.options.seed,
        threads=job.options.cores,
        device=trainer.device.type,
        precision=str(trainer.dtype).removeprefix("torch."),
        plan=trainer.plan,
        best=record.best,
    )
