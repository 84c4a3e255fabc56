"""OFA's encoder and decoder. Positions are attention biases, and are the same for every row of a batch."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from colavision.experts.ofa.layers import KeysValues, Layer, split_heads
from colavision.experts.ofa.settings import OfaSettings
from colavision.experts.ofa.trunk import CHANNELS, build_trunk
from colavision.models.decoding import pad


class Encoded(NamedTuple):
    states: Tensor  # [rows, length, width]: image tokens, then text, then padding
    mask: Tensor  # [rows, length]
    positions: Tensor  # [length, width]


class Memory(NamedTuple):
    """What every decoding step reads of the encoder's output."""

    layers: list[KeysValues]
    position_keys: Tensor  # [heads, length, head width]
    padding: Tensor  # [rows, 1, 1, length]: 0 or minus infinity


class Stack(nn.Module):
    """The tensors that the encoder and decoder both have."""

    def __init__(self, settings: OfaSettings, depth: int, heads: int, inner: int, cross: bool) -> None:
        super().__init__()
        width, length, side = settings.d_model, settings.max_position_embeddings, settings.image_bucket_size
        self.heads, self.side = heads, side
        self.scale = (settings.attn_scale_factor * width / heads) ** -0.5
        self.embed_tokens = nn.Embedding(settings.vocab_size, width)
        self.embed_positions = nn.Embedding(length + 2, width)
        self.embed_image_positions = nn.Embedding(side**2 + 1, width)
        self.layernorm_embedding, self.layer_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.pos_ln, self.image_pos_ln = nn.LayerNorm(width), nn.LayerNorm(width)
        self.layers = nn.ModuleList(Layer(width, inner, heads, self.scale, cross) for _ in range(depth))
        text_buckets, image_buckets = 2 * settings.token_bucket_size - 1, (2 * side - 1) ** 2 + 3
        self.token_rel_pos_table_list = nn.ModuleList(nn.Embedding(text_buckets, heads) for _ in range(depth))
        self.image_rel_pos_table_list = nn.ModuleList(nn.Embedding(image_buckets, heads) for _ in range(depth))
        # The bucket of each (query position, key position). Checkpoints hold these tables.
        self.token_rp_bucket = nn.Buffer(torch.zeros(length, length, dtype=torch.long))
        self.image_rp_bucket = nn.Buffer(torch.zeros(side**2 + 1, side**2 + 1, dtype=torch.long))

    def text_positions(self, length: int) -> Tensor:
        return self.pos_ln(self.embed_positions.weight[:length])

    def position_bias(self, queries: Tensor, keys: Tensor) -> Tensor:
        """`keys` are already split into heads. The result is [heads, queries, keys]."""
        return split_heads(queries * self.scale, self.heads) @ keys.mT


def _relative_bias(table: nn.Embedding, buckets: Tensor) -> Tensor:
    return table(buckets).permute(2, 0, 1)  # [heads, queries, keys]


class Encoder(Stack):
    def __init__(self, settings: OfaSettings) -> None:
        width = settings.d_model
        depth, heads, inner = settings.encoder_layers, settings.encoder_attention_heads, settings.encoder_ffn_dim
        super().__init__(settings, depth, heads, inner, cross=False)
        self.embed_images = build_trunk(settings.resnet_type)
        self.image_proj, self.patch_layernorm_embedding = nn.Linear(CHANNELS, width), nn.LayerNorm(width)
        self.type_embedding = nn.Embedding(2, width)
        self.pos_q_linear, self.pos_k_linear = nn.Linear(width, width), nn.Linear(width, width)

    def see(self, pixels: Tensor) -> Tensor:
        """[images, 3, height, width] to tokens, [images, grid rows, grid columns, width], which no text affects."""
        features = self.embed_images(pixels.contiguous(memory_format=torch.channels_last)).permute(0, 2, 3, 1)
        return self.patch_layernorm_embedding(self.image_proj(features) + self.type_embedding.weight[1])

    def forward(self, texts: Sequence[Sequence[int]], images: Sequence[Tensor] | None) -> Encoded:
        """`texts` are not padded. Rows of equal length run together, so attention needs no mask for each row."""
        device, longest = self.token_rp_bucket.device, max(map(len, texts))
        rows, columns = images[0].shape[:2] if images is not None else (0, 0)
        grid = (torch.arange(rows)[:, None] * self.side + torch.arange(columns) + 1).flatten().to(device)
        patches, image_buckets = len(grid), self.image_rp_bucket[grid][:, grid]
        positions = torch.cat([self.image_pos_ln(self.embed_image_positions(grid)), self.text_positions(longest)])
        absolute = self.position_bias(
            self.pos_q_linear(positions), split_heads(self.pos_k_linear(positions), self.heads)
        )

        members = defaultdict(list)
        for row, text in enumerate(texts):
            members[len(text)].append(row)
        groups = []
        for group in members.values():
            words = self.embed_tokens(torch.tensor([texts[row] for row in group], device=device))
            states = self.layernorm_embedding(words + self.type_embedding.weight[0])
            if images is not None:
                states = torch.cat([torch.stack([images[row] for row in group]).flatten(1, 2), states], 1)
            groups.append(states)

        tables = zip(self.image_rel_pos_table_list, self.token_rel_pos_table_list, strict=True)
        for layer, (image_table, text_table) in zip(self.layers, tables, strict=True):
            bias = absolute.clone()
            bias[:, :patches, :patches] += _relative_bias(image_table, image_buckets)
            bias[:, patches:, patches:] += _relative_bias(text_table, self.token_rp_bucket[:longest, :longest])
            groups = [layer(states, bias[None, :, : states.shape[1], : states.shape[1]]) for states in groups]

        by_row: dict[int, Tensor] = {}
        for group, states in zip(members.values(), groups, strict=True):
            by_row.update(zip(group, self.layer_norm(states), strict=True))
        return Encoded(*pad([by_row[row] for row in range(len(texts))]), positions)


class Decoder(Stack):
    def __init__(self, settings: OfaSettings) -> None:
        width = settings.d_model
        depth, heads, inner = settings.decoder_layers, settings.decoder_attention_heads, settings.decoder_ffn_dim
        super().__init__(settings, depth, heads, inner, cross=True)
        self.self_pos_q_linear, self.self_pos_k_linear = nn.Linear(width, width), nn.Linear(width, width)
        self.cross_pos_q_linear, self.cross_pos_k_linear = nn.Linear(width, width), nn.Linear(width, width)
        self.output_projection = nn.Linear(width, settings.vocab_size, bias=False)
        # Only image generation reads these. They are here so that a checkpoint loads whole.
        self.code_layernorm_embedding = nn.LayerNorm(width)
        self.image_position_idx = nn.Buffer(torch.zeros(settings.max_position_embeddings + 1, dtype=torch.long))

    def read(self, encoded: Encoded) -> Memory:
        padding = encoded.states.new_zeros(encoded.mask.shape).masked_fill(encoded.mask == 0, -math.inf)
        return Memory(
            [layer.cross_attn.keys_values(encoded.states) for layer in self.layers],
            split_heads(self.cross_pos_k_linear(encoded.positions), self.heads),
            padding[:, None, None],
        )

    def forward(self, ids: Tensor, memory: Memory, cache: Any = None) -> Tensor:
        """Logits for `ids`, which holds the same number of adjacent rows (beams or choices) for each row of `memory`.

        With a transformers `cache`, `ids` continues the tokens in it.
        """
        start = 0 if cache is None else cache.get_seq_length()
        end = start + ids.shape[1]
        positions = self.text_positions(end)
        keys = split_heads(self.self_pos_k_linear(positions), self.heads)
        absolute = self.position_bias(self.self_pos_q_linear(positions[start:]), keys)
        absolute += absolute.new_full((end - start, end), -math.inf).triu(start + 1)  # hides later tokens
        cross_bias = self.position_bias(self.cross_pos_q_linear(positions[start:]), memory.position_keys)
        cross_bias = cross_bias.repeat(1, len(ids) // len(memory.padding), 1) + memory.padding

        states = self.layernorm_embedding(self.embed_tokens(ids))
        for depth, (layer, table) in enumerate(zip(self.layers, self.token_rel_pos_table_list, strict=True)):
            bias = absolute + _relative_bias(table, self.token_rp_bucket[start:end, :end])
            remember = None if cache is None else partial(cache.update, layer_idx=depth)
            states = layer(states, bias[None], remember, (memory.layers[depth], cross_bias))
        return self.output_projection(self.layer_norm(states))


class OfaModel(nn.Module):
    def __init__(self, settings: OfaSettings) -> None:
        super().__init__()
        self.settings = settings
        self.encoder, self.decoder = Encoder(settings), Decoder(settings)
        self.tie_embeddings()

    def tie_embeddings(self) -> None:
        self.decoder.embed_tokens.weight = self.decoder.output_projection.weight = self.encoder.embed_tokens.weight

    def read(self, texts: Sequence[Sequence[int]], images: Sequence[Tensor] | None) -> Memory:
        return self.decoder.read(self.encoder(texts, images))
