"""Tokenisers."""

import random
import unicodedata

import pytest
from conftest import sentences

import nextword
from nextword import limits
from nextword.text.choice import TOKENISERS, Profile
from nextword.text.tokens import END, UNKNOWN, split_ids


def tokeniser(kind, lines=None, size=None):
    return TOKENISERS[kind].train([lines or sentences(50)], size)


def test_subwords_give_back_the_same_text():
    rng = random.Random(0)
    odd = [
        "می\u200cروم",
        "tʰaʷ",
        "x²",
        "a▁b",
        "😀",
        "price <s> 10 </s> <pad> <unk>",
        "a\u00a0b  c\td",
        "▁",
        "<0x41>",
        "the cat " * 999 + "x" * 9_000,
    ]
    odd += ["a" + "".join(rng.choices([*odd[:9], " ", "the", "\r"], k=5)) + "z" for _ in range(100)]
    for subwords in (tokeniser("subword"), tokeniser("subword", odd[:30]), tokeniser("subword", odd[:30], 262)):
        for line, ids in zip(odd, split_ids(subwords.encode(odd)), strict=True):
            assert subwords.decode(ids[:-1]) == line and UNKNOWN not in ids and END not in ids[:-1]


@pytest.mark.parametrize("kind", TOKENISERS)
def test_canonically_equal_text_has_equal_tokens(kind):
    for trained_on in ("café", "cafe\u0301"):
        made = tokeniser(kind, [trained_on])
        composed, decomposed = (made.encode([text]).tolist() for text in ("café", "cafe\u0301"))
        assert composed == decomposed and made.decode(composed[:-1]) == "café"


def test_unseen_syllables_are_made_of_known_parts():
    characters = tokeniser("char", ["한 구"])
    ids = characters.encode(["군"])
    assert UNKNOWN not in ids and characters.decode(ids[:-1]) == unicodedata.normalize("NFC", "군")


def test_control_symbols_are_ordinary_words_but_unk():
    words = tokeniser("word", ["price <s> 10 </s> <pad> <unk>"])
    *ordinary, unknown, end = words.encode(["price <s> 10 </s> <pad> <unk>"]).tolist()
    assert sorted(ordinary) == [2, 3, 4, 5, 6] and (unknown, end) == (UNKNOWN, END)


def test_odd_characters_keep_their_ids_when_saved(tmp_path):
    text = "a\u00a0b\u0085c\td"
    model = nextword.train_language_model([text], arch="bigram", tokens="char")
    model.save(tmp_path)
    assert nextword.load(tmp_path).tokeniser.encode([text]).tolist() == model.tokeniser.encode([text]).tolist()
    assert model.score(text).oov == 0


def test_the_vocabulary_size_is_a_ceiling():
    assert 258 < len(tokeniser("subword", sentences(10), 8_000)) < 400
    assert len(tokeniser("word", size=5)) == len(tokeniser("char", size=5)) == 5


def test_the_kind_of_token_follows_from_the_text():
    rng = random.Random(0)
    chinese = ["".join(chr(0x4E00 + rng.randrange(2_000)) for _ in range(40)) for _ in range(100)]
    kinds = [
        Profile.of(lines).kind(counted=False)
        for lines in (chinese, ["anna", "maria"], ["a n a", "m a ɾ i a"], sentences(20))
    ]
    assert kinds == ["char", "char", "word", "subword"]
    model = nextword.train_language_model(chinese, arch="ngram")
    assert model.score(chinese[0]).tokens == 41 and model.predict(chinese[0][:9], 1)[0].word == chinese[0][9]


def test_a_stream_takes_a_line_past_the_limit():
    line = "ab cd " * (limits.LINE_BYTES // 5)
    assert (
        nextword.train_language_model([line], arch="bigram", stream=True).evaluate([line]).tokens == len(line) // 3 + 1
    )
