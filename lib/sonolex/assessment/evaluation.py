"""Put our model to held-out scans, and match what it reports to the labelled nodule."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
import pandas as pd

from sonolex.assessment.nodules import Nodule
from sonolex.assessment.sonolex_model import Assessment, SonolexModel
from sonolex.data.cohort import BOX, lines
from sonolex.data.marks import draw_calipers
from sonolex.data.scans import Scan, read_mask, read_scan
from sonolex.models.readout import SCORES

FOUND = 0.3  # the Dice from which an outline has found the labelled nodule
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


def _row(assessment: Assessment | None, row: Any, mask: np.ndarray | None) -> dict[str, Any]:
    """A scan's predictions. The reference only picks which of the reported nodules, if any, is the labelled one."""
    nodules, probability = assessment or ([], None)
    found = {"scan": row.Index, "p_malignant": probability, "nodules": len(nodules), "refused": assessment is None}
    nodule: Nodule | None = nodules[0] if nodules else None
    if pd.notna(row.left):
        overlaps = [overlap(each.outline, row, mask) for each in nodules]
        best = max(overlaps, default=0)
        nodule = nodules[overlaps.index(best)] if best >= FOUND else None
        found |= {"dice": best if mask is not None else None, "found": nodule is not None}
        found["found first"] = nodule is not None and nodule is nodules[0]
    if nodule:
        found |= nodule.descriptors | {"category": nodule.category, "disagreement": nodule.disagreement}
        found |= {f"p {name} {value}": p for name, chances in nodule.chances.items() for value, p in chances.items()}
    return found


@dataclass
class Evaluator:
    model: SonolexModel
    protocol: str
    ablations: dict[str, SonolexModel]  # with other readouts, for the same candidates
    category_from_image: Callable[[np.ndarray], str] | None

    def __call__(self, row: Any) -> list[dict[str, Any]]:
        """One scan's rows: from its pixels alone, from the radiologist's box, and under each variant."""
        model, (automatic, boxed) = self.model, RESULTS[self.protocol]
        scan, mask, rows = read_scan(row.path), reference_mask(row), []

        def add(variant: str | None, assessment: Assessment | None, protocol: str = automatic) -> None:
            rows.append({"protocol": protocol, "variant": variant, **_row(assessment, row, mask)})

        look = model.locator.look(scan.grey)
        candidates = model.locator.candidates(look)
        add(None, reported := model.report(candidates) if model.is_b_mode(scan, look) else None)
        if pd.isna(row.left):
            return rows
        box = np.array([getattr(row, side) for side in BOX])
        if boxed:
            nodule = model.nodule(model.locator.in_box(look, box))
            add(None, ([nodule], nodule.p_malignant), boxed)
        if self.protocol == "test":
            draw_calipers(marked := scan.rgb.copy(), tuple(box), np.random.default_rng(int(row.digest[:8], 16)))
            add("calipers", model.assess(Scan(marked)))
        if not self.ablations:
            return rows
        for name, ablation in self.ablations.items():
            add(name, reported and ablation.report(candidates))
        if model.locator.mirror:
            add("no mirror image", replace(model, locator=replace(model.locator, mirror=False)).assess(scan))
        if mask is not None:
            rough = look.regions()[: rows[0]["nodules"]]
            dice = max((overlap(look.outline(region), row, mask) for region in rough), default=0)
            rows.append(
                {"protocol": automatic, "variant": "outline from the first pass alone", "scan": row.Index, "dice": dice}
            )
        if self.category_from_image:
            best = max(candidates, key=lambda candidate: overlap(candidate.outline, row, mask))
            category = self.category_from_image(model.readout.evidence(best.features)[: len(SCORES)])
            rows.append(
                rows[0]
                | {"variant": "category reads the image too", "category": category if rows[0]["found"] else None}
            )
        return rows
