"""The table of a comparison. Only figures that mean the same thing are ranked against each other."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, Self

_COLUMNS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "rank": ("Rank", str),
    "name": ("Model", str),
    "group": ("Vocabulary", str),
    "perplexity": ("Perplexity", "{:,.2f}".format),
    "bits_per_byte": ("Bits/byte", "{:.3f}".format),
    "bleu": ("BLEU", "{:.1f}".format),
    "chrf": ("chrF", "{:.1f}".format),
    "exact_match": ("Exact %", "{:.1f}".format),
    "parameters": ("Parameters", "{:,}".format),
    "bytes": ("MB", lambda size: f"{size / 1e6:,.1f}"),
    "training_seconds": ("Training s", "{:,.1f}".format),
    "scoring_tokens_per_second": ("Scoring tok/s", "{:,.0f}".format),
    "decoding_tokens_per_second": ("Decoding tok/s", "{:,.0f}".format),
}


@dataclass(frozen=True)
class Comparison:
    models: list[dict[str, Any]]
    ranked_by: str | None  # None where no figure is comparable across all the models.
    held_out_lines: int
    notes: list[str]

    @classmethod
    def of(cls, models: list[dict[str, Any]], lines: int, note: str | None) -> Self:
        """Models whose `footing` is equal predict the same tokens, so their perplexities are comparable."""
        footings: dict[Any, int] = {}
        for model in models:
            model["group"] = footings.setdefault(model.pop("footing"), len(footings) + 1)
        notes, metric = [note] if note else [], None
        if "bleu" in models[0]:
            metric = "exact_match" if all(model["by_exact_match"] for model in models) else "bleu"
        elif len(footings) == 1:
            metric = "perplexity"
        elif all(model["oov"] == 0 for model in models):
            metric = "bits_per_byte"
            notes.append("The vocabularies differ, so perplexities are not comparable across them. Bits per byte are.")
        else:
            notes.append(
                "Not ranked: the vocabularies differ, so perplexities are not comparable across them, "
                "and a model that met unknown words has no bits per byte."
            )

        def cost(model: dict[str, Any]) -> float:
            value = model[metric or ""]
            return math.inf if value is None else -value if "bleu" in model else value

        for model in models:
            model["rank"] = 1 + sum(cost(other) < cost(model) for other in models) if metric else None
        return cls(sorted(models, key=cost) if metric else models, metric, lines, notes)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def caption(self) -> str:
        ranking = f", ranked by {_COLUMNS[self.ranked_by][0]}" if self.ranked_by else ""
        return f"Measured on {self.held_out_lines:,} held-out lines{ranking}."

    def cells(self) -> list[list[str]]:
        """The headings, then a row for each model."""
        keys = [key for key in _COLUMNS if any(model.get(key) is not None for model in self.models)]
        if all(model["group"] == 1 for model in self.models):
            keys.remove("group")
        rows = [
            ["n/a" if model[key] is None else _COLUMNS[key][1](model[key]) for key in keys] for model in self.models
        ]
        return [[_COLUMNS[key][0] for key in keys], *rows]

    def __str__(self) -> str:
        cells = self.cells()
        widths = [max(map(len, column)) for column in zip(*cells)]
        table = [
            "  ".join(
                cell.ljust(width) if heading == "Model" else cell.rjust(width)
                for cell, width, heading in zip(row, widths, cells[0])
            )
            for row in cells
        ]
        return "\n".join([*table, "", self.caption, *self.notes])
