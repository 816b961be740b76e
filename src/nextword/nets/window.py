"""The fixed-window neural language model (Bengio et al. 2003)."""

import torch
from torch import Tensor, nn

from nextword.errors import NextwordError
from nextword.nets.attention import FeedForward
from nextword.nets.base import Net, Tensors
from nextword.nets.family import FamilyDefaults
from nextword.nets.recurrence import activate
from nextword.storage.net_config import NetConfig
from nextword.storage.state import StateTensor


class WindowNet(Net):
    """e joins the embeddings of the last N-1 words; h = f(W e + b1); y = softmax(U h + b2).

    The state is the N-1 ids last read. Outside the textbook, h is brought to the embeddings' width, so that
    U can be their table, and any further layers are feed-forward blocks.
    """

    def __init__(self, config: NetConfig) -> None:
        super().__init__(config, config.hidden)
        if config.textbook and config.layers > 1:
            raise NextwordError("The textbook window model has one hidden layer, so it takes no --layers.")
        self.hidden = nn.Linear(config.context * config.embedding, config.hidden)
        if not config.textbook:
            self.projection = nn.Linear(config.hidden, config.embedding)
            self.blocks = nn.ModuleList(FeedForward(config, config.hidden) for _ in range(config.layers - 1))
            self.norm = nn.LayerNorm(config.embedding)

    def declare_state(self) -> tuple[StateTensor, ...]:
        return (StateTensor("window", ("B", self.config.context), "int64"),)  # It begins as zeros, which are `START`.

    def forward(self, tokens: Tensor, state: Tensors, memory: Tensors = ()) -> tuple[Tensor, Tensors]:
        size = self.config.context
        text = torch.cat([state[0], tokens], 1)
        embedded = self.dropout(self.embedding(text))
        # For each place in the window, the T embeddings that stand there. The last place holds the tokens just read.
        places = [embedded[:, start : start - size] for start in range(1, size)] + [embedded[:, size:]]
        e = torch.cat(places, -1)
        h = self.dropout(activate(self.hidden(e), self.config.activation))
        if not self.config.textbook:
            h = self.projection(h)
            for block in self.blocks:
                h = block(h)
            h = self.norm(h)
        return h, (text[:, -size:],)


FAMILY = WindowNet
OPTIONS = ["order", "activation"]
# A wide window soon learns the text by heart.
DEFAULTS = FamilyDefaults(
    learning_rate=0.003,
    hidden_ratio=2,
    tokens_per_weight=8,
    width_ceiling=0.21,
    cache_tokens=0,
    context=4,
    character_context=10,
)
