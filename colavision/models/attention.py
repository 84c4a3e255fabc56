"""Attention by the quickest route that the device has."""

from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

IMPLEMENTATION = "colavision"

# Without AMX, torch's fused kernel ignores the CPU's bf16 instructions, and plain products are 3 times as fast.
_FUSED_IS_SLOW = not torch.cpu.get_capabilities().get("amx_bf16")
_SCORES_AT_ONCE = 2**20  # about what stays in a core's cache


def attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None) -> Tensor:
    """[batch, heads, length, size] in, [batch, length, heads * size] out. `mask` is true where a key may be seen."""
    if _prefers_products(query):
        output = _by_products(query * query.shape[-1] ** -0.5, key, value, mask, None)
    else:
        output = torch.nn.functional.scaled_dot_product_attention(query, key, value, mask)
    return output.transpose(1, 2).flatten(2)


def _prefers_products(query: Tensor) -> bool:
    return _FUSED_IS_SLOW and query.dtype == torch.bfloat16 and query.device.type == "cpu"


def _by_products(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, bias: Tensor | None) -> Tensor:
    batch, heads, length, _ = query.shape
    groups, keys = key.shape[1:3]
    is_plain = mask is None and bias is None and heads == groups and not torch.is_grad_enabled()
    if is_plain and length * keys > _SCORES_AT_ONCE // 4:
        step = max(torch.get_num_threads(), _SCORES_AT_ONCE // (length * keys))
        output = query.new_empty(batch * heads, length, value.shape[-1])
        parts = (tensor.contiguous().flatten(0, 1).split(step) for tensor in (query, key, value))
        for q, k, v, out in zip(*parts, output.split(step), strict=True):
            scores = q @ k.mT
            torch.bmm(torch.softmax(scores, -1, out=scores), v, out=out)
        return output.unflatten(0, (batch, heads))
    # Heads that share their keys are stacked as extra queries, so the keys are never repeated.
    scores = (query.reshape(batch, groups, -1, query.shape[-1]) @ key.mT).view(batch, heads, length, keys)
    if bias is not None:
        scores += bias
    if mask is not None:
        lowest = torch.finfo(scores.dtype).min / 2
        scores += mask if mask.is_floating_point() else scores.new_zeros(mask.shape).masked_fill_(~mask, lowest)
    return (scores.softmax(-1).view(batch, groups, -1, keys) @ value).view(batch, heads, length, -1)


def _for_transformers(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor | None, **options: Any
) -> tuple[Tensor, None]:
    if not _prefers_products(query) or options.get("softcap") or options.get("dropout"):
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    causal = getattr(module, "is_causal", True) if options.get("is_causal") is None else options["is_causal"]
    if attention_mask is None and causal and query.shape[2] > 1:
        attention_mask = torch.ones(query.shape[2], key.shape[2], dtype=torch.bool).tril()
    scaled = query * (options.get("scaling") or query.shape[-1] ** -0.5)
    output = _by_products(scaled, key, value, attention_mask, options.get("position_bias"))
    return output.transpose(1, 2).contiguous(), None


def use_quickest_attention(model: Any) -> None:
    """Replace `sdpa` in each part of a transformers model that uses it."""
    for module in model.modules():
        config = getattr(module, "config", None)
        if getattr(config, "_attn_implementation", None) == "sdpa" and _prefers_products(next(model.parameters())):
            config._attn_implementation_internal = IMPLEMENTATION  # type: ignore[union-attr]


AttentionInterface.register(IMPLEMENTATION, _for_transformers)
AttentionMaskInterface.register(IMPLEMENTATION, sdpa_mask)
