"""Reading for training, where a misread file would spoil a model unseen. Other commands take lines as they are."""

import itertools
import re
from collections.abc import Callable, Iterator

from nextword import limits
from nextword.errors import NextwordError, log
from nextword.formats.chunks import peek
from nextword.formats.files import TextFile
from nextword.formats.lexicons import COUNT_FIRST, COUNTED
from nextword.formats.lines import Text, name_of, parts_of
from nextword.formats.pairs import Pairs, Table, languages_of, pairs_name, pairs_with, read_pairs
from nextword.formats.readers import is_json_lines
from nextword.formats.subtitles import TIMING

_HEAD, _HEAD_BYTES = 200, 50_000  # How much of a file is looked at.
_TABLES = ("tsv", "csv")
_UTTERANCE_ID = re.compile(r"(?=\S*\d)(?=\S*[A-Za-z_-])[\w.-]{4,}|\d{6,}", re.ASCII)
_CONLL_ROW = re.compile(r"\d+([.-]\d+)?(\t[^\t]*){9}")
_SENTENCE_END = re.compile(r"""[.!?:…。！？۔।]["'”’»)\] ]*$""")
_PREPARED = {
    re.compile(
        r"&(apos|quot|amp|lt|gt|#91|#93|#124);"
    ): "is escaped as Moses or HTML does it, as in {found}. The model "
    "will learn and write the escapes. To undo them, pass the text through Python's html.unescape",
    re.compile(r"\w+@@ "): "is already cut into subwords, as in {found}. The model will learn and write the marks, "
    "and it cuts its own subwords. To undo them: sed 's/@@ //g'",
}


def training_chunks(text: Text, stream: bool = False) -> Iterator[bytes]:
    """`read_chunks`, but it refuses a file that is not running text, gives notices, and shows the first line."""
    said: set[str] = set()
    for part in parts_of(text):
        file = part.file
        if file.kind in _TABLES or (part.is_plain_file and file.sentences):
            _refuse_other_formats(file, next(file.record_lines(), [])[:_HEAD] if file.can_reread else [])
        first, chunks = peek(part.chunks(limits.line_bytes(stream)), b"")
        lines = first[:_HEAD_BYTES].decode(errors="ignore").split("\n")[:_HEAD]
        if part.is_plain_file:
            _refuse_other_formats(file, lines[:-1])
        if not (stream or file.sentences or file.kind in ("srt", "vtt") or "wrapped" in said) and _is_wrapped(lines):
            said.add("wrapped")
            log.warning(
                f"{file} looks like wrapped prose, and each line will be learned as a whole sentence. "
                "Give --sentences to join the lines and split them into sentences, or --stream for running text."
            )
        _notice_preparation(str(file), lines, said)
        if "sample" not in said and (sample := next(filter(str.strip, lines), None)):
            said.add("sample")
            log.info(f"The first line of {name_of(text)}: {_shown(sample)}")
        yield from chunks


def training_pairs(pairs: Pairs) -> Iterator[tuple[str, str]]:
    """`read_pairs`, but it gives notices, and shows the first pair."""
    name, pairs = pairs_name(pairs), pairs_with(pairs)
    rows = read_pairs(_with_direction(pairs) if isinstance(pairs, Table) else pairs)
    head = list(itertools.islice(rows, _HEAD))
    _notice_preparation(name, [side for pair in head for side in pair], set())
    if sample := next(filter(all, head), None):
        log.info(f"The first pair of {name}: {_shown(sample[0])} -> {_shown(sample[1])}")
    yield from head
    yield from rows


def _with_direction(table: Table) -> Iterator[tuple[str, ...]]:
    """The table's pairs, and a notice where only the order of its languages says which is the source."""
    is_settled = bool(table.columns or table.source_language or table.target_language)
    for _, chosen in table.chosen():
        source, target = languages_of(chosen)
        if source and target and not is_settled:
            log.warning(f"{table} is read from {source} to {target}. To turn it, give --columns {target},{source}.")
            is_settled = True
        yield from chosen.texts


def _shown(line: str) -> str:
    return repr(line if len(line) <= 100 else line[:100] + "...")


def _has_utterance_ids(lines: list[str]) -> bool:
    """Whether each line begins with an id of its own, and goes on in words."""
    firsts = [line.split()[0] for line in lines]
    seconds = [word for line in lines for word in line.split()[1:2]]
    are_ids = len(set(firsts)) == len(firsts) >= 3 and all(map(_UTTERANCE_ID.fullmatch, firsts))
    return are_ids and sum(not re.search(r"\d", word) for word in seconds) > len(lines) / 2


def _is_treebank(lines: list[str]) -> bool:
    rows = [line for line in lines if not line.startswith("#")]
    return bool(rows) and all(map(_CONLL_ROW.fullmatch, rows))


def _are_word_counts(lines: list[str]) -> bool:
    """The first line may be a header. Words that come again, as in `chapter 1` and `chapter 2`, are not counted."""
    rows = [line for line in lines if len(line) < 200]
    for pattern in (COUNTED, COUNT_FIRST):
        words = [entry["word"] for entry in map(pattern.fullmatch, rows) if entry]
        if len(set(words)) >= max(3, 0.9 * (len(lines) - 1)):
            return True
    return False


_OTHER_FORMATS: list[tuple[Callable[[list[str]], bool], str]] = [
    (
        _is_treebank,
        "a CoNLL-U treebank. Give --format treebank for its sentences, and add --field words to have them tokenised",
    ),
    (
        _are_word_counts,
        "a list of word counts, which has no sentences. To fix a model's words with it, give it as --vocab beside "
        "a text. To learn how words are spelled, from each once, give --format counts",
    ),
    (lambda lines: is_json_lines(lines[:1]), "JSON Lines. Give --format jsonl"),
    (lambda lines: any(map(TIMING.fullmatch, lines[:5])), "subtitles. Give --format srt"),
]
_KALDI = "Kaldi's `text`, with an utterance id before each line. Give --format kaldi to leave the ids out"


def _refuse_other_formats(file: TextFile, head: list[str]) -> None:
    """A user who names the format or a field has settled it."""
    if file.format or file.field:
        return
    lines = [line for line in head if line.strip()]
    checks = _OTHER_FORMATS if file.kind in _TABLES else [*_OTHER_FORMATS, (_has_utterance_ids, _KALDI)]
    for fits, advice in checks:
        if fits(lines):
            raise NextwordError(f"{file} looks like {advice}. To learn its lines just as they are, give --format txt.")


def _is_wrapped(lines: list[str]) -> bool:
    """Whether many lines come near one margin and break off in mid-sentence, in a text that has full stops."""
    filled = [line.rstrip() for line in lines if line.strip()]
    if len(filled) < 8:
        return False
    margin = sorted(map(len, filled))[int(0.9 * len(filled))]
    broken = [line for line in filled if 0.8 * margin <= len(line) <= 1.1 * margin and not _SENTENCE_END.search(line)]
    with_stops = [line for line in filled if re.search(r"\w\w[.!?] ", line)]
    return 40 <= margin <= 132 and len(broken) >= 0.35 * len(filled) and len(with_stops) >= 0.1 * len(filled)


def _notice_preparation(name: str, lines: list[str], said: set[str]) -> None:
    for pattern, notice in _PREPARED.items():
        found = [match[0] for line in lines if (match := pattern.search(line[:1000]))]
        if notice not in said and len(found) > len(lines) // 50:
            said.add(notice)
            log.warning(f"{name} {notice.format(found=repr(found[0].strip()))}.")
