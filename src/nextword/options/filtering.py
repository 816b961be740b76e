"""Which records `score` keeps."""

from dataclasses import dataclass
from functools import partial

from nextword.errors import NextwordError
from nextword.options.base import Options, option

_filter = partial(option, panel="Filtering")


@dataclass(frozen=True)
class Filter(Options):
    """With any of these, `score` prints the records that it keeps, and no figures."""

    max_perplexity: float | None = _filter(None, "Print only the records whose perplexity is at most this.", above=0)
    min_perplexity: float | None = _filter(None, "And at least this, which drops repetitive text.", above=0)
    keep: float | None = _filter(None, "Print only this share of the records, as in 0.33: the best.", high=1, above=0)

    def __post_init__(self) -> None:
        if self.max_perplexity and (self.min_perplexity or 0) > self.max_perplexity:
            raise NextwordError("--min-perplexity is more than --max-perplexity.")
