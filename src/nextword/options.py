"""Every option's name, default, range and help, written once for Python and the command line."""

import difflib
import ipaddress
import os
import re
import typing
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal, Self

from nextword import limits
from nextword.errors import NextwordError

TranslatorArch = Literal["rnn", "gru", "lstm", "transformer"]  # Each makes language models too.
Arch = Literal["bigram", "ngram", "window", TranslatorArch, "mingru"]
TokenKind = Literal["word", "char", "subword"]
COUNT_ARCHS = ("bigram", "ngram")
ARCHS: tuple[str, ...] = typing.get_args(Arch)
TRANSLATOR_ARCHS: tuple[str, ...] = typing.get_args(TranslatorArch)
LM_WEIGHT = 0.2


def option(default: Any, help: str, low: float | None = None, high: float | None = None, **more: Any) -> Any:
    """Declare an option. `more` may hold `above` (an open lower bound), `short` (a flag) and `panel`."""
    return field(default=default, metadata={"help": help, "low": low, "high": high, **more})


def flag(name: str) -> str:
    return ("--" if len(name) > 1 else "-") + name.removesuffix("_model").replace("_", "-")


def value_type(annotation: Any) -> Any:
    """`int` from `int | None`; other annotations as they are."""
    parts = typing.get_args(annotation)
    return parts[0] if type(None) in parts else annotation


@dataclass(frozen=True)
class Options:
    """A group of options that checks its values' types and ranges."""

    @classmethod
    def of(cls, values: dict[str, Any]) -> Self:
        known = [each.name for each in fields(cls)]
        for name in values.keys() - known:
            near = difflib.get_close_matches(name, known, 1)
            raise NextwordError(f"There is no option {name}." + (f" Did you mean {near[0]}?" if near else ""))
        return cls(**values)

    @classmethod
    def take(cls, values: dict[str, Any]) -> Self:
        """The group's options, which are taken out of `values`."""
        return cls(**{each.name: values.pop(each.name) for each in fields(cls) if each.name in values})

    def given(self) -> list[str]:
        """The names of the options that are not at their defaults."""
        return [each.name for each in fields(self) if getattr(self, each.name) != each.default]

    def __post_init__(self) -> None:
        for each in fields(self):
            value = getattr(self, each.name)
            if value is each.default:
                continue
            kind = value_type(each.type)
            if typing.get_origin(kind) is tuple:
                items = [value] if isinstance(value, str | Real) else value or ()
                if kind.__args__[0] is int:  # The command line gives "0,0,1".
                    items = [int(n) if n.isdecimal() else n for n in re.split(r"[, ]+", ",".join(map(str, items))) if n]
                value = tuple(_checked(each.name, item, kind.__args__[0], each.metadata) for item in items)
            else:
                value = _checked(each.name, value, kind, each.metadata)
            object.__setattr__(self, each.name, value)


def _checked(name: str, value: Any, kind: Any, rules: typing.Mapping[str, Any]) -> Any:
    def refuse(wanted: str) -> NextwordError:
        return NextwordError(f"{flag(name)} must be {wanted}, not {value!r}.")

    if typing.get_origin(kind) is Literal:
        if value not in kind.__args__:
            raise refuse("one of " + ", ".join(kind.__args__))
        return value
    accepted, wanted = {
        int: (Integral, "a whole number"),
        float: (Real, "a number"),
        bool: (bool, "True or False"),
        str: (str, "text"),
        Path: ((str, os.PathLike), "a path"),
    }[kind]
    if not isinstance(value, accepted):  # type: ignore[arg-type]
        raise refuse(wanted)
    if "above" in rules and not value > rules["above"]:
        raise refuse(f"more than {rules['above']:,}")
    if rules["low"] is not None and not value >= rules["low"]:
        raise refuse(f"at least {rules['low']:,}")
    if rules["high"] is not None and not value <= rules["high"]:
        raise refuse(f"at most {rules['high']:,}")
    return kind(value)


def check_count(name: str, value: Any, most: int) -> int:
    return int(_checked(name, value, int, {"low": 1, "high": most}))


@dataclass(frozen=True)
class Hardware(Options):
    threads: int | None = option(None, "CPU threads. Default: every core.", 1, limits.THREADS)
    device: Literal["auto", "cpu", "cuda", "mps"] = option(
        "auto", "Where a net computes. Default: training takes cuda if there is one; the rest, the CPU."
    )

    @property
    def cores(self) -> int:
        usable = (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()) or 1
        if self.threads:  # Far more threads than cores gain nothing, and their stacks can use up the memory.
            return min(self.threads, 4 * usable)
        return max(1, usable // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))  # Those that torchrun started here.


def _in(panel: str) -> Any:
    return lambda *args, **more: option(*args, panel=panel, **more)


_budget, _tokens, _net, _counts = _in("Budget"), _in("Tokens"), _in("Neural models"), _in("Count models")


@dataclass(frozen=True)
class TrainOptions(Hardware):
    """What `train` can be told. The recipe chooses whatever is left at None."""

    arch: Arch = option("lstm", "The model family.")
    stream: bool = option(False, "Running text: state carries from line to line.")
    order: int | None = option(None, "Order of an n-gram model; a window model sees one word fewer.", 1, limits.ORDER)
    seed: int = option(0, "Seed of every random choice.", 0, 2**32 - 1)

    from_model: Path | None = option(None, "Fine-tune this neural model, with the text's new words added.")

    source_language: str | None = option(None, "A translator's source language, such as de, for the server.")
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

    def __post_init__(self) -> None:
        super().__post_init__()
        budgets = [flag(name) for name in ("minutes", "epochs", "steps") if getattr(self, name)]
        if len(budgets) > 1:
            raise NextwordError(f"Give one budget, not {' and '.join(budgets)}.")
        if bool(self.source_language) != bool(self.target_language):
            raise NextwordError("--source-language and --target-language go together.")
        if self.vocab and self.tokens_from:
            raise NextwordError("--vocab and --tokens-from both fix the vocabulary. Give one of them.")
        if self.vocab and self.tokens not in (None, "word"):
            raise NextwordError("--vocab is a list of words, so it needs --tokens word.")


@dataclass(frozen=True)
class DecodeOptions(Options):
    """How `generate` and `translate` search. Any of top_k, top_p and temperature asks for sampling."""

    beam: int | None = option(None, "Branches kept in beam search; 1 is argmax.", 1, limits.BEAM)
    top_k: int | None = option(None, "Sample from the k likeliest tokens; 1 is argmax.", 1)
    top_p: float | None = option(None, "Sample from the fewest tokens whose sum reaches p.", high=1, above=0)
    temperature: float | None = option(None, "Below 1 sharpens sampling; 0 is argmax.", 0, 1e6)
    seed: int | None = option(None, "Seed that makes sampling repeat.", 0, 2**63 - 1)
    min_length: int | None = option(None, "Fewest tokens to write.", 0, limits.OUTPUT_TOKENS)
    max_length: int | None = option(None, "Most tokens to write.", 1, limits.OUTPUT_TOKENS)
    length_penalty: float | None = option(
        None, "Rank by logprob / length^this. Default: 1, or 0 for a textbook model.", 0, 10
    )
    require: tuple[str, ...] = option((), "A phrase that the output must hold. Can be repeated.")
    ban: tuple[str, ...] = option((), "A word or phrase that the output must not hold. Can be repeated.")
    no_repeat: int | None = option(None, "Never write the same n tokens in a row twice.", 1)
    exact: bool = option(False, "Turn off the speed-ups that can change the output.")

    @property
    def samples(self) -> bool:
        return any(value is not None for value in (self.top_k, self.top_p, self.temperature))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.samples and ((self.beam or 1) > 1 or self.require):
            raise NextwordError(
                f"{'--require' if self.require else '--beam'} searches, while --top-k, --top-p and "
                "--temperature sample. Give one or the other."
            )
        if self.max_length and (self.min_length or 0) > self.max_length:
            raise NextwordError("--min-length is more than --max-length.")
        if not all(phrase.strip() for phrase in (*self.require, *self.ban)):
            raise NextwordError("--require and --ban need a word, not a blank.")


@dataclass(frozen=True)
class ServeOptions(Hardware):
    port: int = option(8000, "The port to listen on; 0 takes a free one.", 0, 65_535)
    host: str = option("127.0.0.1", "The address to listen on. Any but loopback needs an API key.")
    api_key: str | None = option(None, "The key that clients must send. Default: $NEXTWORD_API_KEY.")
    allow_host: tuple[str, ...] = option((), "Another name that the server goes by. Can be repeated.")
    allow_origin: tuple[str, ...] = option((), "A site whose pages may call it, as https://name. Can be repeated.")
    queue: int = option(256, "Requests in hand at once. More get the status 503.", 1, 100_000)

    @property
    def is_local(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.is_local or self.api_key):
            raise NextwordError(f"Other machines could reach --host {self.host}, so give --api-key too.")
