"""Chooses the net and the schedule from the data's measured properties and the budget.

The width is the one at which the budget shows the net a few tokens for each weight that a token passes
through, unless the data is too small for that. Dropout and weight decay grow with the epochs.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from nextword import limits
from nextword.errors import NextwordError, plural
from nextword.nets import build_net, family_defaults
from nextword.nets.family import FamilyDefaults
from nextword.options import TrainOptions
from nextword.storage.manifest import Plan
from nextword.storage.net_config import NetConfig
from nextword.text.tokens import Tokeniser

_WIDTHS = (64, 96, 128, 160, 192, 256, 320, 384, 448, 512, 640, 768, 1024)
_DEEPER_FROM = 640  # A net that could be this wide gets twice the layers.
_COLUMNS = 1024
_PLAIN_WEIGHT_DECAY, _PLATEAU = 0.1, 0.3
_FINE_TUNING_EPOCHS = 12
_FULL_RATE_TOKENS = 80_000  # Fine-tuning's learning rate grows with the root of its tokens over this, to a half.
_BLIND_EPOCHS = 0.7  # Without validation, fine-tuning goes as far as this many epochs at the full learning rate would.
_SMALL_VOCABULARY = 500  # Under this, tokens are about as small as characters.


@dataclass(frozen=True)
class Workload:
    tokens: int  # That the net learns to predict.
    tokenisers: Sequence[Tokeniser]  # The source's, if any, then the target's.
    stream: bool
    short_strings: bool
    operations: float | None  # What a budget of time affords, over all workers.
    workers: int = 1
    on_gpu: bool = False
    validated: bool = True  # Whether there is any validation text.

    @property
    def translates(self) -> bool:
        return len(self.tokenisers) == 2

    @property
    def vocabulary(self) -> int:
        return len(self.tokenisers[-1])

    @property
    def small_tokens(self) -> bool:
        return self.vocabulary < _SMALL_VOCABULARY


def make_plan(work: Workload, options: TrainOptions, parent: NetConfig | None = None) -> tuple[NetConfig, Plan]:
    """`parent` is the shape of a net to fine-tune, which is kept, and trained more gently."""
    recipe = _Recipe(work, options, parent)
    shape_is_given = options.layers or options.hidden or options.embedding or options.textbook
    if recipe.best_width() >= _DEEPER_FROM and not shape_is_given:
        recipe = _Recipe(work, replace(options, layers=2 * recipe.family.layers), parent)
    config = recipe.config()
    return recipe.with_dropout(config), recipe.plan(config.embedding)


class _Recipe:
    def __init__(self, work: Workload, options: TrainOptions, parent: NetConfig | None) -> None:
        self.work, self.options, self.parent = work, options, parent
        self.family = family_defaults(options.arch)
        self.weight_decay_grows = self.family.weight_decay_grows and not (parent or options.textbook)
        fullest_batch = work.workers * (4096 if work.on_gpu else 1280)
        self.batch_tokens = options.batch_tokens or min(fullest_batch, max(256, 128 * round(work.tokens / 8_000)))
        samples_columns = work.vocabulary > 1.5 * _COLUMNS and not (options.textbook or work.on_gpu)
        self.columns = _COLUMNS if samples_columns else 0
        self.steps = options.steps or (None if options.epochs else self._default_steps())
        narrow = _shape(work, replace(options, embedding=None, hidden=None, heads=1), self.family, 16)
        self.square_matrices = _inner_weights(narrow) / 16**2  # The net's weights but its tables, over width squared.

    def _default_steps(self) -> int:
        """The default budget; or, with a budget of time, the most steps that are worth spending it on."""
        tokens = self.work.tokens
        if self.parent and (self.options.minutes or _FINE_TUNING_EPOCHS * tokens < 4e6):
            return _FINE_TUNING_EPOCHS * math.ceil(tokens / self.batch_tokens)
        if self.options.minutes:
            return max(1_000, round(150 * tokens / self.batch_tokens))
        return max(200, round(max(min(25 * tokens, 4e6), min(tokens, 20e6)) / self.batch_tokens))

    def weights_met(self, width: int) -> float:
        """The weights that a token passes through in training."""
        return self.square_matrices * width**2 + (self.columns or self.work.vocabulary) * width

    def tokens_shown(self, width: int) -> float:
        """In the whole run. A token costs six operations for each weight that it meets."""
        tokens: float = (self.options.epochs or 0) * self.work.tokens
        if self.steps:
            tokens = self.steps * min(self.batch_tokens, self.work.tokens)
        if self.work.operations:
            tokens = min(tokens, self.work.operations / (6 * self.weights_met(width)))
        return max(1, tokens)

    def log_epochs(self, width: int) -> float:
        return math.log(max(self.tokens_shown(width) / self.work.tokens, 1))

    def best_width(self) -> int:
        wanted = self.family.tokens_per_weight * (3 if self.work.small_tokens else 1)  # A character teaches less.
        ceiling = max(64, self.family.width_ceiling * self.work.tokens**0.5)
        widths = [width for width in _WIDTHS if width <= ceiling]
        return min(widths, key=lambda width: abs(math.log(self.tokens_shown(width) / self.weights_met(width) / wanted)))

    def config(self) -> NetConfig:
        config = _shape(self.work, self.options, self.family, self.best_width())
        if self.parent:
            config = replace(self.parent, vocabulary=config.vocabulary, source_vocabulary=config.source_vocabulary)
        if self._parameters(config) > limits.PARAMETERS:
            raise NextwordError(f"That net is over the limit of {limits.PARAMETERS:,} parameters.")
        return config

    def _parameters(self, config: NetConfig) -> float:
        """An estimate from above, as the net itself may be too large to build."""
        inner = self.square_matrices * max(config.embedding, config.hidden / self.family.hidden_ratio) ** 2
        rows = config.vocabulary + (0 if config.shared_embedding else config.source_vocabulary)
        untied = config.vocabulary * max(config.embedding, config.hidden) if config.textbook else 0
        return inner + rows * config.embedding + untied + config.vocabulary

    def learning_rate(self, width: int) -> float:
        rate = self.family.translator_learning_rate if self.work.translates else self.family.learning_rate
        rate *= min(1.4, (256 / width) ** 0.5)
        if self.parent and self.work.validated:
            rate *= min(0.5, max(0.15, (self.work.tokens / _FULL_RATE_TOKENS) ** 0.5))
        elif (
            self.parent
        ):  # Nothing would show that it harms, so all the epochs together move the weights only a little.
            rate *= min(0.5, _BLIND_EPOCHS / math.exp(self.log_epochs(width)))
        return self.options.learning_rate or round(rate, 5) or rate

    def weight_decay(self, width: int) -> float:
        """AdamW forgets a weight in 1 / (rate * decay) steps. The more epochs, the more often a run should do that."""
        if not self.weight_decay_grows:
            return _PLAIN_WEIGHT_DECAY
        forgettings = 0.7 + (1.05 if self.work.translates else 1.8) * self.log_epochs(width) ** 2
        summed_rate = self.learning_rate(width) * self.tokens_shown(width) / min(self.batch_tokens, self.work.tokens)
        return round(min(0.8, max(0.02, forgettings / summed_rate)), 2)

    def with_dropout(self, config: NetConfig) -> NetConfig:
        if self.options.dropout is not None:
            return replace(config, dropout=self.options.dropout, weight_dropout=0.0)
        log_epochs = self.log_epochs(config.embedding)
        if not self.work.translates:
            growth = 0.09
        elif self.weight_decay_grows:
            growth = 0.03 + 0.008 * log_epochs
        else:
            growth = 0.03 * log_epochs
        ceiling = 0.3 if config.embedding <= 256 else 0.45
        rate = round(self.family.dropout_scale * min(ceiling, growth * log_epochs), 2)
        return replace(config, dropout=rate, weight_dropout=0.0 if config.textbook or self.work.translates else rate)

    def checks(self, width: int) -> int:
        if self.parent:
            return 2 * _FINE_TUNING_EPOCHS
        if self.work.short_strings:
            return 20
        return 10 if self.log_epochs(width) > 2 else 5

    def valid_tokens(self, width: int) -> int:
        """Where the clock counts, validation takes a thirtieth of the work at most."""
        if not self.options.minutes:
            return 200_000
        training_work = self.tokens_shown(width) * 3 * self.weights_met(width)
        work_per_token = self.weights_met(width) + self.work.vocabulary * width
        return max(2_000, round(training_work / work_per_token / self.checks(width) / 30))

    def plan(self, width: int) -> Plan:
        work, options = self.work, self.options
        stream_length = 64 if work.small_tokens else 32
        cache = self.family.cache_tokens if work.stream and not options.textbook else 0
        return Plan(
            batch_tokens=self.batch_tokens,
            length=stream_length if work.stream else 256,
            columns=self.columns,
            learning_rate=self.learning_rate(width),
            muon_learning_rate=round(self.family.muon_ratio * self.learning_rate(width), 5),
            label_smoothing=_given_or(
                options.label_smoothing, 0.1 if work.translates and not options.textbook else 0.0
            ),
            steps=self.steps,
            epochs=options.epochs,
            checks=self.checks(width),
            valid_tokens=self.valid_tokens(width),
            by_exact_match=work.short_strings,
            learns_unknown=tuple(not each.byte_tokens for each in work.tokenisers),
            weight_decay=_given_or(options.weight_decay, self.weight_decay(width)),
            plateau=_given_or(options.plateau, _PLATEAU),
            cache=int(_given_or(options.cache, cache)),
            backs_off=bool(self.parent) and work.validated,
        )


def _given_or(given: float | None, chosen: float) -> float:
    return chosen if given is None else given


def useful_tokens(operations: float, vocabulary: int) -> float:
    """More than any net that the recipe picks could be shown, as tokens = k * weights and operations = 6 * both."""
    return (operations / 6 * (48 if vocabulary < _SMALL_VOCABULARY else 16)) ** 0.5


def _shape(work: Workload, options: TrainOptions, family: FamilyDefaults, width: int) -> NetConfig:
    has_heads = family.self_attention or (work.translates and not options.textbook)
    multiple = math.lcm(2, options.heads or 1)
    if options.embedding and has_heads and options.embedding % multiple:
        raise NextwordError(f"--embedding must be a multiple of {multiple}: even, and divisible by --heads.")
    if options.hidden and family.hidden_ratio == 1:
        width = options.hidden
    embedding = options.embedding or -(-width // multiple) * multiple
    layers = options.layers or family.layers
    scaled_embedding = 8.0 if work.translates else 4.0
    return NetConfig(
        arch=options.arch,
        vocabulary=work.vocabulary,
        embedding=embedding,
        hidden=options.hidden or family.hidden_ratio * embedding,
        layers=layers,
        heads=(options.heads or math.gcd(4, embedding)) if has_heads else 1,
        context=_context(work, options, family),
        source_vocabulary=len(work.tokenisers[0]) if work.translates else 0,
        encoder_layers=(options.encoder_layers or layers) if work.translates else 0,
        shared_embedding=work.translates and work.tokenisers[0] == work.tokenisers[1] and not options.textbook,
        embedding_scale=1.0 if options.textbook else scaled_embedding,
        attention=options.attention != "none",
        feedback=options.feedback,
        activation=options.activation,
        textbook=options.textbook,
        options=options.own,
    )


def _context(work: Workload, options: TrainOptions, family: FamilyDefaults) -> int:
    if options.order == 1:
        raise NextwordError("A net sees --order minus one words, so --order must be at least 2.")
    if options.order:
        return options.order - 1
    if work.translates:
        return family.translator_context
    return family.character_context if work.small_tokens else family.context


def _inner_weights(config: NetConfig) -> int:
    net = build_net(replace(config, vocabulary=1, source_vocabulary=min(1, config.source_vocabulary)))
    return sum(each.numel() for each in net.parameters() if each.ndim == 2 and len(each) > 1)


def describe(config: NetConfig, plan: Plan, parameters: int) -> str:
    return (
        f"Net: {config.arch}, {plural(config.layers, 'layer')}, embedding {config.embedding}, hidden {config.hidden}, "
        f"{parameters:,} parameters; dropout {config.dropout}, weight decay {plan.weight_decay}, "
        f"label smoothing {plan.label_smoothing}; {plan.batch_tokens:,} tokens a batch, "
        f"learning rate {plan.learning_rate} until {plan.plateau:.0%} of the budget."
    )
