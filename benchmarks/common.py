"""What the benchmarks share: arguments, timing of whole commands, and Markdown tables."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def parser(description):
    made = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    made.add_argument("data", type=Path, help="the folder of corpora that docs/benchmarks.md describes")
    made.add_argument("work", type=Path, help="a folder for models and scratch files")
    made.add_argument("--only", nargs="+", help="run only these parts")
    return made


def run_parts(arguments, *parts):
    arguments.work.mkdir(parents=True, exist_ok=True)
    for part in parts:
        if not arguments.only or part.__name__ in arguments.only:
            print(f"\n## {part.__name__}\n", flush=True)
            part(arguments)


@dataclass
class Finished:
    seconds: float
    megabytes: float  # Peak resident memory.
    output: str

    @property
    def json(self):
        return json.loads(self.output)


# A child's peak memory starts at its parent's, so a small process in between does the measuring.
_MEASURE = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(f"\\n{time.perf_counter() - start} {usage.ru_maxrss}", file=sys.stderr, end="")
sys.exit(bool(status))
"""


def run(*command, stdin=os.devnull, keep_output=True):
    """Runs a whole command, and measures it."""
    with open(stdin, "rb") as source, tempfile.TemporaryFile() as out:
        arguments = [sys.executable, "-S", "-c", _MEASURE, *map(str, command)]
        done = subprocess.run(arguments, stdin=source, stdout=out, stderr=subprocess.PIPE, errors="replace")
        if done.returncode:
            sys.exit(f"{command} failed:\n{done.stderr}")
        seconds, peak = map(float, done.stderr.rpartition("\n")[2].split())
        out.seek(0)
        return Finished(
            seconds,
            peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024),
            out.read().decode() if keep_output else "",
        )


def nextword(*arguments, **options):
    return run(sys.executable, "-m", "nextword", *arguments, **options)


def best_of(count, measure):
    return min((measure() for _ in range(count)), key=lambda finished: finished.seconds)


def seconds_of(work, repeats=3):
    """The shortest of a few calls."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def heading(*cells):
    row(*cells)
    print("|" + "---|" * len(cells))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def pair_arguments(folder, source, target):
    """Training and validation arguments for aligned files."""
    names = {
        "--source": f"train.{source}",
        "--target": f"train.{target}",
        "--valid-source": f"valid.{source}",
        "--valid-target": f"valid.{target}",
    }
    return [each for flag, name in names.items() for each in (flag, folder / name)]


def ptb_arguments(data):
    return [data / "ptb/train.txt", "--valid", data / "ptb/valid.txt", "--tokens", "word", "--stream"]


def without_cache(model):
    files = {name: data for name, data in model.saved.files.items() if name != "cache.onnx"}
    return type(model)(replace(model.saved, files=files), model.hardware)


def translation_scores(model, folder, source, target, *options):
    """BLEU and chrF on the test set, by sacreBLEU on the printed output."""
    import sacrebleu

    outputs = nextword("translate", model, folder / f"test.{source}", *options).output.split("\n")[:-1]
    references = [(folder / f"test.{target}").read_text(encoding="utf-8-sig").split("\n")[: len(outputs)]]
    return sacrebleu.corpus_bleu(outputs, references, force=True).score, sacrebleu.corpus_chrf(
        outputs, references
    ).score
