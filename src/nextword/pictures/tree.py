"""A beam search as a tree: a column for each step, with the likeliest branch on top."""

import math
import unicodedata
from collections.abc import Callable, Sequence
from html import escape

from nextword.pictures import direction, percent
from nextword.search.beam import TraceStep

_ROW, _BOX, _GAP, _TOP = 34, 26, 34, 26  # Pixels.
_LEGEND = {"best": "the result", "kept": "kept", "dropped": "dropped", "finished": "finished"}


def _width(label: str) -> float:
    """Of a box, with room for its figure."""
    return 66 + sum(14 if unicodedata.east_asian_width(letter) in "WF" else 7.6 for letter in label)


def beam_tree(trace: Sequence[TraceStep], result: Sequence[int], label: Callable[[int], str]) -> str:
    """Each step is a `<g data-step>`. A box gives a branch's last token, and the probability of the whole branch."""
    rows = 2 * max(len(step.kept) for step in trace)  # Finished branches take the rows of the last dropped ones.
    shown = [step._replace(dropped=step.dropped[: max(0, rows - len(step.kept + step.finished))]) for step in trace]
    columns = [
        sorted(
            ((kind, place, each) for kind, group in step._asdict().items() for place, each in enumerate(group)),
            key=lambda node: -node[2].logprob,
        )
        for step in shown
    ]
    columns = [column for column in columns if column]
    widths = [max(_width(label(branch.token)) for *_, branch in column) for column in columns]
    whole, height = 10 + sum(widths) + _GAP * len(widths), _TOP + _ROW * max(map(len, columns), default=1)
    written = direction("".join(map(label, result[:-1])))

    def at(x: float) -> float:
        return round(whole - x if written == "rtl" else x, 1)

    def text(kind: str, x: float, y: float, anchor: str, content: str) -> str:
        anchor = {"start": "end", "end": "start"}[anchor] if written == "rtl" else anchor
        return f'<text class="nw-{kind}" x="{at(x)}" y="{y}" text-anchor="{anchor}">{escape(content)}</text>'

    groups, edge, parents = [], 8.0, {0: _TOP + _BOX // 2}
    leader: int | None = 0  # The place of the kept branch that the result goes through.
    for step, (column, width) in enumerate(zip(columns, widths)):
        left, parts, kept, following = edge + _GAP, [], {}, None
        for row, (kind, place, branch) in enumerate(column):
            y, middle = _TOP + row * _ROW + _BOX // 2, at(edge + _GAP / 2)
            best = kind != "dropped" and branch.parent == leader and [branch.token] == list(result[step : step + 1])
            if kind == "kept":
                kept[place], following = y, place if best else following
            start = parents[branch.parent]
            parts.append(
                f'<g class="nw-{kind}{" nw-best" * best}"><title>{kind}, log-probability {branch.logprob:.2f}</title>'
                f'<path d="M{at(edge)} {start}C{middle} {start} {middle} {y} {at(left)} {y}"/>'
                f'<rect x="{min(at(left), at(left + width))}" y="{y - _BOX // 2}" width="{width:.1f}" '
                f'height="{_BOX}" rx="6"/>{text("token", left + 8, y, "start", label(branch.token))}'
                f"{text('figure', left + width - 7, y, 'end', percent(math.exp(branch.logprob)))}</g>"
            )
        heading = text("figure", left + 8, 10, "start", f"Step {step + 1}")
        groups.append(f'<g data-step="{step + 1}">{heading}{"".join(reversed(parts))}</g>')
        edge, parents, leader = left + width, kept, following
    legend = "".join(f'<span class="nw-{kind}">{words}</span>' for kind, words in _LEGEND.items())
    return (
        f'<div class="nw-scroll" tabindex="0" role="group" aria-label="Beam search" dir="{written}">'
        f'<svg class="nw-tree" width="{whole:.0f}" height="{height}">'
        f'<circle cx="{at(6)}" cy="{_TOP + _BOX // 2}" r="4"/>{"".join(groups)}</svg></div>'
        f'<p class="nw-note nw-legend">{legend}</p>'
    )
