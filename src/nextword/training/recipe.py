"""Chooses the net and the schedule from the data's measured properties and the budget.

The width is the one at which the budget shows the net a few tokens for each weight that a token passes
through, unless the data is too small for that. Dropout grows with the passes over the data.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

from nextword import limits
from nextword.errors import NextwordError, plural
from nextword.nets import NetConfig, build_net
from nextword.options import TrainOptions
from nextword.text.choice import Profile
from nextword.text.tokens import Tokeniser
from nextword.training.samples import Samples

_WIDTHS = (64, 96, 128, 160, 192, 256, 320, 384, 448, 512, 640, 768, 1024)
_COLUMNS = 1024
_MOST_PARAMETERS = 500_000_000


@dataclass(frozen=True)
class Task:
    tokens: int  # That the net learns to predict.
    lines: int
    tokenisers: list[Tokeniser]  # The source's, if any, then the target's.
    stream: bool
    short_strings: bool
    operations: float | None  # What a budget of time affords.

    @classmethod
    def of(cls, train: Samples, tokenisers: list[Tokeniser], profiles: list[Profile], operations: float | None) -> Self:
        short = len(profiles) == 2 and (profiles[1].short_strings or profiles[1].spaced_symbols)
        return cls(train.tokens, len(train), tokenisers, train.stream, short, operations)

    @property
    def translates(self) -> bool:
        return len(self.tokenisers) == 2


@dataclass(frozen=True)
class Plan:
    batch_tokens: int
    length: int  # Tokens that a gradient flows back through.
    columns: int  # Of the sampled output layer; 0 is the full softmax.
    rate: float
    muon_rate: float  # For the hidden matrices; with 0, AdamW takes them too.
    smoothing: float
    steps: int | None  # With neither of these two, only the clock ends the run.
    epochs: float | None
    checks: int  # Validations.
    valid_tokens: int
    by_exact_match: bool
    learns_unknown: tuple[bool, ...]  # For each side.


@dataclass(frozen=True)
class Habits:
    """What suits a family."""

    rate: float = 0.006  # At a width of 256.
    translator_rate: float = 0.0036
    muon: float = 0.0  # Muon's rate over AdamW's.
    layers: int = 1
    widening: int = 1  # H / E.
    tokens_a_weight: float = 4.0
    dropout: float = 1.0  # Relative to the LSTM's.


_HABITS = {
    "window": Habits(rate=0.003, widening=2),
    "rnn": Habits(rate=0.002, translator_rate=0.002),
    "gru": Habits(rate=0.004, translator_rate=0.003),
    "transformer": Habits(
        rate=0.005, translator_rate=0.0043, muon=0.67, layers=2, widening=3, tokens_a_weight=5, dropout=0.8
    ),
}


def make_plan(task: Task, options: TrainOptions, parent: NetConfig | None = None) -> tuple[NetConfig, Plan]:
    """`parent` is the shape of a net to fine-tune, which is kept, and trained more gently."""
    habits, size = _HABITS.get(options.arch, Habits()), len(task.tokenisers[-1])
    batch = options.batch_tokens or min(1280, max(256, 128 * round(task.tokens / 8_000)))
    columns = _COLUMNS if size > 1.5 * _COLUMNS and not options.textbook else 0
    steps = options.steps
    if not (steps or options.epochs):  # The default, and the most that a budget of time is spent on.
        useful = 150 * task.tokens if options.minutes else max(min(25 * task.tokens, 4e6), min(task.tokens, 20e6))
        steps = max(1_000 if options.minutes else 200, round(useful / batch))
    most = steps * min(batch, task.tokens) if steps else (options.epochs or 0) * task.tokens

    def shown(weights: float) -> float:
        return min(most, task.operations / (6 * weights)) if task.operations else most

    small = _shape(task, replace(options, embedding=None, hidden=None, heads=1), habits, 16)
    squares = _inner_weights(small) / 16**2

    def weights(width: float) -> float:
        return squares * width**2 + (columns or size) * width

    wanted = habits.tokens_a_weight * (3 if size < 500 else 1)  # A character teaches less than a word.
    widths = [width for width in _WIDTHS if width <= max(64, 0.75 * task.tokens**0.5)]
    width = min(widths, key=lambda width: abs(math.log(max(shown(weights(width)), 1) / weights(width) / wanted)))
    config = _shape(task, options, habits, width)
    if parent:
        config = replace(parent, vocabulary=size, source_vocabulary=config.source_vocabulary)
    width = config.embedding
    if squares * max(width, config.hidden / habits.widening) ** 2 + size * width > _MOST_PARAMETERS:
        raise NextwordError(f"That net is over the limit of {_MOST_PARAMETERS:,} parameters.")
    tokens = shown(weights(width))
    overuse = math.log(max(tokens / task.tokens, 1))
    usual_dropout = min(0.3 if width <= 256 else 0.45, 0.03 * overuse**2 if task.translates else 0.09 * overuse)
    dropout = habits.dropout * usual_dropout if options.dropout is None else options.dropout
    if options.dropout is None and not options.textbook and not task.translates:
        config = replace(config, weight_dropout=round(dropout, 2))
    usual = habits.translator_rate if task.translates else habits.rate
    rate = options.learning_rate or round(usual * min(1.4, (256 / width) ** 0.5) / (2 if parent else 1), 5)
    checks = 20 if task.short_strings else 10 if overuse > 2 else 5
    return replace(config, dropout=round(dropout, 2)), Plan(
        batch_tokens=batch,
        length=32 if task.stream and size > 500 else 64 if task.stream else 256,
        columns=columns,
        rate=rate,
        muon_rate=round(habits.muon * rate, 5),
        smoothing=0.1 if task.translates and not options.textbook else 0.0,
        steps=steps,
        epochs=options.epochs,
        checks=checks,
        # Validation takes a thirtieth of the work at most, where the clock counts.
        valid_tokens=max(2_000, round(tokens * 3 * weights(width) / (weights(width) + size * width) / checks / 30))
        if options.minutes
        else 200_000,
        by_exact_match=task.short_strings,
        learns_unknown=tuple(each.kind != "subword" for each in task.tokenisers),
    )


def _shape(task: Task, options: TrainOptions, habits: Habits, width: int) -> NetConfig:
    arch, tokenisers = options.arch, task.tokenisers
    attends = arch == "transformer" or (task.translates and not options.textbook)
    multiple = math.lcm(2, options.heads or 1)
    if options.embedding and attends and options.embedding % multiple:
        raise NextwordError(f"--embedding must be a multiple of {multiple}: even, and divisible by --heads.")
    if options.hidden and habits.widening == 1:
        width = options.hidden
    embedding = options.embedding or -(-width // multiple) * multiple
    layers = options.layers or habits.layers
    if arch == "window":
        context = (options.order or (5 if len(tokenisers[-1]) > 500 else 11)) - 1
        if options.textbook and layers > 1:
            raise NextwordError("The textbook window model has one hidden layer, so it takes no --layers.")
    else:
        context = 0 if arch != "transformer" else limits.TRAINING_PAIR_TOKENS if task.translates else 64
    return NetConfig(
        arch=arch,
        vocabulary=len(tokenisers[-1]),
        embedding=embedding,
        hidden=options.hidden or habits.widening * embedding,
        layers=layers,
        heads=(options.heads or math.gcd(4, embedding)) if attends else 1,
        context=context,
        source_vocabulary=len(tokenisers[0]) if task.translates else 0,
        encoder_layers=(options.encoder_layers or layers) if task.translates else 0,
        shared_embedding=task.translates and tokenisers[0] == tokenisers[1] and not options.textbook,
        embedding_scale=1.0 if options.textbook else 8.0 if task.translates else 4.0,
        attention=options.attention != "none",
        feedback=options.feedback,
        activation=options.activation,
        textbook=options.textbook,
    )


def _inner_weights(config: NetConfig) -> int:
    net = build_net(replace(config, vocabulary=1, source_vocabulary=min(1, config.source_vocabulary)))
    return sum(each.numel() for each in net.parameters() if each.ndim == 2 and len(each) > 1)


def describe(config: NetConfig, plan: Plan, parameters: int) -> str:
    return (
        f"Net: {config.arch}, {plural(config.layers, 'layer')}, embedding {config.embedding}, hidden {config.hidden}, "
        f"{parameters:,} parameters; dropout {config.dropout}, {plan.batch_tokens:,} tokens a batch, "
        f"learning rate {plan.rate}."
    )
