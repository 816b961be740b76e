"""Every feature through Python, the command line and HTTP, on one line and on a large input. 5 to 10 minutes.

Models learn from `multi30k` for a fixed number of steps. The large inputs are its training sentences, or for
language models the novels of `books`. A command's time includes its start; a Python call's does not.
A net's peer is the same net and search in eager PyTorch. ngrams.py and decoding.py have the other toolkits.
"""

import asyncio
import contextlib
import gzip
import itertools
import logging
import shutil
import statistics
import sys
from functools import partial
from pathlib import Path

import numpy as np
import torch
from common import best_of, heading, parser, row, run, run_parts, seconds_of
from common import nextword as command
from quality_tasks import read_lines, write_lines
from serving import client, server

import nextword
from nextword.models.scoring import Passage
from nextword.runtime.on_device import DevicePredictor

NETS, TRANSLATORS = ["window", "rnn", "gru", "lstm", "mingru", "transformer"], ["rnn", "gru", "lstm", "transformer"]


def folder_of(arguments):
    (folder := arguments.work / "interfaces").mkdir(exist_ok=True)
    return contextlib.chdir(folder)


def train(arguments):
    """The default LSTMs get enough steps to be of use, as the later parts run them."""
    german, english = (arguments.data / f"multi30k/train.{side}" for side in ("de", "en"))
    heading("Model", "Steps", "Command, s", "Of that in steps, s", "Tokens a second")
    with folder_of(arguments):
        for name in ["bigram", "ngram", *NETS, *(f"mt-{arch}" for arch in TRANSLATORS)]:
            steps = {"lstm": 600, "mt-lstm": 1_200}.get(name, 100)
            data = ["--source", german, "--target", english] if name.startswith("mt-") else [english]
            size = ["--steps", steps, "--embedding", 192] if name not in ("bigram", "ngram") else []
            seconds = command(
                "train", *data, "--arch", name.removeprefix("mt-"), *size, "-o", name, "--overwrite"
            ).seconds
            training = nextword.load(name).info()["training"]
            inner = training.get("loop_seconds", training["seconds"])
            row(name, training["steps"], f"{seconds:.1f}", f"{inner:.1f}", f"{training['tokens'] / inner:,.0f}")


def startup(arguments):
    with folder_of(arguments):
        line = write_lines(Path("one.txt"), ["Ein Mann liest ein Buch."])
        floor = best_of(7, lambda: run(sys.executable, "-c", "import numpy")).seconds
        heading("Command", "Seconds", f"Times importing NumPy, {floor:.3f} s")
        using = ["translate mt-lstm", "predict lstm A", "generate lstm", "score lstm", "score ngram", "predict ngram A"]
        for each in ["--help", *using, "info lstm", "export lstm --onnx exported --overwrite"]:
            seconds = best_of(7, lambda each=each: command(*each.split(), stdin=line)).seconds
            row(f"`{each}`", f"{seconds:.3f}", f"{seconds / floor:.1f}")


def in_pytorch(model):
    twin = type(model)(model.saved, model.hardware)
    twin.predictor = DevicePredictor(
        bytes(model.saved.files["weights.safetensors"]), model.net.config, torch.device("cpu")
    )
    return twin


def beside_pytorch(model, call, figure):
    """Our figure for `call(model)`, and PyTorch's on as many threads as suit it."""
    ours = figure(seconds_of(lambda: call(model)))
    if "net" not in model.info():
        return ours
    twin, times = in_pytorch(model), []
    for threads in (1, 2):
        torch.set_num_threads(threads)
        times.append(seconds_of(lambda: call(twin), 2))
    return f"{ours} ({figure(min(times))})"


def milliseconds(seconds):
    return f"{1e3 * seconds:.2f}"


def families(arguments):
    """In Python, on the `multi30k` test set. Scoring's floor is its float32 products at NumPy's best rate."""
    german, english = (read_lines(arguments.data / f"multi30k/test.{side}") for side in ("de", "en"))
    square = np.ones((1024, 1024), np.float32)
    rate = 2 * 1024**3 / seconds_of(lambda: square @ square, 20)

    def time_language_model(name, model):
        floor = "n/a"
        if "net" in model.info():
            weights = sum(each.size for each in model.weights().values() if each.ndim == 2)
            floor = f"{len(english) * rate / (2 * weights * model.evaluate(english).tokens):,.0f}"
        row(
            name,
            milliseconds(seconds_of(lambda: nextword.load(name).score("A"))),
            beside_pytorch(model, lambda each: each.predict("A man in a"), milliseconds),
            beside_pytorch(
                model, lambda each: each.generate(min_length=200, max_length=200, seed=0), lambda s: f"{200 / s:,.0f}"
            ),
            beside_pytorch(model, lambda each: each.score(english), lambda s: f"{len(english) / s:,.0f}"),
            floor,
        )

    def time_translator(name, model):
        fixed = {"min_length": 14, "max_length": 14, "exact": True}
        one = beside_pytorch(model, lambda each: each.translate(german[0], **fixed), milliseconds)
        row(
            name,
            one,
            beside_pytorch(model, lambda each: each.translate(german[:300], **fixed), lambda s: f"{300 / s:,.0f}"),
        )

    with folder_of(arguments):
        nextword.mix(["bigram", "ngram"], english).save("mix", overwrite=True)
        print(f"In brackets: eager PyTorch. Products in float32: {rate / 1e9:.0f} GFLOP/s.\n")
        heading(
            "Model", "Load and score a word, ms", "Predict, ms", "Generate, tokens/s", "Score, lines/s", "Its floor"
        )
        for name in ["bigram", "ngram", "mix", *NETS]:
            time_language_model(name, nextword.load(name))
        print()
        heading("Model, writing 14 tokens with --exact", "One line, ms", "Lines a second")
        for name in (f"mt-{arch}" for arch in TRANSLATORS):
            time_translator(name, nextword.load(name))


def interfaces(arguments):
    novels = read_lines(arguments.data / "books/test.txt.gz")
    german, english = (read_lines(arguments.data / f"multi30k/train.{side}") for side in ("de", "en"))
    heading("Job", "One line, ms: Python", "HTTP", "Lines", "Seconds: Python", "Command", "HTTP, 500 lines a request")
    with folder_of(arguments), server("ngram", "lstm", "mt-lstm") as (_, port):
        for verb, name, lines, options in [
            ("score", "ngram", novels * 20, {}),
            ("score", "lstm", novels[:15_000], {}),
            ("score", "lstm", english[:10_000], {"words": True}),
            ("translate", "mt-lstm", german, {}),
            ("translate", "mt-lstm", german * 2, {"beam": 1}),
        ]:
            call, file = getattr(nextword.load(name), verb), write_lines(Path("large.txt"), lines)
            flags = [word for key, value in options.items() for word in [f"--{key}", value][: 2 - (value is True)]]

            def over_http(texts):
                plain = {"logprob": False} if verb == "translate" else {}  # As the other two are.
                bodies = [{"model": name, "text": text, **plain, **options} for text in texts]
                return asyncio.run(client(port, f"/api/{verb}", bodies))

            single = statistics.median(seconds_of(lambda: call(line, **options), 1) for line in lines[:200])
            part = lines[: min(len(lines) // 4, 100_000)]  # HTTP is timed on a part, and scaled.
            http = sum(over_http(part[at : at + 500] for at in range(0, len(part), 500))) * len(lines) / len(part)
            row(
                f"`{' '.join(map(str, [verb, name, *flags]))}`",
                f"{1e3 * single:.2f}",
                f"{1e3 * statistics.median(over_http(lines[:200])):.2f}",
                f"{len(lines):,}",
                f"{seconds_of(lambda: call(file, **options), 1):.1f}",
                f"{command(verb, name, file, *flags, keep_output=False).seconds:.1f}",
                f"{http:.1f}",
            )


def prompts(arguments):
    """One prompt, and 300. The commands take one, so `startup` has their times."""
    starts = [" ".join(line.split()[:5]) for line in read_lines(arguments.data / "multi30k/test.en")[:300]]
    heading("Job", "One prompt, ms: Python", "HTTP", "300 prompts, s: Python", "HTTP, from 8 clients")
    with folder_of(arguments), server("ngram", "lstm") as (_, port):
        for verb, name in itertools.product(("predict", "generate"), ("ngram", "lstm")):
            options = {"seed": 0} if verb == "generate" else {}
            call = partial(getattr(nextword.load(name), verb), **options)
            bodies = [{"model": name, "prompt": each, **options} for each in starts]

            async def crowd():
                await asyncio.gather(*(client(port, f"/api/{verb}", bodies[at::8]) for at in range(8)))

            row(
                f"`{verb} {name}`",
                milliseconds(statistics.median(seconds_of(partial(call, each), 1) for each in starts)),
                milliseconds(statistics.median(asyncio.run(client(port, f"/api/{verb}", bodies)))),
                f"{seconds_of(partial(call, starts), 2):.2f}",
                f"{seconds_of(lambda: asyncio.run(crowd()), 2):.2f}",
            )


def others(arguments):
    """A floor is the part of the job that no tool could skip: reading, scoring, searching, or writing its result."""
    novels, german, english = (
        arguments.data / each for each in ("books/test.txt.gz", "multi30k/valid.de", "multi30k/valid.en")
    )
    heading("Command", "Python, s", "Command, s", "Floor, s")
    with folder_of(arguments):
        load, count, mix = nextword.load, nextword.train_language_model, nextword.mix
        count(novels, arch="ngram", output="novels", overwrite=True)
        out, unzip = "-o out --overwrite", lambda: gzip.decompress(novels.read_bytes())

        def scoring(text, *names):
            return lambda: [
                list(load(name).score_passages(map(Passage, nextword.TextFile(text).chunks()))) for name in names
            ]

        def copying(path):
            return lambda: shutil.copyfile(path, "copy")

        for words, call, floor in [
            (f"train {novels} --arch ngram {out}", lambda: count(novels, arch="ngram").save("out", True), unzip),
            (f"eval novels {novels}", lambda: load("novels").evaluate(novels), unzip),
            (f"eval lstm {english}", lambda: load("lstm").evaluate(english), scoring(english, "lstm")),
            (
                f"eval mt-lstm --source {german} --target {english}",
                lambda: load("mt-lstm").evaluate(german, english),
                lambda: load("mt-lstm").translate(german),
            ),
            ("generate lstm -n 5000", lambda: load("lstm").generate(n=5_000), None),
            (
                f"mix ngram novels --valid {novels} {out}",
                lambda: mix(["ngram", "novels"], novels).save("out", True),
                scoring(novels, "ngram", "novels"),
            ),
            (
                "export novels --arpa out.arpa --overwrite",
                lambda: load("novels").export_arpa("out.arpa", True),
                copying("out.arpa"),
            ),
            (f"export out.arpa {out}", lambda: load("out.arpa").save("out", True), copying("out.arpa")),
            (
                "export lstm --word2vec out.txt --overwrite",
                lambda: load("lstm").export_word2vec("out.txt", True),
                copying("out.txt"),
            ),
        ]:
            shown = words.replace(f"{arguments.data}/", "").replace(" --overwrite", "")
            times = seconds_of(call, 2), command(*words.split(), keep_output=False).seconds
            row(f"`{shown}`", *(f"{each:.2f}" for each in times), f"{seconds_of(floor, 2):.2f}" if floor else "n/a")


if __name__ == "__main__":
    arguments = parser(__doc__).parse_args()
    arguments.data, arguments.work = arguments.data.absolute(), arguments.work.absolute()
    logging.getLogger("nextword").setLevel(logging.ERROR)  # Notices of unknown words would break the tables.
    run_parts(arguments, train, startup, families, interfaces, prompts, others)
