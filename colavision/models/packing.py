"""Faster linear layers for inference on x86 CPUs."""

import platform

import torch
from torch import Tensor, nn


class PackedLinear(nn.Module):
    """A linear layer whose weights are laid out for oneDNN once, instead of on every call.

    It also sends fp32 through oneDNN, which on AMD processors is over twice as fast as torch's default.
    """

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.in_features, self.out_features, self.bias = linear.in_features, linear.out_features, linear.bias
        self.packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach())
        self.weight = linear.weight.new_empty(0)  # transformers reads a layer's dtype and device from it

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(inputs, self.packed, self.bias, "none", [], "")


def pack_linears(model: nn.Module) -> nn.Module:
    """Swap the model's linear layers in place. The result has no gradients and cannot be saved."""
    if torch.backends.mkldnn.is_available() and platform.machine().lower() in ("x86_64", "amd64"):
        for module in list(model.modules()):
            for name, child in module.named_children():
                if type(child) is nn.Linear and _packable(child.weight):
                    setattr(module, name, PackedLinear(child))
    return model


def _packable(weight: Tensor) -> bool:
    bf16 = weight.dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return weight.device.type == "cpu" and (bf16 or weight.dtype == torch.float32)
