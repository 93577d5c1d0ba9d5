"""The finder or the outliner as it learns: a mask head and, if the profile says so, the encoder beneath it."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from sonolex.model.bundle import WEIGHTS, read_arrays
from sonolex.model.encoder import ADAPTED, BLOCKS, adapted
from sonolex.model.runtime import part as part_of
from sonolex.study.hardware import autocast, device, fast_dtype
from sonolex.study.networks.weights import as_tensors, load_strictly, save_weights
from sonolex.study.ours.networks import MaskHead, pretrained_encoder

RANK = 16


class Adapters(nn.ParameterDict):
    """For each kind of linear layer, the two thin matrices of all blocks. They start by changing nothing."""

    def __init__(self) -> None:
        super().__init__()
        for name, layer in ADAPTED.items():
            outputs, inputs = pretrained_encoder(torch.float32).get_parameter(f"blocks.0.{layer}.weight").shape
            self[f"{name}_up"] = torch.zeros(max(BLOCKS), outputs, RANK)
            self[f"{name}_down"] = torch.randn(max(BLOCKS), RANK, inputs) / (3 * inputs) ** 0.5


class Learner(nn.Module):
    def __init__(self, part: str, tuned: bool) -> None:
        super().__init__()
        self.part, self.encoder = part, Adapters() if tuned else nn.ParameterDict()
        self.head = MaskHead().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.loss = self.head.loss

    def tokens(self, shown: Tensor) -> Tensor:
        if not self.encoder:
            return shown.to(fast_dtype())
        encoder = pretrained_encoder(torch.float32)
        weights = adapted(dict(encoder.named_parameters()), dict(self.encoder))
        return torch.func.functional_call(encoder, weights, (shown,), {"rounded": False})

    def _logits(self, tokens: Tensor, small: Tensor) -> Tensor:
        return self.head(tokens - tokens.mean((1, 2), keepdim=True) if self.part == "finder" else tokens, small)

    def forward(self, shown: Tensor, small: Tensor) -> Tensor:
        return self._logits(self.tokens(shown), small)

    def save(self, folder: Path) -> None:
        """What a bundle needs, under its names."""
        adapters = {f"{self.part}-adapters.{name}": matrix.detach().half() for name, matrix in self.encoder.items()}
        save_weights(self.head.state_dict(prefix=f"{self.part}.") | adapters, folder / WEIGHTS)

    @classmethod
    def trained(cls, part: str, tuned: bool, folder: Path) -> "Learner":
        learner, weights = cls(part, tuned), read_arrays(folder / WEIGHTS)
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
