"""The first paper's stem, its attention and its chained heads, which its baselines share."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sonolex.lexicon import CATEGORIES, Lexicon
from sonolex.study.networks.architecture import Head
from sonolex.study.networks.targets import Tensors, binary_cross_entropy, cross_entropy, two_classes

ORIENTATION_THRESHOLD = 0.3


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


class TanhAttention(nn.Module):
    """Batch-normalise the feature vectors F, weigh them by softmax(tanh(F·w + b)), and average."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.score = nn.BatchNorm1d(width), nn.Linear(width, 1)

    def attend(self, grid: Tensor) -> tuple[Tensor, Tensor]:
        """The context and the weights. Normalising is linear, so it is applied to w and the context, not to all F."""
        features = grid.flatten(2).mT.float()
        assert self.norm.running_mean is not None and self.norm.running_var is not None
        mean, variance = self.norm.running_mean, self.norm.running_var
        if self.training:
            rows = features.flatten(0, 1)
            mean = rows.mean(0)
            variance = (rows.square().mean(0) - mean.square()).clamp(min=0)
            self.norm.running_mean.lerp_(mean.detach(), 0.1)
            self.norm.running_var.lerp_(variance.detach(), 0.1)
        scale = self.norm.weight * (variance + self.norm.eps).rsqrt()
        shift = self.norm.bias - mean * scale
        weights = (features @ (self.score.weight[0] * scale) + self.score(shift)).tanh().softmax(1)
        return (weights[:, None] @ features)[:, 0] * scale + shift, weights

    def forward(self, grid: Tensor) -> Tensor:
        with torch.autocast(grid.device.type, enabled=False):
            return self.attend(grid)[0]


class MeanPool(TanhAttention):
    """The same with equal weights, which isolates what attention adds."""

    def __init__(self, width: int) -> None:
        super().__init__(width)
        for parameter in self.score.requires_grad_(False).parameters():
            nn.init.zeros_(parameter)


class ChainedHeads(Head):
    """The descriptors from the context; suggestivity from both; malignancy from all three.

    With `categorise`, the regression from descriptors and suggestivity to the category is one more layer.
    """

    def __init__(
        self, pool: nn.Module, width: int, dropout: float, *, lexicon: Lexicon, describe: bool, categorise: bool = False
    ) -> None:
        super().__init__()
        self.pool, self.dropout = pool, nn.Dropout(dropout)
        self.lexicon, suggestions = lexicon, len(lexicon.suggestivity.values)
        self.sizes = {name: len(values) for name, values in lexicon.options.items()} if describe else {}
        if describe:
            self.descriptors = nn.Linear(width, sum(self.sizes.values()))
            self.suggestivity = nn.Linear(width + sum(self.sizes.values()), suggestions)
            width += sum(self.sizes.values()) + suggestions
        self.malignancy = nn.Linear(width, 2)
        self.category = nn.Linear(sum(self.sizes.values()) + suggestions, len(CATEGORIES)) if categorise else None

    def forward(self, features: Tensor) -> Tensors:
        pooled = self.pool(features)
        with torch.autocast(features.device.type, enabled=False):
            known, logits = self.dropout(pooled.float()), {}
            if self.sizes:
                described = self.descriptors(known)
                logits = dict(zip(self.sizes, described.split(list(self.sizes.values()), 1), strict=True))
                known = torch.cat([known, described], 1)
                logits["suggestivity"] = self.suggestivity(known)
                known = torch.cat([known, logits["suggestivity"]], 1)
                if self.category:
                    logits["category"] = self.category(torch.cat([described, logits["suggestivity"]], 1))
            return logits | {"malignant": self.malignancy(known)}

    def loss(self, logits: Tensors, targets: Tensors) -> Tensor:
        total = cross_entropy(logits["malignant"], two_classes(targets["malignant"]))
        for name in [name for name in logits if name != "malignant"]:
            weight = targets.get(f"weight {name}", 1.0)
            if name == "orientation":  # a round nodule has neither orientation
                is_round = targets["shape"][:, self.lexicon.options["shape"].index("round"), None].nan_to_num()
                total = total + binary_cross_entropy(logits[name], targets[name] * (1 - is_round), weight)
            else:
                total = total + cross_entropy(logits[name], targets[name], weight)
        return total

    def probabilities(self, logits: Tensors) -> Tensors:
        chances = {name: x.sigmoid() if name == "orientation" else x.softmax(1) for name, x in logits.items()}
        return chances | {"malignant": chances["malignant"][:, 1]}

    def decide(self, finding: str, chances: np.ndarray) -> np.ndarray:
        chosen = np.array(list(self.lexicon.findings[finding].by_name), dtype=object)[chances.argmax(1)]
        if finding == "orientation":
            chosen[chances.max(1) <= ORIENTATION_THRESHOLD] = None
        return chosen
