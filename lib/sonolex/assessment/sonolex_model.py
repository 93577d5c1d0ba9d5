"""Our model from end to end: a scan's pixels in, described nodules out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sonolex.assessment.category import CategoryModel
from sonolex.assessment.nodules import Nodule, size_in_mm
from sonolex.data.overlays import coloured
from sonolex.data.scans import Scan
from sonolex.lexicon import DESCRIPTORS
from sonolex.models.locator import Candidate, Locator, Look
from sonolex.models.readout import Readout

Assessment = tuple[list[Nodule], float | None]  # and the scan's probability of malignancy
FURTHER = 0.8  # the least confidence for a second or later nodule
SMALLEST = 48  # pixels a side, below which a picture cannot hold a scan
COLOURED = 0.4  # share of coloured tissue from which a picture is a photograph or an elastogram


@dataclass
class SonolexModel:
    locator: Locator
    readout: Readout
    gate: np.ndarray  # weights and bias on a picture's mean token, positive for a B-mode scan
    category: CategoryModel | None
    threshold: float

    def is_b_mode(self, scan: Scan, look: Look) -> bool:
        left, top, right, bottom = look.area
        step = max(min(right - left, bottom - top) // 128, 1)
        tissue = np.ascontiguousarray(scan.rgb[top:bottom:step, left:right:step])
        if min(look.grey.shape) < SMALLEST or look.grey[::4, ::4].std() < 2 or coloured(tissue).mean() > COLOURED:
            return False
        return bool(look.tokens.mean((0, 1)) @ self.gate[:-1] + self.gate[-1] > 0)

    def nodule(self, candidate: Candidate, pixel_mm: float | None = None) -> Nodule:
        chances = self.readout.chances(self.readout.evidence(candidate.features))
        malignant = chances.pop("malignant", None)
        box = [*candidate.outline.min(0).tolist(), *(candidate.outline.max(0) + 1).tolist()]
        return Nodule(
            box,
            candidate.outline.tolist(),
            candidate.confidence,
            None if malignant is None else round(float(malignant[1]), 4),
            {name: self.readout.decide(name, shares) for name, shares in chances.items()},
            {name: dict(zip(DESCRIPTORS[name], shares.tolist(), strict=True)) for name, shares in chances.items()},
            self.category,
            size_in_mm(box, pixel_mm),
        )

    def report(self, candidates: list[Candidate], pixel_mm: float | None = None) -> Assessment:
        """The candidates that pass as nodules. The scan's probability is that of the most suspicious."""
        best, *others = (self.nodule(candidate, pixel_mm) for candidate in candidates)
        if best.confidence < self.threshold:  # the best guess then counts as far as it came towards being reported
            return [], best.p_malignant and round(best.p_malignant * best.confidence / self.threshold, 4)
        nodules = [best, *(nodule for nodule in others if nodule.confidence >= max(self.threshold, FURTHER))]
        return nodules, best.p_malignant and max(nodule.p_malignant or 0 for nodule in nodules)

    def assess(self, scan: Scan, box: Sequence[float] | None = None) -> Assessment | None:
        """None for a picture that is not a B-mode scan."""
        look = self.locator.look(scan.grey)
        if not self.is_b_mode(scan, look):
            return None
        if box is None:
            return self.report(self.locator.candidates(look), scan.pixel_mm)
        nodule = self.nodule(self.locator.in_box(look, np.array(box, float)), scan.pixel_mm)
        return [nodule], nodule.p_malignant
