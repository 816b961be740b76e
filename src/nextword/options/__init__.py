"""Every option's name, default, range and help, written once for Python, the command line and the server."""

from nextword.options.base import Options, check_count, flag, option, value_type
from nextword.options.decoding import BEAM, LM_WEIGHT, DecodeKeywords, DecodeOptions
from nextword.options.families import ARCHS, COUNT_ARCHS, TRANSLATOR_ARCHS, Arch, CountArch, NetArch, TranslatorArch
from nextword.options.filtering import Filter
from nextword.options.hardware import Device, Hardware, HardwareKeywords
from nextword.options.many_files import ManyFiles
from nextword.options.reading import Reading
from nextword.options.serving import ServeOptions
from nextword.options.training import TokenKind, TrainKeywords, TrainOptions

__all__ = [
    "ARCHS", "BEAM", "COUNT_ARCHS", "LM_WEIGHT", "TRANSLATOR_ARCHS", "Arch", "CountArch", "DecodeKeywords",
    "DecodeOptions", "Device", "Filter", "Hardware", "HardwareKeywords", "ManyFiles", "NetArch", "Options",
    "Reading", "ServeOptions", "TokenKind", "TrainKeywords", "TrainOptions", "TranslatorArch", "check_count", "flag",
    "option", "value_type",
]  # fmt: skip
