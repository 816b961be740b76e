"""XLIFF 1.2 and 2. Expat says where each element is, so only targets and their states are written anew."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.parsers import expat
from xml.sax.saxutils import escape, quoteattr

from nextword import limits
from nextword.formats.translations import CODES, UNTRANSLATED
from nextword.tasks.documents.pieces import Piece, Role, text_pieces, word, written
from nextword.tasks.documents.translation import Fault, Translation

ENCODING = re.compile(r"\A\ufeff?<\?xml\s[^<>]*?encoding\s*=\s*[\"'](?P<encoding>[\w:.-]+)")

_TAG = re.compile(rb"""<(?:[^>"']++|"[^"]*+"|'[^']*+')*+>""")
_ATTRIBUTE = re.compile(r"""(?<!\s)\s++(?P<name>[^\s=]++)\s*+=\s*(?:"[^"]*"|'[^']*')""")
# Markup that may overlap other markup comes as two elements. An attribute of each says which belong together.
_STARTS, _ENDS = ("bx", "bpt", "sc", "sm"), ("ex", "ept", "ec", "em")
Edit = tuple[int, int, str]  # What stands between two offsets, in the place of the file's bytes.


@dataclass
class Element:
    name: str  # Without its prefix.
    attributes: dict[str, str]
    line: int
    start: int
    tag: str  # Its start tag, as the file spells it.
    end_tag: str = ""  # Empty for `<x/>`.
    end: int = 0
    content: list["Element | str"] = field(default_factory=list)

    @property
    def children(self) -> list["Element"]:
        return [child for child in self.content if isinstance(child, Element)]

    def child(self, name: str) -> "Element | None":
        return next((child for child in self.children if child.name == name), None)


def rewrite(text: str, translation: Translation) -> str:
    data = text.encode()
    root = _parse(data)
    if root.name != "xliff":
        raise Fault(root.line, f"begins a <{root.name}>, so the file is not XLIFF")
    is_version_2 = not root.attributes.get("version", "1").startswith("1")
    edits: list[Edit] = []
    for part in [root] if is_version_2 else root.children:
        units = [unit for unit in _units(part, True) if _needs_translating(unit)]
        name = "trgLang" if is_version_2 else "target-language"
        translation.check_language(part.attributes.get(name), part.line)
        if units and not part.attributes.get(name) and (translation.language or is_version_2):  # Version 2 demands it.
            edits.append(_retagged(part, {name: translation.language or "und"}))
        for unit in units:
            edits += _translated(unit, data, translation, is_version_2)
    parts, done = [], 0
    for start, end, new in edits:
        parts += [data[done:start].decode(), new]
        done = end
    return "".join(parts) + data[done:].decode()


def _parse(data: bytes) -> Element:
    """Expat reads nothing but what it is given. Entities that a file declares are refused."""
    parser = expat.ParserCreate("utf-8")
    parser.buffer_text = True
    stack = [Element("", {}, 0, 0, "")]

    def tag_here() -> str:
        found = _TAG.match(data, parser.CurrentByteIndex)
        return found[0].decode() if found else ""

    def start(name: str, attributes: dict[str, str]) -> None:
        if len(stack) > limits.XML_DEPTH:
            raise Fault(parser.CurrentLineNumber, f"is over the limit of {limits.XML_DEPTH} nested elements")
        inherited = {key: value for key, value in stack[-1].attributes.items() if key == "xml:space"}
        place = parser.CurrentLineNumber, parser.CurrentByteIndex
        element = Element(name.rpartition(":")[2], inherited | attributes, *place, tag_here())
        stack[-1].content.append(element)
        stack.append(element)

    def end(name: str) -> None:
        element = stack.pop()
        if element.tag.endswith("/>"):
            element.end = element.start + len(element.tag.encode())
        else:
            element.end_tag = tag_here()
            element.end = parser.CurrentByteIndex + len(element.end_tag.encode())

    def refuse(name: str, *_: object) -> None:
        raise Fault(parser.CurrentLineNumber, f"has the entity {name!r}, which is not one of XML's own. Write it out")

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = lambda text: stack[-1].content.append(text)
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse
    try:
        parser.Parse(data, True)
    except expat.ExpatError as error:
        raise Fault(error.lineno, f"is not valid XML: {expat.ErrorString(error.code)}") from None
    return stack[0].children[0]


def _units(element: Element, translates: bool) -> Iterator[Element]:
    """Version 1.2 has a source and its target in a `trans-unit`, and version 2 in a `segment`."""
    translates = element.attributes.get("translate", "yes" if translates else "no") != "no"
    if element.name not in ("trans-unit", "segment"):
        for child in element.children:
            yield from _units(child, translates)
    elif translates:
        yield element


def _needs_translating(unit: Element) -> bool:
    source, target = unit.child("source"), unit.child("target")
    if not source or not source.content:
        return False
    if not target or not (target.children or _text(target).strip()):
        return True
    is_placeholder = unit.attributes.get("state") == "initial" and _text(target) == _text(source)
    return is_placeholder or target.attributes.get("state") in UNTRANSLATED


def _text(element: Element) -> str:
    return "".join(each if isinstance(each, str) else _text(each) for each in element.content)


def _translated(unit: Element, data: bytes, translation: Translation, is_version_2: bool) -> Iterator[Edit]:
    source = unit.child("seg-source") or unit.child("source")
    assert source
    warnings, pieces = len(translation.warnings), list(_pieces(source, data))
    content = written(translation.of(pieces, source.line), escape)
    if b"\r\n" in data[unit.start : unit.end]:  # XML gives every line end in a text as LF.
        content = re.sub(r"\r?\n", "\r\n", content)
    is_doubtful = len(translation.warnings) > warnings
    state: dict[str, str | None] = {}
    if not is_version_2:
        state = {"state": "needs-review-translation" if is_doubtful else "translated"}
    elif is_doubtful:
        yield _retagged(unit, {"state": "initial", "subState": "nextword:needs-review"})
    else:
        yield _retagged(unit, {"state": "translated", "subState": None})
    name = re.split(r"[\s>]", source.tag)[0].removesuffix(source.name)[1:] + "target"  # With the source's prefix.
    if target := unit.child("target"):
        tag = _with_attributes(re.sub("/>$", ">", target.tag), state)
        yield target.start, target.end, tag + content + (target.end_tag or f"</{name}>")
        return
    if "xml:space" in source.tag:
        state["xml:space"] = source.attributes["xml:space"]
    before = data[unit.start : source.start].decode()
    indentation = before.removeprefix(before.rstrip())
    yield source.end, source.end, f"{indentation}{_with_attributes(f'<{name}>', state)}{content}</{name}>"


def _pieces(parent: Element, data: bytes) -> Iterator[Piece]:
    line_end = Role.BREAK if parent.attributes.get("xml:space") == "preserve" else Role.WRAP
    protected: set[str] = set()  # The markers that have begun a stretch with translate="no", and not yet ended it.
    for child in parent.content:
        if isinstance(child, str):
            yield from [word(escape(child))] if protected else text_pieces(child, line_end)
            continue
        attributes, raw = child.attributes, data[child.start : child.end].decode()
        is_protected = attributes.get("translate") == "no" or attributes.get("mtype") == "protected"
        if child.name in (*_STARTS, *_ENDS):
            name = attributes.get("startRef") or attributes.get("rid") or attributes.get("id", "")
            if is_protected:
                protected.add(name)
            else:
                protected.discard(name)
            role = Role.OPEN if child.name in _STARTS else Role.CLOSE
            yield Piece(role, raw, f"overlapping {name}")
        elif attributes.get("ctype") == "lb" or attributes.get("subType") == "xlf:lb":
            yield from [Piece(Role.POINT, raw), Piece(Role.WALL, "")]
        elif protected or is_protected or child.name in CODES or not child.end_tag:
            yield word(raw)
        else:
            is_segment = attributes.get("mtype") == "seg"
            yield Piece(Role.WALL if is_segment else Role.OPEN, child.tag, child.name)
            yield from _pieces(child, data)
            yield Piece(Role.WALL if is_segment else Role.CLOSE, child.end_tag, child.name)


def _retagged(element: Element, attributes: dict[str, str | None]) -> Edit:
    return element.start, element.start + len(element.tag.encode()), _with_attributes(element.tag, attributes)


def _with_attributes(tag: str, attributes: dict[str, str | None]) -> str:
    """Each is changed where it stands, or added at the end. None takes one away."""
    spelled = {name: "" if value is None else f" {name}={quoteattr(value)}" for name, value in attributes.items()}
    tag = _ATTRIBUTE.sub(lambda found: spelled.pop(found["name"], found[0]), tag)
    return tag.removesuffix(">") + "".join(spelled.values()) + ">"
