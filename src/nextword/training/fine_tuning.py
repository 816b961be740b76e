"""What `--from` settles: a run keeps its parent's family, shape and tokens."""

from dataclasses import asdict
from typing import Any

from nextword.errors import NextwordError
from nextword.models.loading import load
from nextword.models.neural import NeuralLanguageModel, NeuralModel
from nextword.models.translator import Translator
from nextword.options import TrainOptions, flag

_SHAPE = ["arch", "layers", "encoder_layers", "hidden", "embedding", "heads", "feedback", "activation", "textbook"]


def parent_of(options: TrainOptions, translator: bool) -> tuple[NeuralModel | None, TrainOptions]:
    """The model that `--from` names, if any, and the options with what it settles."""
    if not options.from_model:
        return None, options
    parent = load(options.from_model)
    if not isinstance(parent, Translator if translator else NeuralLanguageModel):
        kind = "translator" if translator else "language model"
        raise NextwordError(f"--from needs a neural {kind}. To add text to a count model, train another and mix them.")
    assert isinstance(parent, Translator | NeuralLanguageModel)
    for name, value in _settled(parent).items():
        if options.given.get(name, value) != value:
            raise NextwordError(f"{flag(name)} cannot change the model that --from names.")
    inherited: dict[str, Any] = {"arch": parent.arch, "textbook": parent.net.config.textbook}
    if isinstance(parent, NeuralLanguageModel):
        inherited["stream"] = parent.stream
    elif parent.manifest.languages:
        inherited["source_language"], inherited["target_language"] = parent.manifest.languages
    return parent, TrainOptions.of({**inherited, **options.given})


def _settled(parent: NeuralModel) -> dict[str, Any]:
    """The only value that each of these options may be given. None may be given no value."""
    config, source, target = parent.net.config, parent.tokenisers[0], parent.tokeniser
    return {name: asdict(config)[name] for name in _SHAPE} | {
        **config.options,
        "order": config.context + 1,
        "attention": "dot" if config.attention else "none",
        "tokens": target.kind if source.kind == target.kind else None,
        "source_tokens": source.kind,
        "target_tokens": target.kind,
        "vocab": None,
        "tokens_from": None,
    }
