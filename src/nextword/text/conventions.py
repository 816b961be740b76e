"""How a model reads spaces and accents. The defaults are those of ARPA files and of older models."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Conventions:
    spaced: bool = True  # Whether the language parts its words.
    unicode_spaces: bool = False  # Whether no-break, zero-width and other spaces part words, as ASCII's do.
    separator: str = " "  # What is written between words.
    composed: bool = False  # Whether character tokens are cut from NFC, and not from NFD.
    unknown: str = "<unk>"  # How an ARPA file spells the unknown word.
