"""What a comparison says of one model: its size, quality and speed, and samples."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from nextword.formats.chunks import join_lines
from nextword.models.language_model import LanguageModel
from nextword.models.scoring import Passage
from nextword.models.translator import Translator
from nextword.text.spaces import nfc

Result = TypeVar("Result")
_POSITIONS = 30


def figures_of(name: str, model: LanguageModel | Translator, held_out: list[Any]) -> dict[str, Any]:
    if isinstance(model, Translator):
        measured = _measure_translator(model, held_out)
    else:
        measured = _measure_language_model(model, held_out)
    return {
        "name": name,
        "arch": model.arch,
        "parameters": model.manifest.parameters,
        "bytes": model.saved.size,
        "training_seconds": model.manifest.training.seconds,
        "token_kind": model.tokeniser.kind,
        "history": model.history,
        **measured,
    }


def _timed(work: Callable[[], Result]) -> tuple[Result, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def _measure_language_model(model: LanguageModel, lines: list[str]) -> dict[str, Any]:
    samples = model.generate(n=3, seed=0, top_k=40, min_length=3, max_length=60)
    (scored,) = model.score_passages([Passage(join_lines([line for line in lines if line][:5_000], model.line_limit))])
    result, scoring = _timed(lambda: model.evaluate(lines))
    drawn, decoding = _timed(lambda: model.generate(n=64, seed=0, top_k=40, max_length=40))
    places = np.arange(len(scored.ids)) - np.repeat(scored.starts[:-1], np.diff(scored.starts))
    usable = (places < _POSITIONS) & np.isfinite(scored.logprobs)
    counts, sums = np.bincount(places[usable]), np.bincount(places[usable], -scored.logprobs[usable])
    return result.to_json() | {
        "footing": (frozenset(model.tokeniser.pieces), model.tokeniser.kind, result.tokens),
        "scoring_tokens_per_second": result.tokens / scoring,
        "decoding_tokens_per_second": sum(len(each.ids) for each in drawn) / decoding,
        "loss_by_position": [
            (place + 1, float(sums[place] / count)) for place, count in enumerate(counts) if count >= 5
        ],
        "samples": [each.text for each in samples],
    }


def _measure_translator(model: Translator, pairs: list[tuple[str, str]]) -> dict[str, Any]:
    sources, references = ([nfc(line) for line in side] for side in zip(*pairs))
    samples = model.translate(sources[:3])
    model.score(sources[:3], references[:3])
    outputs, decoding = _timed(lambda: model.translate(sources))
    translations = dict(zip(sources, outputs))
    scores, scoring = _timed(lambda: model.score(sources, references))
    quality = model.judge(zip(sources, references), lambda asked: [translations[source] for source in asked])
    by_length = np.array_split(np.argsort(list(map(len, sources))), min(len(sources), 8))
    return quality.to_json() | {
        "footing": (frozenset(model.tokeniser.pieces), model.tokeniser.kind),
        "by_exact_match": model.manifest.training.plan.by_exact_match,
        "scoring_tokens_per_second": sum(each.tokens for each in scores) / scoring,
        "decoding_tokens_per_second": sum(len(each.ids) for each in outputs) / decoding,
        "loss_by_length": [
            (
                float(np.mean([len(sources[row]) for row in rows])),
                -sum(scores[row].logprob for row in rows) / sum(scores[row].tokens for row in rows),
            )
            for rows in by_length
        ],
        "samples": [f"{source}\n{output.text}" for source, output in zip(sources, samples)],
    }
