"""One job over many files: in this process, or on Dask's workers."""

import json
import os
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, fields, is_dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, Self

from nextword.errors import NextwordError, log, needs_extra, plural
from nextword.formats.files import COMPRESSED, files_in
from nextword.models.inputs import models_among
from nextword.options import Hardware, ManyFiles
from nextword.storage.folder import checksum, model_inputs
from nextword.storage.writing import check_replaceable, protecting, replacing

Render = Callable[[Path], Iterable[bytes]]  # A file's output, as it comes.

STANDARD_INPUT = Path("-")
_RECORDS = ".nextword-done"  # In the output folder: what each output was made from.


@dataclass(frozen=True, kw_only=True)
class Job(ABC):
    """What to do with each file. It names its models by their paths, so a worker is sent this and no model."""

    hardware: Hardware

    @abstractmethod
    def open(self) -> Render:
        """Loads the models, and refuses a bad option before any input is awaited."""

    @property
    def paths(self) -> list[Path]:
        """The models and files that it reads, beside each input."""
        found: list[Path] = []
        _with_paths(self, lambda path: found.append(path) or path)  # type: ignore[func-returns-value]
        return found

    def for_a_worker(self) -> Self:
        """A worker has another working folder, and one core."""
        job: Self = _with_paths(self, Path.absolute)
        return replace(job, hardware=replace(self.hardware, threads=self.hardware.threads or 1))

    @property
    def identity(self) -> str:
        """Changes with anything that may change the output."""
        return json.dumps([type(self).__name__, asdict(self) | {"hardware": None}], sort_keys=True, default=_stamp)


def _with_paths(value: Any, change: Callable[[Path], Path]) -> Any:
    """A job, or a part of one, with each path in it changed."""
    if isinstance(value, Path):
        return change(value)
    if isinstance(value, tuple):
        return tuple(_with_paths(item, change) for item in value)
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{each.name: _with_paths(getattr(value, each.name), change) for each in fields(value)})
    return value


def _stamp(value: Path | bytes) -> list[int]:
    """A model and data are known by their checksums, and a file by its size and time."""
    if isinstance(value, bytes):
        return [zlib.crc32(value)]
    return [checksum(value)] if value.is_dir() else _size_and_time(value.stat())


def _size_and_time(status: os.stat_result) -> list[int]:
    return [status.st_size, status.st_mtime_ns]


def run_job(job: Job, inputs: list[Path], many: ManyFiles) -> Iterator[bytes]:
    """The outputs in the order of the files; or nothing, where they go to a folder."""
    names = named_files(inputs, many.output)
    paths = [path for path, _ in names]
    if not many.output:
        yield from chain.from_iterable(map_files(job, paths, many))
    else:
        _check_named(paths)
        with protecting([*paths, *model_inputs(job.paths)]):
            targets = _unfinished(job.identity, names, many.output.absolute(), many.overwrite)
        log.info(f"{plural(len(targets), 'file')} to do; {len(paths) - len(targets):,} finished already.")
        for target in _map(job, many, _write, targets) if targets else ():
            log.info(f"Wrote {target.output}.")


def map_files(job: Job, paths: list[Path], many: ManyFiles) -> Iterator[Iterable[bytes]]:
    """Each file's output: in this process as it comes, and from a worker whole."""
    if not (many.workers or many.scheduler):
        return map(job.open(), paths)
    _check_named(paths)
    return _map(job, many, _collect, [path.absolute() for path in paths])


def _check_named(paths: list[Path]) -> None:
    if STANDARD_INPUT in paths:
        raise NextwordError("-o, --workers and --scheduler need named files, not standard input.")


def named_files(inputs: list[Path], output: Path | None) -> list[tuple[Path, Path]]:
    """Each file, and the name of its output. Models and earlier outputs in a folder are not among its files."""
    names = []
    for given in inputs:
        if not given.is_dir():
            names.append((given, Path(given.name)))
            continue
        files = [Path(file.path) for file in files_in(given)]
        left_out = {path.resolve() for path in models_among(files)}
        if output and not given.resolve().is_relative_to(output.resolve()):
            records = output / _RECORDS
            left_out |= {(output / record.relative_to(records)).resolve() for record in records.rglob("*")}
        names += [(file, file.relative_to(given)) for file in files if file.resolve() not in left_out]
    return names


@dataclass(frozen=True)
class _Target:
    input: Path
    output: Path
    record: Path
    made_from: list[Any]

    def account(self, output: os.stat_result) -> str:
        return json.dumps([*self.made_from, _size_and_time(output)])

    @property
    def finished(self) -> bool:
        if not (self.output.is_file() and self.record.is_file()):
            return False
        return self.record.read_text() == self.account(self.output.stat())


def _unfinished(identity: str, names: list[tuple[Path, Path]], folder: Path, overwrite: bool) -> list[_Target]:
    targets: dict[Path, _Target] = {}
    for path, name in names:
        name = name.with_suffix("") if name.suffix.lower() in COMPRESSED else name
        if name in targets:
            raise NextwordError(f"Two inputs would be written to {folder / name}. Give the folder that holds both.")
        targets[name] = _Target(path.absolute(), folder / name, folder / _RECORDS / name, [identity, _stamp(path)])
    left = [target for target in targets.values() if not target.finished]
    for target in left:
        check_replaceable(target.output, overwrite or target.record.exists())
        if target.output.exists() and not overwrite:
            raise NextwordError(
                f"{target.output} is not what this input, model and options gave. Give --overwrite to replace it."
            )
    return left


def _collect(render: Render, path: Path) -> list[bytes]:
    return list(render(path))


def _write(render: Render, target: _Target) -> _Target:
    """An output takes its name only when it is whole, and after its record."""
    with replacing(target.output, overwrite=True) as file:
        file.writelines(render(target.input))
        file.flush()
        target.record.parent.mkdir(parents=True, exist_ok=True)
        target.record.write_text(target.account(os.fstat(file.fileno())))
    return target


def _map(job: Job, many: ManyFiles, task: Callable[[Render, Any], Any], items: list[Any]) -> Iterator[Any]:
    """`task(job.open(), item)` for each item, in order."""
    if not (many.workers or many.scheduler):
        yield from map(partial(task, job.open()), items)
        return
    with needs_extra("cluster"):
        from nextword.tasks.cluster import map_on_cluster, open_cluster

    with open_cluster(many.workers, many.scheduler) as client:
        yield from map_on_cluster(client, job.for_a_worker().open, task, items)
