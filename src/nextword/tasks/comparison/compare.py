"""Several models on one footing: one split, one tokeniser, one budget each, and one held-out text."""

import itertools
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from nextword.errors import NextwordError, log
from nextword.formats.lines import Text
from nextword.formats.pairs import Pairs
from nextword.models.loading import load
from nextword.models.translator import Translator
from nextword.options import ARCHS, COUNT_ARCHS, TRANSLATOR_ARCHS, flag
from nextword.storage.folder import claim
from nextword.storage.writing import check_replaceable, replacing
from nextword.tasks.comparison.figures import figures_of
from nextword.tasks.comparison.ranking import Comparison
from nextword.tasks.comparison.report import render_report
from nextword.text.choice import Profile
from nextword.text.spaces import nfc
from nextword.training.data.corpus import Corpus
from nextword.training.data.splitting import held_rows
from nextword.training.train import checked_options, train_language_model, train_translator, unused_options

_TOKEN_OPTIONS = {"tokens", "source_tokens", "target_tokens", "vocab_size", "min_count", "vocab", "tokens_from"}
_SIZING_OPTIONS = {"minutes", "epochs", "steps", "embedding", "hidden"}


def compare(
    output: str | os.PathLike[str],
    text: Text | None = None,
    pairs: Pairs | None = None,
    valid: Any = None,
    test: Any = None,
    archs: Sequence[str] = (),
    vary: Mapping[str, Sequence[Any]] | None = None,
    models: Sequence[str | os.PathLike[str]] = (),
    overwrite: bool = False,
    **options: Any,
) -> Comparison:
    """Trains each of `archs` on `text` or `pairs`, for each combination in `vary`, and measures them all.

    With only trained `models`, the data is the held-out text. `output` gets the models and the report.
    """
    if (text is None) == (pairs is None):
        raise NextwordError("Give either text or pairs.")
    folder, translates, vary = Path(output), pairs is not None, dict(vary or {})
    hardware = {name: options[name] for name in options.keys() & {"threads", "device"}}
    trained = {str(path): load(path, **hardware) for path in models}
    if wrong := [name for name, model in trained.items() if isinstance(model, Translator) != translates]:
        raise NextwordError(f"{wrong[0]} is not a {'translator' if translates else 'language model'}.")
    if not archs and not models:
        archs = TRANSLATOR_ARCHS if translates else ARCHS
    runs = dict(_runs(archs, vary, options, translates))
    for name in ("results.json", "report.html"):
        check_replaceable(folder / name, overwrite)
    for name in runs:
        with claim(folder / name, overwrite):
            pass

    stream = bool(options.get("stream") or any(getattr(model, "stream", False) for model in trained.values()))
    train, valid, test = (
        None if each is None else _read(each, translates, stream)
        for each in (pairs if translates else text, valid, test)
    )
    assert train
    if not runs:
        test = test or valid or train
    elif trained and not (test or valid):
        raise NextwordError("A trained model may have seen part of this data. Give --test, a text that none has seen.")
    elif not (test or valid):
        train, test = _split(train, stream, options.get("seed", 0))
    note = None if test else "The held-out text is the validation text, on which each net's best weights were chosen."
    test = test or valid
    if runs and not valid and len(train) >= 400:
        train, valid = _split(train, stream, options.get("seed", 0))

    shared: dict[str, Any] = {}
    if not translates and not options.keys() & {"tokens", "vocab", "tokens_from"} and "tokens" not in vary:
        shared["tokens"] = Profile.of(train[:: 1 + len(train) // 5_000]).kind(counted=set(archs) <= set(COUNT_ARCHS))
    if set(archs) - set(COUNT_ARCHS):
        import_module("nextword.training.run")  # Or the first net would pay for it out of its budget.
    widths: dict[str, dict[str, Any]] = {}
    for name, own in sorted(runs.items(), key=lambda run: run[1]["arch"] in COUNT_ARCHS):
        log.info(f"\nTraining {name}")
        model = (train_translator if translates else train_language_model)(
            train, valid, **widths.get(own["arch"], {}) | own | shared
        )
        model.save(folder / name, overwrite)
        trained[name] = model
        if not vary.keys() & _TOKEN_OPTIONS and "tokens_from" not in own:
            shared = {"tokens_from": folder / name, "vocab": None}
        if "net" in model.settings and not vary.keys() & _SIZING_OPTIONS:  # So that only the varied option differs.
            widths[own["arch"]] = {key: model.settings["net"][key] for key in ("embedding", "hidden")}
        if model.settings["training"].get("interrupted"):
            raise KeyboardInterrupt

    names = [*runs, *(name for name in trained if name not in runs)]
    comparison = Comparison.of([figures_of(name, trained[name], test) for name in names], len(test), note)
    for name, content in (
        ("results.json", json.dumps(comparison.to_json(), indent=1, ensure_ascii=False)),
        ("report.html", render_report(comparison)),
    ):
        with replacing(folder / name, overwrite) as partial:
            partial.write_text(content, encoding="utf-8")
    return comparison


def _runs(
    archs: Sequence[str], vary: dict[str, Sequence[Any]], options: dict[str, Any], translates: bool
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each run's name and options. A family that an option means nothing to is trained once, without it."""
    for name in (*options, *vary):
        if archs and all(name in unused_options(arch, translates) for arch in archs):
            raise NextwordError(f"{flag(name)} applies to none of these families.")
    if vary and not archs:
        raise NextwordError("--vary needs a family to train: give --arch.")
    for arch in archs:
        unused = unused_options(arch, translates)
        varied = {name: values for name, values in vary.items() if name not in unused}
        for values in itertools.product(*varied.values()):
            own = {name: value for name, value in options.items() if name not in unused} | dict(zip(varied, values))
            checked_options(own := own | {"arch": arch}, translates)
            yield ("-".join([arch, *(f"{name}={Path(str(value)).name}" for name, value in zip(varied, values))]), own)


def _read(data: Any, translates: bool, stream: bool) -> list[Any]:
    with Corpus.of_pairs(data) if translates else Corpus.of_lines(data, stream) as corpus:
        return [row for block in corpus.blocks() for row in (zip(*block) if translates else block[0])]


def _split(rows: list[Any], stream: bool, seed: int) -> tuple[list[Any], list[Any]]:
    """Holds out whole groups of equal lines or sources, or blocks of running text."""
    lines = [row if isinstance(row, str) else row[0] for row in rows]
    groups: dict[str, int] = {}
    keys = [groups.setdefault(" ".join(nfc(line).split()), len(groups)) for line in lines]
    blocks = np.arange(len(rows)) // max(1, min(100, len(rows) // 100))
    held = held_rows(
        blocks if stream else np.array(keys), np.array([len(line) + 1 for line in lines]), seed, 20, 0.05, 200_000
    )
    if not any(itertools.compress(lines, held)):
        raise NextwordError("There are too few different lines to hold some out. Give --test.")
    return list(itertools.compress(rows, ~held)), list(itertools.compress(rows, held))
