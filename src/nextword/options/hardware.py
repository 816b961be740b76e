"""Where a model computes, and how much of the machine this process may use."""

import math
import os
from dataclasses import dataclass
from functools import cache
from typing import Literal, TypedDict

from nextword import limits
from nextword.options.base import Options, option

Device = Literal["auto", "cpu", "cuda", "mps"]


@cache
def _cpu_quota() -> float | None:
    """The cores that a container allows."""
    try:
        import proclimits
    except ModuleNotFoundError:  # The smallest install leaves it out.
        return None
    return proclimits.get_cpu_limit()


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, math.ceil(_cpu_quota() or cores))


def free_memory() -> int:
    """Bytes that this process can still take, within its container's limit if it has one."""
    import proclimits
    import psutil

    free, budget = int(psutil.virtual_memory().available), proclimits.get_memory_budget()
    return min(free, budget.available) if budget else free


@dataclass(frozen=True)
class Hardware(Options):
    threads: int | None = option(None, "CPU threads. Default: every core.", 1, limits.THREADS)
    device: Device = option("auto", "Where a net computes. Default: a GPU that works, for training; else the CPU.")

    @property
    def cores(self) -> int:
        if self.threads == 1:
            return 1
        if self.threads:  # Far more threads than cores gain nothing, and their stacks can use up the memory.
            return min(self.threads, 4 * usable_cores())
        local_workers = int(os.environ.get("LOCAL_WORLD_SIZE", 1))  # Those that torchrun started on this machine.
        return max(1, usable_cores() // local_workers)


class HardwareKeywords(TypedDict, total=False):
    """`Hardware` as keyword arguments, for type checkers."""

    threads: int | None
    device: Device
