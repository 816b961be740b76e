"""A small synthetic English-Urdu corpus, made from a grammar. It is not real text.

Urdu puts the verb last. In the past tense it marks the subject with نے and a person as object with کو, or
with سے for some verbs; a verb agrees in gender with an unmarked object. The present tense agrees with the subject.
"""

import itertools
import random

# English, Urdu, and whether feminine.
_PEOPLE = [
    ("Zaid", "زید", False), ("Khalid", "خالد", False), ("Ali", "علی", False), ("Ahmed", "احمد", False),
    ("Bilal", "بلال", False), ("Sara", "سارہ", True), ("Fatima", "فاطمہ", True), ("Maryam", "مریم", True),
    ("Ayesha", "عائشہ", True), ("the teacher", "استاد", False), ("the doctor", "ڈاکٹر", False),
    ("the farmer", "کسان", False), ("the girl", "لڑکی", True), ("the woman", "عورت", True),
]  # fmt: skip
# English past and present; Urdu object marker, past, and present stem.
_TO_PEOPLE = [
    ("slapped", "slaps", "کو", "تھپڑ مارا", "تھپڑ مار"), ("saw", "sees", "کو", "دیکھا", "دیکھ"),
    ("called", "calls", "کو", "بلایا", "بلا"), ("stopped", "stops", "کو", "روکا", "روک"),
    ("recognised", "recognises", "کو", "پہچانا", "پہچان"), ("asked", "asks", "سے", "پوچھا", "پوچھ"),
    ("woke", "wakes", "کو", "جگایا", "جگا"),
]  # fmt: skip
_READABLE = [("a book", "کتاب", True), ("a letter", "خط", False), ("a story", "کہانی", True)]
_EDIBLE = [("an apple", "سیب", False), ("a mango", "آم", False), ("bread", "روٹی", True)]
# English past and present; Urdu masculine past, feminine past and present stem; objects.
_TO_THINGS = [
    ("read", "reads", "پڑھا", "پڑھی", "پڑھ", _READABLE), ("wrote", "writes", "لکھا", "لکھی", "لکھ", _READABLE),
    ("ate", "eats", "کھایا", "کھائی", "کھا", _EDIBLE),
    ("bought", "buys", "خریدا", "خریدی", "خرید", _EDIBLE + _READABLE[:1]),
]  # fmt: skip
_PLACES = [("", ""), ("at home", "گھر میں"), ("in the garden", "باغ میں"), ("at school", "اسکول میں")]

SHOWN = [
    "Zaid slapped Khalid",
    "Khalid saw Zaid",
    "Sara wrote a story at school",
    "the girl eats a mango in the garden",
]


def sentence_pairs() -> list[tuple[str, str]]:
    pairs = []
    for (subject, doer, feminine), (place, where) in itertools.product(_PEOPLE, _PLACES):
        present = "تی ہے" if feminine else "تا ہے"
        clauses = []  # The English verbs and object; the Urdu object, past verb and stem.
        for (other, whom, _), (did, does, marker, past, stem) in itertools.product(_PEOPLE, _TO_PEOPLE):
            if other != subject:
                clauses.append((did, does, other, f"{whom} {marker}", past, stem))
        for did, does, *pasts, stem, things in _TO_THINGS:
            clauses += [(did, does, thing, what, pasts[gender], stem) for thing, what, gender in things]
        for did, does, thing, what, past, stem in clauses:
            pairs.append((f"{subject} {did} {thing} {place}", f"{doer} نے {where} {what} {past}"))
            pairs.append((f"{subject} {does} {thing} {place}", f"{doer} {where} {what} {stem}{present}"))
    return [(" ".join(english.split()), " ".join(urdu.split())) for english, urdu in pairs]


def split() -> tuple[list[tuple[str, str]], list[tuple[str, str]]]:
    """Training pairs, and held-out ones that begin with `SHOWN`."""
    urdu = dict(sentence_pairs())
    others = [english for english in urdu if english not in SHOWN]
    random.Random(0).shuffle(others)
    return [(each, urdu[each]) for each in others[300:]], [(each, urdu[each]) for each in SHOWN + others[:296]]
