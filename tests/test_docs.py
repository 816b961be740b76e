"""The manual's commands and code, run as they are written."""

import json
import re
import runpy
import shlex
from pathlib import Path

import pytest
import torch
from conftest import number_pairs, sentences

import nextword
from nextword.nets import FAMILIES
from nextword.runtime.on_device import DevicePredictor

ROOT = Path(__file__).parents[1]


@pytest.fixture
def follow(cli, tmp_path, monkeypatch):
    """Runs a page's blocks in an empty folder. With `hurry`, every budget is cut to a few steps."""
    monkeypatch.chdir(tmp_path)

    def follow(page, hurry=False):
        names, ran = {}, 0
        for language, code in re.findall(r"```(sh|python)\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL):
            if language == "python":
                exec(code.replace("minutes=2", "steps=3, embedding=8") if hurry else code, names)
                continue
            for line in code.splitlines():
                if hurry:
                    line = re.sub(
                        r"--(minutes|steps) \d+", "--steps 3" + " --embedding 8" * ("--from" not in line), line
                    )
                command, _, target = line.partition(" > ")
                program, *arguments = shlex.split(command, comments=True) or [""]
                if program == "cat":
                    Path(target).write_bytes(b"".join(Path(name).read_bytes() for name in arguments))
                elif program == "nextword" and arguments[0] != "serve":
                    output, ran = cli(*arguments), ran + 1
                    if target:
                        Path(target).write_text(output, encoding="utf-8")
        return ran

    return follow


@pytest.fixture
def own_files(write):
    sources, targets = map(list, zip(*number_pairs(40)))
    texts = ["corpus", "general", "domain", "lexicon", "held-out", "trusted", "sample", "messages", "mine", "stimuli"]
    for name in [*texts, "words"]:
        write(f"{name}.txt", sentences(40))
    for name in ("train.de", "new.de", "train.ur", "valid.ur", "test.ur", "extra.ur"):
        write(name, sources)
    for name in ("train.en", "valid.en", "test.en"):
        write(name, targets)
    for name in ("lexicon.tsv", "test.tsv"):
        write(name, ["cat\tk a t", "dog\td o g"])
    write("crawl.jsonl", [json.dumps({"text": line}) for line in sentences(5)])


@pytest.mark.parametrize("page", ["README.md", "docs/recipes.md"])
def test_pages_about_ones_own_files(page, follow, own_files):
    assert follow(page, hurry=True) >= 3


def test_the_tutorial_and_what_it_says_of_its_models(follow, cli):
    follow("docs/tutorial.md")
    results = json.loads(Path("report/results.json").read_text("utf-8"))["models"]
    perplexity = {Path(each["name"]).name: each["perplexity"] for each in results}
    assert perplexity["bigram"] > perplexity["trigram"] > perplexity["both"] == min(perplexity.values())
    squeezed, attending = (
        json.loads(cli("eval", name, "--source", "data/test.en", "--target", "data/test.ur", "--json"))["exact_match"]
        for name in ("squeezed", "attending")
    )
    assert attending > squeezed


def test_the_reference_matches_the_commands():
    written = runpy.run_path(str(ROOT / "docs/commands.py"))["page"]()
    assert (ROOT / "docs/commands.md").read_text("utf-8") == written, "Run python docs/commands.py."


def test_a_new_family_needs_only_its_equation(monkeypatch):
    (code,), names = re.findall(r"```python\n(.*?)```", (ROOT / "docs/architecture.md").read_text("utf-8"), re.S), {}
    exec(code, names)
    monkeypatch.setitem(FAMILIES, "gru", names["FAMILY"])
    model = nextword.train_translator(number_pairs(3000), arch="gru", tokens="word", embedding=64, steps=300, threads=1)
    assert "decoder.layers.0.forget.weight" in model.weights() and "speed_ups" in model.info()
    pairs = number_pairs(50, seed=9)
    assert model.evaluate(pairs).exact_match > 70
    exported = [each.logprob for each in model.score(*zip(*pairs))]
    model.predictor = DevicePredictor(model.saved.files["weights.safetensors"], model.net.config, torch.device("cpu"))
    assert [each.logprob for each in model.score(*zip(*pairs))] == pytest.approx(exported, abs=1e-4)
