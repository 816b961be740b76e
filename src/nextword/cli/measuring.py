"""Commands that measure text, or describe a model."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from nextword.cli import common as c
from nextword.cli import files
from nextword.cli.decoding import Ensemble, Glossary, Lm, LmWeight, open_models
from nextword.errors import NextwordError, log
from nextword.formats.glossary import read_glossary
from nextword.formats.lines import TextFile, batched
from nextword.formats.pairs import Table
from nextword.options import LM_WEIGHT, DecodeOptions, Hardware, flag


@c.with_options(files.Sharing, Hardware)
def score(
    model: c.ModelPath,
    inputs: files.Inputs = None,
    words: Annotated[bool, typer.Option("--words", help="Give each word's surprisal, in bits.")] = False,
    log10: Annotated[bool, typer.Option("--log10", help="Give logarithms to base 10, as ARPA does.")] = False,
    start: Annotated[bool, typer.Option(help="Begin each line with the start symbol (n-gram models).")] = True,
    end: Annotated[bool, typer.Option(help="Count each line's end symbol.")] = True,
    field: Annotated[str | None, typer.Option(help="Read JSON Lines, and score this field.")] = None,
    max_perplexity: Annotated[float | None, typer.Option(help="Print only the input lines at or under this.")] = None,
    source: c.Source = None,
    target: c.Target = None,
    encoding: c.Encoding = "utf-8",
    json: c.Json = False,
    **options: Any,
) -> None:
    """Give each line's log-probability; for a translator, that of given translations."""
    if source or target:
        c.Reader(encoding).main(inputs, source, target, None)
    options |= {"model": model, "target": target, "encoding": encoding, "words": words, "log10": log10, "json": json}
    options |= {"start": start, "end": end, "field": field, "max_perplexity": max_perplexity}
    files.run_job(_scores, [source] if source else inputs, options)


def _scores(
    model: Path,
    target: Path | None,
    encoding: str,
    words: bool,
    log10: bool,
    json: bool,
    field: str | None,
    max_perplexity: float | None,
    **options: Any,
) -> files.Render:
    from nextword.tasks.filtering import score_records

    loaded = c.open_model(model, options)

    def of_pairs(file: Path) -> Iterator[bytes]:
        rows: Any = Table(file, header=False, encoding=encoding, keep_blank=True, has_options=False)
        if target:
            rows = c.Reader(encoding).main(None, file, target, None)
        for part in batched(rows, 1 if str(file) == "-" and not target else 2048):
            yield c.as_bytes(_score_line(each, log10, json) for each in loaded.score(*zip(*part), words=words))

    def of_lines(file: Path) -> Iterator[bytes]:
        for records in score_records(loaded, TextFile(file, encoding), field, words=words, **options):
            if max_perplexity is not None:
                yield records.under(max_perplexity)
            elif json or words:
                yield c.as_bytes(_score_line(each, log10, json) for each in records.scores())
            else:
                totals = (records.columns[0] / (math.log(10) if log10 else 1)).tolist()
                yield b"%.4f\n" * len(totals) % tuple(totals)

    if loaded.settings["task"] == "translator":
        if field or max_perplexity is not None or not all(options.values()):
            raise NextwordError("--field, --max-perplexity, --no-start and --no-end are for language models.")
        return of_pairs
    if target:
        raise NextwordError(f"{model} is a language model. --source and --target are for a translator.")
    return of_lines


def _score_line(score: Any, log10: bool, json: bool) -> str:
    if json:
        figures = score.to_json()
        return c.as_json(figures | {"log10": figures["logprob"] and score.log10} if log10 else figures)
    words = "".join(f"\t{word} {bits:.2f}" for word, bits in score.words or ())
    return f"{score.log10 if log10 else score.logprob:.4f}{words}"


@c.with_options(c.Reader, DecodeOptions, Hardware)
def evaluate(
    model: c.ModelPath,
    text: c.Texts = None,
    source: c.Source = None,
    target: Annotated[
        list[Path] | None, typer.Option(help="References, line for line. Can be repeated.", rich_help_panel="Input")
    ] = None,
    pairs: c.PairsFile = None,
    items: Annotated[
        bool, typer.Option("--items", help="List each line with its output and errors, worst first.")
    ] = False,
    glossary: Glossary = None,
    ensemble: Ensemble = None,
    lm: Lm = None,
    lm_weight: LmWeight = LM_WEIGHT,
    json: c.Json = False,
    **options: Any,
) -> None:
    """Measure a model: perplexity on text, or BLEU, chrF and error rates on pairs."""
    reader = c.Reader.take(options)
    data = reader.main(text, source, target[0] if target else None, pairs)
    loaded = open_models(model, "language model" if text else "translator", options, ensemble, lm, lm_weight)
    listed: list[Any] = []
    if text:
        if options or glossary:
            raise NextwordError(f"{flag(next(iter(options), 'glossary'))} is for a translator.")
        if items:
            from nextword.tasks.filtering import worst_lines

            figures, listed = worst_lines(loaded, data)
        else:
            figures = loaded.evaluate(data).to_json()
    else:
        texts = reader.files(source, *target) if source and target else [data]
        quality = loaded.evaluate(*texts, glossary=glossary and read_glossary(glossary, reader.encoding), **options)
        figures, listed = quality.to_json(), [item._asdict() for item in quality.items]
    c.show(figures | {"items": listed} if items and json else figures, json)
    if items and not json:
        c.emit(["", "\t".join(listed[0])] + ["\t".join(map(_cell, item.values())) for item in listed])


def _cell(value: Any) -> str:
    return f"{value:.2f}" if isinstance(value, float) else str(value).replace("\t", " ")


def info(
    model: c.ModelPath,
    picture: Annotated[
        Path | None, typer.Argument(metavar="[PICTURE]", help="Where --plot draws. Default: history.png.")
    ] = None,
    plot: Annotated[bool, typer.Option("--plot", help="Draw the learning curves as .png, .svg or .pdf.")] = False,
    verify: Annotated[bool, typer.Option("--verify", help="Check every byte against its checksum.")] = False,
    overwrite: c.Overwrite = False,
    json: c.Json = False,
) -> None:
    """Describe a model."""
    from nextword.models.loading import load

    if picture and not plot:
        raise NextwordError(f"info takes one model. To draw its learning curves in {picture}, give --plot.")
    loaded = load(model, verify)
    if plot:
        loaded.plot_history(picture := picture or Path("history.png"), overwrite)
        log.info(f"Saved {picture}.")
    c.show(loaded.info(), json)
