"""`score` and `eval --items`, for files."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from nextword.errors import NextwordError, without_notices
from nextword.formats.blocks import text_blocks
from nextword.formats.lines import Text
from nextword.metrics.perplexity import finite
from nextword.models.language_model import LanguageModel
from nextword.models.scoring import passage_of
from nextword.options import ManyFiles
from nextword.tasks.many_files import STANDARD_INPUT, Job, Render, named_files, run_job
from nextword.tasks.scoring.filtering import FilterJob, choose_best
from nextword.tasks.scoring.perplexities import text_perplexities
from nextword.tasks.scoring.reading import Scoring
from nextword.tasks.scoring.tables import CsvTable, json_lines, plain_lines
from nextword.text.spaces import SPACE


@dataclass(frozen=True, kw_only=True)
class ScoreJob(Job):
    scoring: Scoring
    words: bool
    log10: bool
    form: Literal["plain", "json", "csv"]
    names_files: bool = False  # Whether a table has a column for each row's file.

    def open(self) -> Render:
        scorer = self.scoring.open(self.hardware)

        def render(file: Path) -> Iterator[bytes]:
            table = CsvTable(scorer.model.tokeniser, self.log10, file.name if self.names_files else None)
            for block, scored in scorer.scores(file, self.words):
                if self.form == "csv":
                    yield table.lines(block, scored)
                elif self.form == "json":
                    yield json_lines(block, scored, self.log10)
                else:
                    yield plain_lines(scored, self.log10)

        return render


def score_files(job: ScoreJob, inputs: list[Path], many: ManyFiles) -> Iterator[bytes]:
    """On standard output, the tables of several files are one, with one header."""
    if job.form != "csv" or many.output or not (inputs[1:] or inputs[0].is_dir()):
        yield from run_job(job, inputs, many)
        return
    header = b""
    for part in run_job(replace(job, names_files=True), inputs, many):
        yield part.removeprefix(header)
        header = header or part[: part.find(b"\n") + 1]


def filter_files(job: FilterJob, inputs: list[Path], many: ManyFiles) -> Iterator[bytes]:
    if job.scoring.target and many.output:
        raise NextwordError("The kept pairs of --source and --target are printed as JSON Lines, so -o does not apply.")
    if not job.bounds.keep:
        yield from run_job(job, inputs, many)
        return
    with ExitStack() as stack:
        if not many.output:  # The files are read twice, which a pipe cannot be.
            inputs = [path if path.is_file() or path.is_dir() else _copied(path, stack) for path in inputs]
        files = [file for file, _ in named_files(inputs, many.output)]
        yield from run_job(choose_best(job, files, many), inputs, replace(many, workers=None, scheduler=None))


def _copied(pipe: Path, stack: ExitStack) -> Path:
    copy = Path(stack.enter_context(tempfile.TemporaryDirectory())) / ("input" if pipe == STANDARD_INPUT else pipe.name)
    with (
        open(copy, "wb") as target,
        nullcontext(sys.stdin.buffer) if pipe == STANDARD_INPUT else open(pipe, "rb") as source,
    ):
        shutil.copyfileobj(source, target)
    return copy


def worst_lines(model: LanguageModel, text: Text) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The text's figures, and each line or record with the perplexity that a filter would see, highest first."""
    blocks = [block for block in text_blocks(text, model.line_limit) if block]
    items: list[tuple[float, int, str]] = []
    with without_notices():
        for block, scored in zip(blocks, model.score_passages(passage_of(each, model.stream, True) for each in blocks)):
            items += zip(text_perplexities(model.tokeniser, scored).tolist(), scored.columns.oov.tolist(), block.texts)
    ranked = sorted(enumerate(items, 1), key=lambda item: -item[1][0])
    return model.evaluate([f"{text}\n" for *_, text in items]).to_json(), [
        {"line": number, "perplexity": finite(perplexity), "oov": oov, "text": text}
        for number, (perplexity, oov, text) in ranked
        if text.strip(SPACE)
    ]
