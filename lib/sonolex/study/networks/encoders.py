"""A backbone as a network that gives `grid`, the map that an attention head reads, and `pooled`, a mean vector."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import timm
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.models.vgg import cfgs, make_layers

from sonolex.study.networks.backbones import Backbone
from sonolex.study.networks.targets import Tensors
from sonolex.study.networks.weights import load_strictly, normalise, read_weights


class Encoder(nn.Module):
    """Any timm model. Its grid is its last feature map, or a transformer's patch tokens."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone
        self.mean, self.std = backbone.mean_and_deviation
        self.fixed_size: tuple[int, int] | None = None
        self.body: Any = self.build()

    def build(self) -> nn.Module:
        create = partial(timm.create_model, self.backbone.timm_name, num_classes=0)
        if not self.backbone.config.fixed_input_size:
            return create()
        try:
            return create(dynamic_img_size=True, dynamic_img_pad=True)
        except TypeError:  # timm does not list the models that take these options
            self.fixed_size = self.backbone.config.input_size[1:]
            return create()

    @property
    def width(self) -> int:
        return self.body.num_features

    def pretrained_weights(self, file: Path | None) -> dict[str, Tensor]:
        """Without the classifier, and under the network's own names."""
        classifier, (theirs, ours) = self.backbone.config.classifier, self.backbone.prefixes
        skipped = tuple(f"{name}." for name in ([classifier] if isinstance(classifier, str) else classifier or ()))
        return {
            ours + name.removeprefix(theirs): tensor
            for name, tensor in read_weights(self.backbone.weights_file(file)).items()
            if name.startswith(theirs) and not name.startswith(skipped)
        }

    def load_pretrained(self, file: Path | None = None) -> None:
        load_strictly(self.body, self.pretrained_weights(file), file or self.backbone.timm_name)

    def _as_map(self, features: Tensor) -> Tensor:
        if features.ndim == 3:
            patches = features[:, getattr(self.body, "num_prefix_tokens", 0) :]
            return patches.mT.unflatten(2, (math.isqrt(patches.shape[1]), -1))
        return features.movedim(-1, 1) if getattr(self.body, "output_fmt", "") == "NHWC" else features

    def taps(self, images: Tensor, pooled: bool) -> Tensors:
        """From normalised images. Without `pooled`, an encoder may save itself that work."""
        if self.fixed_size:
            images = F.interpolate(images, self.fixed_size, mode="bilinear", antialias=True)
        grid = self._as_map(self.body.forward_features(images))
        return {"grid": grid, "pooled": grid.mean((2, 3))}

    def forward(self, images: Tensor, pooled: bool = True) -> Tensors:
        return self.taps(normalise(images, self.mean, self.std), pooled)


class FourStageVgg(Encoder):
    """Without timm's 120 million weights of dense layers."""

    def build(self) -> nn.Module:
        body = make_layers(cfgs["D" if self.backbone.timm_name.startswith("vgg16") else "E"])
        for layer in body:
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight)
        return body

    @property
    def width(self) -> int:
        return 512

    def taps(self, images: Tensor, pooled: bool) -> Tensors:
        fourth = [i for i, layer in enumerate(self.body) if isinstance(layer, nn.MaxPool2d)][3] + 1
        grid = self.body[:fourth](images)
        return {"grid": grid} | ({"pooled": self.body[fourth:](grid).mean((2, 3))} if pooled else {})
