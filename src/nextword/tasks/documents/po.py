"""Gettext's catalogues and templates. Only empty `msgstr`s, flags and the header's blanks are filled in.

polib lays a whole file out anew and knows only some of C's escapes, so here it is not the one that reads entries.
"""

import gettext
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from nextword.tasks.documents.pieces import Piece, Role, split_pieces, text_pieces, with_whole_breaks, word, written
from nextword.tasks.documents.translation import Fault, Translation

ENCODING = re.compile(r'"Content-Type:[^"\n]*?charset=(?P<encoding>[\w:.-]+)')

_STRING = r'"(?:[^"\\\r\n]|\\[abfnrtv"\\0-7]|\\x[0-9a-fA-F]{2})*+"'
_STRINGS = rf"(?:\s*{_STRING})++"
_COMMENTS = re.compile(r"(?:\s*#[^\r\n]*)*+\s*")
_ENTRY = re.compile(
    rf"(?:msgctxt(?P<context>{_STRINGS})\s*)?msgid(?P<source>{_STRINGS})(?:\s*msgid_plural(?P<plural>{_STRINGS}))?"
    rf"\s*(?P<targets>(?:\s*msgstr(?:\[\d+\])?{_STRINGS})++)"
)
_FLAGS = re.compile(r"^#,[^\r\n]*", re.MULTILINE)
_ESCAPES = {code: f"\\{code:03o}" for code in range(32)} | {
    ord(character): f"\\{letter}" for character, letter in zip('\a\b\f\n\r\t\v"\\', 'abfnrtv"\\')
}
_NOT_TEXT = re.compile(r"%[\d$]*<PRI\w+>|[\0-\x08\x0b\x0c\x0e-\x1f\x7f]")
# A tab, or spaces other than after a sentence, between columns; as in a program's help.
_COLUMN_GAP = re.compile(r"(?<=\S)(?:[ ]*\t[ \t]*|(?<![.!?])[ ]{2,}|[ ]{3,})(?=\S)")
_DIRECTIVES = {  # By the flags that ask for them. The first also serves for an entry with no such flag.
    "": re.compile(r"%(?:\([^()]*\)|\d+\$)?[-+ #0'I]*[\d*$.]*[hlLqjzt]*(?:<PRI\w+>|.|$)", re.DOTALL),
    "python-brace csharp java": re.compile(r"\{[^{}]*\}|[{}]"),
    "perl-brace": re.compile(r"\{\w+\}"),
    "sh": re.compile(r"\$\{?\w*"),
    "qt qt-plural kde": re.compile(r"%L?(?:\d+|n)"),
    "lisp scheme": re.compile(r"~[\d,:@]*."),
}
_WIDTH = 76


class Entry(NamedTuple):
    found: re.Match[str]
    comments: str  # All that lies between the last entry and this one.
    line: int

    def text(self, field: str) -> str:
        spelled = "".join(string[1:-1] for string in re.findall(_STRING, self.found[field] or ""))
        return spelled.encode().decode("unicode_escape").encode("latin-1", "replace").decode(errors="replace")

    @property
    def is_header(self) -> bool:
        return self.found["context"] is None and not self.text("source")

    @property
    def flags_line(self) -> re.Match[str] | None:
        """Flags above an obsolete entry are that entry's."""
        return _FLAGS.search(self.comments, max(0, self.comments.rfind("#~")))


def rewrite(text: str, translation: Translation) -> str:
    entries, newline = list(_entries(text)), "\r\n" if "\r\n" in text else "\n"
    header = next((entry for entry in entries if entry.is_header), None)
    untranslated = [entry for entry in entries if entry.text("source") and not entry.text("targets")]
    if not untranslated:
        return text
    fields = _completed(header.text("targets") if header else "", translation, untranslated)
    translation.check_language(_field(fields, "Language"), header.line if header else 1)
    forms = _plural_forms(_field(fields, "Plural-Forms"))
    parts, done = [] if header else [f'msgid ""\n{_spelled("msgstr", fields)}\n\n'.replace("\n", newline)], 0
    for entry in entries:
        comments, targets = entry.comments, entry.found["targets"]
        if entry is header and fields != header.text("targets"):
            targets = _spelled("msgstr", fields).replace("\n", newline)
        elif entry.text("source") and not entry.text("targets"):
            warnings = len(translation.warnings)
            targets = _targets(entry, forms, translation).replace("\n", newline)
            if len(translation.warnings) > warnings:
                comments = _marked_fuzzy(entry, newline)
        parts += [comments, text[entry.found.start() : entry.found.start("targets")], targets]
        done = entry.found.end()
    return "".join(parts) + text[done:]


def _entries(text: str) -> Iterator[Entry]:
    done, line = 0, 1
    while (comments := _COMMENTS.match(text, done)) and comments.end() < len(text):
        line += comments[0].count("\n")
        if not (found := _ENTRY.match(text, comments.end())):
            raise Fault(line, "does not begin a valid PO entry. To translate it as plain lines, give --format txt")
        yield Entry(found, comments[0], line)
        done, line = found.end(), line + found[0].count("\n")


def _field(header: str, name: str) -> str:
    found = re.search(rf"^{name}:(.*)", header, re.MULTILINE)
    return found[1].strip() if found else ""


def _with_field(header: str, name: str, value: str) -> str:
    line = f"{name}: {value}\n"
    header, count = re.subn(rf"(?m)^{name}:.*\n?", lambda _: line, header)
    return header if count else "".join([*(each + "\n" for each in header.splitlines()), line])


def _completed(header: str, translation: Translation, untranslated: list[Entry]) -> str:
    """The header with what a template leaves blank, and a catalogue cannot do without."""
    if not re.search("charset=(?!CHARSET)", header):
        header = _with_field(header, "Content-Type", "text/plain; charset=UTF-8")
    if translation.language and not _field(header, "Language"):
        header = _with_field(header, "Language", translation.language.replace("-", "_"))
    rule, plurals = _field(header, "Plural-Forms"), [entry for entry in untranslated if entry.found["plural"]]
    if (rule or plurals) and not _plural_forms(rule):
        language = _field(header, "Language")
        if plurals and not language:
            translation.warn(
                plurals[0].line, "neither the header nor the model names a language, so plurals get two forms"
            )
        header = _with_field(header, "Plural-Forms", _plural_rule(language))
    return header


def _plural_rule(language: str) -> str:
    from babel.messages.plurals import DEFAULT_PLURAL, PLURALS

    language = re.split("[@.]", language)[0].replace("-", "_")
    count, expression = PLURALS.get(language) or PLURALS.get(language.partition("_")[0], DEFAULT_PLURAL)
    return f"nplurals={count}; plural={expression};"


def _plural_forms(rule: str) -> list[list[int]]:
    """For each form, the numbers up to 200 that take it. Empty if the rule is a template's, or cannot be read."""
    found = re.match(r"nplurals\s*=\s*(\d{1,2})\s*;\s*plural\s*=([^;]+)", rule)
    if not found:
        return []
    try:
        form_of = gettext.c2py(found[2])
        return [[number for number in range(201) if form_of(number) == form] for form in range(int(found[1]))]
    except (ValueError, ArithmeticError):
        return []


def _targets(entry: Entry, forms: list[list[int]], translation: Translation) -> str:
    singular = entry.text("source")
    if entry.found["plural"] is None:
        return _spelled("msgstr", _translated(singular, entry, translation))
    plural, lines = entry.text("plural"), []
    # "One file" cannot serve for a form that 21 or 0 takes too.
    shows_number = _directives(singular, entry) == _directives(plural, entry)
    for form, numbers in enumerate(forms):
        is_singular = numbers == [1] or (1 in numbers and shows_number and len(forms) > 1)
        lines.append(_spelled(f"msgstr[{form}]", _translated(singular if is_singular else plural, entry, translation)))
    return "\n".join(lines)


def _translated(message: str, entry: Entry, translation: Translation) -> str:
    translated = written(translation.of(_message_pieces(message), entry.line))
    if _directives(translated, entry) != _directives(message, entry):
        translation.warn(entry.line, "the placeholders differ from the source's, or are in another order")
    return translated


def _message_pieces(message: str) -> list[Piece]:
    """A program's message, whose line ends a reader sees. Each column of a table is translated apart."""

    def words(text: str) -> list[Piece]:
        return split_pieces(text, _NOT_TEXT, word, lambda rest: text_pieces(rest, Role.BREAK))

    def cells(line: str) -> list[Piece]:
        return split_pieces(line, _COLUMN_GAP, lambda gap: Piece(Role.WALL, gap), words)

    lines = message.split("\n")
    pieces = cells(lines[0])
    for before, line in itertools.pairwise(lines):
        text = line.lstrip(" \t")
        role = Role.BREAK if _is_same_cell(before.expandtabs(), line.expandtabs()) else Role.WALL
        pieces += [Piece(role, "\n" + line.removesuffix(text)), *cells(text)]
    return with_whole_breaks(pieces)


def _is_same_cell(before: str, line: str) -> bool:
    """Whether a line has one column, about under the last of the line before. An option's help is apart from it."""
    last_cell = _COLUMN_GAP.split(before)[-1].lstrip()
    shift = abs(len(before) - len(last_cell) - (len(line) - len(line.lstrip())))
    return shift <= 8 and not _COLUMN_GAP.search(line) and not last_cell.startswith("-")


def _directives(message: str, entry: Entry) -> tuple[list[str], list[str]]:
    """The placeholders that take their arguments in order, and those that name theirs."""
    flags = entry.flags_line[0] if entry.flags_line else ""
    kinds = set(re.findall(r"[ ,](?!no-)([\w-]+)-format", flags))
    pattern = next((each for names, each in _DIRECTIVES.items() if kinds & set(names.split())), _DIRECTIVES[""])
    found = pattern.findall(message)
    if not kinds:  # Then "50% of" is more likely text.
        found = [each for each in found if " " not in each and each[-1].isalpha()]
    named = {each for each in found if re.match(r"%\(|%L?\d+(\$|$)|\{[^}:]|\$", each)}
    return [each for each in found if each not in named and each != "%%"], sorted(named)


def _spelled(keyword: str, text: str) -> str:
    """Laid out as gettext's tools do: on the keyword's line if it fits, or else below it, broken after spaces."""
    lines = [line.translate(_ESCAPES) for line in re.findall(r"[^\n]*\n|[^\n]+", text)] or [""]
    if len(lines) == 1 and len(keyword) + len(lines[0]) <= _WIDTH:
        return f'{keyword} "{lines[0]}"'
    rows = [row for line in lines for row in re.findall(rf".{{1,{_WIDTH + 1}}}$|.{{0,{_WIDTH}}} |[^ ]+ ?", line)]
    return "\n".join(f'{start}"{row}"' for start, row in [(f"{keyword} ", ""), *(("", row) for row in rows)])


def _marked_fuzzy(entry: Entry, newline: str) -> str:
    comments, flags = entry.comments, entry.flags_line
    if flags:
        return (
            comments if "fuzzy" in flags[0] else f"{comments[: flags.start()]}#, fuzzy{comments[flags.start() + 1 :]}"
        )
    before, mark, previous = comments.partition("#| msg")  # An earlier source must stay just above its entry.
    return f"{before}#, fuzzy{newline}{mark}{previous}"
