"""Put our model to held-out scans, and match what it reports to the labelled nodule."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
import pandas as pd

from sonolex.description.nodule import Assessment, Nodule
from sonolex.description.text import REST
from sonolex.model.locator import Candidate, Look
from sonolex.model.pipeline import SonolexModel
from sonolex.scans.framing import resize
from sonolex.scans.masks import read_mask
from sonolex.scans.panes import find_panes, pane_around
from sonolex.scans.reading import Scan, from_array, read_scan
from sonolex.study.cohort.marks import draw_calipers
from sonolex.study.cohort.table import BOX, lines

FOUND = 0.3  # the Dice from which an outline has found the labelled nodule
FIRST_PASS = "outline from the first pass alone"
# For a split's protocol, the names of its results from pixels alone and from the radiologist's box.
RESULTS = {"five-fold": ("automatic", "five-fold"), "test": ("test", "test-manual"), "external": ("external", None)}


def reference_mask(row: Any) -> np.ndarray | None:
    return read_mask(lines(row.masks)[0]) if lines(row.masks) else None


def overlap(outline: Any, row: Any, mask: np.ndarray | None) -> float:
    """Dice with the labelled nodule: of the outline and its mask or, if it has only a box, of the two boxes."""
    drawn, points = np.zeros((int(row.height), int(row.width)), np.uint8), np.array(outline, np.int32)
    if mask is None:
        mask = np.zeros(drawn.shape, bool)
        mask[int(row.top) : int(row.bottom), int(row.left) : int(row.right)] = True
        cv2.rectangle(drawn, cv2.boundingRect(points), 1, -1)
    cv2.fillPoly(drawn, [points], 1)
    return 2 * np.count_nonzero(drawn & mask) / (np.count_nonzero(drawn) + np.count_nonzero(mask))


def _row(assessment: Assessment, row: Any, mask: np.ndarray | None) -> dict[str, Any]:
    """A scan's predictions. The reference only picks which of the reported nodules, if any, is the labelled one."""
    nodules, probability = assessment.nodules, assessment.p_malignant
    found = {"scan": row.Index, "p_malignant": probability, "nodules": len(nodules), "refused": not assessment.views}
    nodule: Nodule | None = nodules[0] if nodules else None
    if pd.notna(row.left):
        overlaps = [overlap(each.outline, row, mask) for each in nodules]
        best = max(overlaps, default=0)
        nodule = nodules[overlaps.index(best)] if best >= FOUND else None
        found |= {"dice": best if mask is not None else None, "found": nodule is not None}
        found["found first"] = nodule is not None and nodule is nodules[0]
    if nodule:
        found |= nodule.descriptors | {"category": nodule.category, "rest": nodule.other_terms.get(REST)}
        found |= {f"p {name} {value}": p for name, chances in nodule.chances.items() for value, p in chances.items()}
    return found


def beside(scan: Scan, other: Scan) -> Scan:
    """A split screen without a gap or a header, in which the scan keeps its own coordinates."""
    height = len(scan.rgb)
    width = round(other.rgb.shape[1] * height / len(other.rgb))
    return from_array(np.hstack([scan.rgb, resize(other.rgb, width, height)]))


@dataclass
class Evaluator:
    model: SonolexModel
    protocol: str
    ablations: dict[str, SonolexModel]  # with other readouts, for the same candidates

    def __call__(self, row: Any, neighbour: Any) -> list[dict[str, Any]]:
        """One scan's rows: from its pixels alone, from the radiologist's box, and under each variant."""
        model, (automatic, boxed) = self.model, RESULTS[self.protocol]
        scan, mask, rows = read_scan(row.path), reference_mask(row), []

        def add(variant: str | None, assessment: Assessment, protocol: str = automatic) -> None:
            rows.append({"protocol": protocol, "variant": variant, **_row(assessment, row, mask)})

        views, other_panes = model.views(scan)
        candidates = [model.locator.candidates(view) for view in views]
        add(None, model.report(candidates, other_panes))
        if pd.isna(row.left):
            return rows
        box = tuple(getattr(row, side) for side in BOX)
        look = self._look_at(box, scan, views)
        if boxed:
            add(None, Assessment([model.nodule(model.locator.in_box(look, np.array(box)))]), boxed)
        for variant, assessment in self._variants(row, scan, candidates, neighbour):
            add(variant, assessment)
        if self.ablations and mask is not None:
            rough = look.regions()[: rows[0]["nodules"]]
            dice = max((overlap(look.outline(region), row, mask) for region in rough), default=0)
            rows.append({"protocol": automatic, "variant": FIRST_PASS, "scan": row.Index, "dice": dice})
        return rows

    def _look_at(self, box: Any, scan: Scan, views: list[Look]) -> Look:
        """The first pass over the pane that holds a box, even if the model would refuse that pane."""
        pane = pane_around(box, find_panes(scan))
        return next((view for view in views if view.pane == pane), None) or self.model.locator.look(scan.grey, pane)

    def _variants(
        self, row: Any, scan: Scan, candidates: list[list[Candidate]], neighbour: Any
    ) -> Iterator[tuple[str, Assessment]]:
        model = self.model
        if self.protocol == "test":
            box = tuple(getattr(row, side) for side in BOX)
            draw_calipers(marked := scan.rgb.copy(), box, np.random.default_rng(int(row.digest[:8], 16)))
            yield "calipers", model.assess(replace(scan, rgb=marked))
            yield "beside another scan", model.assess(beside(scan, read_scan(neighbour.path)))
        for name, ablation in self.ablations.items():
            yield name, ablation.report(candidates)
        if self.ablations and model.locator.mirror:
            yield "no mirror image", replace(model, locator=replace(model.locator, mirror=False)).assess(scan)
