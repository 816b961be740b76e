"""Documents in and out, through a stand-in for the translator that gives exact answers."""

import gzip
import json
import random
import re
from types import SimpleNamespace

import lxml.etree
import lxml.html
import polib
import pytest
from conftest import good_translator, refused
from markdown_it import MarkdownIt

import nextword
from nextword import limits

TAG = r"(</?g\d+>|<w\d+>|<x\d+/>)"


class StandIn:
    """Answers from a dict, by a function, or else in capitals. It doubts every line that holds "doubt"."""

    def __init__(self, answers=None, language=None):
        self.answer = answers.__getitem__ if isinstance(answers, dict) else answers or capitals
        self.manifest = SimpleNamespace(languages=language and ["xx", language])
        self.given = []

    def translate(self, lines):
        self.given += lines
        return [SimpleNamespace(text=self.answer(line), warnings=["a loop"] * ("doubt" in line)) for line in lines]


def capitals(line):
    return re.sub(rf"{TAG}|%\S+|\{{\w*\}}|([a-zü]+)", lambda found: found[0].upper() if found[2] else found[0], line)


def translated(kind, text, answers=None, language=None):
    return nextword.translate_document(StandIn(answers, language), text, format=kind).text


def sources(kind, text):
    nextword.translate_document(model := StandIn(), text, format=kind)
    return model.given


def rendered(markdown):
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown)


def elements(page):
    root = lxml.html.document_fromstring(f"<body>{page}")
    return sorted((each.tag, each.get("href", ""), sorted(each.attrib)) for each in root.iter("*"))


def cues(*texts, step=2):
    return "".join(
        f"{number + 1}\n00:00:{number * step:02},000 --> 00:00:{number * step + 1:02},900\n{text}\n\n"
        for number, text in enumerate(texts)
    )


def catalogue(entries, language="de", rule="nplurals=2; plural=(n != 1);"):
    fields = ["Content-Type: text/plain; charset=UTF-8", f"Language: {language}", f"Plural-Forms: {rule}"]
    return 'msgid ""\nmsgstr ""\n' + "".join(f'"{field}\\n"\n' for field in fields) + "\n" + entries


def xliff_1(units):
    namespace = "urn:oasis:names:tc:xliff:document:1.2"
    return f"<xliff version='1.2' xmlns='{namespace}'><file target-language='de'><body>{units}</body></file></xliff>"


def xliff_2(units, language=' trgLang="de"'):
    return f'<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0"{language}><file>{units}</file></xliff>'


# HTML


def test_a_sentence_goes_whole_and_its_markup_follows_its_words():
    answers = {"Er hat <g1>das Buch</g1> mit <w2> gelesen.": "With <w2> he read <g1>the book</g1>."}
    page = "<P class=a>\n  Er hat <A HREF='x?a&b'>das Buch </A>mit\n  <code>less <b>-R</b></code> gelesen.\n<p>"
    expected = "<P class=a>\n  With <code>less <b>-R</b></code> he read\n  <A HREF='x?a&b'>the book</A>.\n<p>"
    assert translated("html", page, answers) == expected


@pytest.mark.parametrize(
    "expected",
    [
        "<!doctype html><title>ONE</title><style>a > b {}</style><!-- a <b> note --><?php echo a ?>",
        "<p>ONE <script>if (a<b) two('</p>')</script> THREE</p><pre>a <b>b</b></pre><textarea>text</textarea>",
        '<p translate="no">one <b title="a">two</b> <i translate="yes">THREE</i><p>FOUR',
        "<ul><li translate=no>one<ul><li>two</ul><li>THREE <span class='a notranslate'>four</span></ul>",
        '<img alt="A DOG" src="a dog.png" title=\'A B\' data-title="a > b"><input placeholder="NAME" value="a">',
        '<meta name="description" content="A PAGE"><meta name="viewport" content="a"><input type="submit" value="GO">',
        "ONE &amp; TWO&nbsp;THREE &lt;g1&gt; <b>FOUR</b> <![if old]>FIVE<![what]> <a href='never ends",
        "<p>ONE <b>TWO <i>THREE</b> FOUR</i> FIVE</u>",
    ],
)
def test_html_changes_only_what_is_text(expected):
    assert translated("html", expected.lower()) == expected


def test_a_page_in_ascii_that_names_no_encoding_stays_in_ascii():
    assert translated("html", "<html><p>f&uuml;r") == "<html><p>F&#220;R"
    assert translated("html", "<p>f&uuml;r") == "<p>FÜR"


def test_a_line_break_parts_an_address_but_not_a_sentence():
    page = "<p><b>Anna Berg<br>\nHamburg</b></p><p>Ein Mann in einem<br/>roten Hemd.<br>Ende</p>"
    assert sources("html", page) == ["Anna Berg", "Hamburg", "Ein Mann in einem roten Hemd.", "Ende"]
    assert translated("html", page).lower() == page.lower()


def test_what_the_model_writes_stays_text_in_html():
    page = translated("html", "<p title=a lang='b'>c</p>", lambda _: "\"'><i>&amp;\x01")
    assert page == "<p title=\"&quot;'&gt;&lt;i&gt;&amp;amp;\" lang='b'>\"'&gt;&lt;i&gt;&amp;amp;</p>"


@pytest.mark.parametrize(
    "answer",
    ["", "a b", "<g1>a</g1> <g2>b", "</g1>a<g1> <g2>b</g2>", "<g1>a <g2>b</g2></g1>", "<g1>a</g1><g2>b</g2><x3/>"],
)
def test_a_translation_that_spoils_the_markup_is_not_used(answer, caplog):
    page = "<hr>\n<p>\n<a href=1>one</a> or <a href=2>two</a>"
    document = nextword.translate_document(StandIn(lambda _: answer), page, format="html")
    assert document.text == page and [warning.line for warning in document.warnings] == [3]
    assert "line 3: the translation lost" in caplog.text


# Markdown


@pytest.mark.parametrize(
    "expected",
    [
        "---\ntitle: a page\n---\n# ONE #\n\nTWO\n===\n\n```py\ncode\n```\n\n    code\n",
        "> 1. ONE *TWO*\n>    THREE `four`\n>\n>\tFIVE\n\n- [ ] SIX  \n  SEVEN\\\n  EIGHT\n",
        '[ONE](a_b.md "TWO") ![THREE](c.png) <http://a.b> [FOUR][c] ~~FIVE~~\n\n[c]: d.md\n',
        "| ONE | `a\\|b` |\n|---|:-:|\nTWO \\| THREE|TWO\n",
        '<div translate="no">\n\none\n\n</div>\n\n> <p>TWO\n> <b>THREE</b></p>\n\nFOUR <kbd>a</kbd> <var>b\n\nFIVE\n',
        "ONE[^a] $x_a * y_b$ {{ a.b }} :smile: \\$5 [TWO] A_B 2 * 3\n\n[^a]: THREE\n[^b]: FOUR\n\n# FIVE {#five}\n",
    ],
)
def test_markdown_changes_only_what_is_text(expected):
    assert translated("md", expected.lower()) == expected


def test_a_wrapped_sentence_goes_whole_and_comes_back_wrapped():
    answers = {"Ein Mann in einem <g1>roten Hemd</g1> spielt Gitarre.": "A man in a <g1>red shirt</g1> plays guitar."}
    text = "> - Ein Mann in einem **roten\r\n>   Hemd** spielt Gitarre.\r\n"
    assert translated("md", text, answers) == "> - A man in a **red shirt**\r\n>   plays guitar.\r\n"


def test_a_link_that_is_known_by_its_text_still_leads_there():
    text = "see [docs], [docs][] and [`a`]\n\n[docs]: d\n[`a`]: e\n"
    assert translated("md", text).startswith("SEE [DOCS][docs], [DOCS][docs] AND [`a`]\n")


def test_emphasis_inside_a_word_is_still_emphasis():
    assert translated("md", "a _red_ shirt", lambda _: "一件<g1>红色</g1>衬衫") == "一件<em>红色</em>衬衫"


HOSTILE = [
    "# a",
    "- a",
    "1. a",
    "> a",
    "*a* _b_",
    "`a`",
    "[a](b)",
    "<b>a</b>",
    "a | b",
    "&amp; \\*",
    "a #",
    "```",
    "a\n\nb",
]


@pytest.mark.parametrize("answer", HOSTILE)
@pytest.mark.parametrize("text", ["one\ntwo", "## one", "| one |\n|---|"])
def test_what_the_model_writes_stays_text_in_markdown(text, answer):
    page = rendered(translated("md", text, lambda _: answer))
    assert elements(page) == elements(rendered(text))
    assert lxml.html.fromstring(page).text_content().split() == answer.split()


# Subtitles


def test_a_sentence_over_several_cues_goes_whole_and_is_shared_out():
    answers = {
        "Ein Mann, der ein rotes Hemd trägt, spielt auf der Straße Gitarre.": (
            "A man who is wearing a red shirt, plays guitar in the street."
        ),
        "Wer?": "Who?",
        "Er.": "He.",
    }
    text = cues("{\\an8}<i>Ein Mann, der ein\nrotes Hemd trägt,</i>", "spielt auf der Straße Gitarre.", "- Wer?\n- Er.")
    expected = cues("{\\an8}<i>A man who is\nwearing a red shirt,</i>", "plays guitar in the street.", "- Who?\n- He.")
    assert translated("srt", text, answers) == expected


def test_where_a_sentence_does_not_run_on():
    assert sources("srt", cues("Er gibt dem Kind", "Brot.", "Ich will...", "...weg.")) == [
        "Er gibt dem Kind Brot.",
        "Ich will weg.",
    ]
    assert sources("srt", cues("Ein Hund", "rennt", "Eine Frau liest")) == ["Ein Hund rennt", "Eine Frau liest"]
    assert sources("srt", cues("[Musik]", "Ein Hund", "- rennt.")) == ["[Musik]", "Ein Hund", "rennt."]
    assert sources("srt", cues("Ein Hund", "rennt.", step=10)) == ["Ein Hund", "rennt."]
    assert max(len(each.split()) for each in sources("srt", cues(*["und"] * 25))) == 6


def test_no_cue_is_left_empty_or_with_half_a_pair():
    assert translated("srt", cues("a\nb", "c."), lambda _: "Yes.") == cues("Yes.", "Yes.")
    assert translated("srt", cues("a b", "c d."), lambda _: "他们都在读书。") == cues("他们都在", "读书。")
    text = translated("srt", cues("a <i>b</i> c", "d e f."), lambda _: "A <g1>B C D E</g1> F.")
    assert text == cues("A", "<i>B C D E</i> F.")


def test_webvtt_keeps_all_but_its_cues_text():
    head = "WEBVTT a title\n\nSTYLE\n::cue { color: red }\n\nNOTE a note\n\nintro\n00:01.000 --> 00:02.000 line:0\n"
    text = head + "<v Anna>one &amp; <c.loud>two</c>.\n<v Ben>three <00:01.500>four\n"
    assert translated("vtt", text) == head + "<v Anna>ONE &amp; <c.loud>TWO</c>.\n<v Ben>THREE <00:01.500>FOUR\n"


def test_what_the_model_writes_stays_text_in_subtitles():
    answer = "<b>\n\n0:01.0 --> 0:02.0 {\\an8}"
    assert translated("srt", cues("a"), lambda _: answer) == cues("‹b> 0:01.0 → 0:02.0 {⧵an8}")
    assert translated("vtt", cues("a"), lambda _: answer) == cues("&lt;b&gt; 0:01.0 --&gt; 0:02.0 {&#92;an8}")


# PO

PLURAL = 'msgid "%d file"\nmsgid_plural "%d files"\nmsgstr[0] ""\nmsgstr[1] ""\n'


def test_only_empty_entries_are_filled():
    kept = '#, fuzzy\nmsgid "b"\nmsgstr   "" "alt"\n\n#~ msgid "c"\n#~ msgstr ""\n\n'
    entry = '#. a note\n#: a.c:1\nmsgctxt "menu"\nmsgid ""\n"\\n\\t\\"open\\" "\n"it\\a \\033\\\\\\n"\nmsgstr '
    filled = '""\n"\\n"\n"\\t\\"OPEN\\" IT\\a \\033\\\\\\n"'
    assert translated("po", catalogue(f'{kept}{entry}""\n')) == catalogue(f"{kept}{entry}{filled}\n")


@pytest.mark.parametrize(
    ("language", "forms"),
    [
        ("ja", ["FILES"]),
        ("de", ["FILE", "FILES"]),
        ("pl", ["FILE", "FILES", "FILES"]),
        ("ar", ["FILES", "FILE", *["FILES"] * 4]),
    ],
)
def test_a_template_gets_the_plural_forms_of_the_models_language(language, forms):
    template = catalogue(PLURAL, "", "nplurals=INTEGER; plural=EXPRESSION;").replace("UTF-8", "CHARSET")
    for text in (template, PLURAL):
        result = polib.pofile(translated("pot", text, language=language))
        assert list(result[0].msgstr_plural.values()) == [f"%d {form}" for form in forms]
        assert result.metadata["Plural-Forms"].startswith(f"nplurals={len(forms)};")
        assert (result.metadata["Language"], result.metadata["Content-Type"]) == (language, "text/plain; charset=UTF-8")


def test_a_form_that_21_takes_too_shows_its_number():
    text = catalogue(PLURAL.replace('"%d file"', '"one file"'), "is", "nplurals=2; plural=n%10!=1;")
    assert polib.pofile(translated("po", text))[0].msgstr_plural == {0: "%d FILES", 1: "%d FILES"}


def test_a_doubtful_entry_is_fuzzy_and_its_line_is_named(write, caplog):
    entries = ['msgid "sure"', '#: a.c:1\nmsgid "doubt"', '#, c-format\nmsgid "doubt %s"']
    path = write("de.po", catalogue("".join(f'{entry}\nmsgstr ""\n\n' for entry in entries)))
    document = nextword.translate_document(StandIn(), path)
    assert [entry.flags for entry in polib.pofile(document.text)] == [[], ["fuzzy"], ["fuzzy", "c-format"]]
    assert document.warnings == [(11, "a loop"), (15, "a loop")] and "de.po, line 11: a loop." in caplog.text


@pytest.mark.parametrize(
    ("flag", "source", "answer", "is_fuzzy"),
    [
        ("c-format", "%s of %d", "%d von %s", True),
        ("c-format", "all of %s", "100% von %s", True),
        ("c-format", "all of %s", "%s zu 100%", True),
        ("c-format", "%1$s of %2$d", "%2$d von %1$s", False),
        ("python-format", "%(a)s of %(b)s", "%(b)s von %(a)s", False),
        ("python-brace-format", "a {b}", "a {c}", True),
        ("no-c-format", "50% of it", "50% davon", False),
    ],
)
def test_an_entry_that_would_crash_its_program_is_fuzzy(flag, source, answer, is_fuzzy):
    text = translated("po", catalogue(f'#, {flag}\nmsgid "{source}"\nmsgstr ""\n'), {source: answer})
    assert polib.pofile(text)[0].fuzzy == is_fuzzy


def test_a_programs_help_is_translated_by_its_columns():
    message = r"Commands:\n  add    add a file to\n         the list\n  rm     drop it\n  --all\n     every one\n"
    text = catalogue(f'msgid "{message}"\nmsgstr ""\n')
    assert sources("po", text) == ["Commands:", "add", "add a file to the list", "rm", "drop it", "--all", "every one"]
    assert polib.pofile(translated("po", text))[0].msgstr == polib.unescape(message).upper()


def test_a_catalogue_of_another_language_is_noticed(caplog):
    translated("po", catalogue(PLURAL, "fr_CA"), language="de")
    assert "the file is for fr_CA, but the model writes de" in caplog.text


# XLIFF


def test_xliff_1_gets_targets_and_states():
    inline = "{} <g id='1'>{}</g> <x id='2'/> <bpt id='3'>&lt;b></bpt>{}<ept id='3'>&lt;/b></ept> &amp; <ph>br</ph>"
    source, target = inline.format("a", "b", "c"), inline.format("A", "B", "C")
    kept = "<trans-unit><source>d</source><target>alt</target></trans-unit>"
    kept += "<group translate='no'><trans-unit><source>e</source></trans-unit></group>"
    units = "<trans-unit>\n <source>{}</source>{}\n <note>f</note></trans-unit><trans-unit><source>doubt</source>{}"
    units += "</trans-unit>" + kept
    text = xliff_1(units.format(source, "", "<target state='new' xml:lang='de'/>"))
    new = f'\n <target state="translated">{target}</target>'
    doubtful = "<target state=\"needs-review-translation\" xml:lang='de'>DOUBT</target>"
    assert translated("xlf", text) == xliff_1(units.format(source, new, doubtful))
    assert sources("xlf", text)[0] == "a <g1>b</g1> <w2> <g3>c</g3> & <w4>"


def test_xliff_1_keeps_its_segments():
    marked = "<mrk mtype='seg' mid='1'>a.</mrk> <mrk mtype='seg' mid='2'>b <mrk mtype='protected'>c</mrk>.</mrk>"
    text = xliff_1(f"<trans-unit><source>a. b c.</source><seg-source>{marked}</seg-source></trans-unit>")
    assert sources("xlf", text) == ["a.", "b <w1>."]
    target = marked.replace(">a", ">A").replace(">b", ">B")
    assert f'</seg-source><target state="translated">{target}</target>' in translated("xlf", text)


def test_xliff_2_gets_targets_states_and_a_language():
    source = '{} <pc id="1">{}</pc> <sm id="m" translate="no"/>c<em startRef="m"/>'
    units = "<unit><segment{}><source>{}</source>{}</segment><segment{}><source>doubt</source>{}</segment></unit>"
    units += '<unit translate="no"><segment><source>d</source></segment></unit>'
    before = units.format("", source.format("a", "b"), "", ' state="initial"', "<target>doubt</target>")
    after = units.format(
        ' state="translated"',
        source.format("a", "b"),
        f"<target>{source.format('A', 'B')}</target>",
        ' state="initial" subState="nextword:needs-review"',
        "<target>DOUBT</target>",
    )
    assert translated("xliff", xliff_2(before, ""), language="de") == xliff_2(after)


def test_xml_loads_nothing_from_outside(write):
    secret, unit = write("secret", '<!ENTITY a "b">'), xliff_1("<trans-unit><source>&a;</source></trans-unit>")
    for doctype in (f'[<!ENTITY a SYSTEM "{secret}">]', f'SYSTEM "{secret}"', '[<!ENTITY a "b">]'):
        with refused("has the entity 'a'"):
            translated("xlf", f"<!DOCTYPE xliff {doctype}>{unit}")


# Every format


def random_sentence(rng, pairs, lone, depth=0):
    parts = []
    for _ in range(rng.randint(1, 5)):
        kind = rng.random()
        if kind < 0.25 and depth < 2:
            opening, closing = rng.choice(pairs)
            parts.append(opening + random_sentence(rng, pairs, lone, depth + 1) + closing)
        else:
            parts.append(rng.choice(lone if kind < 0.45 else ["ein", "Hund,", "über", "rennt.", "读书", "12", "%s"]))
    return parts[0] + "".join(rng.choice([" ", " ", "  ", "\n", "\t"]) + part for part in parts[1:])


def random_document(kind, rng):
    def several(pairs, lone):
        return [random_sentence(rng, pairs, lone) for _ in range(5)]

    if kind == "html":
        pairs = [("<b>", "</b>"), ("<SPAN title='a b'>", "</SPAN >"), ("<code>", "</code>")]
        texts = several(pairs, ["<br>", "<img alt=a>", "&uuml;", "&lt;x1/&gt;", "<!-- a -->", "&"])
        return "".join(rng.choice(["<p>{}</p>\n", "<div>{}</div>", "<h1>{}</h1>\r\n"]).format(each) for each in texts)
    if kind == "md":
        pairs = [("*", "*"), ("__", "__"), ("[", "](a)"), ("<u>", "</u>")]
        texts = several(pairs, ["`a`", "![a](b)", "\\*", "&amp;", "<http://a.b>", "[c]", "a\\\nb"])
        margins = [rng.choice([("", ""), ("> ", "> "), ("- ", "  "), ("# ", "")]) for _ in texts]
        blocks = [first + each.replace("\n", "\n" + rest) for each, (first, rest) in zip(texts, margins)]
        return "\n\n".join([*blocks, "[c]: d"])
    if kind in ("srt", "vtt"):
        return cues(*several([("<i>", "</i>")], ["{\\an8}", "-", "...", "&amp;", "♪", "...a", "a…"]))
    if kind == "po":
        texts = several([('"', '"')], ["\\", "\n\n", "{0}"])
        return catalogue("".join(f'msgid "{polib.escape(each)}"\nmsgstr ""\n\n' for each in texts))
    texts = several([("<g>", "</g>"), ("<bx id='1'/>", "<ex id='1'/>")], ["<x/>", "&lt;", "<![CDATA[<]]>", "<bx/>"])
    return xliff_1("".join(f"<trans-unit><source>{each}</source></trans-unit>\n" for each in texts))


def content(element):
    return [element.text, *(lxml.etree.tostring(child) for child in element)]


@pytest.mark.parametrize("kind", ["html", "md", "srt", "vtt", "po", "xlf"])
def test_a_translator_that_changes_nothing_gives_the_document_back(kind):
    """In a file of two languages each target is then its source, and a second run changes no byte."""
    rng = random.Random(0)
    for _ in range(100):
        text = random_document(kind, rng)
        result = translated(kind, text, str)
        if kind == "po":
            assert [entry.msgstr for entry in polib.pofile(result)] == [entry.msgid for entry in polib.pofile(text)]
        elif kind == "xlf":
            assert all(content(unit[0]) == content(unit[1]) for unit in lxml.etree.fromstring(result)[0][0])
            assert re.sub("<target .*?</target>", "", result, flags=re.DOTALL) == text
        else:
            assert result == text
        assert kind not in ("po", "xlf") or translated(kind, result) == result


@pytest.mark.parametrize("kind", ["html", "md", "srt", "vtt", "po", "xlf"])
def test_no_translator_can_add_or_break_markup(kind):
    def scribble(line):
        parts = re.split(TAG, line)
        parts[::2] = [" ".join(rng.choices([*HOSTILE, '"', "\\", "-->", "!", "a"], k=2)) for _ in parts[::2]]
        return "".join(parts)

    def structure(text):
        if kind == "po":
            return [entry.msgid for entry in polib.pofile(text)]
        if kind == "xlf":
            return [sorted(each.tag for each in unit[-1].iterdescendants()) for unit in lxml.etree.XML(text)[0][0]]
        if kind in ("srt", "vtt"):
            return [block.split("\n")[:2] for block in text.split("\n\n")], sorted(re.findall(r"</?\w>|-->", text))
        return [each for each in elements(rendered(text) if kind == "md" else text) if each[0] != "br"]

    rng = random.Random(1)
    for _ in range(100):
        text = random_document(kind, rng)
        assert structure(translated(kind, text, scribble)) == structure(text), text


SAMPLES = {
    "html": "<meta charset='UTF-8'>\n<p>für\nsie</p>\n",
    "md": "---\na: b\n---\n# für\nsie und\nihn\n",
    "srt": cues("für\nsie", "und ihn.", "- wer wohl?\n- er."),
    "po": catalogue('msgid "für sie, doubt"\nmsgstr ""\n'),
    "xlf": '<?xml version="1.0" encoding="UTF-8"?>\n' + xliff_1("<trans-unit>\n<source>für\nsie</source></trans-unit>"),
}


@pytest.mark.parametrize("kind", SAMPLES)
def test_files_as_people_save_them(kind, write):
    def result(data, suffix="", **options):
        return nextword.translate_document(
            StandIn(), nextword.TextFile(write(f"a.{kind}{suffix}", data), **options)
        ).text

    text = SAMPLES[kind]
    expected = result(text.encode())
    assert "FÜR" in expected
    assert result(gzip.compress(text.encode()), ".gz") == expected
    assert result(text.replace("UTF-8", "UTF-16").encode("utf-16")) == expected
    assert result(text.encode("utf-8-sig")) == "\ufeff" * (kind != "po") + expected
    assert result(text.replace("\n", "\r\n").encode()) == expected.replace("\n", "\r\n")
    if kind in ("md", "srt"):
        assert result(text.replace("\n", "\r").encode()) == expected.replace("\n", "\r")
    assert result(text.encode("cp1252"), encoding="cp1252") == expected
    if "UTF-8" in text:
        assert result(text.replace("UTF-8", "ISO-8859-1").encode("latin-1")) == expected


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.po", 'msgid "a"\nmsgstr ""\n\nmsgid "b\nmsgstr ""', "a.po, line 4, does not begin a valid PO entry"),
        ("a.xlf", "<xliff>\n<file></xliff>", "a.xlf, line 2, is not valid XML: mismatched tag"),
        ("a.xlf", "<tmx/>", "is not XLIFF"),
        ("a.xlf", "<g>" * 1000, "limit of 200 nested elements"),
        ("a.srt", "one\ntwo\n", "no subtitles.*--format txt"),
        ("a.md", b"a\n\xfc\n", "a.md, line 2, is not valid utf-8"),
        ("a.md", "\n" + "a" * (limits.LINE_BYTES + 1), "line 2, begins a paragraph that is over the limit"),
        ("a.txt", "a", "--format takes one of po"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals(name, text, message, write):
    with refused(message):
        nextword.translate_document(StandIn(), write(name, text))


def test_a_document_over_the_limit_is_refused(write, monkeypatch):
    monkeypatch.setattr(limits, "DOCUMENT_BYTES", 100)
    for document in (write("a.md.gz", gzip.compress(b"a" * 101)), "a" * 101):
        with refused("limit of 100 bytes for a document"):
            nextword.translate_document(StandIn(), document, format="md")


# The command


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    good_translator().save(folder := tmp_path_factory.mktemp("documents") / "model")
    return folder


def test_the_command_writes_the_same_kind_of_file(cli, model, write, tmp_path):
    page, film = write("in/a.md.gz", gzip.compress(b"# 1 2\n")), write("in/film/b.srt", cues("4 5"))
    assert cli("translate", model, page) == "# two one\n"
    assert json.loads(cli("translate", model, page, "--json")) == {"text": "# two one\n", "warnings": []}
    assert cli("translate", model, write("page", "<p>1 2</p>"), "--format", "html") == "<p>two one</p>"
    assert cli("translate", model, write("lines.md", "1 2\n4 5\n"), "--format", "txt") == "two one\nfive four\n"
    assert cli("translate", model, film, "--field", "text") == "five four\n"
    cli("translate", model, tmp_path / "in", "-o", tmp_path / "out")
    assert (tmp_path / "out/a.md").read_text() == "# two one\n"
    assert (tmp_path / "out/film/b.srt").read_text() == cues("five four")
    for option in (["--n-best", 2], ["--attention"], ["--confidence"], ["--trace"], ["--prefix", "one"]):
        assert f"{option[0]} is for lines" in cli("translate", model, page, *option, fails=True)
    assert "md, markdown, html" in cli("translate", model, page, "--format", "docx", fails=True)


def test_each_record_has_one_output(cli, model, write):
    records = write("a.jsonl", ['{"text": "1\\n2", "id": 1}', "null", '{"text": "4 5"}'])
    assert cli("translate", model, records) == "two one\n\nfive four\n"
    table = write("a.csv", 'id,de\n1,"1\n2"\n2,\n3,4 5\n')
    assert cli("translate", model, table, "--field", "de") == "two one\n\nfive four\n"
