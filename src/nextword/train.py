"""From text to a trained model."""

import math
import os
import time
from contextlib import ExitStack
from dataclasses import asdict, fields
from typing import Any

from nextword.errors import NextwordError, log
from nextword.folder import Saved
from nextword.language_model import LanguageModel
from nextword.loading import model_of
from nextword.model import pack_history, pack_tokenisers
from nextword.options import COUNT_ARCHS, TRANSLATOR_ARCHS, Hardware, TrainOptions, flag
from nextword.text.corpus import Corpus
from nextword.text.lines import Text, in_encoding
from nextword.text.pairs import Pairs, Table
from nextword.translator import Translator
from nextword.vocabulary import announce, build_vocabulary, given_tokenisers

_RECURRENT = ("rnn", "gru", "lstm", "mingru")


def train_language_model(
    text: Text, valid: Text | None = None, encoding: str = "utf-8", **options: Any
) -> LanguageModel:
    """Trains on a file, a folder, a list of paths or an iterable of lines. `options` are `TrainOptions`."""
    began, chosen = time.monotonic(), checked_options(options, translator=False)
    text, valid = in_encoding(text, encoding), valid if valid is None else in_encoding(valid, encoding)
    if chosen.arch in COUNT_ARCHS:
        from nextword.train_counts import train_count_model

        return train_count_model(text, valid, encoding, chosen, began)
    with ExitStack() as stack:
        corpora = [
            stack.enter_context(Corpus.of_lines(each, chosen.stream)) for each in (text, valid) if each is not None
        ]
        return _train_net(corpora, encoding, chosen, began)


def train_translator(pairs: Pairs, valid: Pairs | None = None, encoding: str = "utf-8", **options: Any) -> Translator:
    """Trains on (source, target) pairs, a `Table` or its path, or `Aligned` files. `options` are `TrainOptions`."""
    began, chosen = time.monotonic(), checked_options(options, translator=True)
    given = [Table(each, encoding=encoding) if isinstance(each, str | os.PathLike) else each for each in (pairs, valid)]
    with ExitStack() as stack:
        corpora = [stack.enter_context(Corpus.of_pairs(each)) for each in given if each is not None]
        return _train_net(corpora, encoding, chosen, began)


def unused_options(arch: str, translator: bool) -> set[str]:
    """The options that mean nothing to a family."""
    panel = "Neural models" if arch in COUNT_ARCHS else "Count models"
    unused = {each.name for each in fields(TrainOptions) if each.metadata.get("panel") == panel}
    recurrent_translator = translator and arch in _RECURRENT
    applies = {
        "order": arch in ("ngram", "window"),
        "smoothing": arch == "bigram",
        "prune": arch == "ngram",
        "activation": arch in ("rnn", "window"),
        "heads": arch == "transformer" or translator,
        "attention": recurrent_translator,
        "feedback": recurrent_translator,
        "stream": not translator,
        "encoder_layers": translator,
        "source_tokens": translator,
        "target_tokens": translator,
    }
    return (unused - {"textbook"}) | {name for name, used in applies.items() if not used}


def checked_options(options: dict[str, Any], translator: bool) -> TrainOptions:
    chosen = TrainOptions.of(options)
    if translator and chosen.arch not in TRANSLATOR_ARCHS:
        raise NextwordError(f"A translator's --arch is one of {', '.join(TRANSLATOR_ARCHS)}, not {chosen.arch}.")
    for name in chosen.given():
        if name in unused_options(chosen.arch, translator) and (chosen.arch, name, chosen.order) != (
            "bigram",
            "order",
            2,
        ):
            kind = "translator" if translator else "language model"
            raise NextwordError(f"{flag(name)} does not apply to a {kind} with --arch {chosen.arch}.")
    if chosen.arch == "window" and chosen.order == 1:
        raise NextwordError("A window model sees --order minus one words, so --order must be at least 2.")
    return chosen


def _train_net(corpora: list[Corpus], encoding: str, options: TrainOptions, began: float) -> Any:
    """`corpora` has the training text, then the validation text if there is one."""
    corpus = corpora[0]
    given = given_tokenisers(options, corpus.sides, encoding)
    log.info(corpus.account())
    vocabulary = build_vocabulary(corpus, options, given)
    announce(vocabulary.tokenisers)

    from nextword.training.run import SAVING_SECONDS, train_net

    run = train_net(corpora, vocabulary.tokenisers, vocabulary.profiles, options, began)
    settings, files = pack_tokenisers(vocabulary.tokenisers)
    settings |= {"task": "translator" if corpus.sides == 2 else "language model", "arch": options.arch}
    settings |= {"net": asdict(run.net.config), **run.settings}
    saved = Saved(settings, files | run.files | pack_history(run.history))
    model = model_of(saved, Hardware(options.threads, options.device))
    if isinstance(model, Translator) and not settings["training"]["interrupted"]:
        from nextword.speed_ups import with_speed_ups

        model = with_speed_ups(model, run, began + 60 * (options.minutes or math.inf) - SAVING_SECONDS)
    settings["training"]["seconds"] = round(time.monotonic() - began, 2)
    return model
