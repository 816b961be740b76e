"""Models outside nextword: ONNX, word2vec, CSV and notebooks; and nextword without PyTorch."""

import csv
import json
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from conftest import good_translator, language_model, number_pairs, translator

import nextword
from nextword.export import standalone

EXAMPLE = Path(__file__).parents[1] / "examples" / "translate_onnx.py"


def run_with_only(packages, code, *arguments, text=""):
    """Runs Python where, beyond the standard library, only these packages can be imported."""
    guard = f"""
import sys
class Guard:
    def find_spec(self, name, *_):
        if name.partition(".")[0] not in {{*sys.stdlib_module_names, *{packages!r}}} and "_sysconfig" not in name:
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Guard())
"""
    arguments = [sys.executable, "-c", guard + code, *map(str, arguments)]
    done = subprocess.run(arguments, input=text, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    return done.stdout.split("\n")[:-1]


@pytest.mark.parametrize(
    "model",
    [good_translator, lambda: good_translator("subword"), lambda: translator("transformer", "char")],
    ids=["word", "subword", "char"],
)
def test_the_example_translates_as_we_do(model, cli, tmp_path):
    model().save(tmp_path / "model")
    cli("export", tmp_path / "model", "--onnx", tmp_path / "out")
    lines = [*(source for source, _ in number_pairs(30, seed=8)), "", "1 é 2"]
    packages = ["onnxruntime", "numpy", "sentencepiece"]
    printed = run_with_only(packages, EXAMPLE.read_text(), tmp_path / "out", text="\n".join(lines))
    assert printed == [each.text for each in model().translate(lines, beam=1, exact=True)]


def test_an_export_describes_its_graphs_and_replaces_nothing_unasked(cli, tmp_path):
    language_model().save(model := tmp_path / "model"), language_model("ngram").save(tmp_path / "counts")
    cli("export", model, "--onnx", tmp_path / "out")
    about = json.loads((tmp_path / "out/description.json").read_text())
    assert [each["name"] for each in about["graphs"]["step.onnx"]["inputs"]] == ["tokens", "state0", "state1", "best"]
    assert "--overwrite" in cli("export", model, "--onnx", tmp_path / "out", fails=True)
    assert "another folder" in cli("export", model, "--onnx", model, "--overwrite", fails=True)
    assert "neural" in cli("export", tmp_path / "counts", "--onnx", tmp_path / "other", fails=True)


def test_exported_graphs_hold_their_weights_unless_they_are_too_large(tmp_path, monkeypatch, caplog):
    def refers_outside(path):
        graph = onnx.load(path, load_external_data=False).graph
        return any(tensor.external_data for tensor in graph.initializer)

    translator().export_onnx(tmp_path / "small")
    graphs = list((tmp_path / "small").glob("*.onnx"))
    assert len(graphs) == 4 and not any(map(refers_outside, graphs))
    assert not (tmp_path / "small/weights.safetensors").exists()

    monkeypatch.setattr(standalone, "_LARGEST_GRAPH", (tmp_path / "small/output.onnx").stat().st_size + 1_000)
    translator().export_onnx(tmp_path / "large")
    assert refers_outside(tmp_path / "large/step.onnx") and not refers_outside(tmp_path / "large/output.onnx")
    assert "step.onnx would be over" in caplog.text
    packages = ["onnxruntime", "numpy", "sentencepiece"]
    printed = run_with_only(packages, EXAMPLE.read_text(), tmp_path / "large", text="1 2")
    assert printed == [translator().translate("1 2", beam=1, exact=True).text]


def test_the_python_api_needs_only_four_libraries(tmp_path):
    language_model(tokens="subword").save(tmp_path / "lm"), good_translator().save(tmp_path / "mt")
    code = "import nextword; lm, mt = map(nextword.load, sys.argv[1:]); print(lm.predict('the cat sees')[0].word)"
    code += "; lm.score('a'), lm.generate(); print(mt.translate('1 2').text)"
    packages = ["nextword", "onnxruntime", "numpy", "sentencepiece", "safetensors"]
    expected = [language_model(tokens="subword").predict("the cat sees")[0].word, "two one"]
    assert run_with_only(packages, code, tmp_path / "lm", tmp_path / "mt") == expected


@pytest.mark.parametrize("tokens", ["word", "char", "subword"])
def test_gensim_reads_the_embeddings_and_finds_the_same_neighbours(tokens, cli, tmp_path):
    from gensim.models import KeyedVectors

    (model := language_model(tokens=tokens)).save(tmp_path / "model")
    cli("export", tmp_path / "model", "--word2vec", tmp_path / "vectors.txt")
    read = KeyedVectors.load_word2vec_format(str(tmp_path / "vectors.txt"))
    assert len(read.key_to_index) == len(model.vocabulary) and np.allclose(read.vectors, model.embeddings())
    if tokens == "word":
        theirs = [each for each in read.most_similar("dog", topn=99) if each[0] not in ("</s>", "<unk>")][:5]
        assert model.neighbours("dog", 5) == [(word, pytest.approx(cosine, abs=1e-5)) for word, cosine in theirs]


def test_the_history_is_csv_and_can_be_drawn(cli, tmp_path):
    language_model().save(tmp_path / "model")
    rows = list(csv.DictReader((tmp_path / "model/history.csv").read_text().splitlines()))
    best = language_model().info()["training"]["best"]
    assert (rows[-1]["step"], min(float(row["valid_loss"]) for row in rows)) == ("80", best["valid_loss"])
    assert best in nextword.load(tmp_path / "model").history
    cli("info", tmp_path / "model", "--plot", picture := tmp_path / "curves.png")
    assert picture.read_bytes().startswith(b"\x89PNG")
    assert "--overwrite" in cli("info", tmp_path / "model", "--plot", picture, fails=True)


def test_a_notebook_draws_results_with_text_kept_as_text():
    model = nextword.train_language_model(["<b>x & y"], arch="ngram")
    for result in (model.predict(), model.score("<b>x", True), model.score(["<b>x"], True), model.generate(top_k=1)):
        assert "&lt;b&gt;x" in result._repr_html_() and "<b>" not in result._repr_html_()
    assert model.score("y")._repr_html_() is model.score(["y"])._repr_html_() is None
    output = good_translator("subword").translate("1 2", n_best=2, attention=True, trace=True)
    assert all(f'class="nw-{name}"' in output._repr_html_() for name in ("ranked", "attention", "tree"))
    assert [word for word, _ in output.word_confidence] == output.text.split()
    chance = math.prod(each for _, each in output.word_confidence) * output.confidence[-1][1]
    assert chance == pytest.approx(math.exp(output.logprob))
