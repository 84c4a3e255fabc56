"""OFA's transformer layer: pre-norm, with NormFormer's extra norms and per-head gains."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

KeysValues = tuple[Tensor, Tensor]  # each [rows, heads, length, head width]


def split_heads(states: Tensor, heads: int) -> Tensor:
    return states.unflatten(-1, (heads, -1)).transpose(-3, -2)  # [..., heads, length, head width]


class Attention(nn.Module):
    def __init__(self, width: int, heads: int, scale: float) -> None:
        super().__init__()
        self.heads, self.scale = heads, scale
        self.c_attn = nn.Parameter(torch.ones(heads))
        self.q_proj, self.k_proj, self.v_proj, self.out_proj = (nn.Linear(width, width) for _ in range(4))

    def keys_values(self, states: Tensor) -> KeysValues:
        return split_heads(self.k_proj(states), self.heads), split_heads(self.v_proj(states), self.heads)

    def forward(self, states: Tensor, keys_values: KeysValues, bias: Tensor) -> Tensor:
        # The beams or choices of one question become more queries over its keys, which are therefore never copied.
        grouped = states.reshape(len(keys_values[0]), -1, states.shape[-1])
        queries = split_heads(self.q_proj(grouped), self.heads)
        mixed = functional.scaled_dot_product_attention(queries, *keys_values, attn_mask=bias, scale=self.scale)
        return self.out_proj((mixed * self.c_attn[:, None, None]).transpose(1, 2).reshape(states.shape))


class Layer(nn.Module):
    def __init__(self, width: int, inner: int, heads: int, scale: float, cross: bool) -> None:
        super().__init__()
        self.self_attn = Attention(width, heads, scale)
        self.self_attn_layer_norm, self.self_attn_mid_layer_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        if cross:
            self.cross_attn = Attention(width, heads, scale)
            self.cross_attn_layer_norm, self.cross_attn_mid_layer_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.fc1, self.fc2 = nn.Linear(width, inner), nn.Linear(inner, width)
        self.final_layer_norm, self.ffn_layer_norm = nn.LayerNorm(width), nn.LayerNorm(inner)

    def forward(
        self,
        states: Tensor,
        bias: Tensor,
        remember: Callable[[Tensor, Tensor], KeysValues] | None = None,
        cross: tuple[KeysValues, Tensor] | None = None,
    ) -> Tensor:
        """`remember` stores this step's keys and values, and returns those of all steps."""
        normed = self.self_attn_layer_norm(states)
        own = self.self_attn.keys_values(normed)
        mixed = self.self_attn(normed, remember(*own) if remember else own, bias)
        states = states + self.self_attn_mid_layer_norm(mixed)
        if cross:
            mixed = self.cross_attn(self.cross_attn_layer_norm(states), *cross)
            states = states + self.cross_attn_mid_layer_norm(mixed)
        hidden = functional.gelu(self.fc1(self.final_layer_norm(states)))
        return states + self.fc2(self.ffn_layer_norm(hidden))
