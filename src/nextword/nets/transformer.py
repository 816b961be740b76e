"""The Transformer (Vaswani et al. 2017), as a language model and as a translator."""

import torch
from torch import Tensor, nn

from nextword.nets.attention import (
    SOURCE_BIAS,
    Attention,
    Block,
    FeedForward,
    SourceAttention,
    declare_keys_and_values,
    padding_bias,
    source_mask,
)
from nextword.nets.base import Net, Tensors
from nextword.nets.family import FamilyDefaults
from nextword.storage.net_config import NetConfig
from nextword.storage.state import NEVER, StateTensor


class SelfAttention(Block):
    def __init__(self, config: NetConfig) -> None:
        super().__init__(config)
        self.attention = Attention(config)

    def forward(self, x: Tensor, bias: Tensor, past: Tensors = ()) -> tuple[Tensor, Tensor, Tensor]:
        """The output, and the keys and values of the `past` tokens and of these."""
        normalised = self.sublayer_input(x)
        keys, values = self.attention.keys_and_values(normalised)
        if past:
            keys = torch.cat([past[0].type_as(keys), keys], 3)
            values = torch.cat([past[1].type_as(keys), values], 2)
        return self.add_residual(x, self.attention(normalised, keys, values, bias)), keys, values


class Transformer(Net):
    """The state is the positions of the last tokens, then each layer's keys and values for them.

    A token attends to the `context` tokens up to itself, so text of any length is read once. A language
    model learns order from a penalty on distance (ALiBi, Press et al. 2022); translators and the textbook
    net add sinusoids to the embeddings.
    """

    frequencies: Tensor
    slopes: Tensor

    def __init__(self, config: NetConfig) -> None:
        super().__init__(config, config.embedding)
        self.sinusoidal = config.textbook or bool(config.source_vocabulary)

        def blocks(count: int, block: type[nn.Module], *more: int) -> nn.ModuleList:
            return nn.ModuleList(block(config, *more) for _ in range(count))

        def norm() -> nn.Module:
            return nn.Identity() if config.textbook else nn.LayerNorm(config.embedding)

        self.self_attention = blocks(config.layers, SelfAttention)
        self.feed_forward = blocks(config.layers, FeedForward, config.hidden)
        self.norm = norm()
        if config.source_vocabulary:
            self.encoder_attention = blocks(config.encoder_layers, SelfAttention)
            self.encoder_feed_forward = blocks(config.encoder_layers, FeedForward, config.hidden)
            self.encoder_norm = norm()
            self.source_attention = blocks(config.layers, SourceAttention)
        self.register_buffer("frequencies", 10_000 ** -(torch.arange(0, config.embedding, 2) / config.embedding))
        slopes = 2 ** -torch.linspace(0, 6, config.heads).view(-1, 1, 1)
        self.register_buffer("slopes", slopes * (not self.sinusoidal))

    def add_positions(self, embedded: Tensor, positions: Tensor) -> Tensor:
        if self.sinusoidal:
            angles = positions.float().unsqueeze(2) * self.frequencies
            embedded = embedded + torch.cat([torch.sin(angles), torch.cos(angles)], 2)
        return self.dropout(embedded)

    def declare_state(self) -> tuple[StateTensor, ...]:
        """Positions count from 1, so 0 is padding. One more is kept than there are keys, so that there is a last."""
        state = [StateTensor("positions", ("B", "N+1"), "int64", initial_length=1)]
        for layer in range(self.config.layers):
            state += declare_keys_and_values(f"layer{layer}", self.config.heads, self.config.embedding, "B", "N")
        return tuple(state)

    def declare_memory(self) -> tuple[StateTensor, ...]:
        if not self.config.source_vocabulary:
            return ()
        memory = [SOURCE_BIAS]
        for layer in range(self.config.layers):
            memory += declare_keys_and_values(f"source{layer}", self.config.heads, self.config.embedding, "G", "S")
        return tuple(memory)

    def encode(self, source: Tensor, lengths: Tensor) -> tuple[Tensors, Tensors]:
        bias = padding_bias(source_mask(source, lengths))
        x = self.add_positions(self.embed_source(source), torch.ones_like(source).cumsum(1) - 1)
        for attention, feed_forward in zip(self.encoder_attention, self.encoder_feed_forward):
            x = feed_forward(attention(x, bias)[0])
        x = self.encoder_norm(x)
        memory: Tensors = ()
        for block in self.source_attention:
            memory += block.attention.keys_and_values(x)  # type: ignore[union-attr,operator]
        no_past = (memory[0][:, :, :, :0].detach(), memory[1][:, :, :0].detach())
        return (source[:, :1] * 0, *no_past * self.config.layers), (bias, *memory)

    def causal_bias(self, positions: Tensor, key_positions: Tensor) -> Tensor:
        """[B, A, T, N + T]: shuts out the future, the distant past and padding, and adds the penalty on distance."""
        queries, keys = positions.unsqueeze(1).unsqueeze(3), key_positions.unsqueeze(1).unsqueeze(2)
        distance = (queries - keys).float()
        masked = (distance < 0).float() + (distance >= self.config.context).float() + (keys < 1).float()
        return masked * NEVER - self.slopes * distance

    def forward(self, tokens: Tensor, state: Tensors, memory: Tensors = ()) -> tuple[Tensor, Tensors]:
        context = self.config.context
        positions = state[0][:, -1:] + torch.ones_like(tokens).cumsum(1)
        all_positions = torch.cat([state[0], positions], 1)
        bias = self.causal_bias(positions, all_positions[:, 1:])
        x = self.add_positions(self.embedding(tokens), (positions - 1) % context)
        next_state: Tensors = (all_positions[:, -context:],)
        for layer in range(self.config.layers):
            keys_and_values = slice(1 + 2 * layer, 3 + 2 * layer)
            x, keys, values = self.self_attention[layer](x, bias, state[keys_and_values])
            next_state += (keys[:, :, :, 1 - context :], values[:, :, 1 - context :])
            if memory:
                x = self.source_attention[layer](x, *memory[keys_and_values], memory[0])
            x = self.feed_forward[layer](x)
        return self.norm(x), next_state


FAMILY = Transformer
OPTIONS = ["heads"]
TRANSLATOR_OPTIONS = ["heads"]
DEFAULTS = FamilyDefaults(
    learning_rate=0.005,
    translator_learning_rate=0.0043,
    muon_ratio=0.67,
    layers=2,
    hidden_ratio=3,
    tokens_per_weight=5,
    dropout_scale=0.8,
    self_attention=True,
    context=64,
    character_context=64,
    translator_context=512,
)
