"""Real text through a translator: what is kept of each kind of input, beside BLEU. About 8 minutes.

The sentences are those of `multi30k` and `software`. What is put into them here is synthetic.
"""

import logging
import random
import re
import time
from collections import Counter
from pathlib import Path

import sacrebleu
from common import heading, nextword, parser, row, run_parts
from quality_tasks import read_lines

from nextword import load

PLACES = """
Hamburg München Köln Stuttgart Düsseldorf Leipzig Dortmund Bremen Dresden Hannover Nürnberg Bielefeld Bonn Mannheim
Karlsruhe Augsburg Wiesbaden Kiel Rostock Freiburg Erfurt Mainz Kassel Potsdam Heidelberg Salzburg Graz Linz
Innsbruck Zürich Basel Bern Wrocław Gdańsk Ljubljana Zagreb Bratislava Tallinn Riga Vilnius Oslo Helsinki Reykjavík
Porto Valencia Marseille Lyon Nairobi Kampala Lagos Accra Dakar Karachi Lahore Jakarta Manila Osaka Bogotá Lima
Quito Montevideo Winnipeg Auckland Brisbane
"""
NUMBER_WORD = re.compile(r"^(Zwei|Drei|Vier|Fünf|Sechs)\b")
COLOURS = {"rot": "red", "blau": "blue", "grün": "green", "gelb": "yellow", "schwarz": "black", "weiß": "white"}
PLACEHOLDER = re.compile(r"%%|%(?:\(\w+\))?[-+#0]*[\d*]*(?:\.[\d*]+)?(?:ll|[lhzq])?[+#]?[A-Za-z]|\{\w*\}|\$\(\w+\)")
TAG = re.compile(r"</?(?:span|a|b|i|em|strong|code|sup|sub)>")
OPTION = re.compile(r"(?<![\w%-])--?[A-Za-z][\w-]*\w")
PRODUCT = re.compile(r"(?<=[a-z,] )[A-Z]\w{2,}")


def translated(model, lines, **options):
    return [output.text for output in model.translate(lines, **options)]


def bleu(outputs, references, **options):
    return f"{sacrebleu.corpus_bleu(outputs, [references], force=True, **options).score:.1f}"


def share(name, results):
    row(name, len(results), f"{100 * sum(results) / len(results):.1f}%")


def kept(model, name, cases):
    """Each case is a line, and what its translation must hold."""
    outputs = translated(model, [line for line, _ in cases])
    share(name, [bool(re.search(rf"(?<!\w){re.escape(text)}(?!\w)", out)) for (_, text), out in zip(cases, outputs)])


def trained(arguments, name, minutes, *data):
    folder = getattr(arguments, name) or arguments.work / name
    if not folder.exists():
        nextword("train", *data, "--minutes", minutes, "-o", folder)
    return load(folder, threads=1)


def joined(lines, count):
    return [" ".join(lines[start : start + count]) for start in range(0, len(lines), count)]


def captions(arguments):
    folder, chance = arguments.data / "multi30k", random.Random(0)
    model = trained(arguments, "captions", 2, "--source", folder / "train.de", "--target", folder / "train.en")
    sources, references = (read_lines(folder / f"{arguments.split}.{language}") for language in ("de", "en"))
    heading("Input", "Lines", "BLEU, or share kept")
    outputs, start = translated(model, sources), time.process_time()
    translated(model, sources)
    row("Sentences a second of CPU time", len(sources), round(len(sources) / (time.process_time() - start)))
    row("One caption a line", len(sources), bleu(outputs, references))
    for count in (2, 3):
        lines, whole = joined(sources, count), joined(references, count)
        row(f"{count} captions a line", len(lines), bleu(translated(model, lines), whole))
        row("The same, translated one a line", len(lines), bleu(joined(outputs, count), whole))
    for name, recase in (("Usual case", str), ("Capitals", str.upper), ("Title case", str.title)):
        recased = translated(model, list(map(recase, sources)))
        row(f"{name}, case ignored", len(sources), bleu(recased, references, lowercase=True))

    def with_phrase(preposition, texts):
        lines = [line for line in sources if line.endswith(".")][:300]
        return [(f"{line[:-1]} {preposition} {text}.", text) for line, text in zip(lines, texts)]

    numbers = [str(chance.randrange(13, 10 ** chance.randint(2, 5))) for _ in sources]
    counted = [(NUMBER_WORD.sub(n, line), n) for line, n in zip(sources, numbers) if NUMBER_WORD.match(line)]
    kept(model, "Numbers above 12", counted + with_phrase("mit der Nummer", numbers))
    kept(model, "URLs", with_phrase("auf", [f"https://example.org/bild/{number}?s=de" for number in numbers]))
    words = [line.split() for line in sources[:300]]
    emoji = [(chance.choice("😀🐕🎉🌊"), chance.randint(1, len(line))) for line in words]
    kept(model, "Emoji", [(" ".join([*line[:at], each, *line[at:]]), each) for line, (each, at) in zip(words, emoji)])
    seen = set(re.findall(r"\w+", " ".join(read_lines(folder / "train.de"))))
    places = [place for place in PLACES.split() if place not in seen]
    kept(model, "Place names that no caption has", with_phrase("in", chance.choices(places, k=300)))
    marked_colours(model, sources, outputs)
    dogs = [(line, out) for line, out in zip(sources, outputs) if " Hund " in line and len(re.findall("dog", out)) == 1]
    named = translated(model, [line for line, _ in dogs], glossary={"Hund": "Bello"})
    share("A glossary term in the place of its word", [bool(re.search(r"Bello,? \w", out)) for out in named])


def marked_colours(model, sources, outputs):
    cases = []
    for line, output in zip(sources, outputs):
        for german, english in COLOURS.items():
            marked, count = re.subn(rf"\b{german}e[mnrs]?\b", r"<b>\g<0></b>", line)
            if count == 1 and len(re.findall(rf"\b{english}\b", output)) == 1:
                cases.append((marked, output.replace(english, f"<b>{english}</b>")))
    found = translated(model, [line for line, _ in cases])
    share("A tag on the right word, and the words as without it", [out == case[1] for out, case in zip(found, cases)])


def is_well_formed(text):
    opened = []
    for tag in TAG.findall(text):
        if not tag.startswith("</"):
            opened.append(tag[1:])
        elif not opened or opened.pop() != tag[2:]:
            return False
    return not opened


def software(arguments):
    folder = arguments.data / "software"
    model = trained(arguments, "software", 3, "--pairs", folder / "train.tsv.gz", "--no-header", "--no-quoted")
    sources, references = zip(*(line.split("\t") for line in read_lines(folder / f"{arguments.split}.tsv")))
    outputs = translated(model, list(sources))
    heading("Input", "Lines", "BLEU, or share kept")
    row("All messages", len(sources), bleu(outputs, references))
    for name, tagged in (("Messages with tags", True), ("Messages without", False)):
        part = [at for at, source in enumerate(sources) if bool(TAG.search(source)) == tagged]
        row(name, len(part), bleu([outputs[at] for at in part], [references[at] for at in part]))
    pairs = list(zip(sources, outputs))

    def same(pattern, arranged):
        found = [(pattern.findall(source), pattern.findall(output)) for source, output in pairs]
        return [arranged(before) == arranged(after) for before, after in found if before]

    def in_order(placeholders):
        return [each for each in placeholders if re.match(r"%[^(%]", each)], Counter(placeholders)

    share("Placeholders the same, and in order", same(PLACEHOLDER, in_order))
    share("Tags the same", same(TAG, Counter))
    share("Tags well formed", [is_well_formed(out) for line, out in pairs if TAG.search(line) and is_well_formed(line)])
    seen = set(re.findall(r"\w+", " ".join(read_lines(folder / "train.tsv.gz")).lower()))
    options, names = [], []
    for source, reference, output in zip(sources, references, outputs):
        options += [each in output for each in OPTION.findall(source) if each in reference]
        names += [each in output for each in PRODUCT.findall(source) if each in reference and each.lower() not in seen]
    share("Options that the reference keeps", options)
    share("Names that it keeps, and training lacks", names)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    options = parser(__doc__)
    options.add_argument("--split", choices=["valid", "test"], default="test")
    for each in ("captions", "software"):
        options.add_argument(f"--{each}", type=Path, help="a trained model to use")
    run_parts(options.parse_args(), captions, software)
