"""Commands that write text."""

import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from nextword.cli import common as c
from nextword.cli import files
from nextword.formats.glossary import read_glossary
from nextword.formats.lines import TextFile, split_lines
from nextword.options import LM_WEIGHT, DecodeOptions, Hardware

Prompt = Annotated[str, typer.Argument(help="The text so far.", show_default=False)]
Ensemble = Annotated[list[Path] | None, typer.Option(metavar="MODEL", help="Average with this model. Can be repeated.")]
Lm = Annotated[Path | None, typer.Option(metavar="MODEL", help="Add this language model's log-probabilities.")]
LmWeight = Annotated[float, typer.Option(help="Their weight.")]
Glossary = Annotated[Path | None, typer.Option(metavar="TABLE", help="Source phrases, and what each must become.")]
Confidence = Annotated[bool, typer.Option("--confidence", help="Give each token's probability, in JSON.")]
Trace = Annotated[bool, typer.Option("--trace", help="Give each step's kept, dropped and finished branches, in JSON.")]


def open_models(
    path: Path,
    task: str | None,
    options: dict[str, Any],
    ensemble: list[Path] | None,
    lm: Path | None,
    lm_weight: float,
) -> Any:
    """The main model. The others, and the phrases as UTF-8, go into `options`."""
    hardware = asdict(Hardware.take(options))
    model = c.open_model(path, dict(hardware), task)
    if ensemble:
        options["ensemble"] = [c.open_model(each, dict(hardware)) for each in ensemble]
    if lm:
        options |= {"lm": c.open_model(lm, dict(hardware)), "lm_weight": lm_weight}
    for name in options.keys() & {"require", "ban"}:
        options[name] = list(map(c.argument_text, options[name]))
    return model


@c.with_options(Hardware)
def predict(
    model: c.ModelPath,
    prompt: Prompt = "",
    top: Annotated[int, typer.Option(help="How many words.")] = 10,
    partial: Annotated[bool, typer.Option("--partial", help="Complete the prompt's last word.")] = False,
    json: c.Json = False,
    **options: Any,
) -> None:
    """Show the likeliest next words."""
    candidates = c.open_model(model, options, "language model").predict(c.argument_text(prompt), top, partial)
    if json:
        return c.emit([c.as_json({"candidates": [each._asdict() for each in candidates]})])
    c.emit(f"{each.probability:.4f}\t{each.word}" for each in candidates)


@c.with_options(DecodeOptions, Hardware)
def generate(
    model: c.ModelPath,
    prompt: Prompt = "",
    n: Annotated[int, typer.Option("-n", help="How many samples; with --beam, the n best.")] = 1,
    lines: Annotated[int, typer.Option(help="Lines to write, for a model of running text.")] = 1,
    ensemble: Ensemble = None,
    lm: Lm = None,
    lm_weight: LmWeight = LM_WEIGHT,
    confidence: Confidence = False,
    trace: Trace = False,
    json: c.Json = False,
    **options: Any,
) -> None:
    """Continue a prompt: by sampling, by argmax (--top-k 1) or by beam search."""
    loaded, prompt = open_models(model, "language model", options, ensemble, lm, lm_weight), c.argument_text(prompt)
    json = json or confidence or trace
    if n == 1 and not (json or "beam" in options or "require" in options):
        shown = prompt.rstrip(" \t") if loaded.tokeniser.leading_space else prompt
        for piece in loaded.generate_stream(prompt, lines, **options):
            sys.stdout.write(shown + piece)
            sys.stdout.flush()
            shown = ""
        return c.emit([shown])
    outputs = loaded.generate(prompt, n, lines, trace, **options)
    if json:
        samples = [each.to_json(confidence) for each in outputs]
        return c.emit([c.as_json(samples[0] | {"samples": samples})])
    c.emit(each.text for each in outputs)


@c.with_options(files.Sharing, DecodeOptions, Hardware)
def translate(
    model: c.ModelPath,
    inputs: files.Inputs = None,
    n_best: Annotated[int | None, typer.Option(help="Give the N best translations, with their scores.")] = None,
    prefix: Annotated[str, typer.Option(help="Begin every translation with this text.")] = "",
    glossary: Glossary = None,
    ensemble: Ensemble = None,
    lm: Lm = None,
    lm_weight: LmWeight = LM_WEIGHT,
    confidence: Confidence = False,
    attention: Annotated[bool, typer.Option("--attention", help="Give the attention weights, in JSON.")] = False,
    trace: Trace = False,
    encoding: c.Encoding = "utf-8",
    json: c.Json = False,
    **options: Any,
) -> None:
    """Translate each line: by a beam of 5, by argmax (--beam 1) or by sampling."""
    options |= {"model": model, "ensemble": ensemble, "lm": lm, "lm_weight": lm_weight, "glossary": glossary}
    options |= {"n_best": n_best, "prefix": c.argument_text(prefix), "attention": attention, "trace": trace}
    options |= {"encoding": encoding, "confidence": confidence, "json": json or confidence or attention or trace}
    files.run_job(_translations, inputs, options)


def _translations(model: Path, encoding: str, confidence: bool, json: bool, **options: Any) -> files.Render:
    loaded = open_models(model, "translator", options, *map(options.pop, ("ensemble", "lm", "lm_weight")))
    options["glossary"] = options["glossary"] and read_glossary(options["glossary"], encoding)
    loaded.translate([], **options)  # A bad option is refused before any input is awaited.

    def line_of(best: Any) -> str:
        if json:
            return c.as_json(best.to_json(confidence))
        return "\t".join(f"{each.text}\t{each.logprob:.4f}" for each in best.alternatives) or best.text

    def render(file: Path) -> Iterator[bytes]:
        number = 1
        for chunk in TextFile(file, encoding).chunks():
            outputs = loaded.translate(split_lines(chunk), first_line=number, **options)
            number += len(outputs)
            yield c.as_bytes(map(line_of, outputs))

    return render
