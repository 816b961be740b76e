"""N-gram models beside KenLM, at order 5. About 8 minutes, and 8 GB of disk."""

import gzip
import logging
import os
import random
import tempfile
from pathlib import Path

import numpy as np
from common import best_of, heading, nextword, parser, row, run, run_parts, seconds_of

import nextword as api
from nextword.ngram.lookup import rows_of, spell
from nextword.ngram.trie import BACKOFF, LOGPROB, floats

PEER = Path(__file__).with_name("peer_kenlm.py")
NGRAM = ("--arch", "ngram", "--order", 5, "--overwrite")


def text_of(arguments, name, part, repeats=1):
    """The corpus as a plain file, with a literal <unk> renamed, as lmplz refuses it."""
    path = arguments.work / f"{name}-{part}-{repeats}.txt"
    if not path.exists():
        source = next((arguments.data / name).glob(f"{part}.txt*"))
        data = gzip.decompress(source.read_bytes()) if source.suffix == ".gz" else source.read_bytes()
        with open(path, "wb") as file:
            file.writelines([data.replace(b"<unk>", b"UNK")] * repeats)
    return path


def lmplz(arguments, text, arpa, order=5):
    return run(
        arguments.kenlm / "lmplz",
        "-o",
        order,
        "-S",
        arguments.sort_memory,
        "-T",
        arguments.work,
        "--arpa",
        arpa,
        stdin=text,
    )


def speed(arguments):
    work, kenlm = arguments.work, arguments.kenlm
    train, test, tenfold = (
        text_of(arguments, "books", "train"),
        text_of(arguments, "books", "test"),
        text_of(arguments, "books", "test", 10),
    )
    ours, arpa, binary = work / "books", work / "books-kenlm.arpa", work / "books.binary"
    nextword("train", test, *NGRAM, "-o", work / "warm.arpa"), nextword("eval", work / "warm.arpa", test)  # Compiles.

    def versus(job, theirs, own):
        row(job, f"{theirs:.2f}", f"{own:.2f}", f"{theirs / own:.1f}x")

    def fresh(measure):
        os.sync()  # So that no run pays for the one before it.
        return measure()

    heading("Job", "KenLM, s", "nextword, s", "Ratio")
    estimated = fresh(lambda: lmplz(arguments, train, arpa))
    built = fresh(lambda: run(kenlm / "build_binary", "probing", arpa, binary))
    trained = fresh(lambda: nextword("train", train, *NGRAM, "-o", ours))
    versus("Text to a model ready for queries", estimated.seconds + built.seconds, trained.seconds)
    versus(
        "Text to ARPA",
        estimated.seconds,
        fresh(lambda: nextword("train", train, *NGRAM, "-o", work / "books-ours.arpa")).seconds,
    )
    versus(
        "ARPA to a model ready for queries",
        built.seconds,
        fresh(lambda: nextword("export", arpa, "-o", work / "imported", "--overwrite")).seconds,
    )
    os.sync()
    for verb, detail in (("eval", "summary"), ("score", "sentence")):
        theirs = best_of(
            2, lambda detail=detail: run(kenlm / "query", "-v", detail, binary, stdin=tenfold, keep_output=False)
        ).seconds
        for threads in (2, 1):
            own = best_of(
                2,
                lambda verb=verb, threads=threads: nextword(
                    verb, ours, tenfold, "--threads", threads, keep_output=False
                ),
            )
            versus(f"`{verb}`, test text ten times, {threads} thread{'s' * (threads > 1)}", theirs, own.seconds)
    peer, model, lines = (
        run(arguments.kenlm_python, PEER, "score", binary, test).json,
        api.load(ours),
        test.read_text().split("\n")[:-1],
    )
    versus("`score(lines)` in Python", peer["seconds"], seconds_of(lambda: model.score(lines)))
    print(
        f"\nLargest difference in a line's log10: "
        f"{np.abs([each.log10 for each in model.score(lines)] - np.array(peer['scores'])).max():.1e}"
    )
    print(f"Peak MB while estimating: lmplz {estimated.megabytes:,.0f}, nextword {trained.megabytes:,.0f}")
    print(f"MB on disk: probing table {binary.stat().st_size / 1e6:,.0f}, nextword {model.saved.size / 1e6:,.0f}")
    prompts = [" ".join(line.split()[: random.Random(line).randrange(8)]) for line in lines[:2_000]]
    logging.getLogger("nextword").setLevel("ERROR")
    times = 1e3 * np.array([seconds_of(lambda prompt=prompt: model.predict(prompt), 1) for prompt in prompts][1:])
    print(f"Top 10 next words, ms: median {np.median(times):.2f}, 99th percentile {np.quantile(times, 0.99):.2f}")


def agreement(arguments):
    """Every entry of our ARPA file against lmplz's. Run `speed` first.

    lmplz feeds the raw count of each lower order's last n-gram into its discounts, in place of the adjusted one.
    `ptb-ended` is ptb with one more line, of a new word, which makes those two counts equal.
    """
    work, ptb = arguments.work, text_of(arguments, "ptb", "train")
    (work / "ptb-ended.txt").write_bytes(ptb.read_bytes() + b"the the the the LAST\n")
    for name, text in (("ptb", ptb), ("ptb-ended", work / "ptb-ended.txt")):
        lmplz(arguments, text, work / f"{name}-kenlm.arpa")
        nextword("train", text, *NGRAM, "-o", work / f"{name}-ours.arpa")
    heading("Data", "Entries", "Counts equal", "Largest difference", "Test perplexity: lmplz's file, ours")
    for name in ("ptb", "ptb-ended", "books"):
        theirs, ours = (api.load(work / f"{name}-{side}.arpa") for side in ("kenlm", "ours"))
        ids = np.array([0, 1, *(ours.tokeniser.find(piece[1:]) for piece in theirs.tokeniser.pieces[2:])])
        worst = 0.0
        for n, count in enumerate(theirs.trie.counts, 1):
            for first in range(0, count, 1 << 20):
                rows = rows_of(ours.trie, ids[spell(theirs.trie, n, first, min(count, first + (1 << 20)))[0]])
                assert rows.min() >= 0
                for column in (LOGPROB, BACKOFF)[: 1 + (n < 5)]:
                    left, right = (floats(each.trie.levels[n - 1], column) for each in (theirs, ours))
                    worst = max(worst, np.abs(left[first : first + len(rows)] - right[rows]).max())
        perplexities = ", ".join(
            f"{each.evaluate(text_of(arguments, name.split('-')[0], 'test')).perplexity:.3f}" for each in (theirs, ours)
        )
        row(
            name, f"{sum(ours.trie.counts) + 1:,}", theirs.trie.counts == ours.trie.counts, f"{worst:.1e}", perplexities
        )
    test = text_of(arguments, "ptb", "test")
    scores = run(arguments.kenlm_python, PEER, "score", work / "ptb-ours.arpa", test).json["scores"]
    own = [each.log10 for each in api.load(work / "ptb-ours.arpa").score(test)]
    print(
        f"\nOur ARPA file in the kenlm module, largest difference in a line's log10: "
        f"{np.abs(np.array(scores) - own).max():.1e}"
    )
    print("pyctcdecode without and with it:", run(arguments.kenlm_python, PEER, "decode", work / "ptb-ours.arpa").json)


def scaling(arguments):
    """The large text is synthetic: each copy of `books` has its letters shifted, so that its n-grams are new."""
    text, path = text_of(arguments, "books", "train"), arguments.work / "scaled.txt"
    letters = bytes(range(97, 123))
    heading("Size of books", "Tokens", "N-grams", "Seconds", "Peak MB")
    for size in (0.1, 1, 4):
        with open(path, "wb") as file:
            for shift in range(max(1, int(size))):
                with open(text, "rb") as source:
                    table = bytes.maketrans(letters, letters[shift:] + letters[:shift])
                    file.writelines(
                        line.translate(table) for number, line in enumerate(source) if size >= 1 or number % 10 == 0
                    )
        os.sync()
        trained = nextword("train", path, *NGRAM, "-o", arguments.work / "scaled")
        info = nextword("info", arguments.work / "scaled", "--json").json
        row(
            f"{size}x",
            f"{info['training']['tokens']:,}",
            f"{sum(info['ngram']['counts']):,}",
            f"{trained.seconds:.1f}",
            f"{trained.megabytes:,.0f}",
        )


def first_run(arguments):
    """What compiling the kernels costs, with an empty cache."""
    text, model = text_of(arguments, "ptb", "test"), arguments.work / "first"
    heading("Command, on 82,430 tokens", "First run, s", "Later, s")
    with tempfile.TemporaryDirectory() as cache:
        os.environ["NUMBA_CACHE_DIR"] = cache
        for command in (("train", text, *NGRAM, "-o", model), ("eval", model, text), ("predict", model, "the")):
            row(f"`{command[0]}`", *(f"{nextword(*command).seconds:.1f}" for _ in range(2)))
        del os.environ["NUMBA_CACHE_DIR"]


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--kenlm", type=Path, required=True, help="the folder of lmplz, build_binary and query")
    options.add_argument("--kenlm-python", required=True, help="a Python that has kenlm and pyctcdecode")
    options.add_argument("--sort-memory", default="4G", help="lmplz's -S")
    run_parts(options.parse_args(), speed, scaling, first_run, agreement)
