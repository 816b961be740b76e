"""What the name of a field says about it."""

import functools
import locale
import re

SOURCE = ("source", "src", "input")
TARGET = ("target", "tgt", "trg", "output")
_OTHERS = ("text", "sentence", "translation", "word", "lemma", "pronunciation")
_USUAL = re.compile(rf"({'|'.join(SOURCE + TARGET + _OTHERS)})([ _-]?(text|sentence|\d))?", re.IGNORECASE)
_ID = re.compile(r"(.*[ _.])?id|index|unnamed: \d+|__index_level_\d+__", re.IGNORECASE)
_LANGUAGE = re.compile(r"([a-z]{2,})([_-]([a-z]{2}|[a-z]{4}|\d{3}))*", re.IGNORECASE)


def is_usual_name(name: str) -> bool:
    return bool(_USUAL.fullmatch(name))


def is_id(name: str) -> bool:
    return bool(_ID.fullmatch(name))


def is_language(name: str) -> bool:
    """Whether it is a code such as `de` or `pt-BR`, or a name such as `German`, that Python knows."""
    tag = _LANGUAGE.fullmatch(name)
    return bool(tag and tag[1].lower() in _languages())


@functools.cache
def _languages() -> set[str]:
    return {re.split("[_.@]", alias)[0] for alias in locale.locale_alias}


def same_language(one: str, other: str) -> bool:
    """`en` goes with `en-US` and `en_US`, but `en-GB` does not."""
    shorter, longer = sorted((tag.lower().replace("_", "-") + "-" for tag in (one, other)), key=len)
    return longer.startswith(shorter)


def wanted_names(fields: str | None) -> list[str]:
    """The names, as against the numbers, in a choice such as `lemma+3,form`."""
    parts = (part.strip() for part in re.split("[,+]", fields or ""))
    return [part for part in parts if part and not part.isdecimal()]
