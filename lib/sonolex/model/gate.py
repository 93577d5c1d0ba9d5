"""The checks that a picture is a B-mode scan, and of a breast."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from sonolex.model.locator import FirstPass
from sonolex.scans.geometry import inside
from sonolex.scans.overlays import coloured
from sonolex.scans.reading import Scan

SMALLEST = 48  # pixels a side, below which a picture cannot hold a scan
COLOURED = 0.4  # share of coloured tissue from which a picture is a photograph or an elastogram


class Doubt(StrEnum):
    """Why a picture is refused."""

    NOT_B_MODE = "not a B-mode scan"
    NOT_BREAST = "not a breast scan"


class Admitted(NamedTuple):
    views: list[FirstPass]  # none if the picture is refused
    other_panes: int = 0
    doubt: Doubt | None = None  # with views, the user has overridden it


def _log_odds(probe: np.ndarray, view: FirstPass) -> float:
    return float(view.tokens.mean((0, 1)) @ probe[:-1] + probe[-1])


def _shows_anything(view: FirstPass) -> bool:
    return min(view.grey.shape) >= SMALLEST and view.grey[::4, ::4].std() >= 2


@dataclass
class Gate:
    weights: np.ndarray  # on a picture's mean token, followed by the bias; the sum is positive for a B-mode scan
    # A row of the same for each other organ that it learnt. All their sums are positive for a breast.
    breast: np.ndarray | None = None

    def _is_b_mode(self, scan: Scan, view: FirstPass) -> bool:
        tissue = inside(scan.rgb, view.pane.box)
        step = max(min(tissue.shape[:2]) // 128, 1)
        colour = coloured(np.ascontiguousarray(tissue[::step, ::step])).mean()
        return not scan.other_kind and colour <= COLOURED and _log_odds(self.weights, view) > 0

    def _is_breast(self, scan: Scan, views: Sequence[FirstPass]) -> bool:
        """A header's word counts before the pixels. All views of a screen show one organ."""
        if scan.organ:
            return scan.organ == "breast"
        probes = () if self.breast is None else self.breast
        return all(sum(_log_odds(probe, view) for view in views) > 0 for probe in probes)

    def admit(self, scan: Scan, passes: Sequence[FirstPass], anyway: bool = False) -> Admitted:
        readable = list(filter(_shows_anything, passes))
        views = [view for view in readable if self._is_b_mode(scan, view)]
        doubt = Doubt.NOT_B_MODE if not views else None if self._is_breast(scan, views) else Doubt.NOT_BREAST
        if doubt:
            views = (views or readable) if anyway else []
        return Admitted(views, len(passes) - len(views), doubt)
