"""BLEU and chrF, equal to sacreBLEU's on the whole text. Given it all at once, that would hold 15 kB a line."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nextword.text.choice import Profile, sample_lines
from nextword.text.spaces import ZERO_WIDTH_SPACE

_BLOCK = 1_000
_CHRF_ORDER, _CHRF_BETA = 6, 2

References = Sequence[Sequence[str]]  # For each output.


class Overlap(NamedTuple):
    score: float  # From 0 to 100.
    signature: str


def _columns(references: References) -> list[list[Any]]:
    """sacreBLEU takes a list for each reference text, with None where a line has fewer."""
    return [[each[at] if at < len(each) else None for each in references] for at in range(max(map(len, references)))]


def _signature(metric: Any, references: References) -> str:
    """A metric learns the number of references by scoring, so it is shown a line of each count."""
    examples = list({len(each): each for each in references}.values())
    metric.corpus_score([""] * len(examples), _columns(examples))
    return str(metric.get_signature())


def bleu_tokeniser(references: References) -> str:
    """sacreBLEU's default cuts at spaces. It has `zh` for Chinese, and `char` serves other text without spaces."""
    lines = sample_lines([[each[0] for each in references]], list)
    profile = Profile.of(lines)
    if profile.script == "Han":
        return "zh"
    return "13a" if profile.spaced and profile.separator != ZERO_WIDTH_SPACE else "char"


def bleu(outputs: Sequence[str], references: References) -> Overlap:
    from sacrebleu import BLEU

    metric, totals = BLEU(force=True, tokenize=bleu_tokeniser(references)), np.zeros(10, int)
    for at in range(0, len(outputs), _BLOCK):
        block = metric.corpus_score(outputs[at : at + _BLOCK], _columns(references[at : at + _BLOCK]))
        totals += [*block.counts, *block.totals, block.sys_len, block.ref_len]
    *ngrams, output_length, reference_length = totals.tolist()
    score = BLEU.compute_bleu(ngrams[:4], ngrams[4:], output_length, reference_length, metric.smooth_method).score
    return Overlap(min(100.0, score), _signature(metric, references))


def chrf(outputs: Sequence[str], references: References) -> Overlap:
    """The F-score of character n-grams (Popovic 2015), against each line's best reference."""
    from sacrebleu import CHRF

    totals = np.zeros((_CHRF_ORDER, 3), int)
    for output, own in zip(outputs, references):
        ngrams = _character_ngrams(output)
        totals += max((_matches(ngrams, _character_ngrams(reference)) for reference in own), key=_f_score)
    return Overlap(_f_score(totals.tolist()), _signature(CHRF(), references))


def _character_ngrams(line: str) -> list[Counter[str]]:
    text = "".join(line.split())
    return [Counter([text[at : at + n] for at in range(len(text) - n + 1)]) for n in range(1, _CHRF_ORDER + 1)]


def _matches(output: list[Counter[str]], reference: list[Counter[str]]) -> list[list[int]]:
    """For each order: the output's n-grams, the reference's, and those that they share."""
    return [
        [
            ours.total() if theirs else 0,
            theirs.total(),
            sum(min(ours[each], theirs[each]) for each in ours.keys() & theirs),
        ]
        for ours, theirs in zip(output, reference)
    ]


def _f_score(matches: list[list[int]]) -> float:
    orders = [(shared / ours, shared / theirs) for ours, theirs, shared in matches if ours and theirs]
    precision, recall = (sum(order[side] for order in orders) / max(1, len(orders)) for side in (0, 1))
    if not precision + recall:
        return 0.0
    return 100 * (1 + _CHRF_BETA**2) * precision * recall / (_CHRF_BETA**2 * precision + recall)
