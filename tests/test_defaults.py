"""Defaults that give the right result on text as people have it."""

import base64
import math
import os
import random
import signal

import pytest
import sacrebleu
import torch
from conftest import TINY, good_translator, language_model, number_pairs, random_lines, refused, sentences, translator

import nextword
from nextword.metrics.overlap import bleu, chrf
from nextword.options import hardware
from nextword.text.choice import Profile
from nextword.training.finishing import speed_ups

ZWSP = "\u200b"


def chinese(count, length=40, seed=0):
    """Synthetic lines of Chinese characters."""
    rng = random.Random(seed)
    return ["".join(chr(0x4E00 + rng.randrange(1_500)) for _ in range(length)) for _ in range(count)]


def thai(count):
    """Synthetic short messages, without spaces."""
    pick = random.Random(0).choice
    return [pick(["ฉัน", "เขา"]) + pick(["จะกิน", "อยากกิน"]) + pick(["ข้าว", "ปลา"]) for _ in range(count)]


@pytest.mark.parametrize("options", [{"arch": "ngram"}, {"steps": 1, **TINY}], ids=["counted", "neural"])
def test_the_kind_of_token_follows_most_of_the_text(options):
    def kind(lines):
        return nextword.train_language_model(lines, **options).tokeniser.kind

    noise = base64.b64encode(random.Random(0).randbytes(1_500)).decode()
    assert kind([noise, *sentences(3_000)]) == kind(sentences(50)) != "char"
    assert kind([*chinese(80, 500), *sentences(8_000)]) == kind(sentences(50))
    assert kind([*sentences(8_000), *chinese(9_000)]) == "char"
    assert kind(thai(200)) == "char"


def test_text_that_was_cut_into_words_is_spaced():
    assert Profile.of([" ".join(chinese(9, 2, seed)) for seed in range(50)]).spaced
    assert Profile.of(["ฉัน อยาก กิน ข้าว"]).spaced
    assert not Profile.of(["ฉันอยากกินข้าว วันนี้เขาจะกินปลา"]).spaced


@pytest.mark.parametrize("tokens", ["word", "char", "subword"])
@pytest.mark.parametrize("space", ["\u00a0", "\u202f", "\u3000", ZWSP])
def test_any_space_parts_words(space, tokens):
    model = language_model("ngram", tokens)
    plain = "the cat sees a dog"
    for repeats in (1, 500):  # Large texts take the compiled path.
        assert model.score([plain.replace(" ", space)] * repeats, True)[0] == model.score(plain, True)
    assert model.predict(f"the{space}cat{space}") == model.predict("the cat")
    assert model.predict(f"the{space}ca", partial=True) == model.predict("the ca", partial=True)


@pytest.mark.parametrize("tokens", [None, "subword"])
def test_khmer_is_read_and_written_with_its_own_separator(tokens, tmp_path):
    words = ["ខ្ញុំ", "ចង់", "ទៅ", "សាលារៀន"]
    nextword.train_language_model([ZWSP.join(words)] * 9, arch="ngram", tokens=tokens, output=tmp_path)
    model, prompt = nextword.load(tmp_path), ZWSP.join(words[:2]) + ZWSP
    assert model.predict(prompt)[0].word == words[2]
    assert model.generate(prompt, top_k=1).text == ZWSP.join(words)
    assert "".join(model.generate_stream(top_k=1)) == ZWSP.join(words)


def test_arpa_files_and_older_folders_keep_their_rule_for_spaces(tmp_path):
    language_model("ngram").export_arpa(tmp_path / "m.arpa")
    for path in (tmp_path / "m.arpa", os.path.join(os.path.dirname(__file__), "format1", "ngram")):
        assert nextword.load(path).score("the\u00a0cat")[1:3] == (2, 1)


def test_a_character_model_for_arpa_has_defaults_that_kenlm_takes(cli, write, tmp_path):
    text = write("t", sentences(50))
    cli("train", text, "--arch", "ngram", "--tokens", "char", "-o", arpa := tmp_path / "m.arpa")
    assert "KenLM" not in cli.err and "NFD" not in cli.err
    written = arpa.read_text(encoding="utf-8")
    assert "ngram 6=" in written and "ngram 7=" not in written and "\té\t" in written
    assert nextword.load(arpa).score("cafe\u0301")[1:3] == (5, 0)
    cli("train", text, "--arch", "ngram", "--tokens", "char", "--order", 7, "-o", arpa, "--overwrite")
    assert "KenLM loads up to 6" in cli.err
    language_model("ngram", "char").save(tmp_path / "folder")
    cli("export", tmp_path / "folder", "--arpa", arpa, "--overwrite")
    assert "KenLM loads up to 6" in cli.err and "NFD" in cli.err


@pytest.mark.parametrize("seed", range(4))
def test_bleu_and_chrf_are_sacrebleus(seed, monkeypatch):
    monkeypatch.setattr("nextword.metrics.overlap._BLOCK", 7)
    rng, words = random.Random(seed), ["a", "bb", "cat", "d,"]
    outputs = [*random_lines(rng, 40, words, 9), ""]
    references = [random_lines(rng, rng.randint(1, 1 + seed % 3), words, 9) for _ in outputs]
    columns = [[own[at] if at < len(own) else None for own in references] for at in range(1 + seed % 3)]
    for ours, theirs in ((bleu, sacrebleu.BLEU()), (chrf, sacrebleu.CHRF())):
        expected = theirs.corpus_score(outputs, columns).score
        assert ours(outputs, references) == (pytest.approx(expected), str(theirs.get_signature()))


def test_bleu_of_text_without_spaces():
    for lines, tokeniser in ((chinese(30), "zh"), (thai(30), "char")):
        outputs = [line[:-1] for line in lines]
        found = bleu(outputs, [[line] for line in lines])
        assert found.score == pytest.approx(sacrebleu.corpus_bleu(outputs, [lines], tokenize=tokeniser).score)
        assert found.score > 85 and f"tok:{tokeniser}" in found.signature


def test_no_speed_up_passes_on_a_metric_that_cannot_move(monkeypatch):
    def speed_ups_of_a_model():
        pairs = number_pairs(900)
        return nextword.train_translator(pairs, pairs[:120], tokens="word", steps=60, **TINY).info().get("speed_ups")

    monkeypatch.setattr(speed_ups, "ALLOWED_LOSS", dict.fromkeys(speed_ups.ALLOWED_LOSS, 100))
    for metric in ("bleu", "exact_match"):
        monkeypatch.setitem(speed_ups._METRICS, metric, lambda *_: 0.0)
    assert speed_ups_of_a_model()["metric"] == "chrf"
    monkeypatch.setitem(speed_ups._METRICS, "chrf", lambda *_: 0.0)
    assert speed_ups_of_a_model() is None


def test_either_pronunciation_of_a_word_counts():
    model = nextword.train_translator([("ab", "a b b"), ("ba", "b a a")] * 9, steps=150, embedding=48, threads=1)
    quality = model.evaluate([("ab", "a a b"), ("ba", "b a a"), ("ab", "a b b")])
    assert (quality.exact_match, quality.symbol_error_rate, quality.lines) == (100, 0, 2)


def test_equal_lines_get_independent_samples_unless_seeded():
    assert len(set(translator().translate(["1 2"] * 60, temperature=1.0))) > 10
    assert len(set(translator().translate(["1 2"] * 60, temperature=1.0, seed=1))) == 1


def test_n_with_a_beam_gives_the_n_best():
    assert language_model().generate(n=3, beam=1) == language_model().generate(n=3, beam=3)
    assert len(set(language_model().generate(n=3, beam=1))) == 3


def test_plain_scores_say_when_many_words_are_unknown(caplog):
    model = language_model("ngram")
    model.score(["the yak sees a dog", *sentences(9)]), model.score(["<unk> <unk> <unk>"] * 9)
    assert not caplog.text
    model.score(["qzx vbnk wrtp the"] * 3)
    assert "75% of the words are unknown" in caplog.text and "case" not in caplog.text
    model.evaluate(["The Cat sees a Dog"] * 3)
    assert "Letter case is a cause" in caplog.text


def test_partners_of_a_search_may_be_given_singly_but_not_as_paths():
    assert good_translator().translate("1 2", ensemble=good_translator()).text == "two one"
    for name in ("lm", "ensemble"):
        with pytest.raises(nextword.NextwordError, match=f"^`{name}` takes a loaded model"):
            good_translator().translate("1 2", **{name: "path"})


def test_python_is_told_of_keywords_and_the_command_line_of_flags():
    error = nextword.NextwordError("Give --overwrite, --no-header, --top-k 1 or --tokens char for '--from' (--from).")
    assert str(error) == "Give overwrite=True, header=False, top_k=1 or tokens=\"char\" for '--from' (`from_model`)."
    assert error.with_flags == error.args[0]


def test_compare_fine_tunes_a_word_model(tmp_path):
    language_model("gru").save(tmp_path / "parent")
    result = nextword.compare(tmp_path / "out", sentences(300, seed=4), from_model=tmp_path / "parent", steps=3)
    assert [row["name"] for row in result.models] == ["gru"]
    assert result.models[0]["perplexity"] < 1.2 * language_model("gru").evaluate(sentences(99, seed=5)).perplexity


@pytest.mark.parametrize(
    "options", [{"embedding": 4_096, "textbook": True, "hidden": 4_096}, {"embedding": 4_096, "pairs": True}], ids=str
)
def test_the_limit_on_parameters_counts_every_table(options, write):
    words = write("words", [f"w{number}" for number in range(70_000)])
    with refused("limit of 500,000,000"):
        if options.pop("pairs", False):
            pairs = [(f"s{number}", f"t{number}") for number in range(70_000)]
            nextword.train_translator(pairs, tokens="word", vocab_size=70_000, steps=1, **options)
        else:
            nextword.train_language_model(["w1 w2"], arch="rnn", vocab=words, steps=1, **options)


def test_a_container_gets_its_own_cores_and_memory(monkeypatch):
    import proclimits

    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(hardware, "_cpu_quota", hardware._cpu_quota.__wrapped__)
    monkeypatch.setattr(proclimits, "get_cpu_limit", lambda: 2.5)
    monkeypatch.setattr(proclimits, "get_memory_budget", lambda: proclimits.MemoryBudget(3_000, 1_000, 2_000))
    assert (hardware.Hardware().cores, hardware.free_memory()) == (3, 2_000)


def test_a_run_leaves_the_process_as_it_was():
    def state():
        denormal = float(torch.tensor(1e-30) * 1e-10)
        handlers = signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)
        environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
        return environment, handlers, denormal, torch.get_num_threads(), torch.get_rng_state().tolist()

    before = state()
    model = nextword.train_language_model(sentences(20), steps=2, **TINY)
    assert state() == before and math.isfinite(model.score("the").logprob)
    assert "GOMP_SPINCOUNT" not in os.environ
