"""OFA's image trunk: a ResNet up to its third stage, giving 1,024 channels at a stride of 16."""

from collections import OrderedDict
from itertools import pairwise

from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

STRIDE, CHANNELS = 16, 1024
_BLOCKS = {"resnet50": (3, 4, 6), "resnet101": (3, 4, 23), "resnet152": (3, 8, 36)}


def _convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> tuple[nn.Module, nn.Module]:
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = _convolution(inputs, width, 1)
        self.conv2, self.bn2 = _convolution(width, width, 3, stride)
        self.conv3, self.bn3 = _convolution(width, 4 * width, 1)
        reshapes = inputs != 4 * width
        self.downsample = nn.Sequential(*_convolution(inputs, 4 * width, 1, stride)) if reshapes else nn.Identity()

    def forward(self, inputs: Tensor) -> Tensor:
        hidden = self.bn1(self.conv1(inputs)).relu_()
        hidden = self.bn2(self.conv2(hidden)).relu_()
        return self.bn3(self.conv3(hidden)).add_(self.downsample(inputs)).relu_()


def build_trunk(resnet_type: str) -> nn.Sequential:
    conv1, bn1 = _convolution(3, 64, 7, 2)
    parts = OrderedDict(conv1=conv1, bn1=bn1, relu=nn.ReLU(inplace=True), maxpool=nn.MaxPool2d(3, 2, 1))
    inputs = 64
    for stage, blocks in enumerate(_BLOCKS[resnet_type]):
        width = 64 << stage
        rest = [Bottleneck(4 * width, width, 1) for _ in range(blocks - 1)]
        parts[f"layer{stage + 1}"] = nn.Sequential(Bottleneck(inputs, width, 2 if stage else 1), *rest)
        inputs = 4 * width
    return nn.Sequential(parts)


def fold_norms(trunk: nn.Module) -> None:
    """Merge each batch norm into the convolution before it, which saves a pass over every feature map."""
    for module in list(trunk.modules()):
        for (name, convolution), (norm_name, norm) in pairwise(list(module.named_children())):
            if isinstance(norm, nn.BatchNorm2d):
                setattr(module, name, fuse_conv_bn_eval(convolution, norm))
                setattr(module, norm_name, nn.Identity())
