"""The two main jobs with default options, as whole commands: quality, time and memory. About 8 minutes."""

from common import (
    heading,
    nextword,
    pair_arguments,
    parser,
    ptb_arguments,
    row,
    run_parts,
    translation_scores,
)


def jobs(arguments):
    heading("Data", "Budget", "Test set", "Seconds", "Peak MB")
    for name, source, target, minutes in [("multi30k", "de", "en", 2), ("urdu/bible", "en", "ur", 3)]:
        folder, model = arguments.data / name, arguments.work / name.replace("/", "-")
        trained = nextword(
            "train", *pair_arguments(folder, source, target), "--minutes", minutes, "-o", model, "--overwrite"
        )
        bleu, chrf = translation_scores(model, folder, source, target)
        row(
            f"{name}, {source} to {target}",
            f"{minutes} min",
            f"BLEU {bleu:.1f}, chrF {chrf:.1f}",
            f"{trained.seconds:.1f}",
            f"{trained.megabytes:,.0f}",
        )
    model = arguments.work / "ptb"
    trained = nextword("train", *ptb_arguments(arguments.data), "--minutes", 2, "-o", model, "--overwrite")
    result = nextword("eval", model, arguments.data / "ptb/test.txt", "--json").json
    row(
        "ptb, words, streamed",
        "2 min",
        f"Perplexity {result['perplexity']:.1f} over {result['tokens']:,} tokens",
        f"{trained.seconds:.1f}",
        f"{trained.megabytes:,.0f}",
    )


if __name__ == "__main__":
    run_parts(parser(__doc__).parse_args(), jobs)
