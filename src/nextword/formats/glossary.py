"""A glossary: source phrases, and what each must become."""

from pathlib import Path

from nextword.formats.pairs import Table, read_pairs


def read_glossary(path: Path, encoding: str) -> dict[str, str]:
    return dict(read_pairs(Table(path, header=False, encoding=encoding, has_options=False)))
