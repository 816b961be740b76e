"""Text in capitals, in title case or in lower case is read in the case that its words usually have."""

import re
from collections.abc import Sequence

from nextword.pipeline.lexicon import Lexicon
from nextword.pipeline.spans import Edit

_LONGEST_MINOR_WORD = 4  # Title case may leave words such as "with" in lower case.


def is_usual(words: Sequence[str], lexicon: Lexicon) -> bool:
    """A quick test that most sentences pass: every word is known as it stands, and the case is not that of a title."""
    if not lexicon.forms.issuperset(words):
        return False
    lower = list(filter(str.islower, words))
    return 2 * len(lower) > len(words) or any(len(word) > _LONGEST_MINOR_WORD for word in lower)


def in_capitals(words: Sequence[re.Match[str]], lexicon: Lexicon) -> bool:
    """Whether a sentence is in capitals by choice, and not because it consists of acronyms."""
    if not all(word[0].replace("ß", "SS").isupper() for word in words):
        return False
    unusual = [word[0] for word in words if len(word[0]) > 1 and not lexicon.has_form(word[0])]
    return any(lexicon.has_form(lexicon.usual_case(word)) for word in unusual or _if_several(words))


def _if_several(words: Sequence[re.Match[str]]) -> list[str]:
    return [word[0] for word in words] if len(words) > 2 else []


def _in_title_case(words: Sequence[re.Match[str]], lexicon: Lexicon) -> bool:
    lower = [word[0] for word in words if word[0].islower()]
    if 2 * len(lower) > len(words) or any(len(word) > _LONGEST_MINOR_WORD for word in lower):
        return False
    raised = sum(word[0].istitle() and lexicon.is_raised(word[0]) for word in words[1:])
    return raised >= max(2, len(words) / 4)


def case_edits(words: Sequence[re.Match[str]], lexicon: Lexicon, capitals: bool) -> list[Edit]:
    """The edits that give a sentence's words their usual case. The first keeps its capital."""
    if capitals:
        chosen = list(words)
    elif all(word[0].islower() for word in words):
        chosen = [word for word in words if not lexicon.has_form(word[0])]
        chosen = [word for word in chosen if lexicon.has_form(lexicon.usual_case(word[0]))]
    elif _in_title_case(words, lexicon):
        chosen = [word for word in words[1:] if word[0].istitle()]
        chosen = [word for word in chosen if not (lexicon.entries and lexicon.is_new(word[0]))]
    else:
        return []
    edits = []
    for word in chosen:
        usual = lexicon.usual_case(word[0])
        if word is words[0] and capitals:
            usual = usual[0].upper() + usual[1:]
        if usual != word[0]:
            edits.append(Edit(*word.span(), usual))
    return edits
