"""Every feature through Python, the command line and HTTP, on one line and on a large input. About 6 minutes.

Models learn from `multi30k` for a fixed number of steps. The large inputs are its training sentences, or for
language models the novels of `books`. A command's time includes its start; a Python call's does not.
"""

import asyncio
import contextlib
import statistics
import sys
from pathlib import Path

from common import best_of, heading, parser, row, run, run_parts, seconds_of
from common import nextword as command
from quality_tasks import read_lines, write_lines
from serving import client, server

import nextword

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


def families(arguments):
    """In Python, on the `multi30k` test set."""
    german, english = (read_lines(arguments.data / f"multi30k/test.{side}") for side in ("de", "en"))

    def time_language_model(name, model):
        calls = [lambda: nextword.load(name).score("A"), lambda: model.predict("A man in a"), lambda: model.score("A")]
        written = 200 / seconds_of(lambda: model.generate(min_length=200, max_length=200, seed=0))
        scored = len(english) / seconds_of(lambda: model.score(english), 2)
        row(name, *(f"{1e3 * seconds_of(call):.2f}" for call in calls), f"{written:,.0f}", f"{scored:,.0f}")

    def time_translator(name, model):
        fixed = {"min_length": 14, "max_length": 14, "exact": True}
        one, every = (seconds_of(lambda x=x: model.translate(x, **fixed), 2) for x in (german[0], german))
        row(name, f"{1e3 * one:.2f}", f"{len(german) / every:,.0f}")

    with folder_of(arguments):
        nextword.mix(["bigram", "ngram"], english).save("mix", overwrite=True)
        heading("Model", "Load, ms", "Predict, ms", "Score a word, ms", "Generate, tokens/s", "Score, lines/s")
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


def others(arguments):
    novels, german, english = (
        arguments.data / each for each in ("books/test.txt.gz", "multi30k/valid.de", "multi30k/valid.en")
    )
    heading("Command", "Python, s", "Command, s")
    with folder_of(arguments):
        load, count, mix = nextword.load, nextword.train_language_model, nextword.mix
        count(novels, arch="ngram", output="novels", overwrite=True)
        out = "-o out --overwrite"
        for words, call in {
            f"train {novels} --arch ngram {out}": lambda: count(novels, arch="ngram").save("out", True),
            f"eval novels {novels}": lambda: load("novels").evaluate(novels),
            f"eval lstm {english}": lambda: load("lstm").evaluate(english),
            f"eval mt-lstm --source {german} --target {english}": lambda: load("mt-lstm").evaluate(german, english),
            "generate lstm -n 5000": lambda: load("lstm").generate(n=5_000),
            f"mix ngram novels --valid {novels} {out}": lambda: mix(["ngram", "novels"], novels).save("out", True),
            "export novels --arpa out.arpa --overwrite": lambda: load("novels").export_arpa("out.arpa", True),
            f"export out.arpa {out}": lambda: load("out.arpa").save("out", True),
            "export lstm --word2vec out.txt --overwrite": lambda: load("lstm").export_word2vec("out.txt", True),
        }.items():
            shown = words.replace(f"{arguments.data}/", "").replace(" --overwrite", "")
            row(f"`{shown}`", f"{seconds_of(call, 2):.2f}", f"{command(*words.split(), keep_output=False).seconds:.2f}")


if __name__ == "__main__":
    arguments = parser(__doc__).parse_args()
    arguments.data, arguments.work = arguments.data.absolute(), arguments.work.absolute()
    run_parts(arguments, train, startup, families, interfaces, others)
