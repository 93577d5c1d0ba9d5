"""BI-RADS-Net's input, its branches and its loss."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sonolex.lexicon import DESCRIPTORS, MARGIN_KINDS
from sonolex.study.hardware import constant
from sonolex.study.networks.architecture import Head
from sonolex.study.networks.targets import Tensors, binary_cross_entropy, cross_entropy, squared_error, two_classes

CLASSES = {name: len(DESCRIPTORS[name]) for name in ("shape", "orientation", "echogenicity", "posterior")}
CLASSES["margin"] = 2  # circumscribed or not; the kinds have their own sub-branches
LOSS_WEIGHTS = {**dict.fromkeys(CLASSES, 0.2), **dict.fromkeys(MARGIN_KINDS, 0.1), "likelihood": 0.2, "malignant": 0.5}
AGREEMENT_WEIGHT = 0.2
HIDDEN = 128


def three_channels(crops: Tensor) -> Tensor:
    """BI-RADS-Net's input: the grey crop, the same with its histogram equalised, and the same smoothed."""
    levels = (crops * 255).round().long().flatten(1)
    counts = crops.new_zeros(len(crops), 256).scatter_add_(1, levels, torch.ones_like(crops).flatten(1)).cumsum(1)
    darkest = counts.gather(1, levels.amin(1, keepdim=True))
    equalised = ((counts - darkest) / (counts[:, -1:] - darkest).clamp(min=1)).gather(1, levels).view_as(crops)
    binomial = constant([1, 4, 6, 4, 1], crops) / 16
    smoothed = F.conv2d(F.pad(crops, (2, 2, 2, 2), "reflect"), binomial.outer(binomial)[None, None])
    return torch.cat([crops, equalised, smoothed.to(crops.dtype)], 1)


class ThreeChannels(nn.Module):
    def forward(self, crops: Tensor) -> Tensor:
        return three_channels(crops)


def _task_loss(name: str, output: Tensor, truth: Tensors) -> Tensor:
    if name == "likelihood":
        return squared_error(output, truth[name])
    if name in MARGIN_KINDS:
        return binary_cross_entropy(output, truth[name])
    # The margin's weights are for its five values, and this branch has two.
    return cross_entropy(output, truth[name], 1.0 if name == "margin" else truth.get(f"weight {name}", 1.0))


class Branches(Head):
    """Descriptors from the features; likelihood from both; the tumour class from all three."""

    def __init__(self, width: int, dropout: float, tasks: tuple[str, ...]) -> None:
        super().__init__()

        def dense(inputs: int) -> nn.Module:
            return nn.Sequential(nn.Linear(inputs, HIDDEN), nn.ReLU(), nn.Dropout(dropout))

        self.norm = nn.Sequential(nn.BatchNorm1d(width), nn.Dropout(dropout))
        self.sizes = {name: CLASSES[name] for name in tasks if name in CLASSES}
        # The margin's four sub-branches share its hidden layer.
        outputs = {name: size + len(MARGIN_KINDS) * (name == "margin") for name, size in self.sizes.items()}
        self.descriptors = nn.ModuleDict(
            {name: nn.Sequential(dense(width), nn.Linear(HIDDEN, size)) for name, size in outputs.items()}
        )
        width += sum(outputs.values())
        self.likelihood = nn.Sequential(dense(width), nn.Linear(HIDDEN, 1)) if "likelihood" in tasks else None
        self.tumour = nn.Sequential(dense(width + ("likelihood" in tasks)), nn.Linear(HIDDEN, 2))

    def forward(self, pooled: Tensor) -> Tensors:
        with torch.autocast(pooled.device.type, enabled=False):
            known, outputs = [self.norm(pooled.float())], {}
            for name, branch in self.descriptors.items():
                outputs[name], kinds = branch(known[0]).tensor_split([self.sizes[name]], 1)
                outputs |= dict(zip(MARGIN_KINDS, kinds.unbind(1), strict=False))
                known += [outputs[name].softmax(1), kinds.sigmoid()]
            if self.likelihood:
                known.append(self.likelihood(torch.cat(known, 1)).sigmoid())
                outputs["likelihood"] = known[-1][:, 0]
            return outputs | {"malignant": self.tumour(torch.cat(known, 1))}

    def loss(self, outputs: Tensors, targets: Tensors) -> Tensor:
        truth = targets | {"margin": two_classes(1 - targets["circumscribed"])}
        truth["malignant"] = two_classes(targets["malignant"])
        terms = [LOSS_WEIGHTS[name] * _task_loss(name, output, truth) for name, output in outputs.items()]
        if "likelihood" in outputs:
            gap = (outputs["malignant"].softmax(1)[:, 1] - outputs["likelihood"]).abs()
            terms.append(AGREEMENT_WEIGHT * squared_error(gap, (targets["malignant"] - targets["likelihood"]).abs()))
        return torch.stack(terms).sum()

    def probabilities(self, outputs: Tensors) -> Tensors:
        chances = {name: outputs[name].softmax(1) for name in self.sizes}
        if "margin" in chances:  # in the lexicon's order: circumscribed, then each kind on its own scale
            kinds = torch.stack([outputs[kind].sigmoid() for kind in MARGIN_KINDS], 1)
            chances["margin"] = torch.cat([chances["margin"][:, :1], kinds], 1)
        likelihood = {"likelihood": outputs["likelihood"]} if self.likelihood else {}
        return chances | likelihood | {"malignant": outputs["malignant"].softmax(1)[:, 1]}

    def decide(self, finding: str, chances: np.ndarray) -> np.ndarray:
        values = np.array(DESCRIPTORS[finding], dtype=object)
        if finding == "margin":
            return np.where(chances[:, 0] >= 0.5, values[0], values[1 + chances[:, 1:].argmax(1)])
        return values[chances.argmax(1)]
