"""`state.json`: the tensors that a net carries from step to step, and how to start and to pad each one."""

import json
from dataclasses import asdict, dataclass, replace
from typing import Any

from nextword import limits
from nextword.errors import NextwordError
from nextword.storage.net_config import NetConfig

STATE_FILE = "state.json"
NEVER = -1e9  # Added to a score before a softmax, this gives a weight of exactly 0.


@dataclass(frozen=True)
class StateTensor:
    """An axis is a fixed size, or the name of a size that varies. The first axis is the rows."""

    name: str
    axes: tuple[int | str, ...]
    dtype: str = "float32"
    padding: float | None = 0  # What the graphs ignore along a free axis. With None, they ignore nothing.
    initial_length: int = 0  # Of a free axis, before any text. Every value is then 0.

    def shape(self, rows: int, length: int) -> tuple[int, ...]:
        """`length` is that of the free axes."""
        return rows, *(axis if isinstance(axis, int) else length for axis in self.axes[1:])


@dataclass(frozen=True)
class StateLayout:
    """Tensors in the order of the graphs' inputs."""

    state: tuple[StateTensor, ...]  # A row for each sequence. It grows at its end, so it is padded at its start.
    memory: tuple[StateTensor, ...] = ()  # A row for each source, padded at its end.
    cache: tuple[StateTensor, ...] = ()  # The neural cache's state.

    def to_json(self) -> bytes:
        return json.dumps(asdict(self)).encode()

    @classmethod
    def from_json(cls, data: bytes) -> "StateLayout":
        try:
            return cls(**{role: tuple(map(_read_tensor, entries)) for role, entries in json.loads(data).items()})
        except (ValueError, TypeError, KeyError, AttributeError):
            raise NextwordError(f"The model is damaged: its {STATE_FILE} cannot be read.") from None


def _read_tensor(entry: dict[str, Any]) -> StateTensor:
    tensor = replace(StateTensor(**entry), axes=tuple(entry["axes"]))
    sizes_are_valid = all(isinstance(size, int) and size >= 0 for size in tensor.shape(1, tensor.initial_length))
    if not (
        sizes_are_valid and tensor.dtype in ("float32", "int64") and isinstance(tensor.padding, int | float | None)
    ):
        raise ValueError(tensor.name)
    return tensor


# What the fast graphs add to the memory where each source has C output columns of its own.
SHORTLIST_MEMORY = (
    StateTensor("shortlist.weights", ("G", "E", "C")),
    StateTensor("shortlist.biases", ("G", 1, "C"), padding=NEVER),
    StateTensor("shortlist.tokens", ("G", "common+C"), "int64"),
)


def state_file_of_old_net(config: NetConfig) -> bytes:
    """The `state.json` of a net in a folder of format 1 or 2, which has none.

    The graphs of those formats mask nothing in a Transformer's past or in the cache, so neither can be padded.
    """
    sizes = (config.embedding, config.hidden, config.layers, config.heads, config.context)
    if not (all(isinstance(size, int) for size in sizes) and config.heads > 0 and 0 < config.layers <= limits.LAYERS):
        raise NextwordError("The model is damaged: the sizes of its net are wrong.")
    cache: tuple[StateTensor, ...] = ()
    if not config.source_vocabulary:
        width = config.hidden if config.textbook and config.arch != "transformer" else config.embedding
        cache = (
            StateTensor("cache.keys", ("B", "N", width), padding=None),
            StateTensor("cache.words", ("B", "N"), "int64", padding=None),
        )
    return StateLayout(tuple(_old_state(config)), tuple(_old_memory(config)), cache).to_json()


def _old_state(config: NetConfig) -> list[StateTensor]:
    if config.arch == "window":
        return [StateTensor("window", ("B", config.context), "int64")]
    if config.arch != "transformer":
        parts = range(2 if config.arch == "lstm" else 1)
        names = [f"layer{layer}.part{part}" for layer in range(config.layers) for part in parts]
        return [StateTensor(name, ("B", config.hidden)) for name in names]
    heads, size = config.heads, config.embedding // config.heads
    state = [StateTensor("positions", ("B", "N+1"), "int64", padding=None, initial_length=1)]
    for layer in range(config.layers):
        state.append(StateTensor(f"layer{layer}.keys", ("B", heads, size, "N"), padding=None))
        state.append(StateTensor(f"layer{layer}.values", ("B", heads, "N", size), padding=None))
    return state


def _old_memory(config: NetConfig) -> list[StateTensor]:
    def keys_and_values(name: str, heads: int, width: int) -> list[StateTensor]:
        keys = StateTensor(f"{name}.keys", ("G", heads, width // heads, "S"))
        return [keys, StateTensor(f"{name}.values", ("G", heads, "S", width // heads))]

    bias = StateTensor("source.bias", ("G", 1, 1, "S"), padding=NEVER)
    if not config.source_vocabulary:
        return []
    if config.arch == "transformer":
        memory = [bias]
        for layer in range(config.layers):
            memory += keys_and_values(f"source{layer}", config.heads, config.embedding)
        return memory
    if not config.attention:
        return []
    if config.textbook:
        return [*keys_and_values("source", 1, config.hidden), bias]
    return [*keys_and_values("source", config.heads, config.embedding), bias]
