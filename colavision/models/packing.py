"""Faster linear layers for inference on x86 CPUs."""

import ctypes
import platform

import torch
from torch import Tensor, nn

from colavision.models import int8

# transformers' names for a layer and the activation that follows it, and oneDNN's for the activations.
_FOLLOWED_BY = {"fc1": "activation_fn", "wi_0": "act", "dense": "intermediate_act_fn", "gate_proj": "act_fn"}
_FUSED: dict[str, tuple[str, list, str]] = {
    "GELUActivation": ("gelu", [], "none"),
    "GELUTanh": ("gelu", [], "tanh"),
    "NewGELUActivation": ("gelu", [], "tanh"),
    "SiLUActivation": ("swish", [], ""),
}


class PackedLinear(nn.Module):
    """A linear layer whose weights are laid out for oneDNN once, instead of on every call.

    It also sends fp32 through oneDNN, which on AMD processors is over twice as fast as torch's default.
    """

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.in_features, self.out_features, self.bias = linear.in_features, linear.out_features, linear.bias
        self.packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach())
        self.activation: tuple[str, list, str] = ("none", [], "")
        self.weight = linear.weight.new_empty(0)  # transformers reads a layer's dtype and device from it

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(inputs, self.packed, self.bias, *self.activation)


def is_x86() -> bool:
    return torch.backends.mkldnn.is_available() and platform.machine().lower() in ("x86_64", "amd64")


def pack_linears(model: nn.Module, in_int8: bool = False) -> nn.Module:
    """Swap the model's linear layers in place. The result has no gradients and cannot be saved."""
    if is_x86():
        for module in model.modules():
            for name, child in list(module.named_children()):
                if type(child) is nn.Linear and _packable(child.weight):
                    layer = int8.Int8Linear(child, name) if in_int8 and int8.suits(child) else PackedLinear(child)
                    setattr(module, name, layer)
            _fuse_activation(module)
        tune_allocator()
    return model


def _fuse_activation(module: nn.Module) -> None:
    for layer, activation in _FOLLOWED_BY.items():
        fused, linear = _FUSED.get(type(getattr(module, activation, None)).__name__), getattr(module, layer, None)
        if fused and isinstance(linear, PackedLinear):
            linear.activation = fused
            setattr(module, activation, nn.Identity())
        elif fused and fused[0] == "gelu" and isinstance(linear, int8.Int8Linear):
            setattr(module, activation, nn.GELU())  # five times as fast as its tanh form, and within 0.0005 of it


def _packable(weight: Tensor) -> bool:
    bf16 = weight.dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return weight.device.type == "cpu" and (bf16 or weight.dtype == torch.float32)


def tune_allocator() -> None:
    """Give back the unpacked weights, but keep later tensors' memory: the kernel would zero fresh pages for each."""
    if platform.libc_ver()[0] == "glibc":
        libc, trim_threshold, mmap_threshold = ctypes.CDLL(None), -1, -3
        libc.malloc_trim(0)
        libc.mallopt(trim_threshold, 2**28)
        libc.mallopt(mmap_threshold, 2**25)
