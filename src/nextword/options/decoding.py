"""How `generate` and `translate` search."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict

from nextword import limits
from nextword.errors import NextwordError
from nextword.options.base import Options, option

BEAM = 5
LM_WEIGHT = 0.2


@dataclass(frozen=True)
class DecodeOptions(Options):
    """Any of top_k, top_p and temperature asks for sampling."""

    beam: int | None = option(None, "Branches kept in beam search; 1 is argmax.", 1, limits.BEAM)
    top_k: int | None = option(None, "Sample from the k likeliest tokens; 1 is argmax.", 1)
    top_p: float | None = option(None, "Sample from the fewest tokens whose sum reaches p.", high=1, above=0)
    temperature: float | None = option(None, "Below 1 sharpens sampling; 0 is argmax.", 0, 1e6)
    seed: int | None = option(None, "Seed that makes sampling repeat.", 0, 2**63 - 1)
    min_length: int | None = option(None, "Fewest tokens to write.", 0, limits.OUTPUT_TOKENS)
    max_length: int | None = option(None, "Most tokens to write.", 1, limits.OUTPUT_TOKENS)
    length_penalty: float | None = option(
        None, "Rank by logprob / length^this. Default: 1, or 0 for a textbook model.", 0, 10
    )
    require: tuple[str, ...] = option((), "A phrase that the output must hold. Can be repeated.")
    ban: tuple[str, ...] = option((), "A word or phrase that the output must not hold. Can be repeated.")
    no_repeat: int | None = option(None, "Never write the same n tokens in a row twice.", 1)
    exact: bool = option(False, "Turn off the speed-ups that can change the output.")

    def __post_init__(self) -> None:
        if self.samples and ((self.beam or 1) > 1 or self.require):
            raise NextwordError(
                f"{'--require' if self.require else '--beam'} searches, while --top-k, --top-p and "
                "--temperature sample. Give one or the other."
            )
        if self.max_length and (self.min_length or 0) > self.max_length:
            raise NextwordError("--min-length is more than --max-length.")
        if not all(phrase.strip() for phrase in (*self.require, *self.ban)):
            raise NextwordError("--require and --ban need a word, not a blank.")

    @property
    def samples(self) -> bool:
        return any(value is not None for value in (self.top_k, self.top_p, self.temperature))

    def beam_width(self, outputs: int, searches_by_default: bool) -> int:
        """The branches that it takes to find so many best outputs: 1 for argmax, and 0 for sampling."""
        searches = searches_by_default or self.beam or self.require
        return max(self.beam or BEAM, outputs) if searches and not self.samples else 0


class DecodeKeywords(TypedDict, total=False):
    """`DecodeOptions` as keyword arguments, for type checkers."""

    beam: int | None
    top_k: int | None
    top_p: float | None
    temperature: float | None
    seed: int | None
    min_length: int | None
    max_length: int | None
    length_penalty: float | None
    require: str | Sequence[str]
    ban: str | Sequence[str]
    no_repeat: int | None
    exact: bool
