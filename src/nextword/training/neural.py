"""From text to a neural model: new, fine-tuned or resumed."""

import time
from dataclasses import replace
from typing import Any

from nextword.errors import NextwordError, log
from nextword.models.base import Model, pack_tokenisers
from nextword.models.loading import load, model_of
from nextword.models.translator import Translator
from nextword.options import Hardware, TrainOptions, flag
from nextword.storage.folder import Saved
from nextword.storage.history import pack_history
from nextword.training.checkpoints import RunFolder
from nextword.training.data.corpus import Corpus
from nextword.training.data.vocabulary import announce, build_vocabulary, extended, given_tokenisers
from nextword.training.team import Team

_INHERITED = ["arch", "order", "layers", "encoder_layers", "hidden", "embedding", "heads", "attention", "feedback"]
_INHERITED += ["activation", "textbook", "tokens", "source_tokens", "target_tokens", "vocab", "tokens_from"]


def parent_of(options: TrainOptions, translator: bool) -> tuple[Model | None, TrainOptions]:
    """The model that `--from` names, if any, and the options with what it settles."""
    if not options.from_model:
        return None, options
    parent = load(options.from_model)
    if "net" not in parent.settings or isinstance(parent, Translator) != translator:
        kind = "translator" if translator else "language model"
        raise NextwordError(f"--from needs a neural {kind}. To add text to a count model, train another and mix them.")
    settled = parent.settings["net"] | {"tokens": parent.tokeniser.kind}
    for name in options.given():
        if name in _INHERITED and getattr(options, name) != settled.get(name):
            raise NextwordError(f"{flag(name)} cannot change the model that --from names.")
    stream = options.stream or getattr(parent, "stream", False)
    if not options.source_language and (languages := parent.settings.get("languages")):
        options = replace(options, source_language=languages[0], target_language=languages[1])
    return parent, replace(options, arch=parent.arch, textbook=settled["textbook"], stream=stream)


def train_neural_model(
    corpora: list[Corpus],
    encoding: str,
    options: TrainOptions,
    began: float,
    parent: Model | None,
    checkpoint: Saved | None,
    folder: RunFolder | None,
    team: Team,
) -> Any:
    """`corpora` has the training text, then the validation text if there is one. Only the leader has a `folder`."""
    corpus, hardware, digests = corpora[0], Hardware(options.threads), [each.digest for each in corpora]
    if any(each != digests for each in team.gather(digests)):
        raise NextwordError("The workers have different data. Give each the whole of it: they share it out themselves.")
    if folder:
        folder.check_data(digests)
    if checkpoint:
        given = model_of(checkpoint, hardware).tokenisers
    else:
        given = (
            extended(parent.tokenisers, corpus, options)
            if parent
            else given_tokenisers(options, corpus.sides, encoding)
        )
    log.info(corpus.account())
    vocabulary: Any = team.share(build_vocabulary(corpus, options, given) if team.leads else None)
    announce(vocabulary.tokenisers)

    from nextword.training.run import SAVING_SECONDS, Job, Run, train_net  # PyTorch comes in after the checks.

    def packed(run: Run) -> Saved:
        settings, files = pack_tokenisers(vocabulary.tokenisers)
        kind: dict[str, Any] = {"task": "translator" if corpus.sides == 2 else "language model", "arch": options.arch}
        if options.source_language:
            kind["languages"] = [options.source_language, options.target_language]
        return Saved(kind | settings | run.settings, files | run.files | pack_history(run.history))

    job = Job(
        corpora,
        vocabulary.tokenisers,
        vocabulary.profiles,
        options,
        began,
        parent.saved if parent else None,
        checkpoint,
        team,
    )
    run = train_net(job, (lambda run: folder.save_checkpoint(packed(run), options, digests)) if folder else None)
    model = model_of(packed(run), hardware)
    if team.leads and isinstance(model, Translator) and not run.settings["training"]["interrupted"]:
        from nextword.training.finishing.speed_ups import with_speed_ups

        model = with_speed_ups(model, run, began + job.seconds - SAVING_SECONDS)
    training = model.settings["training"] | {"seconds": round(job.seconds_before + time.monotonic() - began, 2)}
    saved = team.share(Saved(model.settings | {"training": training}, model.saved.files))
    return model_of(saved, Hardware(options.threads, options.device))
