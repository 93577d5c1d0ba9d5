"""Each view of each scan, made once: as the encoder's tokens where that is frozen, and as pictures where it learns."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from sonolex.model.encoder import REVISION, mask_size
from sonolex.progress import progress
from sonolex.scans.framing import resize
from sonolex.study.cache import Cache, entry_name
from sonolex.study.cohort.record import CohortScan
from sonolex.study.ours.augmentation import NODULE
from sonolex.study.ours.networks import frozen_tokens
from sonolex.study.ours.views import scan_views
from sonolex.study.profile import Pass, Sonolex
from sonolex.threads import core_count, map_in_threads

Part = Literal["finder", "outliner"]
PARTS: tuple[Part, Part] = ("finder", "outliner")
WHITE = np.uint8(255)


class Seen(NamedTuple):
    """What the finder or the outliner learns from, for some views."""

    shown: np.ndarray  # pictures, or their tokens
    small: np.ndarray  # the pictures at the mask's size
    mask: np.ndarray


def _seen(pictures: list[np.ndarray], masks: list[np.ndarray]) -> Seen:
    side = mask_size(len(pictures[0]))
    small, mask = (np.stack([resize(picture, side, side) for picture in group]) for group in (pictures, masks))
    return Seen(np.stack(pictures), small, mask)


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
        return Cache.keyed(self.root, "tokens", sizes, [self.schedule(p).tuned for p in PARTS], self.seed, REVISION)

    def as_shown(self, part: Part, pictures: np.ndarray) -> np.ndarray:
        return pictures if self.schedule(part).tuned else frozen_tokens(pictures)

    def _draw(self, scan: CohortScan) -> dict[Part, Seen]:
        views = list(scan_views(scan, range(self.settings.views), self.seed))
        whole, zoom = (self.settings.scan_size,) * 2, self.settings.zoom_size
        return {
            "finder": _seen(
                [resize(v.grey, *whole) for v in views], [resize((v.labels > 0) * WHITE, *whole) for v in views]
            ),
            "outliner": _seen(
                [v.window.cut(v.grey, zoom) for v in views],
                [v.window.cut((v.labels == NODULE) * WHITE, zoom) for v in views],
            ),
        }

    def _write(self, scan: CohortScan, drawn: dict[Part, Seen]) -> None:
        arrays = {
            f"{part} {kind}": array
            for part, seen in drawn.items()
            for kind, array in seen._replace(shown=self.as_shown(part, seen.shown))._asdict().items()
        }
        self.store.write(entry_name(scan), arrays)

    def fill(self, scans: Iterable[CohortScan]) -> None:
        missing, at_once = [scan for scan in scans if not self.store.has(entry_name(scan))], 4 * core_count()
        for start in progress(range(0, len(missing), at_once), "Views of the scans"):
            some = missing[start : start + at_once]
            for scan, drawn in zip(some, map_in_threads(self._draw, some, ""), strict=True):
                self._write(scan, drawn)

    def read(self, scan: CohortScan, part: Part, views: int | slice) -> Seen:
        return Seen(*self.store.read(entry_name(scan), [f"{part} {kind}" for kind in Seen._fields], views))
