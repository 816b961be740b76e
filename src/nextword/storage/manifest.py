"""What `model.json` says of a model: a class for each kind of model, and one check for saving and loading."""

from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal, TypeAlias

from nextword import limits
from nextword.options import TokenKind
from nextword.storage import schema
from nextword.storage.net_config import NetConfig
from nextword.storage.schema import Between, Misstated
from nextword.text.conventions import Conventions

Task = Literal["language model", "translator"]
Count = Annotated[int, Between(0)]
Positive = Annotated[int, Between(1)]
Fraction = Annotated[float, Between(0, 1)]
Point: TypeAlias = dict[str, float]  # A row of the learning curve.
LENGTH_MARGIN = 1.25  # Of a translation's length limit, over the mean.


@dataclass(frozen=True)
class TokenFile(Conventions):
    kind: TokenKind = field(kw_only=True)
    file: str = field(kw_only=True)


@dataclass(frozen=True)
class Plan:
    """How a net is trained. The recipe makes it."""

    batch_tokens: Positive
    length: Positive  # Tokens that a gradient flows back through.
    columns: Count  # Of the sampled output layer; 0 is the full softmax.
    learning_rate: float
    muon_learning_rate: float  # For the hidden matrices; with 0, AdamW takes them too.
    label_smoothing: Fraction
    steps: Positive | None  # One of these two is set. The clock may end the run sooner.
    epochs: float | None
    checks: Positive  # Validations.
    valid_tokens: Count
    by_exact_match: bool
    learns_unknown: tuple[bool, ...]  # For each side.
    weight_decay: float
    plateau: Fraction  # The part of the budget before the learning rate begins to fall.
    cache: Count  # Tokens in the cache that is tried once the net is trained.
    backs_off: bool  # Whether a check that is no better goes back to the best weights, and halves the learning rate.


@dataclass(frozen=True)
class Training:
    steps: Count = 0
    tokens: Count = 0
    workers: Count = 1
    seconds: float = 0.0


@dataclass(frozen=True, kw_only=True)
class NetTraining(Training):
    loop_seconds: float
    epochs: float
    interrupted: bool
    seed: Count
    threads: Positive
    device: str
    precision: str
    plan: Plan
    best: Point | None


@dataclass(frozen=True)
class Checkpoint:
    """What a stopped run needs to go on, beside the tensors in `trainer.safetensors`."""

    record: dict[str, Any]  # The loop's progress.
    random: dict[str, Any]  # The state of NumPy's generator.
    options: dict[str, Any]  # Those that were given. A path stands as its file's checksum.
    data: list[str]  # Digests of the training text and the validation text.
    lines: Positive | None = None  # How much of the text the budget left time for.


@dataclass(frozen=True, kw_only=True)
class Manifest:
    task: ClassVar[Task]
    arch: str
    tokens: TokenFile
    parameters: Count
    training: Training

    @property
    def interrupted(self) -> bool:
        """Whether its training was stopped before the budget was spent."""
        return isinstance(self.training, NetTraining) and self.training.interrupted

    def check(self) -> None:
        """Raises `Misstated` where entries disagree with each other."""

    def to_json(self) -> dict[str, Any]:
        return {"task": self.task, **schema.to_json(self)}


@dataclass(frozen=True, kw_only=True)
class LanguageManifest(Manifest):
    task = "language model"
    stream: bool  # Whether state carries from line to line.
    longest_line: Annotated[int, Between(1, limits.OUTPUT_TOKENS)]  # The default limit on an output's tokens.


@dataclass(frozen=True, kw_only=True)
class NetManifest(Manifest):
    training: NetTraining
    net: NetConfig
    checkpoint: Checkpoint | None = None

    def check(self) -> None:
        if not (1 <= self.net.embedding <= limits.WIDTH and 0 <= self.net.embedding_scale <= 1e3):
            raise Misstated("net", "embedding")
        if bool(self.net.source_vocabulary) != (self.task == "translator"):
            raise Misstated("net", "source_vocabulary")


@dataclass(frozen=True)
class CacheSettings:
    """For people to read. The cache's graph holds these numbers."""

    tokens: Positive
    sharpness: float
    doubt: float
    share: float


@dataclass(frozen=True, kw_only=True)
class NeuralLanguageManifest(NetManifest, LanguageManifest):
    cache: CacheSettings | None = None


@dataclass(frozen=True)
class OutputLength:
    """The default limit on a translation's tokens is `ratio` times the source's, plus `slack`."""

    ratio: Annotated[float, Between(0, 2 * limits.TRAINING_PAIR_TOKENS)]
    slack: Annotated[int, Between(1, limits.SOURCE_TOKENS)]

    @property
    def mean_ratio(self) -> float:
        """Of the training targets' tokens to their sources'."""
        return self.ratio / LENGTH_MARGIN


@dataclass(frozen=True)
class SpeedUps:
    """What the int8 graphs were measured to cost, on so many validation lines."""

    shortlist: int | None
    metric: str
    exact: float
    fast: float
    lines: Count


@dataclass(frozen=True)
class Pipeline:
    """What a translator's pairs showed about its text. The words of its sources are in `lexicon.txt`."""

    sentences: bool  # If not, each line is one word or a row of symbols, and goes to the net as it is.
    copied: list[str]  # The kinds of span that a translation holds unchanged.
    markers: bool  # Whether the net was trained on markers for them.
    tags: list[str] = field(default_factory=list)  # Those with markers of their own, in the markers' order.


@dataclass(frozen=True, kw_only=True)
class TranslatorManifest(NetManifest):
    task = "translator"
    source_tokens: TokenFile
    output_length: OutputLength
    target_is_one_word: bool
    languages: list[str] | None = None  # The source's, then the target's.
    speed_ups: SpeedUps | None = None
    pipeline: Pipeline | None = None  # Formats 1 and 2 have none.

    def check(self) -> None:
        super().check()
        if self.languages is not None and len(self.languages) != 2:
            raise Misstated("languages")


@dataclass(frozen=True, kw_only=True)
class Ngrams:
    smoothing: str | None = None
    k: float | None = None  # Of add-k smoothing.
    discounts: list[list[float]] | None = None  # Of Kneser-Ney, by order.
    prune: list[int] | None = None
    note: str | None = None  # Written above an ARPA file.
    entropy_pruned_from: Count | None = None
    order: Count = 0
    counts: list[Annotated[int, Between(0, 2**32)]] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class NgramManifest(LanguageManifest):
    ngram: Ngrams

    def check(self) -> None:
        if not self.ngram.counts:
            raise Misstated("ngram", "counts")


@dataclass(frozen=True)
class Mix:
    weights: list[Fraction]
    parts: list[dict[str, Any]]  # Each part's manifest. Its files begin with `part1-`, `part2-` and so on.


@dataclass(frozen=True, kw_only=True)
class MixManifest(LanguageManifest):
    mix: Mix

    def check(self) -> None:
        if not self.mix.parts or len(self.mix.weights) != len(self.mix.parts):
            raise Misstated("mix", "weights")
        if not all(isinstance(read_manifest(part), LanguageManifest) for part in self.mix.parts):
            raise Misstated("mix", "parts")


def read_manifest(entries: dict[str, Any]) -> Manifest:
    """The one check of a manifest. A save passes through it too, so it cannot write what a load would refuse."""
    kind: type[Manifest]
    if entries.get("task") == "translator":
        kind = TranslatorManifest
    elif entries.get("task") != "language model":
        raise Misstated("task")
    elif "ngram" in entries:
        kind = NgramManifest
    elif "mix" in entries:
        kind = MixManifest
    else:
        kind = NeuralLanguageManifest
    manifest = schema.from_json(kind, entries)
    manifest.check()
    return manifest
