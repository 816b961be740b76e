"""`score` on records: tables of figures, and filters."""

import csv
import io
import itertools
import json
import math
import random

import pytest
from conftest import good_translator, language_model, number_pairs, random_lines, run_command, sentences

import nextword

GOOD, BAD = "the cat sees a dog", "dog a a sees"


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    with_unknown = [*sentences(300), *["<unk> <unk> <unk>"] * 100]
    nextword.train_language_model(with_unknown, arch="ngram", output=root / "unk")
    language_model("ngram").save(root / "ngram"), good_translator().save(root / "mt")
    for tokens in ("word", "subword"):
        language_model(tokens=tokens, stream=True).save(root / f"running {tokens}")
    return root


def objects(output):
    return [json.loads(line) for line in output.splitlines()]


def rows(output):
    return list(csv.DictReader(io.StringIO(output, newline="")))


@pytest.mark.parametrize("name", ["running word", "running subword"])
def test_a_records_score_is_its_own(name, cli, write, models):
    text = f"{GOOD}\n{BAD}"
    records = write("r.jsonl", [json.dumps({"text": each}) for each in (text, BAD, text)])
    first, _, third = objects(cli("score", models / name, records, "--json", "--words"))
    alone = nextword.load(models / name).score([GOOD, BAD], words=True)
    assert first == third and first["logprob"] == pytest.approx(sum(each.logprob for each in alone), abs=1e-4)
    expected = [bits for each in alone for _, bits in each.words]
    assert [each["surprisal"] for each in first["words"]] == pytest.approx(expected, abs=1e-3)
    assert nextword.load(models / name).score({"text": [text, text]})[1].logprob == first["logprob"]


def test_under_a_filter_a_lines_score_is_its_own(cli, write, models):
    model, lines = models / "running word", write("t", [BAD, GOOD, "the", GOOD, GOOD])
    perplexity = nextword.load(model).score(GOOD).perplexity
    close = ("--min-perplexity", perplexity * 0.9999, "--max-perplexity", perplexity * 1.0001)
    assert cli("score", model, lines, *close) == f"{GOOD}\n" * 3


def test_in_a_filter_an_unknown_word_pays_for_its_spelling(cli, write, models):
    model, junk = models / "unk", ["qzx vbnk wrtp", "это не английский"]
    lines = write("t", [GOOD, *junk, "<unk> <unk> <unk>"])
    assert all(each["perplexity"] < 5 for each in objects(cli("score", model, lines, "--json")))
    assert cli("score", model, lines, "--max-perplexity", 300) == f"{GOOD}\n<unk> <unk> <unk>\n"
    items = objects(cli("eval", model, lines, "--items", "--json"))[0]["items"]
    letters = nextword.load(model).tokeniser.data
    spelling = -sum(math.log((letters.count(byte) + 1) / (len(letters) + 256)) for byte in b"qzx\nvbnk\nwrtp\n")
    expected = math.exp((spelling - nextword.load(model).score(junk[0]).logprob) / 4)
    assert (items[1]["text"], items[1]["perplexity"]) == (junk[0], pytest.approx(expected, rel=1e-4))


def test_bad_records_are_skipped_counted_and_named(cli, write, models):
    long = json.dumps({"text": f"{GOOD} " * 80_000})
    lines = [json.dumps({"text": GOOD}), "null", '{"text": null}', '{"text": "\\ud800"}', "{", long]
    output = cli("score", models / "ngram", write("r.jsonl", lines), "--json")
    assert [each["tokens"] for each in objects(output)] == [6, 400_001]
    assert all(f"line {number}," in cli.err for number in (2, 3, 4, 5)) and "4 " in cli.err.splitlines()[-1]


def test_a_long_line_is_scored_in_stretches():
    line, model = f"{GOOD} " * 300, language_model()
    ids = model.tokeniser.encode([line])
    hidden, weights = model.hidden_states(line), model.weights()
    logits = hidden @ weights["embedding.weight"].T + weights["output_bias"]
    expected = sum(row[token] - math.log(sum(map(math.exp, row))) for row, token in zip(logits.tolist(), ids))
    assert model.score(["the", line])[1].logprob == pytest.approx(expected, rel=1e-4)


def test_json_and_csv_keep_a_records_own_fields(cli, write, models):
    table = write("r.csv", ["id,tokens,text", f"=1+1,-5,{GOOD}", "@b,7,=yak sees"])
    first, second = objects(cli("score", models / "ngram", table, "--json"))
    assert (first["id"], first["input_tokens"], first["text"], first["tokens"]) == ("=1+1", "-5", GOOD, 6)
    lines = rows(cli("score", models / "ngram", table, "--csv"))
    assert [(row["line"], row["id"], row["input_tokens"], row["text"]) for row in lines] == [
        ("2", "'=1+1", "-5", GOOD),
        ("3", "'@b", "7", "'=yak sees"),
    ]
    assert float(lines[1]["logprob"]) == second["logprob"]


def test_a_table_of_words(cli, write, models):
    lines = write("a.txt", ["the =yak", "", "a"])
    words = rows(cli("score", models / "ngram", lines, "--csv", "--words"))
    assert [(row["line"], row["position"], row["word"], row["unknown"]) for row in words] == [
        ("1", "1", "the", "false"),
        ("1", "2", "'=yak", "true"),
        ("3", "1", "a", "false"),
    ]
    assert float(words[1]["surprisal"]) == language_model("ngram").score("the =yak", True).words[1].surprisal
    both = rows(cli("score", models / "ngram", lines, write("b.txt", ["a"]), "--csv", "--words"))
    assert [row["file"] for row in both] == ["a.txt"] * 3 + ["b.txt"]


@pytest.mark.parametrize("seed", range(4))
def test_keep_gives_the_best_share_of_all_the_files_in_their_order(seed, cli, write, models, tmp_path):
    rng, model = random.Random(seed), language_model("ngram")
    lines = random_lines(rng, 90, ["the", "cat", "sees", "a"], 4)
    share, least = rng.choice([0.01, 0.33, 0.9]), [None, 20][seed % 2]
    perplexities = [each.perplexity for each in model.score(lines)]
    ranked = sorted((row for row in range(90) if perplexities[row] >= (least or 0)), key=perplexities.__getitem__)
    expected = [lines[row] for row in sorted(ranked[: round(share * 90)])]
    files, options = [write("in/a", lines[:31]), write("in/b", lines[31:])], ["--keep", share]
    options += ["--min-perplexity", least] if least else []
    assert cli("score", models / "ngram", *files, *options).splitlines() == expected
    assert f"Kept {len(expected)} of 90 records" in cli.err and "50% " in cli.err
    cli("score", models / "ngram", tmp_path / "in", *options, "-o", tmp_path / "out")
    assert "".join((tmp_path / "out" / name).read_text() for name in "ab").splitlines() == expected


def test_keep_reads_a_pipe_and_keeps_a_tables_header(models):
    done = run_command(
        "score", models / "ngram", "--keep", 0.5, "--format", "csv", text=f"id,text\n1,{BAD}\n2,{GOOD}\n"
    )
    assert done.stdout == f"id,text\n2,{GOOD}\n"


def test_a_translator_filters_pairs(cli, write, models):
    pairs = [pair for pair in number_pairs(200, seed=3) if len(pair[0]) > 6][:40]
    shuffled = [(source, other) for (source, target), (_, other) in itertools.pairwise(pairs[:6]) if other != target]
    halved = [(source, " ".join(target.split()[:2])) for source, target in pairs[:5]]
    spoiled = [*shuffled, *halved, *((source, source) for source, _ in pairs[:5])]
    table = write("pairs.tsv", ["\t".join(pair) for pair in (*spoiled, *pairs)])
    kept = cli("score", models / "mt", table, "--keep", 38 / (40 + len(spoiled))).splitlines()
    assert len(kept) == 38 and {tuple(line.split("\t")) for line in kept} <= set(pairs)


def test_eval_takes_a_field(cli, write, models):
    records = write("r.jsonl", [json.dumps({"title": BAD, "body": GOOD})])
    assert cli("eval", models / "ngram", records, "--field", "body") == cli(
        "eval", models / "ngram", write("t", [GOOD])
    )
