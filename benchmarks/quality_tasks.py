"""The tasks of the time-to-quality benchmark: their files, and how outputs are scored."""

import gzip
import unicodedata
from dataclasses import dataclass
from pathlib import Path

G2P = [f"g2p/{language}" for language in ("fre", "geo", "hin", "hun", "kor")]
URDU = [f"urdu/{book} {way}" for book in ("bible", "quran") for way in ("en-ur", "ur-en")]
TEXTS = ["shakespeare", "chinese", "books"]


def read_lines(path):
    text = (gzip.decompress if path.suffix == ".gz" else bytes)(path.read_bytes()).decode("utf-8-sig")
    return [line.strip() for line in unicodedata.normalize("NFC", text).removesuffix("\n").split("\n")]


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(line + "\n" for line in lines), encoding="utf-8")
    return path


@dataclass
class PairTask:
    """`name` is a folder, and for aligned files the direction too: "multi30k de-en"."""

    data: Path
    name: str

    def __post_init__(self):
        folder, _, way = self.name.partition(" ")
        self.folder, self.languages = self.data / folder, way.split("-") if way else None

    def sides(self, part):
        if self.languages:
            return [read_lines(self.folder / f"{part}.{language}") for language in self.languages]
        return list(zip(*(line.split("\t") for line in read_lines(self.folder / f"{part}.tsv"))))

    def score(self, outputs):
        """On the test set: BLEU and chrF for sentences, and word error for words."""
        from sacrebleu import corpus_bleu, corpus_chrf

        references = self.sides("test")[1]
        assert len(outputs) == len(references)
        if not self.languages:
            return {"word error": 100 * sum(map(str.__ne__, outputs, references)) / len(outputs)}
        bleu, chrf = corpus_bleu(outputs, [references], force=True), corpus_chrf(outputs, [references])
        return {"BLEU": bleu.score, "chrF": chrf.score}


def text_files(data, name, work):
    """Training, validation and test files. A text with no split gives its last two twentieths to those."""
    if name == "books":
        lines, test = read_lines(data / "books/train.txt.gz"), read_lines(data / "books/test.txt.gz")
        parts = lines[:-4_000], lines[-4_000:], test[::8]
    else:
        lines = read_lines(data / name / "all.txt")
        parts = [
            lines[len(lines) * start // 20 : len(lines) * stop // 20] for start, stop in [(0, 18), (18, 19), (19, 20)]
        ]
    return [write_lines(work / f"{part}.txt", lines) for part, lines in zip(("train", "valid", "test"), parts)]
