"""Tasks on Dask. A worker loads the models once, and Dask gives a dead worker's task to another."""

import logging
import threading
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from logging.handlers import BufferingHandler
from typing import Any

from distributed import Client, KilledWorker, LocalCluster

from nextword.errors import NextwordError, log

_AHEAD = 4  # Tasks in hand for each of the workers' threads.
_LOADING = threading.Lock()
_loaded: dict[str, Any] = {}  # On a worker: what the latest run prepared, by that run's name.


@contextmanager
def open_cluster(workers: int | None, scheduler: str | None) -> Iterator[Client]:
    with ExitStack() as stack:
        address: Any = scheduler
        if workers:
            address = stack.enter_context(
                LocalCluster(
                    n_workers=workers,
                    threads_per_worker=1,
                    host="127.0.0.1",
                    dashboard_address="127.0.0.1:0",
                    scheduler_kwargs={"dashboard": False},
                    worker_dashboard_address="127.0.0.1:0",
                    memory_limit=0,  # A mapped model would count against each worker.
                    silence_logs=logging.CRITICAL,
                )
            )
        try:
            client = stack.enter_context(Client(address, set_as_default=False))
        except (OSError, ValueError) as error:
            raise NextwordError(f"Cannot reach a Dask scheduler at {scheduler}: {error}.") from None
        yield client


def map_on_cluster(
    client: Client, prepare: Callable[[], Any], task: Callable[[Any, Any], Any], items: Sequence[Any]
) -> Iterator[Any]:
    """`task(prepare(), item)` for each item, in order."""
    run, waiting, submitted = uuid.uuid4().hex, deque[Any](), 0
    while waiting or submitted < len(items):
        room = _AHEAD * max(1, sum(client.nthreads().values())) - len(waiting)
        for item in items[submitted : submitted + max(0, room)]:
            waiting.append(client.submit(_on_worker, run, log.getEffectiveLevel(), prepare, task, item, pure=False))
            submitted += 1
        try:
            result, notices = waiting.popleft().result()
        except KilledWorker:
            raise NextwordError("One file killed several workers in turn. They may be short of memory.") from None
        for level, notice in notices:
            log.log(level, notice)
        yield result


def _on_worker(run: str, level: int, prepare: Callable[[], Any], task: Callable[[Any, Any], Any], item: Any) -> Any:
    """The task's result, and the notices that it gave."""
    notices, thread = BufferingHandler(10**9), threading.get_ident()
    notices.addFilter(lambda record: record.thread == thread)
    log.addHandler(notices)
    log.setLevel(level)
    try:
        with _LOADING:
            if run not in _loaded:
                _loaded.clear()
                _loaded[run] = prepare()
            prepared = _loaded[run]
        return task(prepared, item), [(record.levelno, record.getMessage()) for record in notices.buffer]
    finally:
        log.removeHandler(notices)
