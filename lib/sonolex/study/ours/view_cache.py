"""Each view of each scan, made and put through the frozen encoder once."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from sonolex.files import seed_from
from sonolex.model.encoder import REVISION, mask_size
from sonolex.progress import progress
from sonolex.scans.framing import Window, resize
from sonolex.study.cache import Cache, entry_name
from sonolex.study.cohort.record import CohortScan
from sonolex.study.ours.augmentation import NODULE
from sonolex.study.ours.networks import frozen_tokens
from sonolex.study.ours.views import View, scan_views
from sonolex.study.profile import Pass, Sonolex
from sonolex.threads import core_count, map_in_threads

Part = Literal["finder", "outliner"]
PARTS: tuple[Part, Part] = ("finder", "outliner")
WHITE = np.uint8(255)
NORMAL_ZOOMS = 3  # the outliner sees one normal scan in so many, for it is only asked where the finder saw something


class Seen(NamedTuple):
    """What the finder or the outliner learns from, for some views."""

    tokens: np.ndarray
    small: np.ndarray  # the pictures at the mask's size
    mask: np.ndarray


def _seen(pictures: list[np.ndarray], masks: list[np.ndarray]) -> Seen:
    side = mask_size(len(pictures[0]))
    small, mask = (np.stack([resize(picture, side, side) for picture in group]) for group in (pictures, masks))
    return Seen(frozen_tokens(np.stack(pictures)), small, mask)


def is_zoomed(scan: CohortScan) -> bool:
    """Whether the outliner trains on it. Any other scan has one zoom, which serves for validation."""
    return bool(scan.boxes) or seed_from(scan.digest) % NORMAL_ZOOMS == 0


@dataclass(frozen=True)
class ViewCache:
    settings: Sonolex
    seed: int
    root: Path

    def schedule(self, part: Part) -> Pass:
        return getattr(self.settings, part)

    @cached_property
    def store(self) -> Cache:
        sizes = self.settings.model_dump(include={"scan_size", "zoom_size", "views"})
        return Cache.keyed(self.root, "tokens", sizes, self.seed, REVISION)

    def _draw(self, scan: CohortScan) -> list[View]:
        return list(scan_views(scan, range(self.settings.views), self.seed))

    def _write(self, scan: CohortScan, views: list[View]) -> None:
        zoomed = views if is_zoomed(scan) else views[:1]
        whole, zoom = (self.settings.scan_size,) * 2, self.settings.zoom_size
        passes = {
            "finder": _seen(
                [resize(v.grey, *whole) for v in views], [resize((v.labels > 0) * WHITE, *whole) for v in views]
            ),
            "outliner": _seen(
                [v.window.cut(v.grey, zoom) for v in zoomed],
                [v.window.cut((v.labels == NODULE) * WHITE, zoom) for v in zoomed],
            ),
        }
        arrays = {f"{part} {kind}": array for part, seen in passes.items() for kind, array in seen._asdict().items()}
        if scan.boxes:
            arrays |= {f"grey {number}": view.grey for number, view in enumerate(views)}
            arrays["windows"] = np.array([view.window for view in views])
        self.store.write(entry_name(scan), arrays)

    def fill(self, scans: Iterable[CohortScan]) -> None:
        missing, at_once = [scan for scan in scans if not self.store.has(entry_name(scan))], 4 * core_count()
        for start in progress(range(0, len(missing), at_once), "Views of the scans"):
            some = missing[start : start + at_once]
            for scan, views in zip(some, map_in_threads(self._draw, some, ""), strict=True):
                self._write(scan, views)

    def read(self, scan: CohortScan, part: Part, views: int | slice) -> Seen:
        return Seen(*self.store.read(entry_name(scan), [f"{part} {kind}" for kind in Seen._fields], views))

    def pictures(self, nodule: CohortScan, count: int) -> list[tuple[np.ndarray, Window]]:
        """The first views at their own size, in which the nodule is measured, each with the window of its zoom."""
        windows, *greys = self.store.read(entry_name(nodule), ["windows", *(f"grey {n}" for n in range(count))])
        return [(grey, Window(*window)) for grey, window in zip(greys, windows.tolist(), strict=False)]
