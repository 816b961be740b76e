"""The neural families, in PyTorch. `--arch NAME` is the `FAMILY` of the file NAME.py."""

from importlib import import_module
from typing import Any

from nextword.nets.base import Net
from nextword.nets.config import NetConfig
from nextword.nets.encoder_decoder import EncoderDecoder, TextbookEncoderDecoder
from nextword.nets.recurrence import Recurrence, RecurrentLanguageNet
from nextword.options import ARCHS, COUNT_ARCHS

# Each is a whole `Net`, or a `Recurrence` to build one from.
FAMILIES: dict[str, Any] = {
    arch: import_module(f"{__name__}.{arch}").FAMILY for arch in ARCHS if arch not in COUNT_ARCHS
}


def build_net(config: NetConfig) -> Net:
    family = FAMILIES[config.arch]
    if not issubclass(family, Recurrence):
        return family(config)
    if not config.source_vocabulary:
        return RecurrentLanguageNet(family, config)
    return (TextbookEncoderDecoder if config.textbook else EncoderDecoder)(family, config)
