"""From text to a trained model."""

import time
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack, cast, overload

from nextword.errors import NextwordError, log
from nextword.formats.lines import Text
from nextword.formats.pairs import Pairs, declared_languages, files_behind
from nextword.models.inputs import ReadKeywords, as_pairs, as_text, take_reading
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


class RunKeywords(TrainKeywords, ReadKeywords, total=False):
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
    return cast(LanguageModel, _train(text, valid, False, {**options, "arch": arch}))


def train_translator(
    pairs: Pairs, valid: Pairs | None = None, *, arch: TranslatorArch | None = None, **options: Unpack[RunKeywords]
) -> Translator:
    """The same for (source, target) pairs, a `Table` or its path, or `Aligned` files."""
    return cast(Translator, _train(pairs, valid, True, {**options, "arch": arch}))


def _train(data: Any, valid: Any, translator: bool, given: dict[str, Any]) -> LanguageModel | Translator:
    began, reading, output = time.monotonic(), take_reading(given), given.pop("output", None)
    overwrite, resume = given.pop("overwrite", False), given.pop("resume", False)
    options, output = TrainOptions.of(given), None if output is None else Path(output)
    encoding = reading.get("encoding", "utf-8")
    if translator:
        reading |= {"source_language": options.source_language, "target_language": options.target_language}
    describe = as_pairs if translator else as_text
    data, valid = (None if each is None else describe(each, **reading) for each in (data, valid))
    if resume and not output:
        raise NextwordError("To resume, name the stopped run's folder as `output`.")
    if not (options.from_model or resume):  # Those settle the family, so there the check waits.
        options.check_fit(translator)
    if translator and not options.source_language and all(languages := declared_languages(data)):
        options = options.updated(source_language=languages[0], target_language=languages[1])
    with ExitStack() as stack:
        stack.enter_context(
            protecting([*model_inputs(options.paths.values()), *files_behind(data), *files_behind(valid)])
        )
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

        valid = None if valid is None else stack.enter_context(Corpus.for_training(valid, translator, options.stream))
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
            corpus = stack.enter_context(Corpus.for_training(data, translator, options.stream))
            job = prepare_job(corpus, valid, encoding, options, began, parent, stopped, team)
            from nextword.training.run import train_net

            model = model_of(train_net(job, folder, stop), options.hardware)
        if folder:
            folder.finish(model.saved)
    return model


def _check_arpa(path: Path, options: TrainOptions, overwrite: bool) -> None:
    if not options.counted or options.stream:
        raise NextwordError(f"{path} names an ARPA file, which needs --arch ngram or bigram, without --stream.")
    check_replaceable(path, overwrite)
