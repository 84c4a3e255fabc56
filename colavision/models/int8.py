"""Linear layers in 8-bit integers, which x86 CPUs with VNNI multiply twice as fast as bf16."""

import threading
from functools import cache

import torch
from scipy.linalg import hadamard
from torch import Tensor, nn

_BLOCK = 64
_NARROWEST = 512  # below this, rounding the inputs costs more than the product saves
_VOCABULARY = 30_000  # a layer with this many outputs gives the logits, and would double the error of a probability
_STEPS = 126  # on each side of zero; one is spare, as a row's step is itself rounded
_ROWS_AT_ONCE = 1024  # of a weight, so that loading stays within the CPU's caches
_INTEGERS = {2: torch.int16, 4: torch.int32}
# transformers' names for layers that read the very tensor that the layer before them read.
_FOLLOWERS = {"k", "v", "key", "value", "k_proj", "v_proj", "up_proj", "wi_1"}

_last = threading.local()


def is_quicker() -> bool:
    """AMX multiplies bf16 so fast that rounding the inputs may cost more than it saves."""
    return _has_vnni() and not torch.cpu.get_capabilities().get("amx_bf16")


def _has_vnni() -> bool:
    return any(torch.cpu.get_capabilities().get(name) for name in ("avx512_vnni", "avx_vnni"))


def suits(linear: nn.Linear) -> bool:
    return linear.in_features % _BLOCK == 0 and linear.in_features >= _NARROWEST and linear.out_features < _VOCABULARY


class Int8Linear(nn.Module):
    """Each token is rounded on a scale of its own, so nothing is calibrated and no row depends on its batch."""

    def __init__(self, linear: nn.Linear, name: str = "") -> None:
        super().__init__()
        self.follows = name in _FOLLOWERS
        self.in_features, self.out_features, self.bias = linear.in_features, linear.out_features, linear.bias
        steps = _STEPS if _has_vnni() else _STEPS // 2  # older processors add pairs of products in 16 bits
        rows, scales = zip(
            *(_rounded(part, steps) for part in linear.weight.detach().split(_ROWS_AT_ONCE)), strict=True
        )
        self.packed = torch.ops.onednn.qlinear_prepack(torch.cat(rows), None)
        self.scales, self.zeros = torch.cat(scales).flatten().float(), torch.zeros(self.out_features, dtype=torch.long)
        self.weight = linear.weight.new_empty(0)  # transformers reads a layer's dtype and device from it

    def forward(self, inputs: Tensor) -> Tensor:
        if not (self.follows and getattr(_last, "inputs", None) is inputs):
            rows, scales = _rounded(inputs.reshape(-1, self.in_features), _STEPS)
            # oneDNN is quick only with unsigned inputs.
            _last.inputs, _last.rounded = inputs, (rows.view(torch.uint8).bitwise_xor_(128), scales)
        unsigned, scales = _last.rounded
        output = self.product(unsigned, inputs.dtype)
        output = output.mul_(scales) if self.bias is None else torch.addcmul(self.bias, output, scales, out=output)
        return output.view(*inputs.shape[:-1], self.out_features)

    def product(self, unsigned: Tensor, dtype: torch.dtype) -> Tensor:
        return torch.ops.onednn.qlinear_pointwise(
            unsigned, 1.0, 128, self.packed, self.scales, self.zeros, None, 1.0, 0, dtype, "none", [], ""
        )


def _rounded(rows: Tensor, steps: int) -> tuple[Tensor, Tensor]:
    """The rotated rows in whole steps, and the size of each row's step."""
    rotation = _rotation(rows.dtype)
    rotated = torch.ops.mkldnn._linear_pointwise(rows.reshape(-1, _BLOCK), rotation, None, "none", [], "")
    rotated = rotated.view(rows.shape)
    # Positive floats sort as their bits do, and torch finds the largest integer ten times as fast.
    largest = rotated.abs().view(_INTEGERS[rows.element_size()]).amax(1, keepdim=True).view(rows.dtype)
    scales = largest.div_(steps).clamp_(min=1e-30)
    return rotated.div_(scales).round_().to(torch.int8), scales


@cache
def _rotation(dtype: torch.dtype) -> Tensor:
    """Turning both inputs and weights leaves their product alone, and spreads the few huge channels over a block.

    The signs are a bent sequence, which spreads a constant too, such as the mean that an activation leaves.
    """
    signs = torch.tensor([(-1) ** (at & at >> 3).bit_count() for at in range(_BLOCK)])
    return torch.ops.mkldnn._reorder_linear_weight((torch.from_numpy(hadamard(_BLOCK)) * signs / _BLOCK**0.5).to(dtype))
