"""Notices about text that a model's vocabulary lacks."""

from collections.abc import Sequence

import numpy as np

from nextword.errors import log
from nextword.formats.chunks import split_lines
from nextword.text.tokens import END, UNKNOWN, Ids, Tokeniser

_LISTED = 8
_MANY, _HIGH_RATE = 5, 0.15  # Unknown tokens; and of all tokens.
_SAMPLE_BYTES = 20_000


def notice_unseen(tokeniser: Tokeniser, texts: Sequence[str]) -> None:
    if unseen := tokeniser.unseen_in(texts):
        more = f" and {len(unseen) - _LISTED:,} more" if len(unseen) > _LISTED else ""
        listed = ", ".join(map(repr, unseen[:_LISTED]))
        log.warning(f"Not in the model's vocabulary, so read as unknown: {listed}{more}.")


def notice_many_unknown(tokeniser: Tokeniser, chunk: bytes, ids: Ids) -> bool:
    """Whether so much of a chunk is unknown that its scores mislead. If so, says that."""
    unknown = np.count_nonzero(ids == UNKNOWN)
    if unknown < _MANY or unknown < _HIGH_RATE * (tokens := np.count_nonzero(ids != END)):
        return False
    lines = split_lines(chunk[: chunk.find(b"\n", min(len(chunk) - 1, _SAMPLE_BYTES)) + 1])
    unseen = [word for line in lines for word in tokeniser.unseen(line)]  # Without the text's own `<unk>`.
    if len(unseen) < _MANY:
        return False
    cause = "Write the text as the training text was written, or train with --tokens subword."
    for case, recase in (("lower", str.lower), ("upper", str.upper)):
        if sum(not tokeniser.unseen(recase(word)) for word in unseen) >= max(3, len(unseen) / 6):
            cause = f"Letter case is a cause: the model knows many of them in {case} case."
    examples = ", ".join(map(repr, list(dict.fromkeys(unseen))[:3]))
    log.warning(
        f"{unknown / tokens:.0%} of the {'words' if tokeniser.whole_words else 'characters'} are unknown to the model, "
        f"such as {examples}. They all get the same score, however they are spelled. {cause}"
    )
    return True
