"""From records to the fields that a job needs: one text, or a source and a target."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from nextword import limits
from nextword.errors import NextwordError, log, plural
from nextword.formats import names
from nextword.formats.chunks import OVERSIZE
from nextword.formats.records import Record, Records

Key: TypeAlias = tuple[str, ...]  # The way to a field through nested objects.
Sides: TypeAlias = list[list[Key]]  # For each side, the fields that are joined to make it.
Languages: TypeAlias = tuple[str | None, str | None]

_NAMED = 10  # Skipped records that get a notice each.
_PHRASE = re.compile(r".*[a-z] [a-z].*")
_WORDS = re.compile(r"(?!\d{4}-\d\d-\d\d[T ]\d|https?://\S+$).*?[^\W\d_]", re.DOTALL)


class Fields:
    """The fields that some records have, in the order of a record that has the most."""

    def __init__(self, source: Records, records: list[Record]) -> None:
        self.name, self.is_table = source.name, source.is_table
        self.values: dict[Key, list[Any]] = {}
        for record in sorted(records, key=lambda record: -_size(record.fields)):
            self._add((), record.fields)

    def _add(self, above: Key, fields: Mapping[str, Any]) -> None:
        for name, value in fields.items():
            if isinstance(value, Mapping) and len(above) < 8:
                self._add((*above, name), value)
            else:
                self.values.setdefault((*above, name), []).append(value)

    def text(self, field: str | None) -> Sides:
        """The field that was asked for; or `text`; or the only one that holds text."""
        if field:
            return [[self._asked(field, "--field")]]
        found = self._named("text") or self._of_text(list(self.values)) or list(self.values)
        if len(found) != 1:
            raise self._unclear("Which field holds the text?", "Give --field; or --format txt, to read whole lines.")
        return [found]

    def pair(self, columns: str | None, languages: Languages) -> Sides:
        """The columns that were asked for; or those of the languages; or the two that are plainly meant."""
        asked = [name.strip() for name in (columns or "").split(",")]
        if ("translation", "source") in self.values and all(map(names.is_language, asked)):
            return self.pair(None, (asked[0], asked[1]))  # A catalogue seldom declares its source's language.
        if columns:
            return [[self._asked(name, "--columns") for name in side.split("+")] for side in columns.split(",")]
        keys = self._candidates()
        source, target = (self._in_language(language, keys) for language in languages)
        rest = [key for key in keys if key not in (source, target)]
        if len(keys) < 2:
            advice = "If another character splits the columns, name it, as in --delimiter ';', or give --format."
            raise self._unclear("A pair needs two fields.", advice)
        if not (source and target) and len(keys) > 2 and not self._first_two_serve(keys):
            raise self._unclear("Which fields are the source and the target?", "Name or number them with --columns.")
        sides = [source or rest.pop(0), target or rest.pop(0)]
        for key, language, flag in zip(sides, languages, ("--source-language", "--target-language")):
            declared = language_of(key)
            if language and declared and key[0] == "translation" and not names.same_language(language, declared):
                raise self._unclear(f"{flag} {language} is not there.", "Give one that is, or choose with --columns.")
        return [[key] for key in sides]

    def _candidates(self) -> list[Key]:
        keys = list(self.values)
        if translations := [key for key in keys if key[0] == "translation" and key[1:]]:
            return translations
        sources, targets = (
            [key for name in side for key in self._named(name)] for side in (names.SOURCE, names.TARGET)
        )
        if len(sources) == len(targets) == 1:
            return sources + targets
        keys = [key for key in keys if not self._is_id(key)]
        texts = self._of_text(keys)
        in_languages = [key for key in texts if names.is_language(key[-1])]
        filled = [key for key in keys if any(map(str, self.values[key]))]
        choices = [in_languages, filled] if self.is_table else [in_languages, texts]
        return next((found for found in choices if len(found) >= 2), keys)

    def _first_two_serve(self, keys: list[Key]) -> bool:
        """In a table they do, unless it has more languages, or one is a number and better columns follow."""
        texts = self._of_text(keys)
        are_languages = all(names.is_language(key[-1]) for key in keys)
        return self.is_table and not are_languages and (len(texts) < 2 or texts[:2] == keys[:2])

    def _is_id(self, key: Key) -> bool:
        """By its name, or as the nameless first column of a table whose other columns have names."""
        is_index = key == ("1",) and ("2",) not in self.values and not self._holds_words(key)
        is_indonesian = key[-1] == "id" and any(_PHRASE.fullmatch(str(value or "")) for value in self.values[key])
        return is_index or (names.is_id(key[-1]) and not is_indonesian)

    def _holds_words(self, key: Key) -> bool:
        return any(isinstance(value, str) and _WORDS.match(value) for value in self.values[key])

    def _of_text(self, keys: list[Key]) -> list[Key]:
        return [key for key in keys if self._holds_words(key) and not self._is_id(key)]

    def _named(self, name: str) -> list[Key]:
        """By the whole name, as `meta.title`; or else whatever the case; or else by its last part."""
        spellings: list[Callable[[Key], bool]] = [
            lambda key: dotted(key) == name,
            lambda key: dotted(key).casefold() == name.casefold(),
            lambda key: str(key[-1]).casefold() == name.casefold(),
        ]
        return next((found for spelling in spellings if (found := list(filter(spelling, self.values)))), [])

    def _in_language(self, language: str | None, keys: list[Key]) -> Key | None:
        if not language:
            return None
        found = [key for key in keys if key in self._named(language)]
        found = found or [key for key in keys if names.same_language(language_of(key) or "", language)]
        return found[0] if len(found) == 1 else None

    def _asked(self, name: str, flag: str) -> Key:
        name, keys = name.strip(), list(self.values)
        if name.isdecimal():
            numbered = [key for key in keys if key[0] == "translation" and key[1:]] or keys
            found = numbered[int(name) - 1 : int(name)] if int(name) else []
        else:
            found = self._named(name) or list(filter(None, [self._in_language(name, keys)]))
        if len(found) != 1:
            advice = (
                " Or describe the table with --header, --skip-rows, --delimiter or --format." if self.is_table else ""
            )
            raise self._unclear(f"No record has the field {name!r}.", f"Give {flag} one of those.{advice}")
        return found[0]

    def _unclear(self, cause: str, advice: str) -> NextwordError:
        listed = ", ".join(map(dotted, list(self.values)[:20]))
        return NextwordError(f"{self.name}: {cause} Its fields are: {listed}. {advice}")


def _size(fields: Mapping[str, Any]) -> int:
    return sum(len(value) if isinstance(value, Mapping) else 1 for value in fields.values())


def dotted(key: Key) -> str:
    return ".".join(map(str, key))


def language_of(key: Key) -> str | None:
    """The language's code, if that is the field's name."""
    name = str(key[-1])
    is_code = re.fullmatch(r"[a-z]{2,3}([_-]\w+)*", name, re.IGNORECASE)
    return name if is_code and (key[0] == "translation" or names.is_language(name)) else None


@dataclass(frozen=True)
class Chosen:
    """A batch of usable records, and the text of each one's sides."""

    records: list[Record]
    texts: list[tuple[str, ...]]
    sides: Sides
    skipped: list[int]  # The numbers of the unusable records since the last batch.


class _Unusable(Exception):
    """Why a record is skipped."""


def choose(
    source: Records, pick: Callable[[Fields], Sides], limit: int, blank: tuple[str, ...] | None = None
) -> Iterator[Chosen]:
    """`pick` chooses the fields, once, from the first batch that has them. Unusable records are named and counted.

    A table's blank row stands for `blank`, or else is no record.
    """
    sides: Sides = []
    refusal = None
    used, skipped = 0, 0
    faults: dict[int, str] = {}  # They are told once a record has served. Until then, the file may yet be refused.
    for batch in source.batches:
        if not sides and any(record.fields for record in batch):
            try:
                sides = pick(Fields(source, batch))
            except NextwordError as error:
                if source.is_table:
                    raise
                refusal = refusal or error
        records, texts = _usable(source, batch, sides, limit, blank, faults)
        used += len(records)
        if used:
            for fault in list(faults.values())[: max(0, _NAMED - skipped)]:
                log.warning(f"{fault}, and is skipped.")
            yield Chosen(records, texts, sides, list(faults))
            skipped += len(faults)
            faults.clear()
        elif len(faults) >= limits.RECORDS_WITHOUT_FIELD:
            break
    if faults:
        first = faults[min(faults)]
        raise refusal or NextwordError(f"No record can be used: {first}. If the format is another, give --format.")
    if skipped:
        log.warning(f"Skipped {plural(skipped, 'record')} of {used + skipped:,} in {source.name}.")


def _usable(
    source: Records,
    batch: list[Record],
    sides: Sides,
    limit: int,
    blank: tuple[str, ...] | None,
    faults: dict[int, str],
) -> tuple[list[Record], list[tuple[str, ...]]]:
    """The usable records and their texts. Each of the others is added to `faults`."""
    records, texts = [], []
    for record in batch:
        try:
            text = blank if source.is_table and not record.fields else _texts(record, sides, limit)
        except _Unusable as fault:
            faults[record.number] = f"{source.where(record)} {fault}"
            continue
        if text:
            records.append(record)
            texts.append(text)
    return records, texts


def _texts(record: Record, sides: Sides, limit: int) -> tuple[str, ...]:
    if record.raw == OVERSIZE:
        raise _Unusable(f"is over the limit of {limits.RECORD_BYTES:,} bytes")
    if record.fault or not sides:
        raise _Unusable(record.fault or "lacks the field")
    takes_numbers = len(sides) > 1
    return tuple([" ".join([_value(record, key, limit, takes_numbers) for key in side]) for side in sides])


def _value(record: Record, key: Key, limit: int, takes_numbers: bool) -> str:
    value: Any = record.fields
    try:
        for name in key:
            value = value[name]
    except (LookupError, TypeError):
        value = None
    if takes_numbers and type(value) is int:
        return str(value)
    if not isinstance(value, str):
        raise _Unusable(f"has no text in the field {dotted(key)!r}")
    try:
        size = len(value) if value.isascii() else len(value.encode())
    except UnicodeEncodeError:
        raise _Unusable("holds a lone surrogate") from None
    if size > limit:
        raise _Unusable(f"is over the limit of {limit:,} bytes")
    return value
