"""Commands that measure text, or describe a model."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import nextword
from nextword.cli import common as c
from nextword.cli.printing import emit, emit_bytes, show
from nextword.errors import NextwordError, log
from nextword.options import LM_WEIGHT, DecodeOptions, Filter, Hardware, ManyFiles, Reading, flag


def score(
    model: c.ModelPath,
    inputs: c.Inputs = None,
    words: Annotated[bool, typer.Option("--words", help="Give each word's surprisal, in bits.")] = False,
    log10: Annotated[bool, typer.Option("--log10", help="Give logarithms to base 10, as ARPA does.")] = False,
    start: Annotated[bool, typer.Option(help="Begin each line with the start symbol (n-gram models).")] = True,
    end: Annotated[bool, typer.Option(help="Count each line's end symbol.")] = True,
    source: c.Source = None,
    target: c.Target = None,
    json: c.Json = False,
    csv: Annotated[bool, typer.Option("--csv", help="Print a table; with --words, a row for each word.")] = False,
    *,
    reading: Reading,
    bounds: Filter,
    many: ManyFiles,
    hardware: Hardware,
) -> None:
    """Give each line's or record's log-probability, or filter them; for a translator, given translations."""
    from nextword.tasks.scoring.filtering import FilterJob
    from nextword.tasks.scoring.jobs import ScoreJob, filter_files, score_files
    from nextword.tasks.scoring.reading import Scoring

    if source or target:
        c.Reader().main(inputs, source, target, None)
    if csv and (json or bounds.given):
        raise NextwordError("--csv prints figures as a table, so it cannot go with --json or with a filter.")
    files = [source] if source else inputs or [Path("-")]
    scoring = Scoring(model=model, reading=reading, target=target, start=start, end=end)
    if bounds.given:
        return emit_bytes(filter_files(FilterJob(scoring=scoring, bounds=bounds, hardware=hardware), files, many))
    form: Literal["plain", "json", "csv"] = "csv" if csv else "json" if json else "plain"
    job = ScoreJob(scoring=scoring, words=words, log10=log10, form=form, hardware=hardware)
    emit_bytes(score_files(job, files, many))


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
    glossary: c.Glossary = None,
    ensemble: c.Ensemble = None,
    lm: c.Lm = None,
    lm_weight: c.LmWeight = LM_WEIGHT,
    json: c.Json = False,
    *,
    reader: c.Reader,
    decoding: DecodeOptions,
    hardware: Hardware,
) -> None:
    """Measure a model: perplexity on text, or BLEU, chrF and error rates on pairs."""
    from nextword.formats.glossary import read_glossary
    from nextword.models.loading import load_partners
    from nextword.tasks.scoring.jobs import worst_lines

    data = reader.main(text, source, target[0] if target else None, pairs)
    if text:
        partners = {"glossary": glossary, "ensemble": ensemble, "lm": lm}
        if unusable := [*decoding.given, *(name for name, value in partners.items() if value)]:
            raise NextwordError(f"{flag(unusable[0])} is for a translator.")
        language_model = nextword.load(model, kind=nextword.LanguageModel, **hardware.given)
        figures, listed = worst_lines(language_model, data) if items else (language_model.evaluate(data).to_json(), [])
    else:
        translator = nextword.load(model, kind=nextword.Translator, **hardware.given)
        keywords: dict[str, Any] = {**decoding.given, **load_partners(ensemble or (), lm, lm_weight, hardware)}
        keywords["glossary"] = read_glossary(glossary, reader.encoding) if glossary else None
        texts = reader.files(source, *target) if source and target else [data]
        quality = translator.evaluate(*texts, **keywords)
        figures, listed = quality.to_json(), [item._asdict() for item in quality.items]
    show(figures | {"items": listed} if items and json else figures, json)
    if items and not json:
        emit(["", "\t".join(listed[0])] + ["\t".join(map(_cell, item.values())) for item in listed])


def _cell(value: Any) -> str:
    return f"{value:.2f}" if isinstance(value, float) else str(value).replace("\t", " ").replace("\n", " ")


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
    if picture and not plot:
        raise NextwordError(f"info takes one model. To draw its learning curves in {picture}, give --plot.")
    loaded = nextword.load(model, verify)
    if plot:
        loaded.plot_history(picture := picture or Path("history.png"), overwrite)
        log.info(f"Saved {picture}.")
    show(loaded.info(), json)
