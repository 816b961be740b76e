"""The manual's commands and code, run as they are written."""

import json
import os
import re
import runpy
import shlex
import shutil
from pathlib import Path

import mypy.api
import pytest
from conftest import number_pairs, run_command, sentences

import nextword
from nextword.options.decoding import DecodeKeywords, DecodeOptions
from nextword.options.hardware import Hardware, HardwareKeywords
from nextword.options.training import TrainKeywords, TrainOptions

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


def test_the_python_examples_run(follow, own_files):
    follow("docs/python.md", hurry=True)
    assert nextword.load("model").arch == "lstm"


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


def test_a_new_family_is_one_file_and_one_line(write, tmp_path):
    """Follows docs/architecture.md in a copy of the package."""
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/architecture.md").read_text("utf-8"), re.S)
    package = shutil.copytree(ROOT / "src/nextword", tmp_path / "copy/nextword")
    write("copy/nextword/nets/mgu.py", code)
    families = (package / "options/families.py").read_text("utf-8")
    write(
        "copy/nextword/options/families.py",
        families.replace("TranslatorArch = Literal[", 'TranslatorArch = Literal["mgu", '),
    )

    def run(*arguments):
        return run_command(*arguments, PYTHONPATH=str(package.parent))

    pairs, test = (
        write(name, ["\t".join(pair) for pair in number_pairs(count, seed=count)])
        for name, count in [("pairs.tsv", 3000), ("test.tsv", 50)]
    )
    train = ("train", "--pairs", pairs, "--gate-bias", -1, "-o", tmp_path / "m")
    assert "--gate-bias does not apply" in run(*train, "--arch", "gru").stderr
    trained = run(*train, "--arch", "mgu", "--tokens", "word", "--embedding", 64, "--steps", 300, "--threads", 1)
    assert trained.returncode == 0, trained.stderr
    manifest = json.loads((tmp_path / "m/model.json").read_text("utf-8"))
    assert manifest["net"]["options"] == {"gate_bias": -1} and manifest["speed_ups"]
    assert json.loads(run("eval", tmp_path / "m", "--pairs", test, "--json").stdout)["exact_match"] > 70


def test_keywords_for_type_checkers_are_the_options():
    for keywords, options in [
        (TrainKeywords, TrainOptions),
        (DecodeKeywords, DecodeOptions),
        (HardwareKeywords, Hardware),
    ]:
        assert keywords.__optional_keys__ == options.declarations().keys() - {"arch"}


def test_a_type_checker_understands_the_python_examples(write, monkeypatch):
    """No expression may have the type Any, and a wrong keyword, value or attribute is found."""
    examples = "".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text("utf-8"), re.S))
    mistakes = ['lm.generate("a", topk=3)', 'mt.translate("a", beam="5")', 'mt.translate("a").txt', 'mt.predict("a")']
    script = write("examples.py", examples + "\n".join(mistakes))
    monkeypatch.setenv("MYPYPATH", str(ROOT / "src"))
    without_libraries = ["--no-site-packages", "--ignore-missing-imports"]  # PyTorch's types take half a minute.
    flags = ["--disallow-any-expr", "--follow-imports=silent", "--config-file=", f"--cache-dir={os.devnull}"]
    report, *_ = mypy.api.run([*without_libraries, *flags, str(script)])
    faulty_lines = {int(number) for number in re.findall(r"examples.py:(\d+): error: (?!.* contains )", report)}
    assert faulty_lines == {examples.count("\n") + 1 + at for at in range(len(mistakes))}, report
