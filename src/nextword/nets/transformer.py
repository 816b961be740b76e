"""The Transformer (Vaswani et al. 2017), as a language model and as a translator."""

import torch
from torch import Tensor, nn

from nextword.nets.attention import Attention, Block, FeedForward, SourceAttention, padding_bias, present
from nextword.nets.base import Net, Tensors
from nextword.nets.family import FamilyDefaults
from nextword.search.protocol import NEVER
from nextword.storage.net_config import NetConfig


class SelfAttention(Block):
    def __init__(self, config: NetConfig) -> None:
        super().__init__(config)
        self.attention = Attention(config)

    def forward(self, x: Tensor, bias: Tensor, cache: Tensors = ()) -> tuple[Tensor, Tensor, Tensor]:
        entered = self.enter(x)
        keys, values = self.attention.remember(entered)
        if cache:
            keys, values = (
                torch.cat([cache[0].type_as(keys), keys], 3),
                torch.cat([cache[1].type_as(keys), values], 2),
            )
        return self.leave(x, self.attention(entered, keys, values, bias)), keys, values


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

    def place(self, embedded: Tensor, positions: Tensor) -> Tensor:
        if self.sinusoidal:
            angles = positions.float().unsqueeze(2) * self.frequencies
            embedded = embedded + torch.cat([torch.sin(angles), torch.cos(angles)], 2)
        return self.dropout(embedded)

    def initial_state(self, rows: int) -> Tensors:
        heads, size = self.config.heads, self.config.embedding // self.config.heads
        cache = (self.zeros(rows, heads, size, 0), self.zeros(rows, heads, 0, size))
        return self.zeros(rows, 1).long(), *cache * self.config.layers

    def encode(self, source: Tensor, lengths: Tensor) -> tuple[Tensors, Tensors]:
        bias = padding_bias(present(source, lengths))
        x = self.place(self.embed_source(source), torch.ones_like(source).cumsum(1) - 1)
        for attention, feed_forward in zip(self.encoder_attention, self.encoder_feed_forward):
            x = feed_forward(attention(x, bias)[0])
        x = self.encoder_norm(x)
        memory = [part for block in self.source_attention for part in block.attention.remember(x)]  # type: ignore[union-attr,operator]
        cache = (memory[0][:, :, :, :0].detach(), memory[1][:, :, :0].detach())
        return (source[:, :1] * 0, *cache * self.config.layers), (bias, *memory)

    def forward(self, tokens: Tensor, state: Tensors, memory: Tensors = ()) -> tuple[Tensor, Tensors]:
        context = self.config.context
        counts = state[0][:, -1:] + torch.ones_like(tokens).cumsum(1)  # Tokens read, each one included.
        known = torch.cat([state[0], counts], 1)
        distance = (counts[:1].unsqueeze(2) - known[:1, 1:].unsqueeze(1)).float()  # [1, T, cache + T]
        bias = ((distance < 0).float() + (distance >= context).float()) * NEVER - self.slopes * distance
        x = self.place(self.embedding(tokens), (counts - 1) % context)
        after: Tensors = (known[:, -context:],)
        for layer in range(self.config.layers):
            x, keys, values = self.self_attention[layer](x, bias, state[1 + 2 * layer : 3 + 2 * layer])
            after += (keys[:, :, :, 1 - context :], values[:, :, 1 - context :])
            if memory:
                x = self.source_attention[layer](x, *memory[1 + 2 * layer : 3 + 2 * layer], memory[0])
            x = self.feed_forward[layer](x)
        return self.norm(x), after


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
