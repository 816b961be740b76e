"""Every neural family at equal time, and its share of the machine's matrix-product rate. About 40 minutes."""

from concurrent.futures import ThreadPoolExecutor

from common import (
    heading,
    nextword,
    pair_arguments,
    parser,
    ptb_arguments,
    row,
    run_parts,
    translation_scores,
    without_cache,
)


def train_on_ptb(arguments, arch, minutes, *options):
    model = arguments.work / f"ptb-{arch}-{minutes}"
    nextword(
        "train",
        *ptb_arguments(arguments.data),
        "--arch",
        arch,
        "--minutes",
        minutes,
        "-o",
        model,
        "--overwrite",
        *options,
    )
    result = nextword("eval", model, arguments.data / "ptb/test.txt", "--json", *options).json
    return result["perplexity"], nextword("info", model, "--json").json


def language_models(arguments):
    """A token costs six operations for each weight that it meets: the inner matrices and the sampled columns."""
    import torch

    import nextword as api
    from nextword.training.hardware import product_rate

    peak = max(product_rate(torch.device("cpu")) for _ in range(20))
    print(f"Matrix products: {peak / 1e9:,.0f} GFLOP/s\n")
    heading(
        "Family",
        "Test perplexity",
        "Without its cache",
        "Layers, E, H",
        "Parameters",
        "Training tokens/s",
        "Share of the product rate",
    )
    for arch in arguments.archs:
        perplexity, info = train_on_ptb(arguments, arch, 2)
        net, training = info["net"], info["training"]
        model = api.load(arguments.work / f"ptb-{arch}-2")
        weights, alone = model.weights(), without_cache(model).evaluate(arguments.data / "ptb/test.txt").perplexity
        met = sum(each.size for name, each in weights.items() if each.ndim == 2 and name != "embedding.weight")
        speed = training["tokens"] / training["loop_seconds"]
        share = 6 * (met + training["plan"]["columns"] * net["embedding"]) * speed / peak
        row(
            arch,
            f"{perplexity:.1f}",
            f"{alone:.1f}",
            f"{net['layers']}, {net['embedding']}, {net['hidden']}",
            f"{info['parameters']:,}",
            f"{speed:,.0f}",
            f"{share:.0%}",
        )


def ten_minutes(arguments):
    """The two runs go side by side, with one core each."""
    heading("Family", "Test perplexity, 10 minutes on one core")
    with ThreadPoolExecutor(2) as pool:
        archs = ("window", "rnn")
        for arch, (perplexity, _) in zip(
            archs, pool.map(lambda arch: train_on_ptb(arguments, arch, 10, "--threads", 1), archs)
        ):
            row(arch, f"{perplexity:.1f}")


def translators(arguments):
    folder = arguments.data / "multi30k"
    heading("Options, with --minutes 1", "BLEU", "chrF", "Training tokens/s")
    for options in (
        "--attention none --no-feedback",
        "--attention none",
        "--arch lstm",
        "--arch rnn",
        "--arch gru",
        "--arch transformer",
    ):
        model = arguments.work / f"multi30k{options.replace(' ', '')}"
        nextword(
            "train", *pair_arguments(folder, "de", "en"), *options.split(), "--minutes", 1, "-o", model, "--overwrite"
        )
        training = nextword("info", model, "--json").json["training"]
        bleu, chrf = translation_scores(model, folder, "de", "en")
        row(f"`{options}`", f"{bleu:.1f}", f"{chrf:.1f}", f"{training['tokens'] / training['loop_seconds']:,.0f}")


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--archs", nargs="+", default=["window", "rnn", "gru", "lstm", "mingru", "transformer"])
    run_parts(options.parse_args(), language_models, translators, ten_minutes)
