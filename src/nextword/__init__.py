"""Train language models and translators on your own text, and run them anywhere.

The names below are the public API. Each is imported when it is first used, which keeps commands quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nextword.errors import NextwordError as NextwordError
    from nextword.formats.files import TextFile as TextFile
    from nextword.formats.pairs import Aligned as Aligned
    from nextword.formats.pairs import Table as Table
    from nextword.models.language_model import LanguageModel as LanguageModel
    from nextword.models.loading import load as load
    from nextword.models.mixed import MixedModel as MixedModel
    from nextword.models.neural import NeuralLanguageModel as NeuralLanguageModel
    from nextword.models.ngram import NgramModel as NgramModel
    from nextword.models.translator import Translator as Translator
    from nextword.tasks.comparison.compare import compare as compare
    from nextword.tasks.documents.document import translate_document as translate_document
    from nextword.tasks.mixing import mix as mix
    from nextword.training.train import train_language_model as train_language_model
    from nextword.training.train import train_translator as train_translator

__version__ = "0.3.0"
_HOMES = {
    "Aligned": "formats.pairs",
    "LanguageModel": "models.language_model",
    "MixedModel": "models.mixed",
    "NeuralLanguageModel": "models.neural",
    "NextwordError": "errors",
    "NgramModel": "models.ngram",
    "Table": "formats.pairs",
    "TextFile": "formats.files",
    "Translator": "models.translator",
    "compare": "tasks.comparison.compare",
    "load": "models.loading",
    "mix": "tasks.mixing",
    "train_language_model": "training.train",
    "train_translator": "training.train",
    "translate_document": "tasks.documents.document",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'nextword' has no attribute {name!r}")
    return getattr(import_module(f"nextword.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
