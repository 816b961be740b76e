"""Progress on standard error: a bar on a terminal, and plain lines elsewhere."""

import logging
import sys
import time
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from nextword.errors import log


class Meter:
    """Shows loss, speed and time left. It is silent unless the `nextword` logger is at INFO."""

    def __init__(self, done: float, tokens: int) -> None:
        self._done_before, self._tokens_before = done, tokens
        self._bar: Progress | None = None
        if log.isEnabledFor(logging.INFO) and sys.stderr.isatty():
            columns = BarColumn(20), TaskProgressColumn(), TextColumn("{task.description}")
            self._bar = Progress(*columns, console=Console(stderr=True), auto_refresh=False, transient=True)
            self._task = self._bar.add_task("", total=1)
        self._began = self._shown = time.monotonic()
        self._status = ""

    def __enter__(self) -> Self:
        if self._bar:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def update(self, done: float, loss: float, tokens: int) -> None:
        now = time.monotonic()
        spent = max(now - self._began, 1e-9)
        left = round(spent * max(0.0, 1 - done) / max(done - self._done_before, 1e-9))
        tokens -= self._tokens_before
        self._status = f"loss {loss:.2f}, {tokens / spent:,.0f} tokens/s, {left // 60}:{left % 60:02} left"
        if self._bar and now > self._shown + 0.25:
            self._bar.update(self._task, completed=done, description=self._status, refresh=True)
            self._shown = now
        elif not self._bar and now > self._shown + 30:
            self.say(done, "")

    def say(self, done: float, more: str) -> None:
        log.info(f"{min(done, 1):4.0%}  {self._status}{more}")
        self._shown = time.monotonic()
