"""Readers and tokenisers."""

import gzip
import random
import unicodedata

import pytest
from conftest import sentences

import nextword
from nextword import Aligned, NextwordError, Table, TextFile, limits
from nextword.formats import lines as lines_module
from nextword.formats.lines import read_lines
from nextword.text.choice import TOKENISERS, Profile
from nextword.text.tokens import END, UNKNOWN, split_ids
from nextword.training.data.corpus import Corpus

CLEAN = "the café\nthe end\n"


def kept_pairs(pairs):
    with Corpus.of_pairs(pairs) as corpus:
        return [pair for block in corpus.blocks() for pair in zip(*block)]


def test_only_lf_or_crlf_ends_a_line(write):
    pairs = Aligned(write("s", "a\rb\nc\u2028d\ne\n"), write("t", "x\ny\u0085z\nw\n"))
    assert kept_pairs(pairs) == [("a\rb", "x"), ("c\u2028d", "y\u0085z"), ("e", "w")]


@pytest.mark.parametrize("chunk_bytes", [1, 2, 5, 64])
def test_lines_do_not_depend_on_where_reads_fall(chunk_bytes, write, monkeypatch):
    monkeypatch.setattr(lines_module, "CHUNK_BYTES", chunk_bytes)
    rng = random.Random(chunk_bytes)
    lines = ["".join(rng.choices("aé中😀 ", k=rng.randrange(6))) for _ in range(60)] + ["last"]
    for encoding in ("utf-8", "utf-16-le"):
        assert (
            list(read_lines(TextFile(write("f", ("\ufeff" + "\r\n".join(lines)).encode(encoding)), encoding))) == lines
        )


@pytest.mark.parametrize("tokens", ["word", "char", "subword"])
def test_files_as_people_save_them_give_the_same_model(tokens, write):
    def files(path, **options):
        model = nextword.train_language_model(path, arch="ngram", tokens=tokens, **options)
        return {name: bytes(memoryview(data)) for name, data in model.saved.files.items()}

    clean = files(write("clean", CLEAN))
    write("folder/.hidden", "junk"), write("folder/a.txt", "the café")
    for path in (
        write("with spaces.txt", "\ufeffthe café\r\nthe end\r\n"),
        write("unended", CLEAN.rstrip()),
        write("z.gz", gzip.compress(CLEAN.encode())),
        write("loose", "\n the cafe\u0301 \n\t\n\ufeffthe end\n\n"),
        write("folder/b/c.txt", "the end").parents[1],
        iter(["the café\n", "the end"]),
        CLEAN,
    ):
        assert files(path) == clean
    assert files(write("latin", CLEAN.encode("cp1252")), encoding="cp1252") == clean


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("f.txt", "fine\ncafé\n".encode("cp1252"), r"f\.txt, line 2, is not valid utf-8.*--encoding"),
        ("f.txt", "fine\n".encode("utf-16"), "line 1.*--encoding"),
        ("f.txt", "fine\n".encode("utf-16-le"), "line 1.*--encoding"),
        ("f.txt", b"", "no text"),
        ("f.txt", b" \n\n", "no text"),
        ("f.txt", b"one\rtwo\rthree\r", "CR alone"),
        ("f.gz", gzip.compress(b"text\n" * 99)[:-9], "Cannot read"),
        ("f.txt", b"fine\n" + b"x" * 1_100_000, "line 2, is over the limit of 1,000,000 bytes"),
    ],
    ids=list(map(str, range(8))),
)
@pytest.mark.parametrize("arch", ["lstm", "ngram"])
def test_unreadable_text_names_the_cause(arch, name, content, message, write):
    with pytest.raises(NextwordError, match=message):
        nextword.train_language_model(write(name, content), arch=arch)


def test_blocks_do_not_depend_on_how_the_text_was_read(write):
    lines = sentences(30_000)
    with Corpus.of_lines(lines, False) as listed, Corpus.of_lines(write("t", "\r\n".join(lines)), False) as read:
        blocks = list(read.blocks())
        assert blocks == list(listed.blocks())
        assert len(blocks) > 2
        assert [line for (block,) in blocks for line in block] == lines


def test_one_string_is_never_a_list_of_letters():
    with pytest.raises(NextwordError, match="a path, or a list of lines"):
        nextword.train_language_model("hi there")
    with pytest.raises(NextwordError, match=r"not a .source, target. pair"):
        nextword.train_translator(["ab", "cd"])


def test_unequal_files_are_refused_with_both_counts(write):
    with pytest.raises(NextwordError, match=r"a\.de has 5 lines but .*a\.en has 4\."):
        nextword.train_translator(Aligned(write("a.de", "x\n" * 5), write("a.en", "y\n" * 4)))
    assert len(kept_pairs(Aligned(write("a.de", "x\n\n\n"), write("a.en", "y")))) == 1


def test_a_blank_side_skips_its_pair_alone():
    with Corpus.of_pairs(Aligned(["a", "", "c", "d"], ["w", "x", " ", "z"])) as corpus:
        assert list(corpus.blocks()) == [[["a", "d"], ["w", "z"]]] and "skipped 2" in corpus.account()


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("t.tsv", '\ufeff"a, b"\tx y\tnote\r\n\r\n\t\r\n c \tz\tnote\r\n', {}),
        ("t.csv", '"""a, b""","x\ny"\n,\n\nc, z\n', {}),
        ("t.csv", 'source;target\n"""a, b""";x y\nc;z\n', {"delimiter": ";", "header": True}),
        ("t.tsv", 'My title\nen\tfr\tid\nx y\t"a,\tb"\nz\tc\t\n', {"skip_rows": 1, "header": True, "columns": "2+3,1"}),
    ],
)
def test_tables(name, content, options, write):
    assert kept_pairs(Table(write(name, content), **options)) == [('"a, b"', "x y"), ("c", "z")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.tsv", "source\ttarget\na\tb\n", "--header"),
        ("t.tsv", "English\tUrdu\na\tb\n", "--header"),
        ("t.tsv", "en\tfr\nthe cat\tle chat\n", "--header"),
        ("t.tsv", "My title\t\na\tb\n", "--skip-rows 1"),
        ("t.tsv", "a,b\n", "--delimiter"),
        ("t.tsv", 'a\tb\n"two\nlines"\tc\n', "--quoted"),
        ("t.csv", "a;b\nc;d\n", "--delimiter"),
        ("t.csv", "a, b;c\nd, e;f\n", "--delimiter"),
        ("t.csv", "a,b\nc,d,e\n", "line 2, has 3 columns"),
        ("t.tsv", "a\tb\nc\td\te\n", "line 2, has 3 columns.*--columns"),
        ("t.csv", 'a,b\n"c,d\n', "not valid CSV"),
    ],
)
def test_ambiguous_tables_name_the_option(name, content, message, write):
    with pytest.raises(NextwordError, match=message):
        kept_pairs(write(name, content))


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
