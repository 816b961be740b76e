"""The workers of a training run: this process alone, or all those that torchrun started. The first one leads."""

import atexit
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from nextword.errors import NextwordError, log

Value = TypeVar("Value")


@dataclass(frozen=True)
class Team:
    """Every worker must make the same calls, in the same order."""

    rank: int = 0
    size: int = 1

    @property
    def is_leader(self) -> bool:
        return self.rank == 0

    def rows(self, count: int) -> np.ndarray:
        """This worker's rows of a batch. Each has as many, so the last may be past `count`."""
        return self.rank + self.size * np.arange(-(-count // self.size))

    def broadcast(self, value: Value) -> Value:
        """The leader's value."""
        box = [value]
        if self.size > 1:
            _engine().broadcast_object_list(box)
        return box[0]

    def all_gather(self, value: Value) -> list[Value]:
        """Each worker's value."""
        values = [value] * self.size
        if self.size > 1:
            _engine().all_gather_object(values, value)
        return values

    def all_reduce_max(self, *numbers: float) -> list[float]:
        """The greatest that any worker has of each number. It is quick enough for every step."""
        if self.size == 1:
            return list(numbers)
        import torch

        _engine().all_reduce(values := torch.tensor(numbers, dtype=torch.float64), _engine().ReduceOp.MAX)
        return values.tolist()


ALONE = Team()


def _engine() -> Any:
    import torch.distributed

    return torch.distributed


@contextmanager
def joined_team(device: str) -> Iterator[Team]:
    """Only the leader gives notices."""
    if "TORCHELASTIC_RUN_ID" not in os.environ or os.environ["WORLD_SIZE"] == "1":
        yield ALONE
        return
    import torch

    engine, level = _engine(), log.level
    if not engine.is_initialized():
        store, rank, size = next(engine.rendezvous("env://"))
        # After a restart, the store still holds the addresses of the workers that died.
        store = engine.PrefixStore(f"nextword{os.environ['TORCHELASTIC_RESTART_COUNT']}", store)
        has_gpu = device != "cpu" and torch.cuda.is_available() and engine.is_nccl_available()
        engine.init_process_group("cpu:gloo,cuda:nccl" if has_gpu else "gloo", store=store, rank=rank, world_size=size)
        atexit.register(lambda: engine.is_initialized() and engine.destroy_process_group())
    team = Team(engine.get_rank(), engine.get_world_size())
    log.setLevel(level if team.is_leader else logging.ERROR)
    try:
        yield team
    except RuntimeError as error:
        if isinstance(error, engine.DistError) or "gloo" in str(error):
            raise NextwordError("Another worker has stopped. If it was killed, go on with --resume.") from None
        raise
    finally:
        log.setLevel(level)
