"""From text to a trained model."""

import os
import time
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack, cast, overload

from nextword.errors import NextwordError, log
from nextword.formats.lines import Text, in_encoding
from nextword.formats.pairs import Pairs, Table
from nextword.models.language_model import LanguageModel
from nextword.models.loading import model_of
from nextword.models.neural import NeuralLanguageModel
from nextword.models.translator import Translator
from nextword.options import Arch, CountArch, NetArch, TrainKeywords, TrainOptions, TranslatorArch
from nextword.storage.folder import model_inputs, names_arpa
from nextword.storage.writing import AnyPath, check_replaceable, protecting
from nextword.training.checkpoints import run_folder
from nextword.training.data.corpus import Corpus
from nextword.training.fine_tuning import parent_of
from nextword.training.job import prepare_job
from nextword.training.process import StopRequest, library_settings
from nextword.training.team import joined_team

if TYPE_CHECKING:
    from nextword.models.ngram import NgramModel


class RunKeywords(TrainKeywords, total=False):
    encoding: str
    output: AnyPath | None  # The run saves checkpoints and then the model there.
    overwrite: bool
    resume: bool  # Go on with the stopped run in `output`.


@overload
def train_language_model(
    text: Text, valid: Text | None = None, *, arch: NetArch | None = None, **options: Unpack[RunKeywords]
) -> NeuralLanguageModel: ...
@overload
def train_language_model(
    text: Text, valid: Text | None = None, *, arch: CountArch, **options: Unpack[RunKeywords]
) -> "NgramModel": ...
def train_language_model(
    text: Text, valid: Text | None = None, *, arch: Arch | None = None, **options: Unpack[RunKeywords]
) -> LanguageModel:
    """Trains on a file, a folder, a list of paths or an iterable of lines."""
    encoding = options.get("encoding", "utf-8")
    texts = [each if each is None else in_encoding(each, encoding) for each in (text, valid)]
    return cast(LanguageModel, _train(*texts, translator=False, keywords={**options, "arch": arch}))


def train_translator(
    pairs: Pairs, valid: Pairs | None = None, *, arch: TranslatorArch | None = None, **options: Unpack[RunKeywords]
) -> Translator:
    """The same for (source, target) pairs, a `Table` or its path, or `Aligned` files."""
    encoding = options.get("encoding", "utf-8")
    tables = [
        Table(each, encoding=encoding) if isinstance(each, str | os.PathLike) else each for each in (pairs, valid)
    ]
    return cast(Translator, _train(*tables, translator=True, keywords={**options, "arch": arch}))


def _train(data: Any, valid: Any, *, translator: bool, keywords: Mapping[str, Any]) -> LanguageModel | Translator:
    began, given = time.monotonic(), dict(keywords)
    encoding, output = given.pop("encoding", "utf-8"), given.pop("output", None)
    overwrite, resume = given.pop("overwrite", False), given.pop("resume", False)
    options, output = TrainOptions.of(given), None if output is None else Path(output)
    if resume and not output:
        raise NextwordError("To resume, name the stopped run's folder as `output`.")
    if not (options.from_model or resume):  # Those settle the family, so there the check waits.
        options.check_fit(translator)
    with ExitStack() as stack:
        stack.enter_context(protecting(model_inputs(options.paths.values())))
        stack.enter_context(library_settings())
        stop, team = stack.enter_context(StopRequest()), stack.enter_context(joined_team(options.device))
        arpa, folder = output if output and names_arpa(output) else None, None
        if arpa:
            _check_arpa(arpa, options, overwrite)
        elif output and team.is_leader:
            folder = stack.enter_context(run_folder(output, overwrite, resume))
        if stopped := team.broadcast(folder.stopped if folder else None):
            options = stopped.options(options)
        parent, options = parent_of(options, translator)
        options.check_fit(translator)

        def corpus_of(text: Any) -> Corpus:
            return stack.enter_context(Corpus.of_pairs(text) if translator else Corpus.of_lines(text, options.stream))

        valid = None if valid is None else corpus_of(valid)
        model: LanguageModel | Translator
        if options.counted:
            if team.size > 1:
                raise NextwordError("A count model is estimated by one process, so run it without torchrun.")
            from nextword.training.counts import train_count_model

            model = train_count_model(data, valid, encoding, options, began, for_arpa=bool(arpa))
            if arpa:
                model.export_arpa(arpa, overwrite)
                log.info(f"Saved {arpa}.")
        else:
            job = prepare_job(corpus_of(data), valid, encoding, options, began, parent, stopped, team)
            from nextword.training.run import train_net

            model = model_of(train_net(job, folder, stop), options.hardware)
        if folder:
            folder.finish(model.saved)
    return model


def _check_arpa(path: Path, options: TrainOptions, overwrite: bool) -> None:
    if not options.counted or options.stream:
        raise NextwordError(f"{path} names an ARPA file, which needs --arch ngram or bigram, without --stream.")
    check_replaceable(path, overwrite)
