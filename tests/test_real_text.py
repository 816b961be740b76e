"""Real text through a translator: sentences, spans, markup, case, glossaries and checks. All pairs are synthetic."""

import json
import math
import pickle
import random
import re
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from conftest import good_translator, serving
from test_export import EXAMPLE, run_with_only
from test_resuming import stopped_at
from test_search import TableModel

import nextword
from nextword.models import drafts
from nextword.pipeline.checks import find_copies, loops
from nextword.pipeline.lexicon import Lexicon
from nextword.pipeline.pairs import read_pair
from nextword.pipeline.reading import Reader
from nextword.pipeline.spans import NAME, PATTERNS, find_spans
from nextword.pipeline.writing import write
from nextword.search.beam import beam_search
from nextword.search.rules import BeamExtras, Quotas, Rules
from nextword.storage.folder import Saved
from nextword.training import job
from nextword.training.data.copying import learn_reader
from nextword.training.data.corpus import Corpus

ANIMALS = {"Hund": "dog", "Vogel": "bird", "Fuchs": "fox", "Tiger": "tiger", "Esel": "donkey", "Hase": "hare"}
COLOURS = {"roter": "red", "blauer": "blue", "weißer": "white", "grüner": "green"}
VERBS = {"schläft": "sleeps", "singt": "sings", "wartet": "waits", "spielt": "plays"}
PLACES = {"Gärten": "gardens", "Wäldern": "forests", "Städten": "towns", "Bergen": "mountains"}
SMALL = {"embedding": 48, "steps": 450, "batch_tokens": 320, "vocab_size": 460, "threads": 1}


def pairs(count, seed=0):
    """The colour follows its noun in the target, so that tags have to move."""
    chance, made = random.Random(seed), []
    for _ in range(count):
        animal, colour, verb, place = (chance.choice([*each.items()]) for each in (ANIMALS, COLOURS, VERBS, PLACES))
        number = chance.choice(["", "", "", "20 ", "30 ", "40 ", "50 "])
        where = chance.choice([("", ""), *[(f" in {number}{place[0]}", f" within {number}{place[1]}")] * 3])
        made.append(
            (f"Ein {colour[0]} {animal[0]} {verb[0]}{where[0]}.", f"The {animal[1]} {colour[1]} {verb[1]}{where[1]}.")
        )
    return made


@cache
def model():
    return nextword.train_translator(pairs(3000), pairs(120, seed=1), **SMALL)


@cache
def old_model():
    """As formats 1 and 2 hold it: trained on lines as they stand, with no record of what it copies."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(job, "_preparer", lambda *_: None)
        new = nextword.train_translator(pairs(3000), pairs(20, seed=1), **SMALL)
    return nextword.Translator(Saved(replace(new.manifest, pipeline=None), new.saved.files), new.hardware)


either_model = pytest.mark.parametrize("made", [model, old_model])


def reader(*entries, copied=(*PATTERNS, NAME)):
    return Reader(Lexicon(entries, model().tokeniser), copied, markers=True)


@either_model
@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("Ein roter Hund singt.  Ein blauer Esel wartet.", "The dog red sings.  The donkey blue waits."),
        (" Ein roter Hund singt.\r\n\n- Ein roter Esel singt.\n", " The dog red sings.\r\n\n- The donkey red sings.\n"),
        ("Ein roter Hund\nsingt in Gärten.", "The dog red\nsings within gardens."),
        ("EIN WEISSER HUND SCHLÄFT IN GÄRTEN.", "THE DOG WHITE SLEEPS WITHIN GARDENS."),
        ("Ein Roter Hund Singt In Gärten.", "The dog red sings within gardens."),
        ("Ein roter Hund singt in 4711 Gärten.", "The dog red sings within 4711 gardens."),
        ("Ein roter Hund singt in %(count)d Gärten.", "The dog red sings within %(count)d gardens."),
        ("EIN ROTER HUND SINGT IN {n} GÄRTEN.", "THE DOG RED SINGS WITHIN {n} GARDENS."),
        ("Ein <g1>roter</g1> Hund singt. 😀", "The dog <g1>red</g1> sings. 😀"),
        ("<p>Ein <b>roter <i>Hund</i></b> singt.</p>", "<p>The <b><i>dog</i> red</b> sings.</p>"),
        ("Ein roter Hund singt <x2/> in Gärten.", "The dog red sings <x2/> within gardens."),
        ("<b>Ein roter Hund singt. Ein roter Esel</b> singt.", "<b>The dog red sings. The donkey red</b> sings."),
        *((line, line) for line in ["* * *", "2031", "§ 4", "https://example.org/a", "<br/>", "%s: %d", ""]),
    ],
)  # fmt: skip
def test_real_text_comes_through(made, source, expected):
    output = made().translate(source)
    assert (output.text, output.warnings) == (expected, [])


def test_unusual_spaces_are_spaces_and_a_foreign_script_is_copied():
    sources = ["Ein roter\u00a0Hund singt\u2009in 4\u202f711 Gärten.", "Ein roter Hund singt in 北京.", "東京タワー"]
    assert [each.text for each in model().translate(sources)] == [
        "The dog red sings within 4\u202f711 gardens.",
        "The dog red sings within 北京.",
        "東京タワー",
    ]


def test_a_word_that_was_never_seen_is_copied():
    outputs = model().translate(["Ein roter Hund singt in Wrocław.", "EIN ROTER OKAPI SINGT."], attention=True)
    assert [each.text for each in outputs] == ["The dog red sings within Wrocław.", "THE OKAPI RED SINGS."]
    assert "Wrocław" in outputs[0].source_tokens and "Wrocław." in dict(outputs[0].word_confidence)
    assert model().translate("Wrocław!").text == "Wrocław!"
    lexicon = reader("Garten", "Hund", "Hamburger", "rotes", *(f"rare{number}" for number in range(10))).lexicon
    assert [word for word in ["Gartenhund", "Hunde", "roten", "Hamburg", "GIMP"] if lexicon.is_new(word)] == [
        "Hamburg",
        "GIMP",
    ]


@either_model
def test_a_glossary_term_stands_where_its_word_was(made):
    lines = ["Ein roter Hund singt in Gärten. Ein roter Esel singt.", "EIN ROTER HUND SINGT."]
    outputs = made().translate(lines, glossary={"Hund": "Bello", "Esel": "donkey"})
    assert [each.text for each in outputs] == [
        "The Bello red sings within gardens. The donkey red sings.",
        "THE BELLO RED SINGS.",
    ]


def test_the_options_on_a_line_of_two_sentences():
    parts = ["Ein roter Hund singt in 77 Gärten.", "Ein blauer Esel wartet."]
    line, alone = " ".join(parts), model().translate(parts)
    output = model().translate(line, n_best=3, attention=True, trace=True)
    assert output.text == f"{alone[0]} {alone[1]}" == output.alternatives[0].text
    assert len(set(output.alternatives)) == 3 and output.logprob == pytest.approx(sum(each.logprob for each in alone))
    assert output.attention.shape == (len(output.ids), len(output.source_tokens))
    assert np.allclose(output.attention.sum(1), 1) and not output.attention[0, -1]
    assert [word for word, _ in output.word_confidence] == output.text.split()
    assert len(output.to_json(confidence=True)["trace"]) == len(output.trace) and "\x01" not in output.picture()
    assert pickle.loads(pickle.dumps(output)).logprob == output.logprob
    score = model().score(line, output.text, words=True)
    assert score.logprob == pytest.approx(output.logprob, abs=1e-4)
    assert [each.word for each in score.words] == output.text.split()
    assert sum(each.surprisal for each in score.words) == pytest.approx(-score.logprob / math.log(2), abs=0.1)
    assert model().translate(line, prefix="The fox").text.endswith(f"77 gardens. {alone[1]}")
    assert model().translate(line, prefix="The fox").text.count("fox") == 1
    assert model().translate(line, require="donkey").text == output.text
    assert model().translate(line, require="mountains").text.count("mountains") == 1
    assert "77" in model().translate(line, temperature=2, seed=0).text


def test_a_failed_output_is_searched_again_and_then_named(monkeypatch, cli, tmp_path, write):
    line = "Ein roter Hund %s singt %d in {a} Gärten {b} {c}."
    output = model().translate(line)
    assert sorted(re.findall(r"%\w|\{\w\}", output.text)) == ["%d", "%s", "{a}", "{b}", "{c}"]
    assert output.text.index("%s") < output.text.index("%d")
    monkeypatch.setattr(drafts, "_LONGEST_SECOND_SEARCH", 0)
    unsearched = model().translate(line)
    assert len(unsearched.warnings) > len(output.warnings) and all(each in unsearched.text for each in ("%s", "{c}"))
    model().save(tmp_path / "model")
    printed = cli("translate", tmp_path / "model", write("lines", ["Ein roter Hund singt.", line]), "--json")
    assert [json.loads(each)["warnings"] for each in printed.splitlines()] == [[], unsearched.warnings]
    assert "1 translation may be wrong: line 2 (" in cli.err
    assert model().translate("Ein roter Hund singt.", max_length=2).warnings == ["reached the length limit"]
    assert model().translate(" ".join(["roter Hund singt Esel wartet"] * 12)).warnings


def test_a_beam_heeds_quotas_least_lengths_and_repeats_among_its_best_few():
    table = TableModel(lambda *_: [0.3, 0, 0.5, 0.15, 0.04, 0.01], 6)

    def best(no_repeat=None, **extras):
        rules = Rules(table.words, [4, 4], no_repeat=no_repeat, extras=BeamExtras(**extras))
        assert not rules.need_every_token
        return [found[0].tokens for found in beam_search(table, [[0], [0]], np.array([0]), rules, 3, length_penalty=2)]

    assert best() == [[2, 2, 2, 2]] * 2
    assert [tokens.count(2) for tokens in best(quotas=Quotas([2], np.array([[0], [2]]), 6))] == [0, 2]
    short, long = best(1, best_few_suffice=True, min_lengths=np.array([0, 4]))
    assert sorted(long) == [2, 3, 4, 5] and len(set(short)) == len(short) and short[-1] == 0


def test_loops():
    assert loops([9, 1, 2, 1, 2, 1, 2]) and loops([5, 5, 5, 5]) and loops([1, 2, 3, 4, 5] * 2)
    assert not loops([1, 2, 3, 7, 1, 2, 3, 8]) and not loops([5, 5, 5, 1, 2, 1, 2])


@pytest.mark.parametrize(
    ("output", "expected", "warnings"),
    [
        ("\x01 has \x02", "%s has %d", 0),
        ("\x02 of \x01", "%s of %d", 1),  # The other order would crash printf.
        ("\x01 has \x02 \x02 <b>", "%s has %d", 2),
        ("\x01 has %(Zahl)d", "%s has %d", 1),
        ("", "%s %d", 2),
    ],
)
def test_placeholders_are_mended_whatever_the_net_wrote(output, expected, warnings):
    sentence = reader("hat").first_reading(reader("hat").read("%s hat %d").sentences[0])
    copies = find_copies(sentence, output, PATTERNS)
    assert write(sentence, output, copies, lambda: np.ones((len(output), len(sentence.text))), True) == expected
    assert len(copies.warnings) == warnings


@either_model
def test_any_markup_comes_out_whole(made):
    chance, lines = random.Random(0), []
    atoms = [
        *ANIMALS,
        *VERBS,
        "Ein",
        ".",
        ". ",
        ", ",
        " ",
        " ",
        " ",
        "\n",
        "<x/>",
        " %s ",
        " %d ",
        "😀",
        "猫。",
        "\x03",
    ]

    def text(depth):
        parts = [chance.choice(atoms) for _ in range(chance.randint(0, 4))]
        for _ in range(chance.randint(0, 2) if depth else 0):
            parts.insert(chance.randint(0, len(parts)), f"<g{depth}>{text(depth - 1)}</g{depth}>")
        return chance.choice(["", " "]).join(parts)

    lines = [text(2) for _ in range(60)]
    for line, output in zip(lines, made().translate(lines, beam=1)):
        for pattern in (r"</?[gx]\d?/?>", "[😀\x01-\x08]", "\n"):
            assert sorted(re.findall(pattern, output.text)) == sorted(re.findall(pattern, line)), (line, output)
        assert re.findall("%[sd]", output.text) == re.findall("%[sd]", line)
        tags = "".join(re.findall(r"</?g\d>", output.text))
        assert re.fullmatch("(<g2>(<g1></g1>)*</g2>)*", tags), (line, output)


@pytest.mark.parametrize(
    "text",
    [
        "Der Hund bellt.| Die Katze nicht!| „Warum?“| Darum.",
        "Dr. Meier kam am 3. Mai, z. B. mit Prof. Lang.| Der hat die Nummer 23.| Die nicht.",
        "Siehe example.org/a. und `A. Der` dort.",
        "der hund bellt.| die katze nicht.",
        "猫が寝る。|「犬は？」|走る",
        "یہ کتا ہے۔| وہ کون ہے؟| यह घर है।| ठीक",
        "Datei|\nBearbeiten|\tHund",
    ],
)
def test_sentences_are_found_in_any_script(text):
    line = reader("der", "die", "Hund", "Katze", "Mai", "Prof.", "bellt", "nicht", copied=PATTERNS).read(
        text.replace("|", "")
    )
    assert [each.text.lower() for each in line.sentences] == [each.strip().lower() for each in text.split("|")]
    assert line.joined(each.text for each in line.sentences).lower() == text.replace("|", "").lower()


def test_the_kinds_of_span():
    spans = {
        "placeholder": ["%s", "%-10.3lld", "%2$s", "%(name)s", "%qD", "{0}", "{{ x }}", "${HOME}", "%PRODUCTNAME"],
        "url": ["https://example.org/a?b=1&c=(2)3", "www.example.org"],
        "address": ["a.b@example.org", "@someone"],
        "option": ["--dry-run"],
        "flag": ["-rf"],
        "code": ["`ls -l`"],
        "path": ["/usr/bin/env", "setup.py"],
        "number": ["4711", "3,50", "12:30", "50%"],
        "emoji": ["👩‍👩‍👧", "🇩🇪"],
        "tag": ['<a href="x>y">', "<x2/>"],
    }
    for kind, texts in spans.items():
        for text in texts:
            assert [(span.kind, span.text) for span in find_spans(f"Nimm ({text}), bitte.")] == [(kind, text)]
    assert not find_spans("Ein T-Shirt - z.B. mp3, a < b und c > d, und/oder")


def test_what_is_copied_is_learned_from_the_pairs():
    def copied(made, parent=None):
        with Corpus.of_pairs(made) as corpus:
            return learn_reader(corpus, model().tokeniser, True, parent, math.inf)

    names = [f"{a}{b}{c}".title() for a in "bdfgk" for b in ("aru", "ilo", "emi") for c in "xyz"]
    spelled = copied([(f"{name} hat {n} Hunde.", "کتے بہت ہیں۔") for n, name in enumerate(names, 13)])
    assert {"number", "digit", NAME}.isdisjoint(spelled.copied) and {"url", "tag"} <= set(spelled.copied)
    assert [each.text for each in spelled.read("4711").sentences] == ["4711"] and not spelled.read("* * *").sentences
    kept = copied([(f"{name} hat {n} Hunde.", f"{name} has {n} dogs.") for n, name in enumerate(names, 13)])
    assert {"number", NAME} <= set(kept.copied) and kept.lexicon.is_new(names[0])
    corrected = copied([(f"{name} has a dgo and a cat.", f"{name} has a dog and a cat.") for name in names])
    assert NAME not in corrected.copied
    assert "tag" not in copied([(f"{name} singt.", f"<per>{name}</per> singt.") for name in names]).copied
    assert "number" not in copied([("Ein Hund.", "A dog.")], parent=spelled).copied


def test_an_old_model_that_spells_numbers_out_still_does():
    speller = good_translator("subword")
    plan = replace(speller.manifest.training.plan, by_exact_match=False)
    manifest = replace(speller.manifest, pipeline=None, training=replace(speller.manifest.training, plan=plan))
    old = nextword.Translator(Saved(manifest, speller.saved.files), speller.hardware)
    assert old.translates_sentences and not speller.translates_sentences and model().translates_sentences
    assert old.translate(["1 2 3", "12 3"]) == speller.translate(["1 2 3", "12 3"])


def test_training_reads_pairs_as_translating_reads_lines():
    words = reader("Der", "hat", "Katzen", "Hund", "schläft", "lange")
    found = read_pair(
        words, "<b>Otto</b> hat 3,5 Katzen. Der Hund schläft lange.", "<b>Otto</b> has 3.5 cats. The dog sleeps."
    )
    assert [each.marked() for each in found] == [
        ("\x01 hat \x02 Katzen.", "\x01 has \x02 cats."),
        ("Der Hund schläft lange.", "The dog sleeps."),
    ]
    (whole,) = read_pair(words, "Der Hund hat 12 Katzen. Der Hund schläft.", "The dog has twelve cats, and sleeps.")
    assert whole.marked()[0] == "Der Hund hat 12 Katzen. Der Hund schläft."


def test_a_net_places_the_tags_that_its_pairs_taught_it():
    def tagged(pair):
        source, target = (side.split() for side in pair)
        source[1], target[2] = f"<em>{source[1]}</em>", f"<em>{target[2]}</em>"
        return " ".join(source), " ".join(target)

    made = nextword.train_translator(
        [*pairs(500), *map(tagged, pairs(500, seed=2))], pairs(5), **SMALL | {"steps": 300}
    )
    assert made.manifest.pipeline.tags == ["<em>", "</em>"]
    output = made.translate("<p>Ein <em>roter</em> Hund singt in 77 Gärten.</p>")
    assert output.text == "<p>The dog <em>red</em> sings within 77 gardens.</p>" and "<em>" in output.tokens
    # It never met two pairs in a sentence, so these are placed by attention.
    unlike_training = made.translate("Ein <em>roter</em> Hund <em>singt</em> in <em>Gärten</em>.", beam=1)
    assert re.findall("</?em>", unlike_training.text) == ["<em>", "</em>"] * 3


def test_a_sentence_that_runs_on_is_cut():
    text = "der Hund bellt, " * 200 + "und"
    line = reader("der", "Hund", "bellt", "und").read(text)
    assert all(each.text.endswith((",", "und")) and len(each.text) <= 600 for each in line.sentences)
    assert line.joined(each.text for each in line.sentences) == text


def test_a_resumed_run_on_sentences_equals_an_unbroken_one(tmp_path):
    options = SMALL | {"steps": 6, "embedding": 16}
    unbroken = nextword.train_translator(pairs(300), **options)
    with stopped_at(3):
        nextword.train_translator(pairs(300), output=tmp_path, **options)
    resumed = nextword.train_translator(pairs(300), output=tmp_path, resume=True)
    for name in "weights.safetensors", "lexicon.txt":
        assert bytes(resumed.saved.files[name]) == unbroken.saved.files[name]


def test_fine_tuning_keeps_the_way_a_model_reads(tmp_path):
    more = [(source.replace("Hund", "Wolf"), target.replace("dog", "hound")) for source, target in pairs(60)]
    for name, parent in ("new", model()), ("old", old_model()):
        parent.save(tmp_path / name)
        child = nextword.train_translator(more, from_model=tmp_path / name, steps=2, threads=1)
        assert child.manifest.pipeline == parent.manifest.pipeline
        assert ({"Wolf", "Hund"} <= child.reader.lexicon.forms) == (name == "new")
        assert "4711" in child.translate("Ein roter Esel singt in 4711 Gärten.").text


def test_the_speed_ups_were_tried_on_the_text_as_it_was_written():
    trial = model().info()["speed_ups"]
    assert model().evaluate(pairs(120, seed=1)).bleu == pytest.approx(trial["fast"])


def test_the_onnx_example_copies_spans(tmp_path):
    model().export_onnx(tmp_path)
    lines = ["Ein roter Hund singt in 4711 Gärten.", "Ein blauer Esel wartet in {0} Bergen.", "Ein roter Hase singt."]
    printed = run_with_only(
        ["onnxruntime", "numpy", "sentencepiece"], EXAMPLE.read_text(), tmp_path, text="\n".join(lines)
    )
    assert printed == [each.text for each in model().translate(lines, beam=1, exact=True)] and "4711" in printed[0]


def test_the_server_takes_a_paragraph_of_any_length():
    import httpx

    with serving({"mt": model()}) as address:
        text = "Ein roter Hund singt in 99 Gärten. " * 80
        answer = httpx.post(f"{address}/api/translate", json={"text": text}, trust_env=False).json()
        asked = {"q": " Ein roter Hund singt. \n", "target": "en"}
        libre = httpx.post(f"{address}/translate", json=asked, trust_env=False).json()
    assert libre["translatedText"] == " The dog red sings. \n"
    assert (answer["text"], answer["warnings"]) == ("The dog red sings within 99 gardens. " * 80, [])
