"""Recurrent translators (Sutskever et al. 2014; with attention, Luong et al. 2015).

Attention comes after the recurrence and does not feed back into it, so training runs the fused kernel
over a whole sentence, and attention as one product.
"""

from dataclasses import replace

import torch
from torch import Tensor, nn

from nextword.nets.attention import (
    SOURCE_BIAS,
    FeedForward,
    SourceAttention,
    attend,
    declare_keys_and_values,
    padding_bias,
    source_mask,
)
from nextword.nets.base import Dropout, Net, Tensors, primitive
from nextword.nets.recurrence import SKIP_GAIN, Recurrence, Stack
from nextword.storage.net_config import NetConfig
from nextword.storage.state import StateTensor


@primitive
def reverse(x: Tensor, lengths: Tensor) -> Tensor:
    """Each row of [B, S, E] back to front, with its padding left at the end."""
    rows, width = x.shape[:2]
    places = torch.arange(width, device=x.device)
    places = torch.where(places < lengths[:, None], lengths[:, None] - 1 - places, places)
    places = places + width * torch.arange(rows, device=x.device)[:, None]
    return x.flatten(0, 1).index_select(0, places.flatten()).view_as(x)


@primitive
def blank(x: Tensor, width: int) -> Tensor:
    """Zeros of [B, width]."""
    return x.new_zeros(x.size(0), width)


class Bidirectional(nn.Module):
    """One layer that reads the source from each end, added to its input."""

    def __init__(self, layer: type[Recurrence], config: NetConfig) -> None:
        super().__init__()
        half = config.embedding // 2
        self.rightward, self.leftward = (layer(config.embedding, half, config) for _ in range(2))
        self.norm, self.dropout = nn.LayerNorm(config.embedding), Dropout(config.dropout)

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        start = (blank(x, self.rightward.hidden),) * self.rightward.parts
        leftward, _ = self.leftward(reverse(x, lengths), start)
        leftward = reverse(leftward, lengths)
        rightward, _ = self.rightward(x, start)
        return self.norm(x + SKIP_GAIN * self.dropout(torch.cat([rightward, leftward], 2)))


class EncoderDecoder(Net):
    def __init__(self, layer: type[Recurrence], config: NetConfig) -> None:
        super().__init__(config, config.hidden)
        self.encoder = nn.ModuleList(Bidirectional(layer, config) for _ in range(config.encoder_layers))
        self.bridge = nn.Linear(config.embedding, config.hidden)
        self.decoder = Stack(layer, config, skip=0.5)
        if config.attention:
            self.source_attention = SourceAttention(config)
        self.feed_forward = FeedForward(config, 2 * config.embedding)
        self.norm = nn.LayerNorm(config.embedding)

    def declare_state(self) -> tuple[StateTensor, ...]:
        return self.decoder.declare_state()

    def declare_memory(self) -> tuple[StateTensor, ...]:
        if not self.config.attention:
            return ()
        return *declare_keys_and_values("source", self.config.heads, self.config.embedding, "G", "S"), SOURCE_BIAS

    def encode(self, source: Tensor, lengths: Tensor) -> tuple[Tensors, Tensors]:
        x = self.dropout(self.embed_source(source))
        for layer in self.encoder:
            x = layer(x, lengths)
        memory: Tensors = ()
        if self.config.attention:
            mask = source_mask(source, lengths)
            summary = (x * mask.unsqueeze(2)).sum(1) / lengths.float().unsqueeze(1)
            memory = (*self.source_attention.attention.keys_and_values(x), padding_bias(mask))
        else:  # Each direction's final state.
            half = self.config.embedding // 2
            summary = torch.cat([reverse(x, lengths).select(1, 0)[:, :half], x.select(1, 0)[:, half:]], 1)
        return (torch.tanh(self.bridge(summary)),) * (self.config.layers * self.decoder.parts), memory

    def forward(self, tokens: Tensor, state: Tensors, memory: Tensors = ()) -> tuple[Tensor, Tensors]:
        embedded = self.embedding(tokens if self.config.feedback else tokens * 0)
        x, state = self.decoder(self.dropout(embedded), state)
        if memory:
            x = self.source_attention(x, *memory)
        return self.norm(self.feed_forward(x)), state


class TextbookEncoderDecoder(Net):
    """The decoder starts from the encoder's last output. With attention over the encoder's outputs s,
    a = softmax(h . s), c = sum of a s, and the prediction is made from tanh(W [h; c]).
    """

    def __init__(self, layer: type[Recurrence], config: NetConfig) -> None:
        super().__init__(config, config.hidden)
        self.encoder, self.decoder = Stack(layer, replace(config, layers=config.encoder_layers)), Stack(layer, config)
        if config.attention:
            self.combine = nn.Linear(2 * config.hidden, config.hidden)

    def declare_state(self) -> tuple[StateTensor, ...]:
        return self.decoder.declare_state()

    def declare_memory(self) -> tuple[StateTensor, ...]:
        if not self.config.attention:
            return ()
        return *declare_keys_and_values("source", 1, self.config.hidden, "G", "S"), SOURCE_BIAS

    def encode(self, source: Tensor, lengths: Tensor) -> tuple[Tensors, Tensors]:
        parts = self.decoder.parts
        embedded = self.dropout(self.embed_source(source))
        s, _ = self.encoder(embedded, (blank(embedded, self.config.hidden),) * (self.config.encoder_layers * parts))
        state = (reverse(s, lengths).select(1, 0),) * (self.config.layers * parts)
        if not self.config.attention:
            return state, ()
        return state, (s.transpose(1, 2).unsqueeze(1), s.unsqueeze(1), padding_bias(source_mask(source, lengths)))

    def forward(self, tokens: Tensor, state: Tensors, memory: Tensors = ()) -> tuple[Tensor, Tensors]:
        embedded = self.embedding(tokens if self.config.feedback else tokens * 0)
        h, state = self.decoder(self.dropout(embedded), state)
        if memory:
            keys, values, bias = memory
            c = attend(h, keys, values, bias, 1, self.config.hidden)
            h = torch.tanh(self.combine(torch.cat([h, c], 2)))
        return h, state
