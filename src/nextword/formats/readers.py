"""Which reader a file gets. To add a format, write a function from a file to its records, and list it here."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from nextword.errors import NextwordError
from nextword.formats import lexicons, records, subtitles, tables, transcripts, translations
from nextword.formats.chunks import peek
from nextword.formats.files import TextFile
from nextword.formats.names import wanted_names
from nextword.formats.records import Records

PLAIN = "txt"
_JSON_OBJECT = re.compile(r'\s*\{\s*"')

# Keyed by suffix, or by the name that --format gives. These readers take the file's lines.
_OF_LINES: dict[str, Callable[[TextFile, Iterator[list[str]]], Records]] = {
    "jsonl": records.json_lines,
    "ndjson": records.json_lines,
    "json": records.json_document,
    "csv": tables.delimited,
    "tsv": tables.delimited,
    "srt": subtitles.read_cues,
    "vtt": subtitles.read_cues,
    "dict": lexicons.lexicon,
    "lexicon": lexicons.lexicon,
    "kaldi": transcripts.kaldi_text,
    "treebank": transcripts.treebank,
    "counts": lexicons.word_counts,
}
# These open it themselves.
_OF_BYTES: dict[str, Callable[[TextFile], Records]] = {
    "parquet": records.parquet,
    "xlsx": tables.spreadsheet,
    "xls": tables.spreadsheet,
    "ods": tables.spreadsheet,
    "tmx": translations.tmx,
    "xlf": translations.xliff,
    "xliff": translations.xliff,
    "po": translations.gettext,
    "mo": translations.gettext,
}
FORMATS = (PLAIN, *_OF_LINES, *_OF_BYTES)


def holds_records(file: TextFile) -> bool:
    """Whether the file's name, or the format given for it, says so."""
    if file.format and file.kind not in FORMATS:
        raise NextwordError(f"--format takes one of {', '.join(FORMATS)}, not {file.format!r}.")
    return file.kind in FORMATS and file.kind != PLAIN


def read_records(file: TextFile, otherwise: str = "tsv") -> Records:
    """One file's records. Where neither its name nor its first lines tell the format, it is `otherwise`."""
    if not holds_records(file):
        head, lines = peek(file.record_lines(), [])
        kind = _format_of(file, head) or otherwise
        return _OF_LINES[kind](replace(file, format=kind), lines)
    if file.kind in _OF_BYTES:
        return _OF_BYTES[file.kind](file)
    return _OF_LINES[file.kind](file, file.record_lines())


def is_plain_beside_records(file: TextFile) -> bool:
    """One --field serves all of a command's files, and a `.txt` file among them may have no fields."""
    if file.format:
        return file.kind == PLAIN
    return file.kind == PLAIN and file.can_reread and not _format_of(file, next(file.record_lines(), []))


def _format_of(file: TextFile, head: list[str]) -> str | None:
    head = head[file.skip_rows :]
    if file.delimiter:
        return "tsv"
    if is_json_lines(head):
        return "jsonl"
    if head and set(re.split("[,;]", head[0].replace('"', ""))) & set(wanted_names(file.field)):
        return "csv"
    if file.header is None and lexicons.is_lexicon(head):
        return "lexicon"
    return "tsv" if any("\t" in line for line in head[:10]) else None


def is_json_lines(head: list[str]) -> bool:
    """Whether lines are objects. A few may be damaged, but an object beside a tab is a table's cell."""
    return any(_JSON_OBJECT.match(line) and line.rstrip().endswith("}") and "\t" not in line for line in head[:10])
