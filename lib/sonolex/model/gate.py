"""The check that a picture is a B-mode scan."""

from dataclasses import dataclass

import numpy as np

from sonolex.model.locator import FirstPass
from sonolex.scans.geometry import inside
from sonolex.scans.overlays import coloured
from sonolex.scans.reading import Scan

SMALLEST = 48  # pixels a side, below which a picture cannot hold a scan
COLOURED = 0.4  # share of coloured tissue from which a picture is a photograph or an elastogram


@dataclass
class Gate:
    weights: np.ndarray  # on a picture's mean token, followed by the bias; the sum is positive for a B-mode scan

    def passes(self, scan: Scan, view: FirstPass) -> bool:
        tissue = inside(scan.rgb, view.pane.box)
        step = max(min(tissue.shape[:2]) // 128, 1)
        colour = coloured(np.ascontiguousarray(tissue[::step, ::step])).mean()
        if min(view.grey.shape) < SMALLEST or view.grey[::4, ::4].std() < 2 or colour > COLOURED:
            return False
        return bool(view.tokens.mean((0, 1)) @ self.weights[:-1] + self.weights[-1] > 0)
