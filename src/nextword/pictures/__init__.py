"""What a model thinks, drawn as HTML and SVG with no script. The playground and notebooks show the same markup.

Every piece of text is escaped here, and nothing else builds markup from it.
"""

import unicodedata
from functools import cache
from pathlib import Path


@cache
def style_sheet() -> str:
    return Path(__file__).with_name("pictures.css").read_text(encoding="utf-8")


def standalone(markup: str) -> str:
    """A picture with its style, for a notebook."""
    return f'<style>{style_sheet()}</style><div class="nw">{markup}</div>'


def direction(text: str) -> str:
    """`rtl` if most of the letters are written from right to left, else `ltr`."""
    kinds = [unicodedata.bidirectional(letter) for letter in text]
    return "rtl" if kinds.count("R") + kinds.count("AL") > kinds.count("L") else "ltr"


def percent(probability: float) -> str:
    return f"{probability:.1%}" if probability >= 0.001 else f"{100 * probability:.1g}%"
