"""The shape of a net, as the model folder records it."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class NetConfig:
    arch: str
    vocabulary: int  # V
    embedding: int  # E
    hidden: int  # H
    layers: int  # L
    heads: int = 1  # A
    context: int = 0  # Tokens that a window or a Transformer sees.
    source_vocabulary: int = 0  # 0 in a language model.
    encoder_layers: int = 0
    shared_embedding: bool = False
    embedding_scale: float = 1.0  # The table is kept small, to serve as output weights too.
    attention: bool = True
    feedback: bool = True
    activation: str = "tanh"
    textbook: bool = False
    dropout: float = 0.0
    weight_dropout: float = 0.0
    options: dict[str, bool | int | float | str] = field(default_factory=dict)  # Those that the family's file declares.
