"""Pairs, glossaries and word lists, from whatever a user has. All the files here are synthetic."""

import gzip
import json

import kaldilm
import openpyxl
import polib
import pytest
from conftest import refused

import nextword
from nextword import Aligned, Table, TextFile
from nextword.formats.checks import training_pairs
from nextword.formats.glossary import read_glossary
from nextword.formats.pairs import aligned_lines, declared_languages, pairs_with, read_pairs
from nextword.formats.word_lists import read_vocabulary
from nextword.training.data.corpus import Corpus

PAIRS = [("Die Tür, bitte.", "The door, please."), ("Gut so.", "Fine.")]
TURNED = [pair[::-1] for pair in PAIRS]


def read(pairs, **options):
    return [pair for pair in read_pairs(pairs_with(pairs, **options)) if all(pair)]


def rows(form):
    return "".join(form.format(de=de, en=en, n=number) for number, (de, en) in enumerate(PAIRS))


def kept_pairs(pairs):
    with Corpus.of_pairs(pairs) as corpus:
        return [pair for block in corpus.blocks() for pair in zip(*block)]


def test_only_lf_or_crlf_ends_a_line(write):
    pairs = Aligned(write("s", "a\rb\nc\u2028d\ne\n"), write("t", "x\ny\u0085z\nw\n"))
    assert kept_pairs(pairs) == [("a\rb", "x"), ("c\u2028d", "y\u0085z"), ("e", "w")]


def test_unequal_files_are_refused_with_both_counts(write):
    with refused(r"a\.de has 5 lines but .*a\.en has 4\."):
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


def test_item_n_goes_with_item_n():
    assert read(Aligned(["a\nb", "c"], ["A", "B\nC"])) == [("a b", "A"), ("c", "B C")]
    records = [{"text": "A\nB"}, {"text": None}, {"text": "C"}]
    assert list(aligned_lines(["a", "b", "c"], records, "x\ny\nz")) == [
        ("a", "A B", "x"),
        ("b", "", "y"),
        ("c", "C", "z"),
    ]


def test_an_encoding_reaches_any_pairs(write):
    source, target, table = (write(name, text.encode("cp1252")) for name, text in zip("stp", ["é", "ü", "é\tü"]))
    for pairs in (Aligned(source, str(target)), Aligned([source], TextFile(target)), table, Table(table)):
        assert read(pairs, encoding="cp1252") == [("é", "ü")]


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("t.csv", rows("{de};{en}\r"), {}),
        ("t.csv", ",de,en\n" + rows('{n},"{de}","{en}"\n'), {}),
        ("t.csv", "sep=|\n" + rows("{de}|{en}\n"), {}),
        ("t.csv", "A title\n\nid;note;German;English\n" + rows("k{n};a note;{de};{en}\n"), {}),
        ("t.tsv", "target\tsource\tRemarks\n" + rows("{en}\t{de}\tnone\n"), {}),
        ("t.tsv", "de\ten\n" + rows("{de}\t{en}\nde\ten\n"), {}),
        ("t.tsv", "en\tfr\tde\n" + rows("{en}\tle\t{de}\n"), {"source_language": "de", "target_language": "en"}),
        ("t.tsv", "theirs\tours\n" + rows("{en}\t{de}\n"), {"columns": "ours,theirs"}),
        ("t.txt", rows('"{de}"\t"{en}"\r\n').encode("utf-16"), {}),
        ("t.jsonl", rows('{{"id": {n}, "translation": {{"de": "{de}", "en": "{en}"}}}}\n'), {}),
        ("t.jsonl", '{"translation": {"en": "x"}}\n' + rows('{{"translation": {{"de": "{de}", "en": "{en}"}}}}\n'), {}),
        ("t", rows('{{"translation": {{"en": "{en}", "fr": "x", "de": "{de}"}}}}\n'), {"columns": "de,en"}),
        ("t.jsonl", rows('{{"tgt": "{en}", "domain": "news", "src": "{de}"}}\n'), {}),
    ],
)
def test_records_give_the_clean_pairs(name, content, options, write):
    assert read(write(name, content), **options) == PAIRS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.tsv", "English\tUrdu\na\tb\n", "--header"),
        ("t.tsv", "Ours\tTheirs\nthe cat\tle chat\n", "--header"),
        ("t.tsv", "My title\t\na\tb\n", "--skip-rows 1"),
        ("t.tsv", "a,b\n", "--delimiter"),
        ("t.csv", "go,went;PST\nsee,saw;PST\n", "--delimiter"),
        ("t.csv", "a,b\nc,d,e\nf,g\n", "line 2, has 3 columns"),
        ("t.tsv", "a\tb\nc\td\te\n", "line 2, has 3 columns.*--columns"),
        ("t.csv", 'a,b\n"c,d\n', "line 2, is not valid CSV"),
        ("t.tsv", "1\tthe cat\tle chat\n2\ta dog\tun chien\n", "--columns"),
        ("t.csv", ",en\n0,the cat\n1,a dog\n", "needs two fields"),
        ("t.jsonl", '{"translation": {"de": "a", "en": "b", "fr": "c"}}', r"translation\.fr.*--columns"),
    ],
)
def test_ambiguous_tables_name_the_option(name, content, message, write):
    with refused(message):
        read(write(name, content))


def test_quotation_marks_in_tsv_are_text(write):
    pairs = [('"Hi.', '"Hallo.'), ('Bye."', 'Tschüs."'), ('"Yes"', '"Ja"')]
    assert read(write("t.tsv", ["\t".join(pair) for pair in pairs])) == pairs


def test_a_spreadsheet(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["A cover"])
    sheet = book.create_sheet()
    for row in [(), ("de", "en"), *PAIRS, (42, "forty-two")]:
        sheet.append([None, *row])
    book.save(tmp_path / "t.xlsx")
    assert read(tmp_path / "t.xlsx") == read(tmp_path / "t.xlsx", columns="2,3") == [*PAIRS, ("42", "forty-two")]


def test_pairs_from_python():
    columns = dict(zip(("de", "en"), zip(*PAIRS)))
    dataset = [{"translation": {"de": de, "en": en}} for de, en in PAIRS]
    assert read(columns) == read(dataset) == read(iter(dataset)) == read(iter(PAIRS)) == PAIRS
    assert read(dataset, source_language="en") == read(Table(columns, "en,de")) == read(PAIRS, columns="2,1") == TURNED
    assert declared_languages(dataset) == ("de", "en")
    once = iter(dataset)
    assert declared_languages(once) == declared_languages(Table(once)) == (None, None) and len(list(once)) == 2
    with refused("items"):
        read(dict(PAIRS))


UNIT = (
    '<tu><tuv xml:lang="EN-us"><seg>{en}<ph>&lt;br&gt;</ph></seg></tuv>'
    '<tuv lang="de"><seg><hi>{de}</hi></seg></tuv></tu>'
)
TMX = '<tmx><header srclang="de"/><body>' + rows(UNIT) + "</body></tmx>"
XLIFF_1 = (
    '<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2"><file source-language="de" target-language="en-US"><body>'
    + rows("<trans-unit><source>{de}</source><target><g>{en}</g></target></trans-unit>")
    + "<trans-unit><source>Neu</source><alt-trans><target>Old</target></alt-trans></trans-unit></body></file></xliff>"
)
XLIFF_2 = (
    '<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" srcLang="de" trgLang="en-US"><file><unit>'
    + rows("<segment><source>{de}</source><target>{en}</target></segment>")
    + "</unit></file></xliff>"
)
PO = r"""msgid ""
msgstr "Language: en_US\nX-Source-Language: de\nContent-Type: text/plain; charset=ISO-8859-1\n"

msgid "Die Tür, bitte."
msgid_plural "Gut so."
msgstr[0] "The door, "
"please."
msgstr[1] "Fine."

#, fuzzy
msgid "Neu"
msgstr "Old"

#~ msgid "Alt"
#~ msgstr "Old"
"""


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.tmx.gz", gzip.compress(TMX.encode())),
        ("t.tmx", TMX.encode("utf-16")),
        ("t.xlf", XLIFF_1),
        ("t.xliff", XLIFF_2),
        ("t.po", PO.encode("latin-1")),
        ("t.mo", polib.pofile(PO).to_binary()),
    ],
    ids=lambda value: value if len(value) < 9 else "",
)
def test_translators_files_give_pairs_and_languages(name, content, write):
    path = write(name, content)
    assert read(path) == PAIRS and declared_languages(path) == ("de", "en-US")
    assert read(path, source_language="en", target_language="de") == read(path, columns="en,de") == TURNED
    with refused("--target-language fr is not there"):
        read(path, target_language="fr")


def test_a_catalogue_need_not_declare_its_source(write):
    path = write("t.po", PO.replace(r"X-Source-Language: de\n", "").encode("latin-1"))
    assert read(path, columns="de,en") == PAIRS and read(path, source_language="en", target_language="de") == TURNED
    assert declared_languages(path) == (None, "en-US")


def test_xml_loads_nothing_from_outside(write):
    outside = write("outside.txt", "outside")
    declared = f'<!DOCTYPE tmx [<!ENTITY x SYSTEM "{outside.as_uri()}">]>'
    with refused("Cannot read"):
        read(write("t.tmx", declared + TMX.replace("Fine.", "&x;")))
    assert read(write("t.tmx", f'<!DOCTYPE tmx SYSTEM "{outside.as_uri()}">' + TMX)) == PAIRS


def test_a_folder_of_pairs_has_one_direction(write):
    folder = write("in/a.tmx", TMX).parent
    write("in/b.jsonl", [json.dumps({"en": en, "de": de}) for de, en in PAIRS])
    with refused(r"b\.jsonl has en where an earlier file has de"):
        read(folder)
    assert read(folder, columns="de,en") == PAIRS * 2


def test_training_shows_the_direction_and_a_pair(write, caplog):
    caplog.set_level("INFO", "nextword")
    assert list(training_pairs(write("t.tmx", TMX))) == PAIRS
    assert "from de to en-US" in caplog.text and "'Die Tür, bitte.' -> 'The door, please.'" in caplog.text


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("cmu.dict", ";;; a comment\nthe DH AH0\nthe(2)  DH IY0 # stressed\n"),
        ("lexicon.txt", "the DH AH0\nthe DH IY0\n"),
        ("lexiconp.txt", "the 1.0 DH AH0\nthe 0.5 DH IY0\n"),
        ("aligner.txt", "the\t0.99\t0.1\t1.0\t1.0\tDH AH0\nthe\t0.5\t0.0\t1.25\t1.0\tDH IY0\n"),
    ],
)
def test_lexicons(name, content, write):
    assert read(write(name, content)) == [("the", "DH AH0"), ("the", "DH IY0")]
    assert read_vocabulary(write(name, content)).words == ["the"]


@pytest.mark.parametrize(
    ("name", "content"),
    [("v.tsv", "text\t9\nthe\t2\n"), ("v", "  9 text\n  2 the\n"), ("v.json", '{"text": 0, "the": 1}')],
)
def test_word_lists(name, content, write):
    assert read_vocabulary(write(name, content)) == (["text", "the"], "<unk>")


def test_each_entry_of_a_glossary_is_used_or_named(write, caplog):
    path = write("g.tsv", "Hund dog\nTür\tgate\n\nTür\tdoor\nguten Tag   good day\n")
    assert read_glossary(path, "cp1252") == {"Hund": "dog", "Tür": "door", "guten Tag": "good day"}
    assert "line 1, has spaces for its tab" in caplog.text and "line 4, gives 'Tür' again" in caplog.text
    assert read_glossary(write("g.csv", "Tür;door".encode("cp1252")), "cp1252") == {"Tür": "door"}
    assert read_glossary(write("g.tmx", TMX)) == dict(PAIRS)
    for row in ("guten Tag good day", "guten Tag\t"):
        with refused("line 2, is not a phrase and its translation"):
            read_glossary(write("g.tsv", ["Hund\tdog", row]))


@pytest.mark.parametrize(
    "content",
    ["<eps> 0\n<UNK> 1\ntext 2\nthe 3\n#0 4\n<s> 5\n</s> 6\n", "<UNK> SPN\ntext T\nthe DH AH\nthe(2) DH IY\n"],
    ids=["symbols", "lexicon"],
)
def test_kaldi_accepts_a_model_with_its_vocabulary(content, write, tmp_path):
    assert read_vocabulary(write("words.txt", content)) == (["text", "the"], "<UNK>")
    model = nextword.train_language_model(["the text", "the other text"], arch="ngram", vocab=tmp_path / "words.txt")
    model.export_arpa(tmp_path / "lm.arpa")
    assert kaldilm.arpa2fst(str(tmp_path / "lm.arpa"), disambig_symbol="#0", write_symbol_table=str(tmp_path / "out"))
    symbols = (tmp_path / "out").read_text().split()[::2]
    assert sorted(symbols) == ["#0", "</s>", "<UNK>", "<eps>", "<s>", "text", "the"]
    assert nextword.load(tmp_path / "lm.arpa").score("other").logprob == pytest.approx(model.score("other").logprob)


def test_irstlm_files_are_refused_by_name(write):
    arpa = "iARPA\n\n\\data\\\nngram 1=2\n\n\\1-grams:\n-1\t<s>\n-1\t</s>\n\\end\\\n"
    with refused(r"IRSTLM's iARPA.*compile-lm"):
        nextword.load(write("lm.ilm.gz", gzip.compress(arpa.encode())))
