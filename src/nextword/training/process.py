"""What a run changes in the caller's process. Each change ends with the run."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

_LIBRARY_SETTINGS = {
    # oneDNN compiles a kernel for each shape, and its default caches are smaller than one epoch's set of them.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "4096",
    "LRU_CACHE_CAPACITY": "4096",
    # A waiting thread soon gives up its core, so that a busy machine does not slow a run tenfold.
    "GOMP_SPINCOUNT": "3000",
}


@contextmanager
def library_settings() -> Iterator[None]:
    """PyTorch's libraries read these when they are loaded or first used. The user's own values come first."""
    added = {name: value for name, value in _LIBRARY_SETTINGS.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


class StopRequest:
    """Once this listens, the first Ctrl-C or SIGTERM only asks the run to end in good order. A second is not caught."""

    def __init__(self) -> None:
        self.made = False
        self._handlers: dict[signal.Signals, Any] = {}

    def listen(self) -> None:
        if threading.current_thread() is threading.main_thread():
            self._handlers = {each: signal.signal(each, self._catch) for each in (signal.SIGINT, signal.SIGTERM)}

    def _catch(self, *_: object) -> None:
        self.made = True
        self.__exit__()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
