"""What the machine can do, and the process settings that let it."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
import torch

from nextword.errors import NextwordError

_REUSED_BYTES = 31 << 20


@cache
def compute_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 for the products where the hardware has it. The weights stay in float32."""
    if device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.bfloat16
    if device.type != "cpu" or not torch.cpu.get_capabilities().get("avx512_bf16"):
        return torch.float32
    x, weight = torch.zeros(1, 1, 8), torch.zeros(32, 8)
    try:  # oneDNN may be set to use less than the CPU has, and then it has no LSTM in bfloat16.
        with torch.autocast("cpu", torch.bfloat16):
            torch.lstm(x, [x, x], [weight, weight], False, 1, 0.0, False, False, True)
    except RuntimeError:
        return torch.float32
    return torch.bfloat16


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16)


def product_rate(device: torch.device) -> float:
    """Floating-point operations a second, in a matrix product of the size that training uses."""
    left, right = (torch.ones(rows, 256, dtype=compute_dtype(device), device=device) for rows in (1280, 1024))
    best = float("inf")
    for _ in range(12):
        start = time.perf_counter()
        (left @ right.T)[0, 0].item()
        best = min(best, time.perf_counter() - start)
    return 2 * 1280 * 256 * 1024 / best


def training_rate(device: torch.device) -> float:
    """The part of that rate which training reaches: the faster the products, the more the rest weighs."""
    if device.type != "cpu":  # A product this small is bound by its launch there, much as a training step is.
        return product_rate(device) / 2
    return 1 / (1 / product_rate(device) + 1 / 550e9)


def _flushes_denormals() -> bool:
    return not float(torch.tensor(1e-30) * 1e-10)


@contextmanager
def tuned_process(threads: int, seed: int) -> Iterator[None]:
    """Sets PyTorch's threads and seed for a run, and puts the caller's back after it."""
    # glibc keeps blocks for reuse up to the size of the largest that was freed. Without this one, each step's arrays
    # would be fresh pages, which cost a tenth of its time.
    np.empty(_REUSED_BYTES, np.uint8)
    threads_before, flushed_before = torch.get_num_threads(), _flushes_denormals()
    torch.set_flush_denormal(True)  # They build up as a net converges, and are slow.
    torch.set_num_threads(threads)
    try:
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            torch.manual_seed(seed)
            yield
    except RuntimeError as error:
        if isinstance(error, torch.OutOfMemoryError) or re.search("allocate memory|bad_alloc", str(error)):
            raise NextwordError("There is not enough memory. Give a smaller --hidden or --batch-tokens.") from None
        raise
    finally:
        torch.set_num_threads(threads_before)
        torch.set_flush_denormal(flushed_before)


def seed_dropout(device: torch.device, *numbers: int) -> None:
    """Done before each step, so that a checkpoint needs no worker's or device's random state."""
    seed = int(np.random.SeedSequence(numbers).generate_state(1)[0])
    (torch.default_generator if device.type == "cpu" else torch.get_device_module(device)).manual_seed(seed)
