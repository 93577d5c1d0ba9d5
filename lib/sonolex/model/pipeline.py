"""Our model from end to end: a scan's pixels in, described nodules out."""

from dataclasses import dataclass

import numpy as np

from sonolex.description.nodule import Assessment, Nodule, SonolexNodule
from sonolex.lexicon import DESCRIPTORS
from sonolex.model.locator import Candidate, Locator, Look
from sonolex.model.readout import Readout
from sonolex.model.risk import RiskModel
from sonolex.scans.overlays import coloured
from sonolex.scans.panes import check_box, find_panes, pane_around
from sonolex.scans.reading import Box, Scan, inside
from sonolex.study.carrilero.rules import without_round_orientation

FURTHER = 0.8  # the least confidence for a second or later nodule of a view
SMALLEST = 48  # pixels a side, below which a picture cannot hold a scan
COLOURED = 0.4  # share of coloured tissue from which a picture is a photograph or an elastogram


@dataclass
class SonolexModel:
    locator: Locator
    readout: Readout
    gate: np.ndarray  # weights and bias on a picture's mean token, positive for a B-mode scan
    risk: RiskModel | None
    threshold: float
    unfound: float  # the share of cancers among scans in which it finds nothing
    phantoms: bool  # whether it learnt from nothing else

    def is_b_mode(self, scan: Scan, look: Look) -> bool:
        tissue = inside(scan.rgb, look.pane.box)
        step = max(min(tissue.shape[:2]) // 128, 1)
        colour = coloured(np.ascontiguousarray(tissue[::step, ::step])).mean()
        if min(look.grey.shape) < SMALLEST or look.grey[::4, ::4].std() < 2 or colour > COLOURED:
            return False
        return bool(look.tokens.mean((0, 1)) @ self.gate[:-1] + self.gate[-1] > 0)

    def views(self, scan: Scan, box: Box | None = None) -> tuple[list[Look], int]:
        """The first pass over each B-mode pane, or over the one with a reader's box, and the number of other panes."""
        panes = [] if scan.other_kind else find_panes(scan)
        looks = [self.locator.look(scan.grey, pane) for pane in panes]
        views = [look for look in looks if self.is_b_mode(scan, look)]
        if box is None or not views:
            return views, len(panes) - len(views)
        check_box(box, pane := pane_around(box, [view.pane for view in views]), scan.grey)
        return [view for view in views if view.pane == pane], 0

    def nodule(self, candidate: Candidate) -> Nodule:
        reading = self.readout.read(self.readout.evidence(candidate.features))
        box = [*candidate.outline.min(0).tolist(), *(candidate.outline.max(0) + 1).tolist()]
        printed = without_round_orientation(reading.values)
        return SonolexNodule(
            box,
            candidate.outline.tolist(),
            candidate.confidence,
            dict(reading.values),
            {name: dict(zip(DESCRIPTORS[name], p.tolist(), strict=True)) for name, p in reading.chances.items()},
            scale=self.risk,
            rest=self.risk.rest(printed, reading.log_odds or 0) if self.risk else 0,
            size_mm=candidate.pane.size_mm(box),
        )

    def report(self, views: list[list[Candidate]], other_panes: int = 0) -> Assessment:
        """The candidates that pass as nodules, from each view's in falling confidence."""
        further, nodules = max(self.threshold, FURTHER), list[Nodule]()
        for best, *others in views:
            if best.confidence >= self.threshold:
                nodules += map(self.nodule, [best, *(other for other in others if other.confidence >= further)])
        unfound = self.unfound if views and self.risk else None
        return Assessment(sorted(nodules, key=lambda nodule: -nodule.confidence), unfound, len(views), other_panes)

    def assess(self, scan: Scan, box: Box | None = None) -> Assessment:
        views, other_panes = self.views(scan, box)
        if box and views:
            return Assessment([self.nodule(self.locator.in_box(views[0], np.array(box, float)))])
        return self.report([self.locator.candidates(view) for view in views], other_panes)
