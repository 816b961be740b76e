"""Commands that write text."""

from pathlib import Path
from typing import Annotated, Any

import typer

import nextword
from nextword.cli import common as c
from nextword.cli.groups import argument_text
from nextword.cli.printing import emit, emit_bytes, emit_json
from nextword.options import LM_WEIGHT, DecodeOptions, Hardware, ManyFiles

Prompt = Annotated[str, typer.Argument(help="The text so far.", show_default=False)]
Confidence = Annotated[bool, typer.Option("--confidence", help="Give each token's probability, in JSON.")]
Trace = Annotated[bool, typer.Option("--trace", help="Give each step's kept, dropped and finished branches, in JSON.")]


def predict(
    model: c.ModelPath,
    prompt: Prompt = "",
    top: Annotated[int, typer.Option(help="How many words.")] = 10,
    partial: Annotated[bool, typer.Option("--partial", help="Complete the prompt's last word.")] = False,
    json: c.Json = False,
    *,
    hardware: Hardware,
) -> None:
    """Show the likeliest next words."""
    loaded = nextword.load(model, kind=nextword.LanguageModel, **hardware.given)
    candidates = loaded.predict(argument_text(prompt), top, partial)
    if json:
        return emit_json({"candidates": [each._asdict() for each in candidates]})
    emit(f"{each.probability:.4f}\t{each.word}" for each in candidates)


def generate(
    model: c.ModelPath,
    prompt: Prompt = "",
    n: Annotated[int, typer.Option("-n", help="How many samples; with --beam, the n best.")] = 1,
    lines: Annotated[int, typer.Option(help="Lines to write, for a model of running text.")] = 1,
    ensemble: c.Ensemble = None,
    lm: c.Lm = None,
    lm_weight: c.LmWeight = LM_WEIGHT,
    confidence: Confidence = False,
    trace: Trace = False,
    json: c.Json = False,
    *,
    decoding: DecodeOptions,
    hardware: Hardware,
) -> None:
    """Continue a prompt: by sampling, by argmax (--top-k 1) or by beam search."""
    from nextword.models.loading import load_partners

    loaded, prompt = nextword.load(model, kind=nextword.LanguageModel, **hardware.given), argument_text(prompt)
    keywords: dict[str, Any] = {**decoding.given, **load_partners(ensemble or (), lm, lm_weight, hardware)}
    json = json or confidence or trace
    if n == 1 and not (json or decoding.beam or decoding.require):
        unprinted = loaded.shown_prompt(prompt)  # It waits for the first piece, in case the options are refused.
        for piece in loaded.generate_stream(prompt, lines, **keywords):
            emit_bytes([(unprinted + piece).encode()])
            unprinted = ""
        return emit([unprinted])
    outputs = loaded.generate(prompt, n, lines, trace, **keywords)
    if json:
        samples = [each.to_json(confidence) for each in outputs]
        return emit_json(samples[0] | {"samples": samples})
    emit(each.text for each in outputs)


def translate(
    model: c.ModelPath,
    inputs: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help="Lines, records or documents, or folders. Default: standard input."),
    ] = None,
    n_best: Annotated[int | None, typer.Option(help="Give the N best translations, with their scores.")] = None,
    prefix: Annotated[str, typer.Option(help="Begin every translation with this text.")] = "",
    glossary: c.Glossary = None,
    ensemble: c.Ensemble = None,
    lm: c.Lm = None,
    lm_weight: c.LmWeight = LM_WEIGHT,
    confidence: Confidence = False,
    attention: Annotated[bool, typer.Option("--attention", help="Give the attention weights, in JSON.")] = False,
    trace: Trace = False,
    json: c.Json = False,
    *,
    reader: c.Reader,
    many: ManyFiles,
    decoding: DecodeOptions,
    hardware: Hardware,
) -> None:
    """Translate lines, records, or PO, XLIFF, SRT, WebVTT, Markdown and HTML documents."""
    from nextword.tasks.many_files import run_job
    from nextword.tasks.translating import TranslateJob

    reader.files()  # It refuses the options that are for pairs.
    job = TranslateJob(
        model=model,
        ensemble=tuple(ensemble or ()),
        lm=lm,
        lm_weight=lm_weight,
        glossary=glossary,
        decoding=decoding,
        n_best=n_best,
        prefix=argument_text(prefix),
        attention=attention,
        trace=trace,
        confidence=confidence,
        json=json or confidence or attention or trace,
        reading=reader.given,
        hardware=hardware,
    )
    emit_bytes(run_job(job, inputs or [Path("-")], many))
