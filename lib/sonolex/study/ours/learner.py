"""The finder or the outliner as it learns: a mask head on the frozen encoder's tokens."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from sonolex.model.bundle import WEIGHTS, read_arrays
from sonolex.model.encoder import less_their_mean
from sonolex.study.hardware import autocast, device, fast_dtype
from sonolex.study.networks.weights import as_tensors, load_strictly, save_weights
from sonolex.study.ours.networks import MaskHead
from sonolex.study.ours.view_cache import Part


class Learner(MaskHead):
    def __init__(self, part: Part) -> None:
        super().__init__()
        self.part, self.centred = part, part == "finder"
        self.to(device(), memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, tokens: Tensor, pictures: Tensor) -> Tensor:
        tokens = tokens.to(fast_dtype())
        return super().forward(less_their_mean(tokens) if self.centred else tokens, pictures)

    def save(self, folder: Path) -> None:
        """Under the names that a bundle gives its weights."""
        save_weights(self.state_dict(prefix=f"{self.part}."), folder / WEIGHTS)

    @classmethod
    def trained(cls, part: Part, folder: Path) -> "Learner":
        load_strictly(learner := cls(part), as_tensors(read_arrays(folder / WEIGHTS)), folder, prefix=f"{part}.")
        return learner.eval()

    @torch.no_grad()
    def chances(self, tokens: np.ndarray, pictures: np.ndarray) -> np.ndarray:
        with autocast():
            logits = self(torch.tensor(tokens, device=device()), torch.tensor(pictures, device=device()))
        return logits.sigmoid().cpu().numpy()
