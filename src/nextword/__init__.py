"""Train language models and translators on your own text, and run them anywhere.

The names below are the public API. Each is imported when it is first used, which keeps commands quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nextword.comparison import compare as compare
    from nextword.errors import NextwordError as NextwordError
    from nextword.language_model import LanguageModel as LanguageModel
    from nextword.loading import load as load
    from nextword.mixed_model import mix as mix
    from nextword.ngram_model import NgramModel as NgramModel
    from nextword.text.lines import TextFile as TextFile
    from nextword.text.pairs import Aligned as Aligned
    from nextword.text.pairs import Table as Table
    from nextword.train import train_language_model as train_language_model
    from nextword.train import train_translator as train_translator
    from nextword.translator import Translator as Translator

__version__ = "0.2.0"
_HOMES = {
    "Aligned": "text.pairs",
    "LanguageModel": "language_model",
    "NextwordError": "errors",
    "NgramModel": "ngram_model",
    "Table": "text.pairs",
    "TextFile": "text.lines",
    "Translator": "translator",
    "compare": "comparison",
    "load": "loading",
    "mix": "mixed_model",
    "train_language_model": "train",
    "train_translator": "train",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'nextword' has no attribute {name!r}")
    return getattr(import_module(f"nextword.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
