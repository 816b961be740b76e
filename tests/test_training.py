"""The loss, the batches, the split and the loop."""

import logging
import math
import random
import signal
import subprocess
from collections import Counter

import numpy as np
import pytest
import torch
from conftest import TINY, command, language_model, number_pairs, random_lines, refused, sentences
from torch.nn import functional as F

import nextword
from nextword.nets.base import drop
from nextword.nets.head import SoftmaxHead
from nextword.options import TrainOptions
from nextword.text.words import Words
from nextword.training import loop
from nextword.training.data.batches import LineBatches, StreamBatches
from nextword.training.data.corpus import Corpus
from nextword.training.data.samples import encode, hold_out
from nextword.training.data.splitting import held_rows
from nextword.training.optimiser import orthogonalise
from nextword.training.recipe import Workload, make_plan
from nextword.training.sampled_softmax import ColumnSampler


def test_the_loss_by_hand():
    hidden, weight = torch.tensor([[1.0], [0.0], [9.0]]), torch.tensor([[0.0], [math.log(3)]])
    loss = SoftmaxHead(weight, torch.zeros(2)).loss(hidden, torch.tensor([1, 0, 0]), torch.tensor([0.5, 0.5, 0]))
    assert float(loss) == pytest.approx(-(math.log(3 / 4) + math.log(1 / 2)) / 2)


@pytest.mark.parametrize("smoothing", [0, 0.1])
def test_the_gradient_equals_autograd(smoothing):
    torch.manual_seed(0)
    inputs = [torch.randn(shape, requires_grad=True) for shape in [(6, 4), (9, 4), (9,)]]
    targets, shares = torch.randint(9, (6,)), torch.rand(6)
    plain = F.cross_entropy(F.linear(*inputs), targets, reduction="none", label_smoothing=smoothing) @ shares
    ours = torch.autograd.grad(SoftmaxHead(*inputs[1:]).loss(inputs[0], targets, shares, smoothing), inputs)
    assert all(torch.allclose(a, b, atol=1e-5) for a, b in zip(ours, torch.autograd.grad(plain, inputs)))


def test_a_sampled_column_is_corrected_by_its_chance_of_inclusion():
    rng, counts = np.random.default_rng(0), 100_000 // np.arange(1, 4_001)
    sampler, included, expected = ColumnSampler(counts, 768, 200), np.zeros(4_000), np.zeros(4_000)
    for _ in range(300):
        targets = rng.choice(4_000, 200, p=counts / counts.sum())
        columns, corrections, places = sampler.draw(targets, rng)
        assert np.array_equal(columns[places], targets) and len(set(columns)) == 768
        included[columns] += 1
        expected[columns] += np.exp(corrections)
    assert (expected / 300).reshape(20, -1).mean(1) == pytest.approx(1, abs=0.05)


def test_dropout_keeps_the_mean():
    torch.manual_seed(0)
    dropped = drop(torch.ones(333, 301), 0.25)
    assert float((dropped == 0).float().mean()) == pytest.approx(0.25, abs=0.01)
    assert float(dropped.mean()) == pytest.approx(1, abs=0.01)


def test_muon_evens_out_singular_values():
    torch.manual_seed(0)
    for shape in [(2, 8, 20), (1, 20, 8)]:
        values = torch.linalg.svdvals(orthogonalise(torch.randn(shape)))
        assert values.min() > 0.6 and values.max() < 1.3


def samples_of(lines, stream=False):
    words = Words.train([lines], None)
    with Corpus.of_lines(lines, stream) as corpus:
        return encode(corpus, [words])


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("as_if_large", [False, True])
def test_an_epoch_shows_each_token_once_after_its_predecessor(seed, as_if_large, monkeypatch):
    if as_if_large:
        monkeypatch.setattr("nextword.training.data.samples._SHARD", 200)
        monkeypatch.setattr("nextword.training.data.on_disk._BLOCK", 100)
    rng, stream = random.Random(seed), seed % 2 == 1
    train, _ = hold_out(
        samples_of(random_lines(rng, rng.choice([1, 30, 900]), longest=rng.choice([3, 90])), stream), seed
    )
    spans = zip(train.target.starts, train.target.lengths)
    expected = Counter(
        (train.target.ids[at - 1], train.target.ids[at])
        for start, length in spans
        for at in range(start, start + length)
    )
    batches = (StreamBatches if stream else LineBatches)(train, 128, 16)
    epoch = list(batches.epoch(np.random.default_rng(seed)))
    assert (
        Counter(pair for batch in epoch for pair in zip(batch.inputs[batch.mask], batch.targets[batch.mask]))
        == expected
    )
    assert len(epoch) == len(batches) and max(batch.inputs.size for batch in epoch) <= 160


def test_held_out_lines_are_random_and_not_in_training():
    train, valid = hold_out(samples_of(sorted(random_lines(random.Random(0), 1_500) * 3)), 0)
    lines = [{tuple(part.target.row(row)) for row in range(len(part))} for part in (train, valid)]
    assert not lines[0] & lines[1] and len(train) + len(valid) == 4_500 and len({line[0] for line in lines[1]}) > 3


@pytest.mark.parametrize("stream", [False, True])
def test_validation_is_the_true_cross_entropy_though_training_samples(stream):
    rng, words = random.Random(0), [f"w{number}" for number in range(6_000)]
    lines, valid = random_lines(rng, 4_000, words), random_lines(rng, 300, words)
    model = nextword.train_language_model(lines, valid, tokens="word", stream=stream, steps=60, **TINY)
    training = model.info()["training"]
    assert 0 < training["plan"]["columns"] < len(model.tokeniser)
    result = model.evaluate(valid)
    assert training["best"]["valid_loss"] == pytest.approx(math.log(result.perplexity), abs=0.01)
    unknown = math.exp(model.score("never-seen", end=False).logprob)
    assert result.oov / result.tokens / 5 < unknown < 5 * result.oov / result.tokens


def test_a_large_corpus_trains_from_disk_in_shards(monkeypatch):
    monkeypatch.setattr("nextword.training.data.samples._SHARD", 500)
    monkeypatch.setattr("nextword.training.data.on_disk._BLOCK", 300)
    monkeypatch.setattr("nextword.training.data.corpus._BLOCK_BYTES", 5_000)
    model = nextword.train_translator(sorted(number_pairs(3_000)), tokens="word", embedding=64, steps=400, threads=1)
    assert model.evaluate(number_pairs(100, seed=9)).exact_match > 70


def test_the_best_weights_are_kept():
    rng = random.Random(0)
    lines, valid = random_lines(rng, 40), random_lines(rng, 200)
    model = nextword.train_language_model(lines, valid, tokens="word", steps=300, dropout=0, embedding=64, threads=1)
    losses = [point["valid_loss"] for point in model.history]
    assert losses[-1] > min(losses) + 0.2
    assert math.log(model.evaluate(valid).perplexity) == pytest.approx(min(losses), abs=0.01)


def test_a_fixed_amount_of_work_repeats_bit_for_bit():
    def weights(seed):
        model = nextword.train_translator(number_pairs(300), steps=15, dropout=0.2, seed=seed, embedding=24, threads=2)
        return model.saved.files["weights.safetensors"]

    assert weights(1) == weights(1) != weights(2)


def test_two_words_train_with_a_default_budget(caplog):
    with caplog.at_level(logging.INFO, "nextword"):
        model = nextword.train_language_model(["hi there"], threads=1)
    assert model.generate(top_k=1).text == "hi there"
    assert "too little text" in caplog.text and f"{model.info()['training']['steps']} steps" in caplog.text


def test_epochs_count_every_token():
    model = nextword.train_language_model(sentences(99), epochs=3, tokens="word", **TINY)
    assert model.info()["training"]["tokens"] == 3 * sum(len(line.split()) + 1 for line in sentences(99))


def test_a_budget_of_time_ends_the_run_by_the_clock(monkeypatch):
    class Clock:
        now = loop.time.monotonic()

        @classmethod
        def monotonic(cls):
            cls.now += 1
            return cls.now

    monkeypatch.setattr(loop, "time", Clock)
    model = nextword.train_language_model(sentences(99), minutes=1, **TINY)
    assert 20 < model.info()["training"]["steps"] < 35  # Each reads the clock twice.


def test_a_loss_that_is_not_a_number_is_dropped_or_ends_the_run(monkeypatch):
    real, calls = SoftmaxHead.loss, []

    def poisoned(bad):
        return lambda *arguments: real(*arguments) * (math.nan if bad(calls.append(0) or len(calls)) else 1)

    monkeypatch.setattr(SoftmaxHead, "loss", poisoned(lambda call: call == 5))
    assert math.isfinite(
        nextword.train_language_model(sentences(99), steps=9, stream=True, **TINY).score("the cat").logprob
    )
    monkeypatch.setattr(SoftmaxHead, "loss", poisoned(lambda call: True))
    with refused("--learning-rate"):
        nextword.train_language_model(sentences(99), steps=9, **TINY)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_leaves_a_usable_model(number, write, tmp_path):
    arguments = command(
        "train", write("t", sentences(400)), "-o", tmp_path / "m", "--steps", 10**6, "--threads", 1, "--embedding", 16
    )
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("Net:"))
        process.send_signal(number)
        assert "Traceback" not in process.stderr.read() and process.wait() == 130
    assert nextword.load(tmp_path / "m").predict("the")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"minutes": 1, "steps": 5}, "one budget"),
        ({"minutes": math.nan}, "--minutes"),
        ({"arch": "lsmt"}, "one of bigram"),
        ({"arch": "ngram", "layers": 2}, "--layers does not apply"),
        ({"arch": "ngram", "order": 99}, "at most 32"),
        ({"arch": "ngram", "prune": [0, 2, 1]}, "never fall"),
        ({"arch": "transformer", "embedding": 30, "heads": 4}, "--heads"),
        ({"hidden": 8_192, "layers": 40}, "limit of"),
        ({"tokens": "subword", "vocab_size": 50}, "--tokens char"),
    ],
)
def test_bad_options_are_refused(options, message):
    with refused(message):
        nextword.train_language_model(sentences(9), **options)


def test_files_out_of_step_are_warned_of(caplog):
    sources, targets = zip(*number_pairs(400))
    nextword.train_translator(zip(sources, targets), steps=1, **TINY)
    assert "in step" not in caplog.text
    nextword.train_translator(zip(sources, targets[1:]), steps=1, **TINY)
    assert "in step" in caplog.text


def test_a_wider_window_enlarges_w():
    assert [
        language_model("window", order=order, steps=1, hidden=10).weights()["hidden.weight"].shape for order in (2, 6)
    ] == [(10, 24), (10, 120)]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("arch", ["lstm", "mingru", "transformer"])
def test_training_in_either_precision(arch, dtype, monkeypatch):
    if dtype == torch.bfloat16 != loop.compute_dtype(torch.device("cpu")):
        pytest.skip("This CPU has no bfloat16.")
    monkeypatch.setattr(loop, "compute_dtype", lambda _: dtype)
    model = nextword.train_language_model(
        sentences(400), arch=arch, tokens="word", stream=True, steps=150, embedding=32, threads=1
    )
    assert model.evaluate(sentences(100, seed=3)).perplexity < 2.8


def test_the_recipe_regularises_by_the_passes_and_can_be_overridden():
    def chosen(**options):
        work = Workload(1_000_000, [Words.of(map(str, range(9_000)))], False, False, None)
        config, plan = make_plan(work, TrainOptions(embedding=256, **options))
        return config.dropout, plan.weight_decay, plan.label_smoothing, plan.plateau

    travel = 0.006 * 4_000_000 / 1_280
    assert chosen(epochs=4) == (0.12, round((0.7 + 1.8 * math.log(4) ** 2) / travel, 2), 0, 0.3)
    assert (chosen(epochs=1)[0], chosen(epochs=4, arch="rnn")[1]) == (0, 0.1)
    assert chosen(dropout=0, weight_decay=0, label_smoothing=0.2, plateau=0) == (0, 0, 0.2, 0)


def test_a_huge_corpus_holds_out_whole_groups():
    keys = np.random.default_rng(0).integers(2**63, size=400_000).repeat(3)
    held = held_rows(keys, np.full(len(keys), 10), 0, 200)
    assert 1_900 < held.sum() < 2_100 and not np.isin(keys[held], keys[~held]).any()


def test_running_out_of_memory_is_said_plainly(monkeypatch):
    monkeypatch.setattr(SoftmaxHead, "loss", lambda *_: torch.empty(2**60))
    with refused("not enough memory"):
        nextword.train_language_model(sentences(9), steps=1, **TINY)
