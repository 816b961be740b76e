"""Pictures of words: bars, text coloured by surprisal, ranked outputs and attention."""

import math
from collections.abc import Sequence
from html import escape

from nextword.pictures import direction, percent
from nextword.text.tokens import Floats

Weighted = Sequence[tuple[str, float]]
_FULL_COLOUR_BITS = 16


def bars(words: Weighted, as_percent: bool = True) -> str:
    """A bar for each word: its probability, or its cosine."""
    longest = max((value for _, value in words), default=0)
    rows = "".join(
        f'<li><bdi>{escape(word)}</bdi><span class="nw-track"><i style="width:{max(0, value / (longest or 1)):.1%}">'
        f"</i></span><data>{percent(value) if as_percent else f'{value:.2f}'}</data></li>"
        for word, value in words
    )
    return f'<ol class="nw-bars" dir="{direction("".join(word for word, _ in words))}">{rows}</ol>'


def _tinted(words: Sequence[tuple[str, float, str]]) -> str:
    """Each word with a strength of colour from 0 to 1, and a figure below it."""
    spans = " ".join(
        f'<span style="--heat:{min(1, max(0, heat)):.2f}">{escape(word)}<small>{figure}</small></span>'
        for word, heat, figure in words
    )
    return f'<p class="nw-text" dir="{direction("".join(word for word, *_ in words))}">{spans}</p>'


def surprisals(words: Weighted, perplexity: float) -> str:
    tinted = [(word, bits / _FULL_COLOUR_BITS, f"{bits:.1f}" if bits < math.inf else "∞") for word, bits in words]
    return f'{_tinted(tinted)}<p class="nw-note">Surprisal in bits. Perplexity {perplexity:,.1f}.</p>'


def ranked(outputs: Sequence[tuple[Weighted, float]]) -> str:
    """Outputs as their words' probabilities, each with the log-probability of the whole."""
    rows = "".join(
        f"<li>{_tinted([(word, 1 - chance, f'{chance:.0%}') for word, chance in words])}"
        f'<data title="log-probability {logprob:.2f}">{percent(math.exp(logprob))}</data></li>'
        for words, logprob in outputs
    )
    return f'<ol class="nw-ranked">{rows}</ol>'


def attention_map(source: Sequence[str], target: Sequence[str], weights: Floats) -> str:
    """A row for each target token, and a column for each source token."""
    head = "".join(f'<th scope="col"><bdi>{escape(token)}</bdi></th>' for token in source)
    rows = "".join(
        f'<tr><th scope="row"><bdi>{escape(token)}</bdi></th>'
        + "".join(f'<td style="--heat:{weight:.2f}" title="{weight:.0%}"></td>' for weight in row)
        + "</tr>"
        for token, row in zip(target, weights.tolist())
    )
    return (
        '<div class="nw-scroll" tabindex="0" role="group" aria-label="Attention">'
        f'<table class="nw-attention" dir="{direction("".join(source[:-1]))}"><tr><td></td>{head}</tr>{rows}</table>'
        "</div>"
    )
