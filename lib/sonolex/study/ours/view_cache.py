"""The encoder's tokens for each view of each scan, computed once."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sonolex.model.encoder import REVISION, mask_size
from sonolex.progress import progress
from sonolex.scans.framing import resize
from sonolex.study.cache import Cache, entry_name
from sonolex.study.cohort.record import CohortScan
from sonolex.study.ours.networks import training_tokens
from sonolex.study.ours.views import scan_views
from sonolex.study.profile import Sonolex


class Seen(NamedTuple):
    """What a mask head learns from, for some views in one pass."""

    tokens: np.ndarray
    picture: np.ndarray  # at the mask's size
    mask: np.ndarray


def _encode(pictures: list[np.ndarray], masks: list[np.ndarray]) -> Seen:
    side = mask_size(len(pictures[0]))
    small = [np.stack([resize(picture, side, side) for picture in group]) for group in (pictures, masks)]
    return Seen(training_tokens(np.stack(pictures)), *small)


@dataclass(frozen=True)
class TokenCache:
    settings: Sonolex
    seed: int
    root: Path

    @cached_property
    def store(self) -> Cache:
        sizes = self.settings.model_dump(include={"scan_size", "zoom_size", "views"})
        return Cache.keyed(self.root, "tokens", sizes, self.seed, REVISION)

    def _compute(self, scan: CohortScan) -> dict[str, Seen]:
        views = list(scan_views(scan, self.settings.views, self.seed))
        big, small, white = self.settings.scan_size, self.settings.zoom_size, np.uint8(255)
        return {
            "scan": _encode(
                [resize(v.grey, big, big) for v in views], [resize((v.labels > 0) * white, big, big) for v in views]
            ),
            "zoom": _encode(
                [v.window.cut(v.grey, small) for v in views],
                [v.window.cut((v.labels > 1) * white, small) for v in views],
            ),
        }

    def fill(self, scans: Iterable[CohortScan]) -> None:
        missing = [scan for scan in scans if not self.store.has(entry_name(scan))]
        for scan in progress(missing, "DINOv2 tokens", unit="scan"):
            passes = self._compute(scan).items()
            arrays = {f"{name} {kind}": array for name, seen in passes for kind, array in seen._asdict().items()}
            self.store.write(entry_name(scan), arrays)

    def read(self, scan: CohortScan, name: str, views: int | slice) -> Seen:
        """`name` is the pass: "scan" or "zoom"."""
        return Seen(*self.store.read(entry_name(scan), [f"{name} {kind}" for kind in Seen._fields], views))
