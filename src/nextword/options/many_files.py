"""Where the outputs of `translate` and `score` go, and who does the work."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from nextword import limits
from nextword.errors import NextwordError
from nextword.options.base import Options, option

_many = partial(option, panel="Many files")


@dataclass(frozen=True)
class ManyFiles(Options):
    output: Path | None = _many(None, "A folder to write each file's output in.", short="-o")
    overwrite: bool = _many(False, "Replace outputs that another input, model or options gave.")
    workers: int | None = _many(None, "Share the files among this many processes.", 1, limits.THREADS)
    scheduler: str | None = _many(None, "Or among the workers of the Dask scheduler at this address.")

    def __post_init__(self) -> None:
        if self.workers and self.scheduler:
            raise NextwordError("Give --workers or --scheduler, not both.")
