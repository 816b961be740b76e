"""A fixed vocabulary, from a list of words or a lexicon."""

from nextword.errors import NextwordError
from nextword.formats.lines import Text, name_of, read_lines
from nextword.text.spaces import nfc, split_words


def read_word_list(text: Text) -> list[str]:
    """The first word of each line, so that a lexicon or a list with counts serves too."""
    words = dict.fromkeys(word for line in read_lines(text) for word in split_words(nfc(line))[:1])
    if not (kept := [word for word in words if word not in ("<unk>", "<s>", "</s>")]):
        raise NextwordError(f"There are no words in {name_of(text)}.")
    return kept
