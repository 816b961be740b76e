"""Chooses the net and the schedule from the data's measured properties and the budget.

The width is the one at which the budget shows the net a few tokens for each weight that a token passes
through, unless the data is too small for that. Dropout and weight decay grow with the passes over the data.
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
from nextword.training.data.samples import Samples

_WIDTHS = (64, 96, 128, 160, 192, 256, 320, 384, 448, 512, 640, 768, 1024)
_DEEPER_FROM = 640  # A net that could be this wide gets twice the layers.
_COLUMNS = 1024
_PLAIN_DECAY, _PLATEAU = 0.1, 0.3
_SMALL_VOCABULARY = 500  # Under this, tokens are about as small as characters.


@dataclass(frozen=True)
class Task:
    tokens: int  # That the net learns to predict.
    tokenisers: list[Tokeniser]  # The source's, if any, then the target's.
    stream: bool
    short_strings: bool
    operations: float | None  # What a budget of time affords, over all workers.
    workers: int = 1
    on_gpu: bool = False

    @classmethod
    def of(
        cls,
        train: Samples,
        tokenisers: list[Tokeniser],
        profiles: list[Profile],
        operations: float | None,
        workers: int,
        on_gpu: bool,
    ) -> Self:
        short = len(profiles) == 2 and (profiles[1].short_strings or profiles[1].spaced_symbols)
        return cls(train.tokens, tokenisers, train.stream, short, operations and operations * workers, workers, on_gpu)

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
    steps: int | None  # One of these two is set. The clock may end the run sooner.
    epochs: float | None
    checks: int  # Validations.
    valid_tokens: int
    by_exact_match: bool
    learns_unknown: tuple[bool, ...]  # For each side.
    decay: float = _PLAIN_DECAY
    plateau: float = _PLATEAU  # The share of the budget before the rate begins to fall.
    cache: int = 0  # Tokens in the cache that is tried once the net is trained.


@dataclass(frozen=True)
class Habits:
    """What suits a family."""

    rate: float = 0.006  # At a width of 256.
    translator_rate: float = 0.0036
    muon: float = 0.0  # Muon's rate over AdamW's.
    layers: int = 1
    widening: int = 1  # H / E.
    tokens_a_weight: float = 4.0
    widest: float = 0.75  # The greatest width, over the square root of the training tokens.
    dropout: float = 1.0  # Relative to the LSTM's.
    decays: bool = False  # Whether weight decay grows with the passes, and does a part of dropout's work.
    cache: int = 512  # Tokens, for running text.


_HABITS = {  # Without gates that see the state, a wide net soon learns the text by heart.
    "window": Habits(rate=0.003, widening=2, tokens_a_weight=8, widest=0.21, cache=0),
    "rnn": Habits(rate=0.0022, translator_rate=0.002, widest=0.35),
    "lstm": Habits(decays=True),
    "gru": Habits(rate=0.004, translator_rate=0.003),
    "mingru": Habits(rate=0.003, layers=2, tokens_a_weight=8, widest=0.3, dropout=1.3),
    "transformer": Habits(
        rate=0.005, translator_rate=0.0043, muon=0.67, layers=2, widening=3, tokens_a_weight=5, dropout=0.8
    ),
}


def make_plan(task: Task, options: TrainOptions, parent: NetConfig | None = None) -> tuple[NetConfig, Plan]:
    """`parent` is the shape of a net to fine-tune, which is kept, and trained more gently."""
    habits, size = _HABITS.get(options.arch, Habits()), len(task.tokenisers[-1])
    fullest = task.workers * (4096 if task.on_gpu else 1280)
    batch = options.batch_tokens or min(fullest, max(256, 128 * round(task.tokens / 8_000)))
    columns = _COLUMNS if size > 1.5 * _COLUMNS and not (options.textbook or task.on_gpu) else 0
    steps = options.steps or (None if options.epochs else _useful_steps(task, batch, timed=bool(options.minutes)))
    most = steps * min(batch, task.tokens) if steps else (options.epochs or 0) * task.tokens
    squares = _inner_weights(_shape(task, replace(options, embedding=None, hidden=None, heads=1), habits, 16)) / 16**2

    def weights(width: int) -> float:
        """That a token passes through."""
        return squares * width**2 + (columns or size) * width

    def shown(width: int) -> float:
        """Tokens in the whole run."""
        return max(1, min(most, task.operations / (6 * weights(width))) if task.operations else most)

    wanted = habits.tokens_a_weight * (3 if size < _SMALL_VOCABULARY else 1)  # A character teaches less than a word.
    widths = [width for width in _WIDTHS if width <= max(64, habits.widest * task.tokens**0.5)]
    width = min(widths, key=lambda each: abs(math.log(shown(each) / weights(each) / wanted)))
    if width >= _DEEPER_FROM and not (options.layers or options.hidden or options.embedding or options.textbook):
        return make_plan(task, replace(options, layers=2 * habits.layers), parent)
    config = _shape(task, options, habits, width)
    if parent:
        config = replace(parent, vocabulary=size, source_vocabulary=config.source_vocabulary)
    width = config.embedding
    if squares * max(width, config.hidden / habits.widening) ** 2 + size * width > limits.PARAMETERS:
        raise NextwordError(f"That net is over the limit of {limits.PARAMETERS:,} parameters.")

    overuse = math.log(max(shown(width) / task.tokens, 1))
    usual_rate = (habits.translator_rate if task.translates else habits.rate) * min(1.4, (256 / width) ** 0.5)
    rate = options.learning_rate or round(usual_rate / (2 if parent else 1), 5)
    decays = habits.decays and not (parent or options.textbook)
    decay = _decay(task, overuse, rate * shown(width) / min(batch, task.tokens)) if decays else _PLAIN_DECAY
    checks = 20 if task.short_strings else 10 if overuse > 2 else 5
    # Where the clock counts, validation takes a thirtieth of the work at most.
    affordable = shown(width) * 3 * weights(width) / (weights(width) + size * width) / checks / 30
    return _with_dropout(config, task, options, replace(habits, decays=decays), overuse), Plan(
        batch_tokens=batch,
        length=256 if not task.stream else 64 if size < _SMALL_VOCABULARY else 32,
        columns=columns,
        rate=rate,
        muon_rate=round(habits.muon * rate, 5),
        smoothing=_unless(options.label_smoothing, 0.1 if task.translates and not options.textbook else 0.0),
        steps=steps,
        epochs=options.epochs,
        checks=checks,
        valid_tokens=max(2_000, round(affordable)) if options.minutes else 200_000,
        by_exact_match=task.short_strings,
        learns_unknown=tuple(each.kind != "subword" for each in task.tokenisers),
        decay=_unless(options.weight_decay, decay),
        plateau=_unless(options.plateau, _PLATEAU),
        cache=int(_unless(options.cache, habits.cache if task.stream and not options.textbook else 0)),
    )


def _unless(given: float | None, chosen: float) -> float:
    return chosen if given is None else given


def _decay(task: Task, overuse: float, travel: float) -> float:
    """AdamW forgets a weight in 1 / (rate * decay) steps. The more passes, the more often a run should do that.

    `travel` is the rate times the steps.
    """
    forgettings = 0.7 + (1.05 if task.translates else 1.8) * overuse**2
    return round(min(0.8, max(0.02, forgettings / travel)), 2)


def useful_tokens(operations: float, vocabulary: int) -> float:
    """More than any net that the recipe picks could be shown, as tokens = k * weights and operations = 6 * both."""
    return (operations / 6 * (48 if vocabulary < _SMALL_VOCABULARY else 16)) ** 0.5


def _useful_steps(task: Task, batch: int, timed: bool) -> int:
    """The default budget; or, if `timed`, the most steps that are worth spending time on."""
    if timed:
        return max(1_000, round(150 * task.tokens / batch))
    return max(200, round(max(min(25 * task.tokens, 4e6), min(task.tokens, 20e6)) / batch))


def _with_dropout(config: NetConfig, task: Task, options: TrainOptions, habits: Habits, overuse: float) -> NetConfig:
    """`overuse` is the logarithm of the passes over the data."""
    if options.dropout is not None:
        return replace(config, dropout=options.dropout, weight_dropout=0.0)
    growth = 0.09 if not task.translates else 0.03 + 0.008 * overuse if habits.decays else 0.03 * overuse
    usual = min(0.3 if config.embedding <= 256 else 0.45, growth * overuse)
    rate = round(habits.dropout * usual, 2)
    return replace(config, dropout=rate, weight_dropout=0.0 if config.textbook or task.translates else rate)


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
        context = (options.order or (5 if len(tokenisers[-1]) >= _SMALL_VOCABULARY else 11)) - 1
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
        f"{parameters:,} parameters; dropout {config.dropout}, weight decay {plan.decay}, "
        f"label smoothing {plan.smoothing}; {plan.batch_tokens:,} tokens a batch, "
        f"learning rate {plan.rate} until {plan.plateau:.0%} of the budget."
    )
