"""`nextword demo`: both jobs from start to end, on text that needs no download."""

import re
from pathlib import Path
from pydoc_data.topics import topics

from nextword.demo import grammar
from nextword.errors import log
from nextword.formats.chunks import join_lines
from nextword.options import Hardware
from nextword.storage.writing import write_files
from nextword.training.train import train_language_model, train_translator

_OWN_FILES = """
On your own files:

  nextword train corpus.txt -o my-model --minutes 2
  nextword predict my-model "The students opened their"
  nextword generate my-model "Once upon" -n 5 --top-k 40

  nextword train --source train.en --target train.ur -o my-translator --minutes 3
  nextword translate my-translator new.en"""


def python_sentences() -> list[str]:
    """The sentences of the language reference that ships with Python, without its code and tables."""
    paragraphs = (each for topic in topics.values() for each in topic.split("\n\n") if each[:1].isalpha())
    prose = (" ".join(re.sub(r'["*]', "", each).split()) for each in paragraphs if not re.search(r"\n[=*-]{3}", each))
    return list(dict.fromkeys(sentence for each in prose for sentence in re.split(r"(?<=[a-z)]\.) (?=[A-Z])", each)))


def write_data(folder: Path, overwrite: bool) -> None:
    """The texts of the demo and the tutorial, each with a part held out."""
    sentences, (train, test) = python_sentences(), grammar.split()
    texts = {"text.txt": [each for at, each in enumerate(sentences) if at % 10], "test.txt": sentences[::10]}
    for name, pairs in {"train": train, "test": test}.items():
        texts[f"{name}.en"], texts[f"{name}.ur"] = map(list, zip(*pairs))
    write_files({folder / name: join_lines(lines) for name, lines in texts.items()}, overwrite)
    log.info(f"Wrote {', '.join(texts)} in {folder}.")


def run_demo(seconds: float, hardware: Hardware) -> None:
    print("1. A language model of Python's own reference manual\n", flush=True)
    model = train_language_model(python_sentences(), minutes=0.6 * seconds / 60, **hardware.given)
    for prompt in ("The return value of the", "If an exception is"):
        print(f"\n{prompt} ...")
        for word, probability in model.predict(prompt, top=5):
            print(f"  {word:14} {probability:6.1%} {'#' * round(40 * probability)}")
    print("\nSamples:")
    for sample in model.generate("The", n=3, top_k=5, seed=1, max_length=40):
        print(f"  {sample.text}")

    print("\n2. An English to Urdu translator, trained on a small synthetic grammar\n", flush=True)
    train, held_out = grammar.split()
    translator = train_translator(train, tokens="word", minutes=0.4 * seconds / 60, **hardware.given)
    print("\nSentences that it has never seen:")
    for english, urdu in zip(grammar.SHOWN, translator.translate(grammar.SHOWN)):
        print(f"  {english} → {urdu.text}")
    right = translator.evaluate(held_out).exact_match
    print(f"Exactly right on {right:.0f}% of {len(held_out)} held-out synthetic sentences.")
    print(_OWN_FILES)
