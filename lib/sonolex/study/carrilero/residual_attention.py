"""The residual attention network of Wang et al. 2017, with ResNet-50's stages as its trunk branches."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sonolex.study.networks.encoders import Block, Encoder
from sonolex.study.networks.weights import load_strictly


class ResidualUnit(nn.Sequential):
    def __init__(self, width: int) -> None:
        half = [[nn.GroupNorm(4, width), nn.ReLU(), nn.Conv2d(width, width, 3, padding=1)] for _ in range(2)]
        super().__init__(*half[0], *half[1])

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class Hourglass(nn.Module):
    """Bottom-up and top-down, with a skip connection at each scale."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.down, self.up = ResidualUnit(width), ResidualUnit(width)
        self.inner = Hourglass(width, depth - 1) if depth > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        coarse = self.up(self.inner(self.down(F.max_pool2d(x, 3, 2, 1))))
        return x + F.interpolate(coarse, x.shape[2:], mode="bilinear")


class SoftMask(nn.Module):
    """Attention residual learning, (1 + M(x)) · T(x). M starts near zero, which leaves a pretrained trunk intact."""

    def __init__(self, channels: int, depth: int, width: int = 32) -> None:
        super().__init__()
        self.branch = nn.Sequential(nn.Conv2d(channels, width, 1), Hourglass(width, depth), nn.GroupNorm(4, width))
        self.spread = nn.Conv2d(width, channels, 1)
        nn.init.normal_(self.spread.weight, std=0.01)
        nn.init.constant_(self.spread.bias, -4)  # type: ignore[arg-type]

    def forward(self, x: Tensor, trunk: Tensor) -> Tensor:
        return trunk.addcmul(trunk, self.spread(self.branch(x).relu()).sigmoid())


class ResidualAttention(nn.Module):
    """Three attention modules, then the fourth's input and trunk side by side: its mask belongs to the head."""

    def __init__(self, resnet50: Any) -> None:
        super().__init__()
        self.trunk = resnet50
        self.masks = nn.ModuleList([SoftMask(256, 3), SoftMask(512, 2), SoftMask(1024, 1)])

    def forward(self, images: Tensor) -> Tensor:
        net = self.trunk
        x = net.maxpool(net.act1(net.bn1(net.conv1(images))))
        for stage, mask in zip((net.layer1, net.layer2, net.layer3), self.masks, strict=True):
            x = stage[0](x)
            x = mask(x, stage[1:](x))
        x = net.layer4[0](x)
        return torch.cat([x, net.layer4[1:](x)], 1)


class ResidualEncoder(Encoder):
    def build(self) -> nn.Module:
        return ResidualAttention(super().build())

    @property
    def widths(self) -> list[int]:
        return [2 * self.body.trunk.num_features]

    def load_pretrained(self, file: Path | None = None) -> None:
        """The hub has only the trunk's weights, and a user's file has the masks' too."""
        load_strictly(self.body if file else self.body.trunk, self.pretrained_weights(file), file or "ResNet-50")

    def blocks(self) -> list[Block]:
        return [self.body]


class MaskedPool(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.mask, self.norm = SoftMask(channels, 1), nn.BatchNorm1d(channels)

    def forward(self, grid: Tensor) -> Tensor:
        return self.norm(self.mask(*grid.chunk(2, 1)).mean((2, 3)).float())
