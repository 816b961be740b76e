"""Scores as lines of output: plain numbers, JSON with each record's own fields, or a tidy CSV table."""

import csv
import io
import math
import re
from collections.abc import Iterator
from typing import Any

from nextword.errors import log
from nextword.formats.blocks import Block, LineBlock
from nextword.models.results import Score
from nextword.models.scoring import Scored
from nextword.tasks.lines_out import as_bytes, as_json
from nextword.text.tokens import UNKNOWN_WORD, Tokeniser

_NUMBER = re.compile(r"[+-]?\d*[.,]?\d+([eE][+-]?\d+)?")
_FORMULA = re.compile(r"\s*=|\s*[+@-].|[\t\r]", re.DOTALL)


def plain_lines(scored: Scored, log10: bool) -> bytes:
    totals = (scored.columns.logprob / (math.log(10) if log10 else 1)).tolist()
    if scored.words is None:
        return b"%.4f\n" * len(totals) % tuple(totals)
    return as_bytes(
        f"{total:.4f}" + "".join(f"\t{word} {bits:.2f}" for word, bits in score.words or ())
        for total, score in zip(totals, scored.scores())
    )


def json_lines(block: Block | LineBlock, scored: Scored, log10: bool) -> bytes:
    figures = (_figures(score, log10) for score in scored.scores())
    return as_bytes(as_json(_beside(fields, own)) for fields, own in zip(block.fields, figures))


def _figures(score: Score, log10: bool) -> dict[str, Any]:
    figures = score.to_json()
    return figures | {"log10": figures["logprob"] and score.log10} if log10 else figures


def _beside(fields: dict[str, Any], figures: dict[str, Any]) -> dict[str, Any]:
    """A record's own field that has the name of a figure gets `input_` before it."""
    row = {}
    for name, value in fields.items():
        new_name = name
        while new_name in figures or (new_name != name and new_name in fields):
            new_name = f"input_{new_name}"
        row[new_name] = value
    return row | figures


class CsvTable:
    """A row for each record or, where words were scored, for each word. The first block sets the columns."""

    def __init__(self, tokeniser: Tokeniser, log10: bool, file: str | None) -> None:
        self._tokeniser, self._log10 = tokeniser, log10
        self._file = {} if file is None else {"file": file}
        self._columns: list[str] = []
        self._left_out: set[str] = set()

    def lines(self, block: Block | LineBlock, scored: Scored) -> bytes:
        rows = list(self._rows(block, scored))
        names, writer = dict.fromkeys(name for row in rows for name in row), csv.writer(text := io.StringIO())
        if rows and not self._columns:
            self._columns = list(names)
            writer.writerow(map(_cell, self._columns))
        for name in sorted(names.keys() - self._left_out - set(self._columns)):
            self._left_out.add(name)
            log.warning(
                f"The table has no column for {name!r}, which the first records lack. --json keeps every field."
            )
        writer.writerows([_cell(row.get(name)) for name in self._columns] for row in rows)
        return text.getvalue().encode(errors="backslashreplace")

    def _rows(self, block: Block | LineBlock, scored: Scored) -> Iterator[dict[str, Any]]:
        texts = [sides[-1] for sides in block.sides] if isinstance(block, Block) else block.texts
        for number, fields, text, score in zip(block.numbers, block.fields, texts, scored.scores()):
            place = self._file | {"line": number}
            if score.words is None:
                yield place | _beside(fields or {"text": text}, place | _figures(score, self._log10))
                continue
            # Beside each of its words, a long text would fill the disk.
            fields = {name: value for name, value in fields.items() if value != text}
            for position, (word, surprisal) in enumerate(score.words, 1):
                unknown = word == UNKNOWN_WORD or bool(self._tokeniser.unseen(word))
                own = {"position": position, "word": word, "surprisal": surprisal, "unknown": unknown}
                yield place | _beside(fields, place | own)


def _cell(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    if isinstance(value, bool | dict | list):
        return as_json(value)
    if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value):
        return f"'{value}"
    return value
