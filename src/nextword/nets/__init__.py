"""The neural families, in PyTorch. `--arch NAME` is the `FAMILY` of the file NAME.py."""

from importlib import import_module
from typing import Any

from nextword.nets.base import Net
from nextword.nets.encoder_decoder import EncoderDecoder, TextbookEncoderDecoder
from nextword.nets.family import FamilyDefaults
from nextword.nets.recurrence import Recurrence, RecurrentLanguageNet
from nextword.options import ARCHS, COUNT_ARCHS
from nextword.storage.net_config import NetConfig

_MODULES = {arch: import_module(f"{__name__}.{arch}") for arch in ARCHS if arch not in COUNT_ARCHS}
FAMILIES: dict[str, Any] = {arch: module.FAMILY for arch, module in _MODULES.items()}  # A `Net`, or a `Recurrence`.


def family_defaults(arch: str) -> FamilyDefaults:
    return getattr(_MODULES[arch], "DEFAULTS", FamilyDefaults())


def build_net(config: NetConfig) -> Net:
    family = FAMILIES[config.arch]
    if not issubclass(family, Recurrence):
        return family(config)
    if not config.source_vocabulary:
        return RecurrentLanguageNet(family, config)
    return (TextbookEncoderDecoder if config.textbook else EncoderDecoder)(family, config)
