"""Decoding beside CTranslate2 and a plain PyTorch loop.

Run families.py first, in the same work folder.
"""

import json
from pathlib import Path

import numpy as np
import sacrebleu
from common import heading, nextword, pair_arguments, parser, row, run, run_parts, seconds_of, without_cache

import nextword as api

PEER = Path(__file__).with_name("peer_ctranslate2.py")
JOBS = {
    "5 batch": "Beam 5, whole test set",
    "1 batch": "Argmax, whole test set",
    "5 single": "Beam 5, one sentence a call",
    "1 single": "Argmax, one sentence a call",
}


def side_by_side(arguments, peer_model, *our_models):
    source = arguments.data / "multi30k/test.de"
    lines, references = (source.with_suffix(suffix).read_text().split("\n")[:-1] for suffix in (".de", ".en"))
    peer = run(arguments.ctranslate2_python, PEER, "time", peer_model, peer_model / "pieces.model", source).json
    for path in our_models:
        model = api.load(path)
        heading(
            f"Job; ours is {path.name}",
            "CTranslate2, sentences/s",
            "Its best settings",
            "nextword",
            "Ratio",
            "BLEU: theirs, ours",
        )
        for job, title in JOBS.items():
            beam, single = int(job[0]), job.endswith("single")

            def translate(model=model, beam=beam, single=single):
                return (
                    [model.translate(line, beam=beam) for line in lines[:300]]
                    if single
                    else model.translate(lines, beam=beam)
                )

            outputs = [each.text for each in translate()]
            rate, theirs = len(outputs) / seconds_of(translate), peer[job]
            scores = (
                ", ".join(
                    f"{sacrebleu.corpus_bleu(each, [references]).score:.1f}" for each in (theirs["outputs"], outputs)
                )
                if not single
                else ""
            )
            row(
                title,
                f"{theirs['rate']:,.0f}",
                theirs["settings"],
                f"{rate:,.0f}",
                f"{rate / theirs['rate']:.1f}x",
                scores,
            )
        print()


def two_minute_model(arguments, name, *options):
    if not (model := arguments.work / name).exists():
        data = pair_arguments(arguments.data / "multi30k", "de", "en")
        nextword("train", *data, *options, "--minutes", 2, "-o", model)
    return model


def three_layers(arguments):
    """Our default models of one and two minutes against a Transformer of 3+3 layers and width 256."""
    ours = arguments.work / "multi30k--archlstm", two_minute_model(arguments, "multi30k")
    side_by_side(arguments, arguments.ctranslate2_model, *ours)


def one_layer(arguments):
    """A Transformer of 3+1 layers that we train, and that both engines then run."""
    shape = ("--arch", "transformer", "--encoder-layers", 3, "--layers", 1, "--embedding", 256, "--hidden", 1024)
    ours = two_minute_model(arguments, "transformer-3-1", *shape)
    theirs = arguments.work / "transformer-3-1-ctranslate2"
    model = api.load(ours)
    theirs.mkdir(exist_ok=True)
    np.savez(theirs / "weights.npz", **model.weights())
    (theirs / "net.json").write_text(json.dumps(model.info()["net"]))
    (theirs / "pieces.model").write_bytes(model.tokeniser.data)
    run(arguments.ctranslate2_python, PEER, "convert", theirs)
    side_by_side(arguments, theirs, two_minute_model(arguments, "multi30k"), ours)


def language_model(arguments):
    """The ptb LSTM's own weights in plain, eager float32 PyTorch, on as many threads as suit it. That has no cache."""
    import torch

    cached, lines = (
        api.load(arguments.work / "ptb-lstm-2"),
        (arguments.data / "ptb/test.txt").read_text().split("\n")[:1_000],
    )
    model = without_cache(cached)
    w = {name.removeprefix("stack.layers.0."): torch.tensor(value) for name, value in model.weights().items()}
    table, scale, width = (
        w["embedding.weight"],
        model.info()["net"]["embedding_scale"],
        w["embedding.weight"].size(1),
    )
    lstm, output = torch.nn.LSTM(width, width).eval(), table * 3
    lstm.load_state_dict(
        {
            f"{part}_{short}_l0": w[f"from_{name}.{part}"]
            for part in ("weight", "bias")
            for short, name in (("ih", "input"), ("hh", "state"))
        }
    )

    def forward(tokens, state):
        hidden, state = lstm(table[tokens] * scale, state)
        return torch.nn.functional.linear(hidden, output, w["output_bias"]), state

    @torch.inference_mode()
    def score():
        ids, state, total = torch.tensor([0, *model.tokeniser.encode(lines)]), None, 0.0
        for inputs, targets in zip(ids[:-1].split(256), ids[1:].split(256)):
            logits, state = forward(inputs, state)
            total -= float(torch.nn.functional.cross_entropy(logits, targets, reduction="sum"))
        return total

    @torch.inference_mode()
    def sample(rows, length):
        tokens, state = torch.zeros(1, rows, dtype=torch.long), None
        for _ in range(length):
            logits, state = forward(tokens, state)
            tokens = torch.multinomial(logits[0].softmax(1), 1).T

    assert abs(score() / model.evaluate(lines).logprob - 1) < 1e-4
    heading("Job", "PyTorch, tokens/s", "nextword", "Ratio", "With its cache")
    for title, tokens, theirs, ours in [
        ("Scoring running text", model.evaluate(lines).tokens, score, lambda model: model.score(lines)),
        (
            "Sampling one text",
            500,
            lambda: sample(1, 500),
            lambda model: model.generate(min_length=500, max_length=500),
        ),
        (
            "Sampling 128 texts",
            128 * 40,
            lambda: sample(128, 40),
            lambda model: model.generate(n=128, min_length=40, max_length=40),
        ),
    ]:
        own, slower = (seconds_of(lambda: ours(each)) for each in (model, cached))
        plain = min((torch.set_num_threads(threads), seconds_of(theirs, 2))[1] for threads in (1, 2))
        row(title, f"{tokens / plain:,.0f}", f"{tokens / own:,.0f}", f"{plain / own:.1f}x", f"{tokens / slower:,.0f}")


def memory(arguments):
    """The command line on more and more lines."""
    text, path = (arguments.data / "multi30k/test.de").read_bytes(), arguments.work / "many.de"
    heading("Lines, `translate --beam 1`", "Seconds", "Peak MB")
    for thousands in (20, 100, 1_000):
        with open(path, "wb") as file:
            file.writelines([text] * thousands)
        finished = nextword("translate", two_minute_model(arguments, "multi30k"), path, "--beam", 1, keep_output=False)
        row(f"{thousands * 1_000:,}", f"{finished.seconds:.1f}", f"{finished.megabytes:,.0f}")


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--ctranslate2-python", help="a Python that has ctranslate2 and sentencepiece")
    options.add_argument("--ctranslate2-model", type=Path, help="a 3+3 Transformer's folder, with its pieces.model")
    run_parts(options.parse_args(), memory, three_layers, one_layer, language_model)
