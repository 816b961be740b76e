"""Filters `multi30k` with a fifth of its pairs spoiled, by a translator that was trained on those same pairs."""

import random

import numpy as np
from common import heading, parser, row

import nextword
from nextword.tasks.scoring.perplexities import pair_perplexities

SPOILED = 0.2
KEPT = 0.95  # Of the good pairs, which sets the threshold.


def spoiled(data, part):
    """Each source, its target, and what was done to that."""
    sources, targets = ((data / f"multi30k/{part}.{side}").read_text("utf-8").splitlines() for side in ("de", "en"))
    chance, rows = random.Random(0), []
    for source, target in zip(sources, targets):
        words = target.split()
        spoilings = {"shuffled": chance.choice(targets), "halved": " ".join(words[: len(words) // 2]), "copied": source}
        kind = chance.choice(list(spoilings)) if chance.random() < SPOILED else "good"
        rows.append((source, spoilings.get(kind, target), kind))
    return rows


def main():
    options = parser(__doc__)
    options.add_argument("--steps", type=int, default=2_000)
    arguments = options.parse_args()
    rows, folder = spoiled(arguments.data, "train"), arguments.work / "spoiled"
    if not (folder / "model.json").exists():
        nextword.train_translator([pair[:2] for pair in rows], steps=arguments.steps, output=folder, threads=1)
    model = nextword.load(folder)
    heading("Pairs", "Perplexity", "Shuffled dropped, %", "Halved", "Copied")
    for name, part in {"It was trained on": rows, "New": spoiled(arguments.data, "test")}.items():
        sources, targets, kinds = map(list, zip(*part))
        scored, kinds = model.score_pairs(sources, targets), np.array(kinds)
        plain = np.exp(-scored.columns.logprob / scored.columns.tokens)
        for which, values in {"Plain": plain, "A filter's": pair_perplexities(model, sources, targets, scored)}.items():
            dropped = values > np.quantile(values[kinds == "good"], KEPT)
            row(
                name,
                which,
                *(f"{100 * dropped[kinds == kind].mean():.1f}" for kind in ("shuffled", "halved", "copied")),
            )


if __name__ == "__main__":
    main()
