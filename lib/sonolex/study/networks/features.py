"""What a model is fed: crops cut afresh at each step, or a frozen encoder's features, computed once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from filelock import FileLock
from torch import Tensor
from tqdm import tqdm

from sonolex.files import code_version, digest, file_digest, replacing
from sonolex.scans.framing import in_square_pixels
from sonolex.scans.reading import CODE as READING
from sonolex.scans.reading import read_scan
from sonolex.study.carrilero.models import MODELS, Model, Network
from sonolex.study.cohort.table import BOX, each
from sonolex.study.hardware import autocast, device, fast_dtype
from sonolex.study.networks.crops import PLAIN, ScanStack
from sonolex.study.profile import Recipe

CODE = [
    *READING,
    "scans/framing",
    "study/networks/crops",
    "study/networks/features",
    "study/carrilero/models",
    "study/networks/encoders",
]
CODE += ["study/networks/weights", "study/carrilero/residual_attention"]


@lru_cache(maxsize=2)
def _stack(paths: tuple[str, ...], _content: tuple[str, ...]) -> tuple[ScanStack, np.ndarray]:
    """The scans in square pixels, and the factors that take each one's box there."""
    read = each(lambda path: in_square_pixels(read_scan(path)), paths, "Reading scans")
    return ScanStack([grey for grey, _ in read], device()), np.array([stretch for _, stretch in read])


def cached_arrays(folder: Path, compute: Callable[[Path], None]) -> dict[str, np.ndarray]:
    """The arrays that `compute` leaves in a folder, mapped from disk so that all processes share one copy."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            with replacing(folder) as partial:
                partial.mkdir()
                compute(partial)
    return {file.stem: np.load(file, mmap_mode="r") for file in folder.glob("*.npy")}


@dataclass
class Inputs:
    """One model's view of a set of scans, each with a box."""

    model: Model
    recipe: Recipe
    scans: pd.DataFrame
    weights: Path | None
    seed: int
    cache: Path

    @property
    def frozen(self) -> bool:
        return self.recipe.cached_views is not None

    @property
    def views(self) -> int:
        return (self.recipe.cached_views or 1) if self.model.augmented else 1

    @cached_property
    def key(self) -> str:
        front = [self.model.front, self.recipe.size, self.seed, self.weights and file_digest(self.weights)]
        return digest(front, list(self.scans.digest), self.scans[BOX].to_numpy().tolist(), code_version(*CODE))

    def network(self) -> Network:
        net = Network(self.model, self.recipe.dropout)
        if self.model.pretrained:
            net.encoder.load_pretrained(self.weights)
        return net.to(device(), memory_format=torch.channels_last)  # type: ignore[call-overload]

    @cached_property
    def _on_device(self) -> tuple[ScanStack, Tensor]:
        stack, stretch = _stack(tuple(self.scans.path), tuple(self.scans.digest))
        return stack, torch.tensor(self.scans[BOX].to_numpy() * stretch, dtype=torch.float32, device=device())

    def crops(self, index: Tensor, augment: bool) -> Tensor:
        (stack, boxes), index = self._on_device, index.to(device())
        change = self.recipe.augmentation if augment and self.model.augmented else PLAIN
        return stack.cut(index, boxes[index], self.model.framing, self.recipe.size, change)

    def view(self, number: int) -> np.ndarray:
        """The frozen features of every scan. View 0 is not augmented."""
        taps = sorted({self.model.tap} | {model.tap for model in MODELS.values() if model.front == self.model.front})

        @torch.inference_mode()
        def compute(folder: Path) -> None:
            torch.manual_seed(self.seed)  # the ablation without pretraining has one random encoder for all views
            net, parts = self.network().eval(), []
            torch.manual_seed(self.seed + 1 + number)
            for index in tqdm(torch.arange(len(self.scans)).split(4), f"{self.model.backbone} view {number}", delay=2):
                crops = self.crops(index, number > 0)
                with autocast():
                    found = net.features(crops, taps)
                parts.append({tap: found[tap].movedim(1, -1).half().cpu().numpy() for tap in taps})
            for tap in taps:
                np.save(folder / tap, np.concatenate([part[tap] for part in parts]))

        key = digest(self.key, taps, number, number and self.recipe.augmentation.model_dump())
        with torch.random.fork_rng([device()] if device().type == "cuda" else []):
            return cached_arrays(self.cache / f"features-{key}", compute)[self.model.tap]

    @cached_property
    def _mapped(self) -> dict[int, np.ndarray]:
        return {}

    def batch(self, index: Tensor, training: bool) -> Tensor:
        if not self.frozen:
            return self.crops(index, training)
        numbers = torch.randint(self.views, index.shape).tolist() if training else [0] * len(index)
        self._mapped.update({number: self.view(number) for number in set(numbers) - set(self._mapped)})
        rows = np.stack([self._mapped[number][i] for number, i in zip(numbers, index.tolist(), strict=True)])
        features = torch.from_numpy(rows).to(device()).movedim(-1, 1)
        return features.to(fast_dtype() if self.model.head == "residual" else torch.float32)
