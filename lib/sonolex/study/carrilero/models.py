"""Every model and ablation of both papers as a row of settings, and the network that a row builds."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from torch import Tensor, nn

from sonolex.lexicon import FINDINGS
from sonolex.study.birads_net.network import Branches
from sonolex.study.carrilero.attention import ORIENTATION_THRESHOLD, ChainedHeads, TanhAttention
from sonolex.study.carrilero.residual_attention import MaskedPool
from sonolex.study.networks.crops import Framing, three_channels
from sonolex.study.networks.encoders import BACKBONES, Encoder, Stem
from sonolex.study.networks.targets import Tensors


@dataclass(frozen=True)
class Model:
    head: Literal["attention", "plain", "residual", "branches"]
    backbone: str = "vgg16"
    framing: Framing = "padded"
    channels: Literal["stem", "three", "grey"] = "stem"
    tasks: tuple[str, ...] = tuple(FINDINGS)  # besides malignancy
    augmented: bool = True
    pretrained: bool = True

    @property
    def tap(self) -> str:
        return "grid" if self.head in ("attention", "residual") else "pooled"

    @property
    def front(self) -> tuple[str, str, str, bool]:
        """Models that share this compute the same frozen features."""
        return self.backbone, self.framing, self.channels, self.pretrained


BASELINES = {
    **{name: Model("plain", name) for name in ("vgg16", "vgg19", "resnet", "densenet", "mobilenet", "rad-densenet")},
    "residual-attention": Model("residual", "residual-attention"),
    "attention-malignancy-only": Model("attention", tasks=()),
    "attention-no-yolo": Model("attention", framing="whole"),
    "attention-vgg19": Model("attention", "vgg19"),
}
_TASKS = ("margin", "orientation", "shape", "echogenicity", "posterior", "likelihood")
_FULL = Model("branches", framing="square", channels="three", tasks=_TASKS)
_BARE = replace(_FULL, augmented=False, pretrained=False)
TABLE_III = {  # the four ablations are cumulative
    "birads-net": _FULL,
    "birads-net-no-augmentation": replace(_FULL, augmented=False),
    "birads-net-no-pretraining": _BARE,
    "birads-net-single-channel": replace(_BARE, channels="grey"),
    "birads-net-no-cropping": replace(_BARE, channels="grey", framing="stretched"),
    "birads-net-resnet": replace(_FULL, backbone="resnet"),
    "birads-net-efficientnet": replace(_FULL, backbone="efficientnet"),
}
TABLE_IV = {
    "birads-net-single-branch": replace(_FULL, tasks=()),
    "birads-net-plus-margin": replace(_FULL, tasks=_TASKS[:1]),
    "birads-net-plus-orientation-shape": replace(_FULL, tasks=_TASKS[:3]),
    "birads-net-plus-echo-posterior": replace(_FULL, tasks=_TASKS[:5]),
    "birads-net": _FULL,
}
MODELS = {"attention": Model("attention"), **BASELINES, **TABLE_III, **TABLE_IV}


def build_head(model: Model, dropout: float) -> ChainedHeads | Branches:
    width = BACKBONES[model.backbone][1]
    if model.head == "branches":
        return Branches(width, dropout, model.tasks)
    pools = {"attention": TanhAttention, "plain": nn.BatchNorm1d, "residual": MaskedPool}
    return ChainedHeads(pools[model.head](width), width, dropout, describe=bool(model.tasks))


class Network(nn.Module):
    """Crops to logits. Its encoder is random until `encoder.load_pretrained` is called."""

    def __init__(self, model: Model, dropout: float = 0) -> None:
        super().__init__()
        self.model = model
        self.stem = Stem() if model.channels == "stem" else nn.Identity()
        self.encoder, self.head = Encoder(model.backbone), build_head(model, dropout)
        self.loss, self.probabilities = self.head.loss, self.head.probabilities

    def features(self, crops: Tensor, taps: Collection[str]) -> Tensors:
        return self.encoder(three_channels(crops) if self.model.channels == "three" else self.stem(crops), taps)

    def forward(self, crops: Tensor) -> Tensors:
        return self.head(self.features(crops, [self.model.tap])[self.model.tap])


def decide(model: Model, finding: str, chances: np.ndarray) -> np.ndarray:
    """The value that each row of probabilities stands for, or None."""
    values = np.array(FINDINGS[finding], dtype=object)
    if finding == "margin" and model.head == "branches":
        return np.where(chances[:, 0] >= 0.5, values[0], values[1 + chances[:, 1:].argmax(1)])
    chosen = values[chances.argmax(1)]
    if finding == "orientation":
        chosen[chances.max(1) <= ORIENTATION_THRESHOLD] = None
    return chosen
