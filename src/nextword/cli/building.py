"""Commands that make a model."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import nextword
from nextword.cli import common as c
from nextword.errors import NextwordError, log
from nextword.options import Hardware, TrainOptions

if TYPE_CHECKING:
    from nextword.models.base import Model

Destination = Annotated[
    Path, typer.Option("--output", "-o", metavar="MODEL", help="The model folder to write, or a .arpa file.")
]


def demo(
    seconds: Annotated[float, typer.Option(min=2, help="Time to spend on training.")] = 50,
    data: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Only write the built-in texts here.")] = None,
    overwrite: c.Overwrite = False,
    *,
    hardware: Hardware,
) -> None:
    """Train and show a language model and a translator, offline, in about a minute."""
    from nextword.demo import run_demo, write_data

    if data:
        return write_data(data, overwrite)
    run_demo(seconds, hardware)


def train(
    output: Destination,
    text: c.Texts = None,
    source: c.Source = None,
    target: c.Target = None,
    pairs: c.PairsFile = None,
    valid: c.Valid = None,
    valid_source: c.ValidSource = None,
    valid_target: c.ValidTarget = None,
    overwrite: c.Overwrite = False,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with the stopped run in MODEL.")] = False,
    *,
    reader: c.Reader,
    options: TrainOptions,
) -> None:
    """Train a language model on text, or a translator on pairs."""
    data = reader.main(text, source, target, pairs)
    validation = reader.extra("valid", data, valid, valid_source, valid_target)
    trainer = nextword.train_language_model if text else nextword.train_translator
    model = trainer(
        data, validation, encoding=reader.encoding, output=output, overwrite=overwrite, resume=resume, **options.given
    )
    if model.manifest.interrupted:
        raise typer.Exit(130)


def mix(
    models: Annotated[list[Path], typer.Argument(metavar="MODEL...", help="Language models or ARPA files.")],
    output: Destination,
    valid: Annotated[Path | None, typer.Option(help="The text to fit the weights on.")] = None,
    weight: Annotated[list[float] | None, typer.Option(help="Each model's weight, in place of --valid.")] = None,
    encoding: c.Encoding = "utf-8",
    overwrite: c.Overwrite = False,
    *,
    hardware: Hardware,
) -> None:
    """Interpolate language models."""
    with _saving(output, overwrite, [*models, *filter(None, [valid])]) as save:
        save(nextword.mix(models, valid, weight, encoding, **hardware.given))


def prune(
    model: c.ModelPath,
    output: Destination,
    ngrams: Annotated[int | None, typer.Option(help="Keep at most this many n-grams in all.")] = None,
    megabytes: Annotated[float | None, typer.Option(help="Or keep what fits in a folder of this size.")] = None,
    overwrite: c.Overwrite = False,
    *,
    hardware: Hardware,
) -> None:
    """Shrink an n-gram model, dropping the n-grams that matter least."""
    with _saving(output, overwrite, [model]) as save:
        save(nextword.load(model, kind=nextword.NgramModel, **hardware.given).prune(ngrams, megabytes))


def export(
    model: c.ModelPath,
    arpa: Annotated[Path | None, typer.Option(metavar="FILE", help="Write ARPA; gzipped if FILE ends in .gz.")] = None,
    onnx: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Write graphs, tokeniser and a guide.")] = None,
    word2vec: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the embeddings as text.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="MODEL", help="Write a model folder.")
    ] = None,
    encoding: Annotated[str, typer.Option(help="The encoding of an ARPA file given as MODEL.")] = "utf-8",
    overwrite: c.Overwrite = False,
    *,
    hardware: Hardware,
) -> None:
    """Write a model as ARPA, ONNX or word2vec, or an ARPA file as a model folder."""
    from nextword.models.neural import NeuralModel

    destinations = [each for each in (arpa, onnx, word2vec, output) if each]
    if len(destinations) != 1:
        raise NextwordError("Give one of --arpa FILE, --onnx FOLDER, --word2vec FILE and -o MODEL.")
    if onnx or word2vec:
        loaded = nextword.load(model, encoding=encoding, kind=NeuralModel, **hardware.given)
        (loaded.export_onnx if onnx else loaded.export_word2vec)(destinations[0], overwrite)
        return log.info(f"Saved {destinations[0]}.")
    with _saving(destinations[0], overwrite, [model], as_arpa=bool(arpa)) as save:
        save(nextword.load(model, encoding=encoding, **hardware.given))


@contextmanager
def _saving(
    path: Path, overwrite: bool, inputs: list[Path], as_arpa: bool = False
) -> Iterator[Callable[["Model"], None]]:
    """Checks the destination before any work is done, and gives the function that writes a model there."""
    from nextword.storage.folder import claim, model_inputs, names_arpa
    from nextword.storage.writing import check_replaceable, protecting

    def write_arpa(model: "Model") -> None:
        if not isinstance(model, nextword.NgramModel | nextword.MixedModel):
            raise NextwordError(f"Only n-gram models can be written as ARPA, and this one is {model.arch}.")
        model.export_arpa(path, overwrite)

    with protecting(model_inputs(inputs)):
        if as_arpa or names_arpa(path):
            check_replaceable(path, overwrite)
            yield write_arpa
        else:
            with claim(path, overwrite) as destination:
                yield lambda model: destination.write(model.saved)
    log.info(f"Saved {path}.")
