"""Commands that make a model."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

import nextword
from nextword.cli import common as c
from nextword.errors import NextwordError, log
from nextword.options import COUNT_ARCHS, Hardware, TrainOptions

Destination = Annotated[
    Path, typer.Option("--output", "-o", metavar="MODEL", help="The model folder to write, or a .arpa file.")
]


@c.with_options(Hardware)
def demo(
    seconds: Annotated[float, typer.Option(min=2, help="Time to spend on training.")] = 50,
    data: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Only write the built-in texts here.")] = None,
    overwrite: c.Overwrite = False,
    **options: Any,
) -> None:
    """Train and show a language model and a translator, offline, in about a minute."""
    from nextword.demo import run_demo, write_data

    if data:
        return write_data(data, overwrite)
    run_demo(seconds, options)


@c.with_options(c.Reader, TrainOptions)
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
    **options: Any,
) -> None:
    """Train a language model on text, or a translator on pairs."""
    if _names_arpa(output) and (options.get("arch") not in COUNT_ARCHS or options.get("stream")):
        raise NextwordError(f"{output} names an ARPA file, which needs --arch ngram or bigram, without --stream.")
    reader = c.Reader.take(options)
    data = reader.main(text, source, target, pairs)
    validation = reader.extra("valid", data, valid, valid_source, valid_target)
    trainer = nextword.train_language_model if text else nextword.train_translator
    if _names_arpa(output):
        with _saving(output, overwrite) as save:
            return save(trainer(data, validation, encoding=reader.encoding, **options))
    model = trainer(
        data, validation, encoding=reader.encoding, output=output, overwrite=overwrite, resume=resume, **options
    )
    if model.settings["training"].get("interrupted"):
        raise typer.Exit(130)


@c.with_options(Hardware)
def mix(
    models: Annotated[list[Path], typer.Argument(metavar="MODEL...", help="Language models or ARPA files.")],
    output: Destination,
    valid: Annotated[Path | None, typer.Option(help="The text to fit the weights on.")] = None,
    weight: Annotated[list[float] | None, typer.Option(help="Each model's weight, in place of --valid.")] = None,
    encoding: c.Encoding = "utf-8",
    overwrite: c.Overwrite = False,
    **options: Any,
) -> None:
    """Interpolate language models."""
    with _saving(output, overwrite) as save:
        save(nextword.mix(models, valid, weight, encoding, **options))


@c.with_options(Hardware)
def prune(
    model: c.ModelPath,
    output: Destination,
    ngrams: Annotated[int | None, typer.Option(help="Keep at most this many n-grams in all.")] = None,
    megabytes: Annotated[float | None, typer.Option(help="Or keep what fits in a folder of this size.")] = None,
    overwrite: c.Overwrite = False,
    **options: Any,
) -> None:
    """Shrink an n-gram model, dropping the n-grams that matter least."""
    loaded = c.open_model(model, options)
    if not hasattr(loaded, "prune"):
        raise NextwordError(f"{model} is a {loaded.arch} model. Only n-gram models are pruned.")
    with _saving(output, overwrite) as save:
        save(loaded.prune(ngrams, megabytes))


@c.with_options(Hardware)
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
    **options: Any,
) -> None:
    """Write a model as ARPA, ONNX or word2vec, or an ARPA file as a model folder."""
    destinations = [each for each in (arpa, onnx, word2vec, output) if each]
    if len(destinations) != 1:
        raise NextwordError("Give one of --arpa FILE, --onnx FOLDER, --word2vec FILE and -o MODEL.")
    if onnx or word2vec:
        loaded = nextword.load(model, encoding=encoding, **options)
        (loaded.export_onnx if onnx else loaded.export_word2vec)(destinations[0], overwrite)
        return log.info(f"Saved {destinations[0]}.")
    with _saving(destinations[0], overwrite, as_arpa=bool(arpa)) as save:
        save(nextword.load(model, encoding=encoding, **options))


def _names_arpa(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith(".arpa")


@contextmanager
def _saving(path: Path, overwrite: bool, as_arpa: bool = False) -> Iterator[Callable[[Any], None]]:
    """Checks the destination before any work is done, and gives the function that writes a model there."""
    from nextword.storage.folder import claim
    from nextword.storage.writing import check_replaceable

    def write_arpa(model: Any) -> None:
        if not hasattr(model, "export_arpa"):
            raise NextwordError(f"Only n-gram models can be written as ARPA, and this one is {model.arch}.")
        model.export_arpa(path, overwrite)

    if as_arpa or _names_arpa(path):
        check_replaceable(path, overwrite)
        yield write_arpa
    else:
        with claim(path, overwrite) as destination:
            yield lambda model: destination.write(model.saved)
    log.info(f"Saved {path}.")
