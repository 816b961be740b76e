"""Line charts, by Matplotlib."""

import base64
import io
import warnings
from collections.abc import Sequence
from html import escape
from typing import Any, NamedTuple

_INK = "#77808c"  # Reads on light and on dark.


class Line(NamedTuple):
    name: str
    points: Sequence[tuple[float, float]]
    colour: int


def chart(title: str, x: str, y: str, lines: Sequence[Line], kind: str = "svg") -> bytes:
    """A picture file. An SVG is transparent."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

    inked = ("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color")
    style: Any = dict.fromkeys(inked, _INK) | {"text.parse_math": False}
    # A name's glyphs may be missing from the font.
    with rc_context(style), warnings.catch_warnings(action="ignore", category=UserWarning):
        figure = Figure(figsize=(6.4, 3.8), layout="constrained")
        axes = figure.add_subplot(title=title, xlabel=x, ylabel=y)
        drawn = [
            axes.plot(*zip(*line.points), "o-", color=f"C{line.colour}", markersize=3 if line.points[1:] else 8)[0]
            for line in lines
        ]
        figure.legend(drawn, [line.name[-28:] for line in lines], loc="outside right upper", frameon=False)
        axes.locator_params(axis="x", nbins=5)
        axes.xaxis.set_major_formatter(EngFormatter(sep="") if axes.get_xlim()[1] > 1e3 else "{x:g}")
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
        for_svg: Any = {"transparent": True, "metadata": {"Date": None}} if kind == "svg" else {}
        figure.savefig(picture := io.BytesIO(), format=kind, dpi=150, **for_svg)
    return picture.getvalue()


def learning_curves(history: Sequence[dict[str, Any]], sampled: bool, kind: str = "svg") -> bytes:
    """A training loss that is `sampled` is over a part of the vocabulary, and so is lower than the true one."""
    lines = [
        Line(name, [(point["tokens"], point[key]) for point in history if point.get(key)], colour)
        for colour, (name, key) in enumerate(
            [("Training" + ", sampled" * sampled, "loss"), ("Validation", "valid_loss")]
        )
    ]
    return chart("Learning curves", "Training tokens", "Nats a token", [line for line in lines if line.points], kind)


def image(title: str, svg: bytes) -> str:
    return f'<img alt="{escape(title)}" src="data:image/svg+xml;base64,{base64.b64encode(svg).decode()}">'
