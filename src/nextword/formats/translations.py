"""Translators' files: TMX, XLIFF, PO and MO. A record is `{"translation": {language: text}}`, source first."""

from collections.abc import Iterator
from typing import Any

from nextword.formats.chunks import decode_whole
from nextword.formats.files import TextFile
from nextword.formats.names import same_language
from nextword.formats.records import Records, records_of

_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
CODES = ("bpt", "ept", "ph", "it", "ut")  # Inline elements that hold the first document's markup, and not its text.
UNTRANSLATED = ("new", "needs-translation")


def tmx(file: TextFile) -> Records:
    def units() -> Iterator[dict[str, Any]]:
        source = ""
        for element in _elements(file, "header", "tu"):
            if _name(element) == "header":
                source = element.get("srclang", "")
                continue
            texts = {
                _tag(variant.get(_XML_LANG) or variant.get("lang", "")): _text(variant.find("{*}seg"))
                for variant in element.iterfind("{*}tuv")
            }
            order = sorted(texts, key=lambda language: not same_language(language, source))
            yield {"id": element.get("tuid"), "translation": {language: texts[language] for language in order}}

    return records_of(file, units())


def xliff(file: TextFile) -> Records:
    """Version 1.2 has its pairs in `trans-unit`, and version 2 in `segment`."""

    def units() -> Iterator[dict[str, Any]]:
        for element in _elements(file, "trans-unit", "segment", "unit"):
            if _name(element) == "unit":
                continue
            declared = {key: value for above in element.iterancestors() for key, value in above.attrib.items()}
            languages = (
                declared.get("source-language") or declared.get("srcLang"),
                declared.get("target-language") or declared.get("trgLang"),
            )
            target = element.find("{*}target")
            if target is not None and target.get("state") in UNTRANSLATED:
                target = None
            texts = _text(element.find("{*}source")), _text(target)
            yield {"id": element.get("id") or element.getparent().get("id"), "translation": _by(languages, texts)}

    return records_of(file, units())


def gettext(file: TextFile) -> Records:
    """A PO or MO catalogue, in the encoding that it declares. A fuzzy entry has no translation."""
    import polib

    data = file.whole()
    with file.faults():
        encoding = polib.detect_encoding(data) if file.encoding == "utf-8" else file.encoding
        if file.kind == "mo":
            catalogue = polib.mofile(data, encoding=encoding)
        else:
            catalogue = polib.pofile(decode_whole(data, str(file), encoding), encoding="utf-8")
    languages = catalogue.metadata.get("X-Source-Language"), catalogue.metadata.get("Language")

    def entries() -> Iterator[dict[str, Any]]:
        for entry in catalogue:
            if entry.obsolete:
                continue
            targets = [text for _, text in sorted(entry.msgstr_plural.items())] or [entry.msgstr]
            is_fuzzy = "fuzzy" in getattr(entry, "flags", ())
            for source, target in zip([entry.msgid, entry.msgid_plural], targets):
                yield {"id": entry.msgctxt, "translation": _by(languages, (source, "" if is_fuzzy else target))}

    return records_of(file, entries())


def _by(languages: tuple[str | None, str | None], texts: tuple[str, str]) -> dict[str, str]:
    source, target = (_tag(language or "") for language in languages)
    if source == target:
        source = target = ""
    return {source or "source": texts[0], target or "target": texts[1]}


def _tag(language: str) -> str:
    """`EN-us` and `en_US` as `en-US`."""
    first, *rest = language.strip().replace("_", "-").split("-")
    return "-".join([first.lower(), *(part.upper() if len(part) == 2 else part.title() for part in rest)])


def _elements(file: TextFile, *names: str) -> Iterator[Any]:
    """Each element once it is whole. Nothing outside the file is loaded, and what has been read is freed."""
    from lxml import etree

    with file.opened() as stream:
        for _, element in etree.iterparse(
            stream,
            tag=[f"{{*}}{name}" for name in names],
            encoding=None if file.encoding == "utf-8" else file.encoding,
            resolve_entities="internal",
            load_dtd=False,
            no_network=True,
            remove_comments=True,
            remove_pis=True,
        ):
            yield element
            element.clear()
            while element.getprevious() is not None:
                del element.getparent()[0]


def _name(element: Any) -> str:
    return str(element.tag).rpartition("}")[2]


def _text(element: Any) -> str:
    if element is None or _name(element) in CODES:
        return ""
    return "".join([element.text or "", *(_text(child) + (child.tail or "") for child in element)])
