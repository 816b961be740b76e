"""What `train` can be told, and which of it applies to which model."""

import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from nextword import limits
from nextword.errors import NextwordError
from nextword.options.base import Declaration, flag, option
from nextword.options.families import ARCHS, COUNT_ARCHS, TRANSLATOR_ARCHS, Arch, family_options, own_declarations
from nextword.options.hardware import Hardware, HardwareKeywords

TokenKind = Literal["word", "char", "subword"]

_budget, _tokens = functools.partial(option, panel="Budget"), functools.partial(option, panel="Tokens")
_net, _counts = functools.partial(option, panel="Neural models"), functools.partial(option, panel="Count models")

_FOR_NETS = {"from_model", "layers", "encoder_layers", "hidden", "embedding", "dropout", "learning_rate", "plateau"}
_FOR_NETS |= {"weight_decay", "label_smoothing", "cache", "batch_tokens"}
_FOR_TRANSLATORS = {"encoder_layers", "source_tokens", "target_tokens", "source_language", "target_language"}
_FOR_LANGUAGE_MODELS = {"stream", "cache"}


@dataclass(frozen=True)
class TrainOptions(Hardware):
    """The recipe chooses whatever is left at None."""

    arch: Arch = option("lstm", "The model family.")
    stream: bool = option(False, "Running text: state carries from line to line.")
    order: int | None = option(None, "Order of an n-gram model; a window model sees one word fewer.", 1, limits.ORDER)
    seed: int = option(0, "Seed of every random choice.", 0, 2**32 - 1)

    from_model: Path | None = option(None, "Fine-tune this neural model, with the text's new words added.")

    source_language: str | None = option(None, "A translator's source language, such as de.")
    target_language: str | None = option(None, "Its target language.")

    minutes: float | None = _budget(None, "Time for the whole run, saving included.", high=525_600, above=0)
    epochs: float | None = _budget(None, "Passes over the training text.", high=1_000_000, above=0)
    steps: int | None = _budget(None, "Updates of the weights.", 1)
    checkpoint_seconds: float | None = _budget(
        None, "Time between checkpoints. Default: a minute, less at first.", above=0
    )

    tokens: TokenKind | None = _tokens(None, "What text is cut into. Default: chosen from the data.")
    source_tokens: TokenKind | None = _tokens(None, "The same, for a translator's source alone.")
    target_tokens: TokenKind | None = _tokens(None, "The same, for a translator's target alone.")
    vocab_size: int | None = _tokens(None, "A ceiling on the vocabulary.", 3, limits.VOCABULARY)
    min_count: int = _tokens(1, "Words or characters seen fewer times become unknown.", 1)
    vocab: Path | None = _tokens(None, "A fixed word list, one word on each line.")
    tokens_from: Path | None = _tokens(None, "Use this model's tokeniser.")

    layers: int | None = _net(None, "Layers, L.", 1, limits.LAYERS)
    encoder_layers: int | None = _net(None, "A translator's encoder layers. Default: L.", 1, limits.LAYERS)
    hidden: int | None = _net(None, "Hidden width, H.", 2, limits.WIDTH)
    embedding: int | None = _net(None, "Embedding width, E.", 2, limits.WIDTH)
    heads: int | None = _net(None, "Attention heads, A.", 1, 256)
    attention: Literal["none", "dot"] = _net("dot", "Whether a recurrent decoder attends to the source.")
    feedback: bool = _net(True, "Feed a recurrent decoder the word that it last produced.")
    activation: Literal["tanh", "sigmoid"] = _net("tanh", "The function f of window and rnn.")
    textbook: bool = _net(False, "The equations as taught: full softmax, untied weights, no skips.")
    dropout: float | None = _net(None, "Share of units dropped in training.", 0, 0.9)
    learning_rate: float | None = _net(None, "Peak learning rate.", high=1_000, above=0)
    plateau: float | None = _net(None, "Share of the budget after which the rate falls to zero.", 0, 0.99)
    weight_decay: float | None = _net(None, "AdamW's weight decay.", 0, 10)
    label_smoothing: float | None = _net(None, "Share of a target's probability given to all tokens.", 0, 0.9)
    cache: int | None = _net(None, "Recent tokens that a model of running text recalls; 0 is none.", 0, limits.CACHE)
    batch_tokens: int | None = _net(None, "Tokens in a batch.", 1, 1_000_000)

    smoothing: float | None = _counts(None, "A bigram adds this to every count. Default: 1; 0 with --textbook.", 0, 1e9)
    prune: tuple[int, ...] = _counts(
        (), "Drop n-grams seen this often or less, by order, as in 0,0,1. The last serves the rest.", 0
    )

    @classmethod
    @functools.cache
    def declarations(cls) -> dict[str, Declaration]:
        """With the options that the families' files declare."""
        declared = dict(super().declarations())
        for arch in ARCHS:
            declared |= own_declarations(arch)
        return declared

    def __post_init__(self) -> None:
        budgets = [flag(name) for name in ("minutes", "epochs", "steps") if getattr(self, name)]
        if len(budgets) > 1:
            raise NextwordError(f"Give one budget, not {' and '.join(budgets)}.")
        if bool(self.source_language) != bool(self.target_language):
            raise NextwordError("--source-language and --target-language go together.")
        if self.vocab and self.tokens_from:
            raise NextwordError("--vocab and --tokens-from both fix the vocabulary. Give one of them.")
        if self.vocab and self.tokens not in (None, "word"):
            raise NextwordError("--vocab is a list of words, so it needs --tokens word.")

    @property
    def counted(self) -> bool:
        return self.arch in COUNT_ARCHS

    @property
    def hardware(self) -> Hardware:
        return Hardware(self.threads, self.device)

    @property
    def paths(self) -> dict[str, Path]:
        """The files and models that the options name."""
        return {name: value for name, value in self.given.items() if isinstance(value, Path)}

    @property
    def own(self) -> dict[str, Any]:
        """The values of the options that the family's file declares."""
        return {name: self.given.get(name, each.default) for name, each in own_declarations(self.arch).items()}

    def check_fit(self, translator: bool) -> None:
        """Refuses an option that this kind of model would ignore."""
        if translator and self.arch not in TRANSLATOR_ARCHS:
            raise NextwordError(f"A translator's --arch is one of {', '.join(TRANSLATOR_ARCHS)}, not {self.arch}.")
        unused = unused_options(self.arch, translator)
        for name in self.changed():
            restates_bigram = name == "order" and self.arch == "bigram" and self.order == 2
            if name in unused and not restates_bigram:
                kind = "translator" if translator else "language model"
                raise NextwordError(f"{flag(name)} does not apply to a {kind} with --arch {self.arch}.")
        if self.cache and not self.stream:
            raise NextwordError("--cache is for running text, so it needs --stream.")


def unused_options(arch: str, translator: bool) -> set[str]:
    """The options that mean nothing to a family."""
    of_some_family = {name for other in ARCHS for name in family_options(other, other in TRANSLATOR_ARCHS)}
    unused = of_some_family - family_options(arch, translator)
    unused |= _FOR_LANGUAGE_MODELS if translator else _FOR_TRANSLATORS
    return unused | _FOR_NETS if arch in COUNT_ARCHS else unused


class TrainKeywords(HardwareKeywords, total=False):
    """`TrainOptions` as keyword arguments, for type checkers. `arch` is apart, as it decides the result's type."""

    stream: bool
    order: int | None
    seed: int
    from_model: str | os.PathLike[str] | None
    source_language: str | None
    target_language: str | None
    minutes: float | None
    epochs: float | None
    steps: int | None
    checkpoint_seconds: float | None
    tokens: TokenKind | None
    source_tokens: TokenKind | None
    target_tokens: TokenKind | None
    vocab_size: int | None
    min_count: int
    vocab: str | os.PathLike[str] | None
    tokens_from: str | os.PathLike[str] | None
    layers: int | None
    encoder_layers: int | None
    hidden: int | None
    embedding: int | None
    heads: int | None
    attention: Literal["none", "dot"]
    feedback: bool
    activation: Literal["tanh", "sigmoid"]
    textbook: bool
    dropout: float | None
    learning_rate: float | None
    plateau: float | None
    weight_decay: float | None
    label_smoothing: float | None
    cache: int | None
    batch_tokens: int | None
    smoothing: float | None
    prune: Sequence[int] | str
