"""The convolutional encoders of both papers and their baselines, and the first paper's stem."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import timm
import torch
from huggingface_hub import try_to_load_from_cache
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.models.vgg import cfgs, make_layers

from sonolex.errors import NotRun
from sonolex.study.carrilero.residual_attention import ResidualAttention
from sonolex.study.networks.weights import hub_file, load_strictly, normalise, read_weights

# Each backbone's name on the timm hub, and its number of features.
BACKBONES = {
    "vgg16": ("vgg16.tv_in1k", 512),
    "vgg19": ("vgg19.tv_in1k", 512),
    "resnet": ("resnet50.tv_in1k", 2048),
    "residual-attention": ("resnet50.tv_in1k", 2048),
    "densenet": ("densenet121.tv_in1k", 1024),
    "rad-densenet": ("densenet121", 1024),
    "mobilenet": ("mobilenetv2_100.ra_in1k", 1280),
    "efficientnet": ("efficientnet_b0.ra_in1k", 1280),
}


def check_available(backbone: str, file: Path | None) -> None:
    """Raise NotRun for an encoder whose weights the user has to bring."""
    if backbone == "rad-densenet" and not file:
        raise NotRun(
            "needs RadImageNet's DenseNet121.pt, linked from github.com/BMEII-AI/RadImageNet, as weights.rad-densenet"
        )
    if backbone == "vgg19" and not file and not try_to_load_from_cache("timm/vgg19.tv_in1k", "model.safetensors"):
        raise NotRun("needs VGG19's weights: `hf download timm/vgg19.tv_in1k`, or a file as weights.vgg19")


class Stem(nn.Module):
    """Convolution, GELU and pooling, 450 → 224 px. It starts as the identity, so pretrained filters fit at once."""

    GAIN, LIFT = 4.0, 3.0  # above 3, GELU is as good as linear

    def __init__(self) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(1, 3, 3)
        start = F.pad(torch.full((3, 1, 1, 1), self.GAIN), (1, 1, 1, 1))
        self.convolution.load_state_dict({"weight": start, "bias": torch.full((3,), self.LIFT)})

    def forward(self, crops: Tensor) -> Tensor:
        with torch.autocast(crops.device.type, enabled=False):  # bfloat16 would merge neighbouring grey levels
            maps = self.convolution(crops).contiguous(memory_format=torch.channels_last)
            return (F.max_pool2d(F.gelu(maps), 2) - self.LIFT) / self.GAIN


class Encoder(nn.Module):
    """Gives `pooled`, the mean of the last feature map, and `grid`, the map that an attention head reads."""

    def __init__(self, backbone: str) -> None:
        super().__init__()
        self.backbone = backbone
        self.body: Any
        if backbone.startswith("vgg"):
            self.body = make_layers(cfgs["D" if backbone == "vgg16" else "E"])
            for layer in self.body:
                if isinstance(layer, nn.Conv2d):
                    nn.init.kaiming_normal_(layer.weight)
        else:
            self.body = timm.create_model(BACKBONES[backbone][0], num_classes=0)
        if backbone == "residual-attention":
            self.body = ResidualAttention(self.body)

    def load_pretrained(self, file: Path | None = None) -> None:
        check_available(self.backbone, file)
        source = file or hub_file(BACKBONES[self.backbone][0])
        weights = {k: v for k, v in read_weights(source).items() if not k.startswith(("fc.", "classifier."))}
        if self.backbone.startswith("vgg"):
            load_strictly(self.body, weights, source, "features.")
        elif self.backbone == "rad-densenet":
            load_strictly(self.body.features, weights, source, "backbone.0.")
        elif self.backbone == "residual-attention" and not file:
            load_strictly(self.body.trunk, weights, source)
        else:
            load_strictly(self.body, weights, source)

    def forward(self, images: Tensor, taps: Collection[str]) -> dict[str, Tensor]:
        images = normalise(images, (0.5,) * 3, (0.5,) * 3) if self.backbone == "rad-densenet" else normalise(images)
        if self.backbone == "residual-attention":
            return {"grid": self.body(images)}
        if not self.backbone.startswith("vgg"):
            return {"pooled": self.body(images)}
        fourth = [i for i, layer in enumerate(self.body) if isinstance(layer, nn.MaxPool2d)][3] + 1
        grid = self.body[:fourth](images)
        return {"grid": grid} | ({"pooled": self.body[fourth:](grid).mean((2, 3))} if "pooled" in taps else {})
