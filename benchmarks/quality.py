"""Quality against training time, with default options, as whole commands, beside the peers.

Every run adds its results to WORK/quality.jsonl, and one that is there already is not repeated. `report` prints
the tables and draws WORK/quality.png. nextword uses the cores that it is given, so `taskset` sets their number.
"""

import json
import os
import shutil
import statistics
from itertools import groupby
from pathlib import Path

import quality_peers
from common import heading, nextword, pair_arguments, parser, ptb_arguments, row, run_parts, without_cache
from quality_tasks import G2P, TEXTS, URDU, PairTask, text_files, write_lines

import nextword as api

MULTI30K = "multi30k de-en"
OURS = [  # Task, minutes, seeds. The shortest budgets are about a tenth of a peer's.
    (MULTI30K, 0.5, 1), (MULTI30K, 1, 3), (MULTI30K, 2.5, 3), (MULTI30K, 10, 1),
    ("ptb", 0.5, 1), ("ptb", 1, 3), ("ptb", 15, 1),
    *((task, 0.7, 1) for task in G2P), *((task, 2, 3) for task in G2P), ("transliteration", 3, 3),
    *((task, 1.5, 1) for task in [*URDU, "transliteration"]), *((task, 3, 1) for task in [*URDU, *TEXTS]),
]  # fmt: skip
PEERS = [  # Task, peer, minutes.
    (MULTI30K, "opennmt", 20), (MULTI30K, "joeynmt", 30), ("ptb", "pytorch", 20),
    *((task, "yoyodyne", 10) for task in G2P),
    ("transliteration", "yoyodyne", 15), *((task, "opennmt", 15) for task in URDU),
    ("urdu/bible ur-en", "opennmt", 22),  # What 15 minutes on two cores afford it, where it comes nearest.
]  # fmt: skip
NAMES = {"opennmt": "OpenNMT-py", "joeynmt": "Joey NMT", "yoyodyne": "Yoyodyne", "pytorch": "Plain PyTorch"}


def results(arguments):
    path = arguments.work / "quality.jsonl"
    return list(map(json.loads, path.read_text().splitlines())) if path.exists() else []


def record(arguments, run, measure):
    """`measure(folder)` gives (seconds, scores) for each point of the run."""
    wanted = not arguments.match or any(part in "{system} {task} {minutes}m".format(**run) for part in arguments.match)
    if not wanted or any(run.items() <= each.items() for each in results(arguments)):
        return
    folder = arguments.work / "quality" / "-".join(map(str, run.values())).replace("/", "-").replace(" ", "-")
    shutil.rmtree(folder, ignore_errors=True), folder.mkdir(parents=True)
    lines = "".join(
        json.dumps(run | {"seconds": seconds, "scores": scores}) + "\n" for seconds, scores in measure(folder)
    )
    with open(arguments.work / "quality.jsonl", "a") as file:
        print(lines, end="", file=file), print(lines, end="", flush=True)


def train_and_test(data, name, budget, folder):
    model = folder / "model"
    if name == "ptb":
        seconds = nextword("train", *ptb_arguments(data), *budget, "-o", model).seconds
        both = {"perplexity": (loaded := api.load(model)), "without the cache": without_cache(loaded)}
        return seconds, {label: each.evaluate(data / "ptb/test.txt").perplexity for label, each in both.items()}
    if name in TEXTS:
        train, valid, test = text_files(data, name, folder)
        seconds = nextword("train", train, "--valid", valid, *budget, "-o", model).seconds
        return seconds, beside_ngrams(model, train, valid, test)
    task = PairTask(data, name)
    files = ["--pairs", task.folder / "train.tsv", "--valid", task.folder / "valid.tsv"]
    files = pair_arguments(task.folder, *task.languages) if task.languages else files
    seconds = nextword("train", *files, *budget, "-o", model).seconds
    outputs = nextword("translate", model, write_lines(folder / "test", task.sides("test")[0])).output
    return seconds, task.score(outputs.split("\n")[:-1])


def beside_ngrams(model, train, valid, test):
    """Bits per byte, with an unknown character as one token; and those of the order that is best on validation."""

    def bits(model, text):
        size = sum(len(line) for line in text.read_bytes().splitlines(keepends=True) if line.strip())
        return -nextword("eval", model, text, "--json").json["logprob"] / 0.6931471805599453 / size

    counted, by_order = model.with_name("ngram"), {}
    for order in (4, 6, 8):
        nextword(
            "train", train, "--arch", "ngram", "--order", order, "--tokens-from", model, "-o", counted, "--overwrite"
        )
        by_order[order] = bits(counted, valid), bits(counted, test)
    order = min(by_order, key=by_order.get)
    return {"bits per byte": bits(model, test), f"{order}-gram's": by_order[order][1]}


def ours(arguments):
    for task, minutes, seeds in OURS:
        for seed in range(seeds):
            run = {"task": task, "system": "nextword", "cores": len(os.sched_getaffinity(0))}
            budget = ("--minutes", minutes, "--seed", seed)
            record(
                arguments,
                run | {"minutes": minutes, "seed": seed},
                lambda folder: [train_and_test(arguments.data, task, budget, folder)],
            )


def peers(arguments):
    def measure(folder):
        if peer == "pytorch":
            return quality_peers.pytorch(arguments.data / task, folder, 60 * minutes)
        programs = arguments.peers / peer / "bin"
        return getattr(quality_peers, peer)(PairTask(arguments.data, task), folder, programs, 60 * minutes)

    for task, peer, minutes in PEERS:
        record(arguments, {"task": task, "system": peer, "cores": 1, "minutes": minutes, "seed": 1}, measure)


def report(arguments):
    def key(each):
        return each["task"], each["system"], each["cores"], each["minutes"]

    heading("Task", "System", "Cores", "Seconds", "Test set")
    for (task, system, cores, _), group in groupby(sorted(results(arguments), key=key), key):
        group = list(group)
        cells = [
            f"{name} " + ", ".join(f"{each['scores'][name]:.{1 if value > 4 else 3}f}" for each in group)
            for name, value in group[0]["scores"].items()
        ]
        row(
            task,
            NAMES.get(system, system),
            cores,
            ", ".join(f"{each['seconds']:.0f}" for each in group),
            "; ".join(cells),
        )
    draw(sorted(results(arguments), key=key), arguments.work / "quality.png")


def curve(found, task, system, metric):
    """Core-minutes, and the score at each. Our seeds are averaged, and a peer's checkpoints are not."""
    points = {}
    for each in found:
        if (each["task"], each["system"]) == (task, system):
            minutes = each["minutes"] if system == "nextword" else each["seconds"] / 60
            points.setdefault(each["cores"] * minutes, []).append(each["scores"][metric])
    return sorted(points), [statistics.mean(points[minutes]) for minutes in sorted(points)]


def draw(found, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3.7), layout="constrained")
    left, right = figure.subplots(1, 2)
    for axes, task, system, metric, style in [
        (left, MULTI30K, "nextword", "BLEU", "C0o-"),
        (left, MULTI30K, "opennmt", "BLEU", "C1s-"),
        (left, MULTI30K, "joeynmt", "BLEU", "C2^-"),
        (right, "ptb", "nextword", "perplexity", "C0o-"),
        (right, "ptb", "nextword", "without the cache", "C0o:"),
        (right, "ptb", "pytorch", "perplexity", "C1s-"),
    ]:
        minutes, scores = curve(found, task, system, metric)
        if minutes:
            label = "nextword, without the cache" if metric == "without the cache" else NAMES.get(system, system)
            axes.plot(minutes, scores, style, label=label)
    left.legend(frameon=False, loc="lower right"), right.legend(frameon=False)
    for axes, title in [(left, "Multi30k, German to English: BLEU"), (right, "Penn Treebank: perplexity")]:
        axes.set(title=title, xlabel="Minutes of training, times cores", xlim=(0, None))
        axes.grid(alpha=0.25), axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=120)


if __name__ == "__main__":
    made = parser(__doc__)
    made.add_argument(
        "--peers", type=lambda path: Path(path).absolute(), help="holds the environments opennmt, joeynmt and yoyodyne"
    )
    made.add_argument("--match", nargs="+", help="only runs whose 'SYSTEM TASK MINUTESm' holds one of these")
    arguments = made.parse_args()
    arguments.data, arguments.work = arguments.data.absolute(), arguments.work.absolute()
    run_parts(arguments, ours, *[peers] * bool(arguments.peers), report)
