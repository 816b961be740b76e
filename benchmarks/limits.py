"""The main limits, tried at and past their values, and every command at ten times the input. About 4 minutes.

Each command runs under a cap of 8 GB of address space and 120 seconds of CPU time. The text is from `books`.
The largest net does not fit under that cap, and must say so.
"""

import contextlib
import gzip
import resource
import subprocess
import sys
import time

from common import heading, nextword, parser, row, run_parts

SMALL = ("--embedding", 64, "--overwrite")


def prepare(arguments):
    """Small models, and texts of 5,000 and 50,000 lines. A pair's target is its source's first words."""
    work = arguments.work / "limits"
    if not work.exists():
        work.mkdir()
        with gzip.open(arguments.data / "books/test.txt.gz", "rt", encoding="utf-8") as file:
            lines = [" ".join(line.split()[:30]) for line in file][:50_000]
        for count in (5_000, 50_000):
            (work / f"{count}.txt").write_text("".join(line + "\n" for line in lines[:count]), encoding="utf-8")
            pairs = "".join(f"{line}\t{' '.join(line.split()[:8])}\n" for line in lines[:count])
            (work / f"{count}.tsv").write_text(pairs, encoding="utf-8")
        nextword("train", work / "5000.txt", "-o", work / "lm", "--steps", 100, *SMALL)
        nextword("train", work / "5000.txt", "-o", work / "ngram", "--arch", "ngram")
        nextword("train", "--pairs", work / "5000.tsv", "-o", work / "mt", "--steps", 200, *SMALL)
    return work


def capped(*command):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (8 << 30, 8 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (120, 120))

    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", "nextword", *map(str, command)], capture_output=True, errors="replace", preexec_fn=cap
    )
    assert done.returncode in (0, 1) and "Traceback" not in done.stderr, (command, done.returncode, done.stderr[-999:])
    return done.returncode == 0 or "not enough memory" in done.stderr, time.perf_counter() - start


def limits(arguments):
    work = prepare(arguments)
    text, out = work / "5000.txt", ("-o", work / "out")
    words = text.read_text(encoding="utf-8").replace("\n", " ").encode()

    def line(size):
        path = work / f"line-{size}.txt"
        path.write_bytes((words * (1 + size // len(words)))[:size].decode(errors="ignore").encode() + b"\n")
        return path

    (work / "one.txt").write_text("It was a dark night .\n")
    cases = {  # At the limit, and past it.
        "Line: `score`, neural": [("score", work / "lm", line(size)) for size in (10**6, 5 * 10**7)],
        "Line: `translate`": [("translate", work / "mt", line(size)) for size in (10**6, 5 * 10**7)],
        "Line: `train`": [("train", line(size), *out, "--steps", 5, *SMALL) for size in (10**6, 5 * 10**7)],
        "Line: `train --stream`": [
            ("train", line(size), *out, "--stream", "--steps", 5, *SMALL) for size in (2 * 10**8, 201 * 10**6)
        ],
        "`--hidden`": [
            ("train", text, *out, "--arch", "window", "--hidden", width, "--steps", 2, *SMALL)
            for width in (8_192, 8_193)
        ],
        "`--threads`": [("translate", work / "mt", text, "--beam", 1, "--threads", n) for n in (1_024, 1_025)],
        "Parameters": [
            ("train", work / "one.txt", *out, "--hidden", width, "--steps", 1, "--overwrite")
            for width in (7_800, 8_192)
        ],
        "`--order`": [("train", text, *out, "--arch", "ngram", "--order", order, "--overwrite") for order in (32, 33)],
        "`--beam`": [
            ("translate", work / "mt", work / "one.txt", "--beam", beam, "--n-best", beam) for beam in (1_000, 1_001)
        ],
        "`--min-length`": [("generate", work / "lm", "--min-length", length) for length in (100_000, 100_001)],
        "`-n`": [("generate", work / "lm", "-n", n, "--max-length", 3) for n in (100_000, 100_001)],
        "`--top`": [("predict", work / "ngram", "the", "--top", top) for top in (100_000, 100_001)],
        "`--vocab-size`": [
            ("train", text, *out, "--vocab-size", size, "--steps", 5, *SMALL) for size in (50_000_000, 50_000_001)
        ],
        "`--layers`": [("train", text, *out, "--layers", layers, "--steps", 2, *SMALL) for layers in (48, 49)],
    }
    heading("Limit", "At it, s", "Refused past it, s")
    for name, commands in cases.items():
        (worked, at), (also_worked, past) = (capped(*command) for command in commands)
        assert worked and not also_worked, name
        row(name, f"{at:.1f}", f"{past:.1f}")


def growth(arguments):
    work = prepare(arguments)
    heading("Command", "5,000 lines: s, MB", "50,000 lines: s, MB")
    commands = {
        "`train --steps 50`": "train {}.txt -o out --steps 50 --embedding 64 --overwrite",
        "`train --pairs --steps 50`": "train --pairs {}.tsv -o out --steps 50 --embedding 64 --overwrite",
        "`train --arch ngram`": "train {}.txt --arch ngram -o ngram{} --overwrite",
        "`export --arpa`": "export ngram{} --arpa out.arpa --overwrite",
        "`prune`": "prune ngram{} --ngrams 50000 -o out --overwrite",
        "`mix`": "mix ngram ngram{} --valid {}.txt -o out --overwrite",
        "`score`, neural": "score lm {}.txt",
        "`score`, n-gram": "score ngram {}.txt",
        "`eval`, neural": "eval lm {}.txt",
        "`translate --beam 1`": "translate mt {}.txt --beam 1",
        "`eval --pairs --beam 1`": "eval mt --pairs {}.tsv --beam 1",
    }
    with contextlib.chdir(work):
        for name, command in commands.items():
            runs = [
                nextword(*command.replace("{}", str(count)).split(), keep_output=False) for count in (5_000, 50_000)
            ]
            row(name, *(f"{each.seconds:.1f}, {each.megabytes:,.0f}" for each in runs))


if __name__ == "__main__":
    run_parts(parser(__doc__).parse_args(), limits, growth)
