"""A comparison as one HTML file that loads nothing from outside."""

from html import escape
from typing import Any

from nextword.pictures.charts import Line, chart, image
from nextword.tasks.comparison.ranking import Comparison

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem; color: #1c2128 }
.table { overflow-x: auto } table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { padding: .35rem .7rem; text-align: right; border-bottom: 1px solid #d8dee4 } .name { text-align: left }
.charts { display: grid; gap: 1rem; grid-template-columns: repeat(auto-fit, minmax(min(100%, 26rem), 1fr)) }
img { width: 100% } h3 { margin-bottom: .2rem }
.sample { white-space: pre-wrap; unicode-bidi: plaintext; margin: .4rem 0;
  padding-left: .8rem; border-left: 3px solid #d8dee4 }
"""
_LABELS = {
    "perplexity": "Perplexity",
    "bits_per_byte": "Bits per byte",
    "bleu": "BLEU",
    "exact_match": "Exact match, %",
}
Series = dict[int, list[tuple[float, float]]]  # By the model's place in the comparison.


def _chart(comparison: Comparison, title: str, x: str, y: str, series: Series) -> str:
    lines = [Line(comparison.models[place]["name"], points, place) for place, points in series.items() if points]
    return image(title, chart(title, x, y, lines)) if lines else ""


def _charts(comparison: Comparison) -> list[str]:
    models, metric = dict(enumerate(comparison.models)), comparison.ranked_by
    groups = sorted({model["group"] for model in models.values()})
    charts = []
    if metric:
        quality = {
            place: [(model["training_seconds"], model[metric])]
            for place, model in models.items()
            if model[metric] is not None
        }
        charts.append(_chart(comparison, "Quality against training time", "Seconds", _LABELS[metric], quality))

    def curve(model: dict[str, Any], x: str) -> list[tuple[float, float]]:
        return [(point[x], point["valid_loss"]) for point in model["history"] if "valid_loss" in point]

    for group in groups:  # A loss for each token means something else in each vocabulary.
        own = {place: model for place, model in models.items() if model["group"] == group}
        for title, x, points in (
            ("Learning curves", "Training tokens", lambda model: curve(model, "tokens")),
            ("Validation loss against time", "Seconds", lambda model: curve(model, "seconds")),
            ("Loss by position", "Token's place in its line", lambda model: model.get("loss_by_position")),
            ("Loss by sentence length", "Characters in the source", lambda model: model.get("loss_by_length")),
        ):
            named = title + (f", vocabulary {group}" if groups[1:] else "")
            charts.append(
                _chart(comparison, named, x, "Nats a token", {place: points(model) for place, model in own.items()})
            )
    return charts


def render_report(comparison: Comparison) -> str:
    headings, *rows = comparison.cells()

    def row(tag: str, cells: list[str]) -> str:
        kinds = (' class="name"' if heading == "Model" else "" for heading in headings)
        return "<tr>" + "".join(f"<{tag}{kind}>{escape(cell)}</{tag}>" for cell, kind in zip(cells, kinds)) + "</tr>"

    samples = (
        f"<h3>{escape(model['name'])}</h3>"
        + "".join(f'<p class="sample">{escape(text)}</p>' for text in model["samples"])
        for model in comparison.models
    )
    return "\n".join(
        [
            '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">',
            f"<title>nextword comparison</title><style>{_STYLE}</style><h1>Comparison</h1>",
            f"<p>{escape(' '.join([comparison.caption, *comparison.notes]))}</p>",
            '<div class="table"><table>',
            row("th", headings),
            *(row("td", cells) for cells in rows),
            "</table></div>",
            f'<h2>Charts</h2><div class="charts">{"".join(_charts(comparison))}</div>',
            "<h2>Samples</h2>",
            *samples,
            "</html>",
        ]
    )
