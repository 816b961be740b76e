"""`state.json`: the tensors that a net carries from step to step, and how to start and to pad each one."""

import json
from dataclasses import asdict, dataclass, replace
from typing import Any

from nextword.errors import NextwordError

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
