"""Threads for work that releases the interpreter's lock: ONNX Runtime, Numba, zlib and hashlib."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from queue import SimpleQueue
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

abandoned: ContextVar[Callable[[], bool] | None] = ContextVar("abandoned", default=None)
"""Tells whether nobody waits for this thread's work any longer. The server sets it."""


def stop_if_abandoned() -> None:
    if (is_abandoned := abandoned.get()) and is_abandoned():
        raise CancelledError


def map_threads(function: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
    if threads == 1 or len(items) <= 1:
        return [function(item) for item in items]
    with _pool(threads) as pool:
        return list(pool.map(function, items))


def stream_threads(function: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """Results in order, with only a few items in hand at once.

    A thread of its own draws the items, so a result never waits for input that has yet to be typed.
    """
    if threads == 1:
        yield from map(function, items)
        return
    waiting: SimpleQueue[Future[Result] | BaseException | None] = SimpleQueue()
    room = threading.Semaphore(2 * threads)

    def feed() -> None:
        try:
            for item in items:
                room.acquire()
                waiting.put(pool.submit(function, item))
            waiting.put(None)
        except BaseException as error:  # Raised again below, in its turn.
            waiting.put(error)

    try:
        with _pool(threads) as pool:
            threading.Thread(target=copy_context().run, args=(feed,), daemon=True).start()
            while (entry := waiting.get()) is not None:
                if isinstance(entry, BaseException):
                    raise entry
                yield entry.result()
                room.release()
    finally:
        room.release()  # The feeder then finds the pool shut, and ends.


@contextmanager
def _pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    """Its threads have the caller's context variables."""
    variables = list(copy_context().items())
    pool = ThreadPoolExecutor(threads, initializer=lambda: [variable.set(value) for variable, value in variables])
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def even_ranges(count: int, parts: int) -> list[tuple[int, int]]:
    return [(count * part // parts, count * (part + 1) // parts) for part in range(parts)]
