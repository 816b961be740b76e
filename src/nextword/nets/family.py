"""How a family is best trained. Its file may give these as `DEFAULTS`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FamilyDefaults:
    learning_rate: float = 0.006  # At a width of 256.
    translator_learning_rate: float = 0.0036
    muon_ratio: float = 0.0  # Muon's learning rate over AdamW's. With 0, AdamW takes every weight.
    layers: int = 1
    hidden_ratio: int = 1  # H / E.
    tokens_per_weight: float = 4.0  # That a run should show the net, for each weight that a token meets.
    width_ceiling: float = 0.75  # The greatest width, over the square root of the training tokens.
    dropout_scale: float = 1.0  # Relative to the LSTM's.
    weight_decay_grows: bool = False  # With the epochs. It then does a part of dropout's work.
    cache_tokens: int = 512  # For running text.
    self_attention: bool = False  # Whether even its language model has attention heads.
    context: int = 0  # Tokens that a language model sees; 0 is no limit. `--order` replaces it.
    character_context: int = 0  # The same, for tokens as small as characters.
    translator_context: int = 0
