"""One command over many files: in this process, or on Dask's workers."""

import json
import os
import shutil
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from nextword import limits
from nextword.cli.common import emit_bytes
from nextword.errors import NextwordError, log, needs_extra, plural
from nextword.formats.lines import files_in
from nextword.options import Options, option
from nextword.storage.folder import MANIFEST
from nextword.storage.writing import check_replaceable

Render = Callable[[Path], Iterable[bytes]]  # A file's output, as it comes.


Inputs = Annotated[
    list[Path] | None, typer.Argument(metavar="[FILE]...", help="Files or folders of lines. Default: standard input.")
]

_many = partial(option, panel="Many files")
_RECORDS = ".nextword-done"  # In the output folder: what each output was made from.


@dataclass(frozen=True)
class Sharing(Options):
    output: Path | None = _many(None, "A folder to write each file's output in.", short="-o")
    overwrite: bool = _many(False, "Replace outputs that another input, model or options gave.")
    workers: int | None = _many(None, "Share the files among this many processes.", 1, limits.THREADS)
    scheduler: str | None = _many(None, "Or among the workers of the Dask scheduler at this address.")


@dataclass(frozen=True)
class Job:
    """`prepare(**arguments)` loads the models. A worker is sent this, and no model."""

    prepare: Callable[..., Render]
    arguments: dict[str, Any]

    @property
    def identity(self) -> str:
        """Changes with anything that may change the output."""
        chosen = {name: value for name, value in self.arguments.items() if name not in ("threads", "device")}
        return json.dumps([self.prepare.__name__, chosen], sort_keys=True, default=_stamp)


def _whole(value: Any) -> Any:
    """A worker has another working folder, so paths must be absolute."""
    return (
        list(map(_whole, value)) if isinstance(value, list) else value.absolute() if isinstance(value, Path) else value
    )


def _stamp(path: Path) -> list[int]:
    """A model's manifest holds its files' checksums. Any other file is known by its size and time."""
    if (path / MANIFEST).is_file():
        return [zlib.crc32((path / MANIFEST).read_bytes())]
    return [path.stat().st_size, path.stat().st_mtime_ns]


def run_job(prepare: Callable[..., Render], inputs: list[Path] | None, options: dict[str, Any]) -> None:
    """`options` are those of `Sharing`, and the arguments of `prepare`."""
    folder, overwrite, workers, scheduler = astuple(Sharing.take(options))
    job = Job(prepare, options)
    named = [
        (Path(file.path), Path(file.path).relative_to(path if path.is_dir() else path.parent))
        for path in inputs or [Path("-")]
        for file in files_in(path)
    ]
    paths = [path for path, _ in named]
    if workers and scheduler:
        raise NextwordError("Give --workers or --scheduler, not both.")
    if not (folder or workers or scheduler):
        render = job.prepare(**job.arguments)
        return emit_bytes(part for path in paths for part in render(path))
    if Path("-") in paths:
        raise NextwordError("-o, --workers and --scheduler need named files, not standard input.")
    if folder is None:
        with _mapping(job, workers, scheduler) as each:
            return emit_bytes(each(_collect, _whole(paths)))
    targets = _unfinished(job.identity, named, folder.absolute(), overwrite)
    log.info(f"{plural(len(targets), 'file')} to do; {len(paths) - len(targets):,} finished already.")
    if targets:
        try:
            with _mapping(job, workers, scheduler) as each:
                for target in each(_write, targets):
                    log.info(f"Wrote {target.output}.")
        finally:
            shutil.rmtree(targets[0].staging, ignore_errors=True)


@dataclass(frozen=True)
class _Target:
    input: Path
    output: Path
    record: Path
    staging: Path
    made_from: list[Any]

    def account(self, output: Path) -> str:
        return json.dumps([*self.made_from, _stamp(output)])

    @property
    def finished(self) -> bool:
        return self.output.is_file() and self.record.is_file() and self.record.read_text() == self.account(self.output)


def _unfinished(identity: str, named: list[tuple[Path, Path]], folder: Path, overwrite: bool) -> list[_Target]:
    staging, targets = folder / f".nextword-partial-{uuid.uuid4().hex}", dict[Path, _Target]()
    resolved = {path.resolve() for path, _ in named}
    for path, name in named:
        name = name.with_suffix("") if name.suffix.lower() == ".gz" else name
        if name in targets:
            raise NextwordError(f"Two inputs would be written to {folder / name}. Give the folder that holds both.")
        if (folder / name).resolve() in resolved:
            raise NextwordError(f"The output {folder / name} would replace an input. Give -o another folder.")
        targets[name] = _Target(
            path.absolute(), folder / name, folder / _RECORDS / name, staging, [identity, _stamp(path)]
        )
    left = [target for target in targets.values() if not target.finished]
    for target in left:
        if target.record.exists() and target.output.exists() and not overwrite:
            raise NextwordError(
                f"{target.output} is not what this input, model and options gave. Give --overwrite to replace it."
            )
        check_replaceable(target.output, overwrite)
    return left


def _collect(render: Render, path: Path) -> bytes:
    return b"".join(render(path))


def _write(render: Render, target: _Target) -> _Target:
    """An output takes its name only when it is whole, and after its record."""
    for folder in (target.staging, target.output.parent, target.record.parent):
        folder.mkdir(parents=True, exist_ok=True)
    with open(unfinished := target.staging / uuid.uuid4().hex, "wb") as file:
        file.writelines(render(target.input))
        file.flush()
        os.fsync(file.fileno())
    target.record.write_text(target.account(unfinished))
    os.replace(unfinished, target.output)
    return target


@contextmanager
def _mapping(job: Job, workers: int | None, scheduler: str | None) -> Iterator[Callable[..., Iterator[Any]]]:
    """Gives a function that calls `task(render, item)` for each item, and gives the results in order."""
    if not (workers or scheduler):
        render = job.prepare(**job.arguments)
        yield lambda task, items: (task(render, item) for item in items)
        return
    with needs_extra("cluster"):
        from nextword.tasks.cluster import map_on_cluster, open_cluster

    with open_cluster(workers, scheduler) as client:
        arguments = {"threads": 1} | {name: _whole(value) for name, value in job.arguments.items()}
        yield partial(map_on_cluster, client, partial(job.prepare, **arguments))
