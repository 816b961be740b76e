"""The neural families, in PyTorch: a file for each, and one line in `FAMILIES`."""

from nextword.nets.base import Net
from nextword.nets.config import NetConfig
from nextword.nets.encoder_decoder import EncoderDecoder, TextbookEncoderDecoder
from nextword.nets.gru import GRU
from nextword.nets.lstm import LSTM
from nextword.nets.mingru import MinGRU
from nextword.nets.recurrence import Recurrence, RecurrentLanguageNet
from nextword.nets.rnn import Elman
from nextword.nets.transformer import Transformer
from nextword.nets.window import WindowNet

FAMILIES: dict[str, type[Recurrence] | type[WindowNet | Transformer]] = {
    "window": WindowNet,
    "rnn": Elman,
    "gru": GRU,
    "lstm": LSTM,
    "mingru": MinGRU,
    "transformer": Transformer,
}


def build_net(config: NetConfig) -> Net:
    family = FAMILIES[config.arch]
    if not issubclass(family, Recurrence):
        return family(config)
    if not config.source_vocabulary:
        return RecurrentLanguageNet(family, config)
    return (TextbookEncoderDecoder if config.textbook else EncoderDecoder)(family, config)
