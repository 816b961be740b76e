"""Past one process: memory on three million lines, two workers under torchrun, and two under Dask. About 7 minutes."""

import contextlib
import sys
import time
from pathlib import Path

import psutil
from common import heading, nextword, parser, ptb_arguments, row, run, run_parts
from quality_tasks import read_lines, write_lines


def memory(arguments):
    """The lines are synthetic: each joins the starts of two sentences of `books`. The net is the same for all."""
    halves = [" ".join(line.split()[:8]) for line in read_lines(arguments.data / "books/train.txt.gz")]
    heading("Lines", "MB of text", "Peak MB of its own", "With mapped files, which the system can drop")
    for count in (300_000, 3_000_000):
        lines = (f"{halves[at % len(halves)]} {halves[at * 7 // 5 % len(halves)]}" for at in range(count))
        text, seen = write_lines(arguments.work / "many.txt", lines), []
        options = ["--steps", "300", "--embedding", "192", "-o", arguments.work / "many", "--overwrite"]
        with psutil.Popen([sys.executable, "-m", "nextword", "--quiet", "train", text, *options]) as process:
            while process.poll() is None:
                seen.append(process.memory_info())
                time.sleep(0.01)
        peaks = max(each.rss - each.shared for each in seen), max(each.rss for each in seen)
        row(f"{count:,}", *(f"{size / 1e6:.0f}" for size in (text.stat().st_size, *peaks)))


def torchrun(arguments):
    """Each worker has one thread and 1,280 tokens of each batch."""
    heading("Workers", "Tokens a second", "Efficiency")
    model, rates = arguments.work / "workers", []
    for workers in (1, 2):
        launch = [sys.executable, Path(__file__).with_name("loopback_torchrun.py"), "--nproc-per-node", workers]
        size = ["--steps", 400, "--embedding", 256, "--batch-tokens", 1_280 * workers, "--threads", 1]
        run(*launch, "-m", "nextword", "train", *ptb_arguments(arguments.data), *size, "-o", model, "--overwrite")
        training = nextword("info", model, "--json").json["training"]
        rates.append(training["tokens"] / training["loop_seconds"])
        row(workers, f"{rates[-1]:,.0f}", f"{rates[-1] / rates[0] / workers:.0%}")


def dask(arguments):
    """The `multi30k` training sources in 10 files, by the translator that interfaces.py trains."""
    heading("Options", "Seconds")
    with contextlib.chdir(arguments.work):
        lines = read_lines(arguments.data / "multi30k/train.de")
        files = [write_lines(Path(f"parts/{number}.de"), lines[number::10]) for number in range(10)]
        outputs = set()
        for options in ("--threads 1", "--workers 1", "--workers 2"):
            done = nextword("translate", "interfaces/mt-lstm", *files, *options.split())
            outputs.add(done.output)
            row(f"`{options}`", f"{done.seconds:.1f}")
        assert len(outputs) == 1


if __name__ == "__main__":
    arguments = parser(__doc__).parse_args()
    arguments.data, arguments.work = arguments.data.absolute(), arguments.work.absolute()
    run_parts(arguments, memory, torchrun, dask)
