"""The finder or the outliner as it learns: a mask head and, if the profile says so, the encoder beneath it."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sonolex.model.bundle import WEIGHTS, read_arrays
from sonolex.model.encoder import ADAPTED, BLOCKS, UPSCALE, adapted
from sonolex.model.runtime import part as part_of
from sonolex.study.hardware import autocast, device, fast_dtype
from sonolex.study.networks.targets import Tensors, binary_cross_entropy
from sonolex.study.networks.weights import as_tensors, load_strictly, save_weights
from sonolex.study.ours.networks import STEP, TEACHER_WIDTH, WIDTH, MaskHead, pretrained_encoder
from sonolex.study.profile import Pass

RANK = 16
TOKEN = WIDTH * len(BLOCKS)


class Adapters(nn.ParameterDict):
    """For each kind of linear layer, the two thin matrices of all blocks. They start by changing nothing."""

    def __init__(self) -> None:
        super().__init__()
        for name, layer in ADAPTED.items():
            outputs, inputs = pretrained_encoder(torch.float32).get_parameter(f"blocks.0.{layer}.weight").shape
            self[f"{name}_up"] = torch.zeros(max(BLOCKS), outputs, RANK)
            self[f"{name}_down"] = torch.randn(max(BLOCKS), RANK, inputs) / (3 * inputs) ** 0.5


class Imitation(nn.Module):
    """How far the tokens are from predicting the teacher's. It starts as the best linear map on some pictures."""

    GAIN = 0.1  # the map is held ten times as large, so that the head's learning rate moves it gently

    def __init__(self, pictures: Tensor) -> None:
        super().__init__()
        own = pretrained_encoder(torch.float32)(pictures, rounded=False).flatten(0, 2) * STEP
        taught = self._teach(pictures).flatten(0, 2)
        self.centre, self.mean, self.spread = own.mean(0), taught.mean(0), taught.std(0).clamp(min=0.05)
        own, taught = own - self.centre, (taught - self.mean) / self.spread
        ridge = own.T @ own + 0.01 * len(own) * torch.eye(TOKEN, device=own.device)
        self.map = nn.Linear(TOKEN, TEACHER_WIDTH * len(BLOCKS))
        start = torch.linalg.solve(ridge, own.T @ taught).T / self.GAIN
        self.map.load_state_dict({"weight": start, "bias": torch.zeros(len(start))})

    @staticmethod
    def _teach(pictures: Tensor) -> Tensor:
        with autocast(False):
            return pretrained_encoder(fast_dtype(), teacher=True)(pictures, rounded=False) * STEP

    def forward(self, tokens: Tensor, unmarked: Tensor) -> Tensor:
        wanted = (self._teach(unmarked) - self.mean) / self.spread
        return F.mse_loss(self.map(tokens * STEP - self.centre).float() * self.GAIN, wanted)


def _regions(tokens: Tensor, masks: Tensor) -> Tensor:
    """The mean token inside each mask, on its rim and around it."""
    masks = masks[:, None]
    grown, shrunk = F.max_pool2d(masks, 7, 1, 3), -F.max_pool2d(-masks, 7, 1, 3)
    zones = torch.cat([masks, grown - shrunk, F.max_pool2d(grown, 13, 1, 6) - grown], 1)
    zones = F.avg_pool2d(zones, UPSCALE).flatten(2) + 1e-6
    return ((zones / zones.sum(2, keepdim=True)) @ tokens.flatten(1, 2).float()).flatten(1)


class Learner(nn.Module):
    """`samples` are some training pictures, if there is a teacher."""

    def __init__(self, part: str, settings: Pass, samples: Tensor | None = None) -> None:
        super().__init__()
        self.part, self.settings = part, settings
        self.head = MaskHead().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.encoder = Adapters() if settings.tuned else nn.ParameterDict()
        self.imitation = None if samples is None else Imitation(samples)
        self.diagnosis = nn.Sequential(nn.Dropout(0.2), nn.Linear(3 * TOKEN, 1))
        nn.init.zeros_(self.diagnosis[1].weight)  # type: ignore[arg-type]

    def tokens(self, shown: Tensor) -> Tensor:
        if not self.settings.tuned:
            return shown.to(fast_dtype())
        encoder = pretrained_encoder(torch.float32)
        weights = adapted(dict(encoder.named_parameters()), dict(self.encoder))
        return torch.func.functional_call(encoder, weights, (shown,), {"rounded": False})

    def _logits(self, tokens: Tensor, small: Tensor) -> Tensor:
        return self.head(tokens - tokens.mean((1, 2), keepdim=True) if self.part == "finder" else tokens, small)

    def forward(self, shown: Tensor, small: Tensor, unmarked: Tensor) -> Tensors:
        tokens = self.tokens(shown)
        outputs = {"tokens": tokens, "logits": self._logits(tokens, small)}
        return outputs | ({"imitation": self.imitation(tokens, unmarked)} if self.imitation else {})

    def loss(self, outputs: Tensors, targets: Tensors) -> Tensor:
        total = MaskHead.loss(outputs["logits"], targets["mask"]) + self.settings.teacher * outputs.get("imitation", 0)
        if self.settings.pathology:
            log_odds = self.diagnosis(_regions(outputs["tokens"], targets["mask"]) * STEP * 0.2)[:, 0]
            total = total + self.settings.pathology * binary_cross_entropy(log_odds, 0.05 + 0.9 * targets["malignant"])
        return total

    def save(self, folder: Path) -> None:
        """What a bundle needs, under its names."""
        adapters = {f"{self.part}-adapters.{name}": matrix.detach().half() for name, matrix in self.encoder.items()}
        save_weights(self.head.state_dict(prefix=f"{self.part}.") | adapters, folder / WEIGHTS)

    @classmethod
    def trained(cls, part: str, settings: Pass, folder: Path) -> "Learner":
        learner, weights = cls(part, settings), read_arrays(folder / WEIGHTS)
        load_strictly(learner.head, as_tensors(weights), folder, prefix=f"{part}.")
        load_strictly(learner.encoder, as_tensors(part_of(weights, f"{part}-adapters")), folder)
        return learner.to(device()).eval()

    @torch.no_grad()
    def mean_tokens(self, shown: np.ndarray) -> np.ndarray:
        with autocast():
            means = [self.tokens(some.to(device())).float().mean((1, 2)) for some in torch.tensor(shown).split(64)]
        return torch.cat(means).cpu().numpy()

    @torch.no_grad()
    def segment(self, shown: np.ndarray, small: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The tokens and the chances, as the model will give them in use."""
        with autocast():
            tokens = self.tokens(torch.tensor(shown, device=device())).round()
            logits = self._logits(tokens, torch.tensor(small, device=device()))
        return tokens.char().cpu().numpy(), logits.sigmoid().cpu().numpy()
