"""What a model is fed: crops cut afresh at each step, or a frozen encoder's features, computed once for each scan."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from sonolex.files import digest, seed_from
from sonolex.progress import progress
from sonolex.scans.framing import in_square_pixels
from sonolex.scans.reading import read_scan
from sonolex.study.cache import Cache, entry_name
from sonolex.study.cohort.record import CohortScan
from sonolex.study.hardware import autocast, device, on_device
from sonolex.study.networks.architecture import Architecture, Network
from sonolex.study.networks.backbones import backbone_named
from sonolex.study.networks.crops import PLAIN, Framing, ScanStack
from sonolex.study.profile import Augmentation, Recipe
from sonolex.threads import map_in_threads

RESIDENT = 2**30  # pixels; a larger cohort is read from its files batch by batch
REMEMBERED = 2**28  # bytes of features that a job keeps in memory
AT_ONCE = 4  # crops through a frozen encoder; more would only leave the processor's cache


class Pixels:
    """Scans on the device, in square pixels, with their boxes."""

    def __init__(self, scans: Sequence[CohortScan]) -> None:
        read = map_in_threads(lambda scan: in_square_pixels(read_scan(scan.path), scan.box), scans, "Reading scans")
        self.stack = ScanStack([grey for grey, _ in read], device())
        self.boxes = torch.tensor(np.array([box for _, box in read]), dtype=torch.float32, device=device())

    def cut(self, index: Tensor, framing: Framing, size: int, change: Augmentation) -> Tensor:
        index = on_device(index)
        return self.stack.cut(index, self.boxes[index], framing, size, change)


_resident: dict[str, Pixels] = {}  # the last cohort's, for a worker's next job


@dataclass
class BatchSource:
    """One model's inputs for a list of scans, each with a box."""

    model: Architecture
    recipe: Recipe
    scans: list[CohortScan]
    weights: Path | None  # the user's file for its backbone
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
        """Of all that decides a plain crop's features."""
        weights = self.model.pretrained and backbone_named(self.model.backbone).weights_key(self.weights)
        return digest(self.model.front, weights, self.recipe.size, self.seed)

    def positions(self, names: Iterable[str]) -> Tensor:
        position = {scan.name: number for number, scan in enumerate(self.scans)}
        return torch.tensor([position[name] for name in names], dtype=torch.long)

    def network(self) -> Network:
        net = Network(self.model, self.recipe.dropout)
        if self.model.pretrained:
            net.encoder.load_pretrained(self.weights)
        return net.to(device(), memory_format=torch.channels_last)  # type: ignore[call-overload]

    @cached_property
    def _all_pixels(self) -> Pixels | None:
        if sum(scan.width * scan.height for scan in self.scans) > RESIDENT:
            return None
        if (key := digest(list(map(entry_name, self.scans)))) not in _resident:
            _resident.clear()
            _resident[key] = Pixels(self.scans)
        return _resident[key]

    def crops(self, index: Tensor, augment: bool) -> Tensor:
        change = self.recipe.augmentation if augment and self.model.augmented else PLAIN
        if not (pixels := self._all_pixels):
            pixels, index = Pixels([self.scans[i] for i in index.tolist()]), torch.arange(len(index))
        return pixels.cut(index, self.model.framing, self.recipe.size, change)

    def _cache(self, tap: str, augmented: bool) -> Cache:
        drawn = [self.views, self.recipe.augmentation.model_dump()] if augmented else []
        return Cache.keyed(self.cache, "features", self.key, tap, *drawn)

    @cached_property
    def caches(self) -> list[Cache]:
        """Of the plain views, which models share whether they are augmented or not, and of the others."""
        return [self._cache(self.model.tap, augmented) for augmented in (False, True)[: self.views]]

    def _fixed_crops(self, scan: CohortScan, augmented: bool) -> Tensor:
        """A scan's plain view, or its others, which are drawn alike whatever other scans there are."""
        torch.manual_seed(seed_from(self.seed, scan.digest))
        count, change = (self.views - 1, self.recipe.augmentation) if augmented else (1, PLAIN)
        return Pixels([scan]).cut(torch.zeros(count).long(), self.model.framing, self.recipe.size, change)

    @torch.inference_mode()
    def _compute(self, net: Network, scans: list[CohortScan], augmented: bool) -> None:
        crops = torch.cat([self._fixed_crops(scan, augmented) for scan in scans])
        with autocast():
            parts = [net.encoder(net.stem(some)) for some in crops.split(AT_ONCE)]
        for tap in {self.model.tap, "pooled"} & set(parts[0]):  # the mean is small, and another model may read it
            features = torch.cat([part[tap] for part in parts]).movedim(1, -1).half().cpu()
            for scan, own in zip(scans, features.chunk(len(scans)), strict=True):
                self._cache(tap, augmented).write(entry_name(scan), {"features": own.numpy()})

    def fill_caches(self) -> None:
        missing = [[scan for scan in self.scans if not cache.has(entry_name(scan))] for cache in self.caches]
        if not any(missing):
            return
        with torch.random.fork_rng([device()] if device().type == "cuda" else []):
            torch.manual_seed(self.seed)  # the ablation without pretraining has one random encoder for all scans
            net = self.network().eval()
            for augmented, scans in enumerate(missing):
                for start in progress(range(0, len(scans), AT_ONCE), f"{self.model.backbone} features"):
                    self._compute(net, scans[start : start + AT_ONCE], bool(augmented))

    def _read(self, position: int, view: int) -> np.ndarray:
        cache, row = (self.caches[1], view - 1) if view else (self.caches[0], 0)
        return cache.read(entry_name(self.scans[position]), ["features"], row)[0]

    @cached_property
    def _remembered(self) -> Callable[[int, int], np.ndarray]:
        self.fill_caches()
        return lru_cache(REMEMBERED // self._read(0, 0).nbytes)(self._read)

    @property
    def width(self) -> int:
        """Of the frozen features."""
        return self._remembered(0, 0).shape[-1]

    def batch(self, index: Tensor, training: bool) -> Tensor:
        if not self.frozen:
            return self.crops(index, training)
        views = torch.randint(self.views, index.shape).tolist() if training else [0] * len(index)
        rows = np.stack(list(map(self._remembered, index.tolist(), views)))
        return torch.from_numpy(rows).to(device()).movedim(-1, 1).float()
