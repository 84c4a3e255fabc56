"""BLIP's forward pass over the modules of a stock model.

The stock pass has no fused attention, and its decoder attends to a question's padding, so answers vary with the batch.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from colavision.models.attention import attend
from colavision.models.decoding import TokenPicker, log_probabilities

KeysValues = tuple[Tensor, Tensor]  # each [batch, heads, length, size]


def see(tower: Any, pixels: Tensor) -> Tensor:
    states = tower.embeddings(pixels, interpolate_pos_encoding=True)
    for layer in tower.encoder.layers:
        attention = layer.self_attn
        heads = attention.qkv(layer.layer_norm1(states)).unflatten(-1, (3, attention.num_heads, -1))
        states += attention.projection(attend(*heads.permute(2, 0, 3, 1, 4)))
        states += layer.mlp(layer.layer_norm2(states))
    return tower.post_layernorm(states)  # [batch, patches, width]


def remember(bert: Any, states: Tensor, owners: Tensor | None = None) -> Iterator[KeysValues]:
    """Each layer's cross-attention keys and values, computed once for each row of `states` and dealt to `owners`."""
    for layer in bert.encoder.layer:
        keys, values = _keys_values(layer.crossattention.self, states)
        yield (keys.contiguous(), values.contiguous()) if owners is None else (keys[owners], values[owners])


def read(
    bert: Any,
    ids: Tensor,
    mask: Tensor | None,
    memory: Iterable[KeysValues],
    memory_mask: Tensor | None = None,
    past: list[KeysValues] | None = None,
) -> Tensor:
    """The text stack's output for `ids`. `past`, when given, holds the earlier tokens and is extended.

    Where `ids` has N times the rows of `memory`, each run of N rows attends to one row of it.
    """
    states = bert.embeddings(ids, cache_length=past[0][0].shape[2] if past else 0)
    seen = []
    for depth, (layer, remembered) in enumerate(zip(bert.encoder.layer, memory, strict=True)):
        keys, values = _keys_values(layer.attention.self, states)
        if past:
            keys, values = torch.cat([past[depth][0], keys], 2), torch.cat([past[depth][1], values], 2)
        seen.append((keys, values))
        for block, source, visible in (
            (layer.attention, seen[-1], mask),
            (layer.crossattention, remembered, memory_mask),
        ):
            queries = block.self.query(states).view(len(source[0]), -1, states.shape[-1])
            states = block.output(attend(_heads(block.self, queries), *source, visible).reshape(states.shape), states)
        states = layer.output(layer.intermediate(states), states)
    if past is not None:
        past[:] = seen
    return states


def write(
    decoder: Any,
    start: Sequence[int],
    stop: int,
    states: Tensor,
    mask: Tensor | None,
    picker: TokenPicker,
    max_tokens: int,
    forks: int = 1,
) -> list[tuple[list[int], list[float]]]:
    """The tokens that follow `start` for each row of `states`, and their log-probabilities.

    With several `forks`, each row is written that many times in turn, beginning with each of its likeliest tokens.
    """
    owners = torch.arange(len(states), device=states.device).repeat_interleave(forks) if forks > 1 else None
    rows, mask = list(range(len(states) * forks)), None if mask is None else mask.repeat_interleave(forks, 0)
    written: list[tuple[list[int], list[float]]] = [([], []) for _ in rows]
    memory, past = list(remember(decoder.bert, states, owners)), list[KeysValues]()
    ids = torch.tensor([start] * len(rows), device=states.device)
    for step in range(max_tokens):
        output = read(decoder.bert, ids, causal_mask(ids), memory, mask, past)
        if step == 0 and forks > 1:
            likeliest = log_probabilities(decoder.cls(output[::forks, -1])).topk(forks)
            tokens, logprobs = likeliest.indices.flatten(), likeliest.values.flatten()
        else:
            tokens, logprobs = picker.pick(decoder.cls(output[:, -1]), rows)
        for row, token, logprob in zip(rows, tokens.tolist(), logprobs.tolist(), strict=True):
            written[row][0].append(token)
            written[row][1].append(logprob)
        ids = tokens[:, None]
        going = [at for at, row in enumerate(rows) if stop not in written[row][0]]
        if not going:
            break
        if len(going) <= 0.7 * len(rows):  # leaving copies the memory, so finished rows leave in groups
            rows, ids, mask = [rows[at] for at in going], ids[going], None if mask is None else mask[going]
            for layers in (memory, past):
                for depth, (keys, values) in enumerate(layers):
                    layers[depth] = keys[going], values[going]
    return written


def causal_mask(ids: Tensor) -> Tensor | None:
    length = ids.shape[1]
    return ids.new_ones(length, length, dtype=torch.bool).tril() if length > 1 else None


def padding_mask(mask: Tensor) -> Tensor:
    return mask.bool()[:, None, None]


def _keys_values(attention: Any, states: Tensor) -> KeysValues:
    return _heads(attention, attention.key(states)), _heads(attention, attention.value(states))


def _heads(attention: Any, states: Tensor) -> Tensor:
    return states.unflatten(-1, (attention.num_attention_heads, -1)).transpose(1, 2)
