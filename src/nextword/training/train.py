"""From text to a trained model."""

import os
import time
from contextlib import ExitStack
from dataclasses import fields
from typing import Any

from nextword.errors import NextwordError
from nextword.formats.lines import Text, in_encoding
from nextword.formats.pairs import Pairs, Table
from nextword.models.language_model import LanguageModel
from nextword.models.translator import Translator
from nextword.options import COUNT_ARCHS, TRANSLATOR_ARCHS, TrainOptions, flag
from nextword.training.checkpoints import options_to_resume, run_folder
from nextword.training.data.corpus import Corpus
from nextword.training.neural import parent_of, train_neural_model
from nextword.training.team import joined_team

Folder = str | os.PathLike[str] | None


def train_language_model(
    text: Text,
    valid: Text | None = None,
    *,
    encoding: str = "utf-8",
    output: Folder = None,
    overwrite: bool = False,
    resume: bool = False,
    **options: Any,
) -> LanguageModel:
    """Trains on a file, a folder, a list of paths or an iterable of lines. `options` are `TrainOptions`.

    With `output`, the run saves checkpoints and then the model there, and `resume` goes on with a stopped run.
    """
    texts = [in_encoding(each, encoding) for each in ([text] if valid is None else [text, valid])]
    return _train(texts, False, encoding, output, overwrite, resume, options)


def train_translator(
    pairs: Pairs,
    valid: Pairs | None = None,
    *,
    encoding: str = "utf-8",
    output: Folder = None,
    overwrite: bool = False,
    resume: bool = False,
    **options: Any,
) -> Translator:
    """The same for (source, target) pairs, a `Table` or its path, or `Aligned` files."""
    given = [pairs] if valid is None else [pairs, valid]
    tables = [Table(each, encoding=encoding) if isinstance(each, str | os.PathLike) else each for each in given]
    return _train(tables, True, encoding, output, overwrite, resume, options)


def _train(
    data: list[Any],
    translator: bool,
    encoding: str,
    output: Folder,
    overwrite: bool,
    resume: bool,
    given: dict[str, Any],
) -> Any:
    began, options = time.monotonic(), checked_options(given, translator)
    with ExitStack() as stack:
        team = stack.enter_context(joined_team(options.device))
        if team.size > 1 and options.arch in COUNT_ARCHS:
            raise NextwordError("A count model is estimated by one process, so run it without torchrun.")
        folder = stack.enter_context(run_folder(output, overwrite, resume)) if team.leads else None
        if checkpoint := team.share(folder.checkpoint if folder else None):
            options = options_to_resume(checkpoint, options)
        parent, options = parent_of(options, translator)
        if options.cache and not options.stream:
            raise NextwordError("--cache is for running text, so it needs --stream.")
        if options.arch in COUNT_ARCHS:
            from nextword.training.counts import train_count_model

            model = train_count_model(data[0], data[1] if data[1:] else None, encoding, options, began)
        else:
            corpora = [
                stack.enter_context(Corpus.of_pairs(each) if translator else Corpus.of_lines(each, options.stream))
                for each in data
            ]
            model = train_neural_model(corpora, encoding, options, began, parent, checkpoint, folder, team)
        if folder:
            folder.finish(model.saved)
    return model


def unused_options(arch: str, translator: bool) -> set[str]:
    """The options that mean nothing to a family."""
    panel = "Neural models" if arch in COUNT_ARCHS else "Count models"
    unused = {each.name for each in fields(TrainOptions) if each.metadata.get("panel") == panel}
    recurrent_translator = translator and arch != "transformer"
    applies = {
        "order": arch in ("ngram", "window"),
        "smoothing": arch == "bigram",
        "prune": arch == "ngram",
        "activation": arch in ("rnn", "window"),
        "heads": arch == "transformer" or translator,
        "attention": recurrent_translator,
        "feedback": recurrent_translator,
        "stream": not translator,
        "cache": not translator,
        "encoder_layers": translator,
        "source_tokens": translator,
        "target_tokens": translator,
        "source_language": translator,
        "target_language": translator,
    }
    return (unused - {"textbook"}) | {name for name, used in applies.items() if not used}


def checked_options(options: dict[str, Any], translator: bool) -> TrainOptions:
    chosen = TrainOptions.of(options)
    if translator and chosen.arch not in TRANSLATOR_ARCHS:
        raise NextwordError(f"A translator's --arch is one of {', '.join(TRANSLATOR_ARCHS)}, not {chosen.arch}.")
    for name in chosen.given():
        restates_bigram = name == "order" and chosen.arch == "bigram" and chosen.order == 2
        if name in unused_options(chosen.arch, translator) and not restates_bigram:
            kind = "translator" if translator else "language model"
            raise NextwordError(f"{flag(name)} does not apply to a {kind} with --arch {chosen.arch}.")
    if chosen.arch == "window" and chosen.order == 1:
        raise NextwordError("A window model sees --order minus one words, so --order must be at least 2.")
    return chosen
