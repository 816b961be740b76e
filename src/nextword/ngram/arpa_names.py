"""How tokens are spelled in an ARPA file, and the comment that lets nextword undo it.

A model of ordinary words needs neither. Other tokens may hold a space or spell a control symbol.
"""

import base64
import json
import re
import zlib
from dataclasses import asdict

from nextword.text.choice import TOKENISERS
from nextword.text.conventions import Conventions
from nextword.text.tokens import RESERVED, Tokeniser

START, END, UNKNOWN = b"<s>", b"</s>", b"<unk>"
_CONTROL = (START, END, UNKNOWN, b"<UNK>")
_COMMENT = b"# nextword tokeniser: "
_UNSAFE = re.compile("[\x00-\x1f\x7f\u2581\ufeff\udc80-\udcff]")


def names_of(tokeniser: Tokeniser) -> list[bytes]:
    """Each token's name. A space is U+2581, as in SentencePiece, and an awkward byte is like `<0x09>`."""

    def escaped(data: bytes) -> bytes:
        return b"".join(b"<0x%02X>" % byte for byte in data)

    pieces = tokeniser.pieces[RESERVED:]
    if tokeniser.whole_words:
        names = [piece[1:] for piece in pieces]
    else:
        texts = (piece.decode(errors="surrogateescape") for piece in pieces)
        safe = (
            _UNSAFE.sub(lambda found: escaped(found[0].encode(errors="surrogateescape")).decode(), text)
            for text in texts
        )
        names = [text.replace(" ", "\u2581").encode() for text in safe]
    names[: tokeniser.byte_tokens] = map(escaped, pieces[: tokeniser.byte_tokens])
    taken = set(names)
    for place in [place for place, name in enumerate(names) if name in _CONTROL]:
        while names[place] in taken:
            names[place] = b"\\" + names[place]
    return [END, tokeniser.conventions.unknown.encode(), *names]


def comment_for(tokeniser: Tokeniser) -> bytes:
    if tokeniser.whole_words and not any(b"\n%s\n" % name in b"\n" + tokeniser.data for name in _CONTROL):
        return b""
    data = base64.b64encode(zlib.compress(tokeniser.data)).decode()
    entry = {"kind": tokeniser.kind, **asdict(tokeniser.conventions), "data": data}
    return _COMMENT + json.dumps(entry).encode() + b"\n"


def tokeniser_in(line: bytes) -> Tokeniser | None:
    if not line.startswith(_COMMENT):
        return None
    entry = json.loads(line.removeprefix(_COMMENT))
    kind, data = entry.pop("kind"), zlib.decompress(base64.b64decode(entry.pop("data")))
    return TOKENISERS[kind].read(data, Conventions(**entry))
