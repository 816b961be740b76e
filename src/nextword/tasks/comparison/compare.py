"""Several models on one footing: one split, one tokeniser, one budget each, and one held-out text."""

import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from nextword.errors import NextwordError, log
from nextword.formats.lines import Text
from nextword.formats.pairs import Pairs, files_behind
from nextword.models.inputs import ReadKeywords, as_pairs, as_text, take_reading
from nextword.models.language_model import LanguageModel
from nextword.models.loading import load
from nextword.models.neural import NeuralModel
from nextword.models.translator import Translator
from nextword.options import ARCHS, TRANSLATOR_ARCHS, Arch, TrainKeywords, TrainOptions, flag
from nextword.options.training import unused_options
from nextword.storage.folder import claim, model_inputs
from nextword.storage.writing import AnyPath, check_replaceable, protecting, write_files
from nextword.tasks.comparison.figures import figures_of
from nextword.tasks.comparison.ranking import Comparison
from nextword.tasks.comparison.report import render_report
from nextword.text.choice import Profile, sample_lines
from nextword.text.tokens import line_starts
from nextword.text.words import Words
from nextword.training.data.corpus import Corpus
from nextword.training.data.splitting import held_rows, line_keys, neighbour_keys
from nextword.training.fine_tuning import parent_of
from nextword.training.process import library_settings
from nextword.training.train import train_language_model, train_translator

_TOKEN_OPTIONS = {"tokens", "source_tokens", "target_tokens", "vocab_size", "min_count", "vocab", "tokens_from"}
_SIZING_OPTIONS = {"minutes", "epochs", "steps", "embedding", "hidden"}
_RESULTS, _REPORT = "results.json", "report.html"


class CompareKeywords(TrainKeywords, ReadKeywords, total=False):
    pass


Rows = list[Any]  # Lines, or pairs of them.
Runs = dict[str, TrainOptions]  # By name.


def compare(
    output: AnyPath,
    text: Text | None = None,
    pairs: Pairs | None = None,
    valid: Text | Pairs | None = None,
    test: Text | Pairs | None = None,
    archs: Sequence[Arch] = (),
    vary: Mapping[str, Sequence[Any]] | None = None,
    models: Sequence[AnyPath] = (),
    overwrite: bool = False,
    **options: Unpack[CompareKeywords],
) -> Comparison:
    """Trains each of `archs` on `text` or `pairs`, for each combination in `vary`, and measures them all.

    With only trained `models`, the data is the held-out text. `output` gets the models and the report.
    """
    if (text is None) == (pairs is None):
        raise NextwordError("Give either text or pairs.")
    folder, translates, vary, given = Path(output), pairs is not None, vary or {}, dict(options)
    reading, common = take_reading(given), TrainOptions.of(given)
    describe: Any = partial(
        as_pairs if translates else as_text, without=[folder / _RESULTS, folder / _REPORT], **reading
    )
    texts = [None if each is None else describe(each) for each in (pairs if translates else text, valid, test)]
    kind: type[LanguageModel | Translator] = Translator if translates else LanguageModel
    trained = {str(path): load(path, kind=kind, threads=common.threads, device=common.device) for path in models}
    parent = load(common.from_model, kind=kind) if common.from_model else None
    families: Sequence[str] = [archs] if isinstance(archs, str) else archs
    if not families and not models:
        families = [parent.arch] if parent else TRANSLATOR_ARCHS if translates else ARCHS
    runs = dict(_runs(families, vary, common, translates))
    stream = common.stream or any(
        isinstance(each, LanguageModel) and each.stream for each in (parent, *trained.values())
    )

    read_models = model_inputs([*models, *(path for run in runs.values() for path in run.paths.values())])
    with protecting([*read_models, *(file for each in texts for file in files_behind(each))]):
        _check_outputs(folder, runs, overwrite)
        data = _read(texts[0], translates, stream)
        validation, held_out = (None if each is None else _read(each, translates, stream) for each in texts[1:])
        train, validation, held_out, note = _footing(
            data, validation, held_out, bool(runs), bool(trained), stream, common.seed
        )
        trained = _train_all(runs, train, validation, translates, set(vary), folder, overwrite) | trained
        figures = [figures_of(name, trained[name], held_out) for name in dict.fromkeys([*runs, *trained])]
        comparison = Comparison.of(figures, len(held_out), note)
        results = json.dumps(comparison.to_json(), indent=1, ensure_ascii=False)
        write_files(
            {folder / _RESULTS: results.encode(), folder / _REPORT: render_report(comparison).encode()}, overwrite
        )
    return comparison


def _runs(
    archs: Sequence[str], vary: Mapping[str, Sequence[Any]], common: TrainOptions, translates: bool
) -> Iterator[tuple[str, TrainOptions]]:
    """Each run's name and options. A family that an option means nothing to is trained once, without it."""
    for arch in archs:
        TrainOptions.of({"arch": arch}).check_fit(translates)
    for name in (*common.changed(), *vary):
        if archs and all(name in unused_options(arch, translates) for arch in archs):
            raise NextwordError(f"{flag(name)} applies to none of these families.")
    if vary and not archs:
        raise NextwordError("--vary needs a family to train: give --arch.")
    for arch in archs:
        unused = unused_options(arch, translates)
        fixed = {name: value for name, value in common.given.items() if name not in unused}
        varied = {name: values for name, values in vary.items() if name not in unused}
        for values in itertools.product(*varied.values()):
            _, options = parent_of(TrainOptions.of(fixed | dict(zip(varied, values)) | {"arch": arch}), translates)
            options.check_fit(translates)
            yield "-".join([arch, *(f"{name}={Path(str(value)).name}" for name, value in zip(varied, values))]), options


def _check_outputs(folder: Path, runs: Runs, overwrite: bool) -> None:
    for name in (_RESULTS, _REPORT):
        check_replaceable(folder / name, overwrite)
    for name in runs:
        with claim(folder / name, overwrite):
            pass


def _read(data: Any, translates: bool, stream: bool) -> Rows:
    with Corpus.for_training(data, translates, stream) as corpus:
        return [row for block in corpus.blocks() for row in (zip(*block) if translates else block[0])]


def _footing(
    data: Rows, valid: Rows | None, test: Rows | None, trains: bool, has_models: bool, stream: bool, seed: int
) -> tuple[Rows, Rows | None, Rows, str | None]:
    """The rows to train on, to validate on and to measure on, and a note on the last."""
    if not trains:
        return [], None, test or valid or data, None
    if valid and not test:
        return (
            data,
            valid,
            valid,
            "The held-out text is the validation text, on which each net's best weights were chosen.",
        )
    if not test:
        if has_models:
            raise NextwordError(
                "A trained model may have seen part of this data. Give --test, a text that none has seen."
            )
        data, test = _split(data, stream, seed)
    if not valid and len(data) >= 400:
        data, valid = _split(data, stream, seed)
    return data, valid, test, None


def _split(rows: Rows, stream: bool, seed: int) -> tuple[Rows, Rows]:
    """As training holds text out, but with words for tokens, as the families' tokeniser is yet to be made."""
    lines = [row if isinstance(row, str) else row[0] for row in rows]
    ids = Words.train([lines], None).encode(lines)
    keys = neighbour_keys(len(rows), 100) if stream else line_keys(ids, line_starts(ids))
    held = held_rows(keys, np.array([len(line) + 1 for line in lines]), seed, 20, 0.05, 200_000)
    if not any(itertools.compress(lines, held)):
        raise NextwordError("There are too few different lines to hold some out. Give --test.")
    return list(itertools.compress(rows, ~held)), list(itertools.compress(rows, held))


def _train_all(
    runs: Runs, train: Rows, valid: Rows | None, translates: bool, varied: set[str], folder: Path, overwrite: bool
) -> dict[str, LanguageModel | Translator]:
    """Nets go first. The first model's tokeniser, and each family's first widths, serve the runs that follow."""
    trainer: Any = train_translator if translates else train_language_model
    all_counted = all(run.counted for run in runs.values())
    tokens: dict[str, Any] = {}
    if not translates and not any(run.given.keys() & {"tokens", "vocab", "tokens_from"} for run in runs.values()):
        tokens["tokens"] = Profile.of(sample_lines([train], list)).kind(all_counted)
    if not all_counted:
        with library_settings():
            import_module("nextword.training.run")  # Or the first net would pay for it out of its budget.
    widths: dict[str, dict[str, int]] = {}
    trained = {}
    for name, run in sorted(runs.items(), key=lambda item: item[1].counted):
        log.info(f"\nTraining {name}")
        keywords = run.given if run.from_model else {**widths.get(run.arch, {}), **run.given, **tokens}
        trained[name] = model = trainer(train, valid, **keywords)
        model.save(folder / name, overwrite)
        if not varied & _TOKEN_OPTIONS and not run.tokens_from:
            tokens = {"tokens_from": folder / name, "vocab": None}
        if isinstance(model, NeuralModel) and not varied & _SIZING_OPTIONS:
            widths[run.arch] = {"embedding": model.net.config.embedding, "hidden": model.net.config.hidden}
        if model.manifest.interrupted:
            raise KeyboardInterrupt
    return trained
