"""From a file to its records and their scores, under a language model or a translator."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from nextword.errors import NextwordError
from nextword.formats.blocks import Block, LineBlock, pair_blocks, text_blocks
from nextword.formats.described import table_file, text_file
from nextword.formats.files import TextFile
from nextword.formats.pairs import Aligned
from nextword.models.language_model import LanguageModel
from nextword.models.loading import load
from nextword.models.scoring import Scored, passage_of
from nextword.options import Hardware, Reading
from nextword.tasks.scoring.perplexities import pair_perplexities, text_perplexities
from nextword.text.tokens import Floats

if TYPE_CHECKING:
    from nextword.models.translator import Translator


@dataclass(frozen=True, kw_only=True)
class Scoring:
    """What to score with, and how to read each file."""

    model: Path
    reading: Reading
    target: Path | None = None  # With it, the file holds the sources.
    start: bool = True
    end: bool = True

    def open(self, hardware: Hardware) -> "Scorer":
        model = load(self.model, threads=hardware.threads, device=hardware.device)
        if not isinstance(model, LanguageModel):
            if not (self.start and self.end):
                raise NextwordError("--no-start and --no-end are for language models.")
        elif self.target:
            raise NextwordError(f"{self.model} is a language model. --source and --target are for a translator.")
        return Scorer(model, self)

    def name_of(self, file: Path) -> str:
        return f"{file} and {self.target}" if self.target else str(TextFile(file))


@dataclass(frozen=True)
class Scorer:
    model: "LanguageModel | Translator"
    scoring: Scoring

    def blocks(self, file: Path) -> Iterator[Block | LineBlock]:
        """Each has at least one record. The first has the file's header."""
        reading = self.scoring.reading
        blocks: Iterator[Block | LineBlock]
        if isinstance(self.model, LanguageModel):
            blocks = text_blocks(text_file(file, reading), self.model.line_limit)
        elif self.scoring.target:
            blocks = pair_blocks(Aligned(text_file(file, reading), text_file(self.scoring.target, reading)))
        else:
            blocks = pair_blocks(self.model.as_pairs(replace(table_file(file, reading), keep_blank=True)))
        header = b""
        for block in blocks:
            header += block.header
            if block:
                yield replace(block, header=header) if header else block
                header = b""

    def scores(self, file: Path, words: bool, lines_apart: bool = False) -> Iterator[tuple[Block | LineBlock, Scored]]:
        model, blocks = self.model, self.blocks(file)
        if not isinstance(model, LanguageModel):
            return ((block, model.score_pairs(*_sides(block), words)) for block in blocks)
        passages = (passage_of(block, model.stream, lines_apart) for block in blocks)
        scores = model.score_passages(passages, words, self.scoring.start, self.scoring.end)
        return ((scored.block, scored) for scored in scores if scored.block)

    def perplexities(self, file: Path) -> Iterator[tuple[Block | LineBlock, Floats]]:
        """As a filter sees them: each line's is its own, whatever came before it."""
        for block, scored in self.scores(file, words=False, lines_apart=True):
            if not isinstance(self.model, LanguageModel):
                yield block, pair_perplexities(self.model, *_sides(block), scored)
            else:
                yield block, text_perplexities(self.model.tokeniser, scored)


def _sides(block: Block | LineBlock) -> tuple[list[str], list[str]]:
    assert isinstance(block, Block)
    return [source for source, _ in block.sides], [target for _, target in block.sides]
