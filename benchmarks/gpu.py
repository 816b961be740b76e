"""The GPU's tests and figures. Each part takes under ten minutes; choose them with --only.

`--device cpu --scale 0.02` tries the script itself where there is no GPU.
"""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import torch
from common import heading, pair_arguments, parser, ptb_arguments, row, run_parts, seconds_of, translation_scores
from common import nextword as command
from quality_tasks import read_lines
from torch.nn import functional as F

import nextword
from nextword.nets import build_net
from nextword.training.data.batches import LineBatches, StreamBatches
from nextword.training.data.corpus import Corpus
from nextword.training.data.samples import encode
from nextword.training.validation import begin


def tests(arguments):
    subprocess.run(
        [sys.executable, "-m", "pytest", "-q", Path(__file__).parents[1] / "tests/test_devices.py"], check=True
    )


def train(arguments, name, *options):
    data = ptb_arguments(arguments.data) if name == "ptb" else pair_arguments(arguments.data / name, "de", "en")
    command("train", *data, *options, "--device", arguments.device, "-o", arguments.work / f"gpu-{name}", "--overwrite")
    return arguments.work / f"gpu-{name}"


def plain_rate(model, corpus, steps, device):
    """Tokens a second of an eager float32 loop with PyTorch's own loss and optimiser, on the same net and batches."""
    plan, samples = model.info()["training"]["plan"], encode(corpus, model.tokenisers)
    batches = (StreamBatches if samples.stream else LineBatches)(samples, plan["batch_tokens"], plan["length"])
    net = build_net(model.net.config).to(device)
    optimiser, state, tokens, start = torch.optim.AdamW(net.parameters(), fused=True), (), 0, time.perf_counter()
    for each in net.parameters():
        each.grad = torch.zeros_like(each)
    for _, batch in zip(range(steps), batches.epoch(np.random.default_rng(0))):
        inputs, targets, mask = (torch.as_tensor(x, device=device) for x in (batch.inputs, batch.targets, batch.mask))
        hidden, state = net(inputs, *begin(net, batch, tuple(part.detach() for part in state)))
        F.cross_entropy(net.head.logits(hidden).flatten(0, 1), targets.masked_fill(~mask, -100).flatten()).backward()
        torch.nn.utils.clip_grad_norm_(net.parameters(), 1), optimiser.step(), optimiser.zero_grad(set_to_none=False)
        tokens += int(batch.mask.sum())
    float(net.output_bias[0].detach())  # Waits for the device.
    return tokens / (time.perf_counter() - start)


def speed(arguments):
    heading("Data", "Plain loop, tokens a second", "nextword", "Ratio")
    sides = nextword.Aligned(*(arguments.data / f"multi30k/train.{side}" for side in ("de", "en")))
    corpora = {"ptb": Corpus.of_lines(arguments.data / "ptb/train.txt", True), "multi30k": Corpus.of_pairs(sides)}
    for name, corpus in corpora.items():
        steps = round(1_000 * arguments.scale)
        model = nextword.load(train(arguments, name, "--steps", steps, "--embedding", 512))
        ours = model.info()["training"]["tokens"] / model.info()["training"]["loop_seconds"]
        plain = max(plain_rate(model, corpus, steps, arguments.device) for _ in range(2))
        row(name, f"{plain:,.0f}", f"{ours:,.0f}", f"{ours / plain:.1f}x")


def ptb(arguments):
    model = train(arguments, "ptb", "--minutes", 8 * arguments.scale)
    for device in (arguments.device, "cpu"):
        result = command("eval", model, arguments.data / "ptb/test.txt", "--device", device, "--json").json
        print(f"Test perplexity on {device}: {result['perplexity']:.2f}")


def multi30k(arguments):
    folder, model = arguments.data / "multi30k", train(arguments, "multi30k", "--minutes", 2 * arguments.scale)
    heading("Device", "BLEU", "Sentences a second, beam 5")
    for device in (arguments.device, "cpu"):
        loaded, lines = nextword.load(model, device=device), read_lines(folder / "test.de")
        bleu, _ = translation_scores(model, folder, "de", "en", "--device", device)
        row(device, f"{bleu:.1f}", f"{len(lines) / seconds_of(lambda: loaded.translate(lines), 2):,.0f}")


if __name__ == "__main__":
    made = parser(__doc__)
    made.add_argument("--device", default="cuda")
    made.add_argument("--scale", type=float, default=1, help="shortens every budget")
    run_parts(made.parse_args(), tests, speed, ptb, multi30k)
