"""Put our model to held-out scans, and match what it reports to the labelled nodule."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import cv2
import numpy as np

from sonolex.description.assessment import Assessment, assess, assess_box, assess_candidates
from sonolex.description.text import REST
from sonolex.model.locator import FirstPass
from sonolex.model.pipeline import Pipeline
from sonolex.scans.framing import resize
from sonolex.scans.geometry import inside, share_within
from sonolex.scans.masks import read_mask
from sonolex.scans.reading import Scan, from_array, read_scan
from sonolex.study.cohort.marks import draw_calipers
from sonolex.study.cohort.record import CohortScan

FOUND = 0.3  # the Dice from which an outline has found the labelled nodule
FIRST_PASS = "outline from the first pass alone"
# For a split's protocol, the names of its results from pixels alone and from the radiologist's box.
FROM_PIXELS = {"five-fold": "automatic", "test": "test", "external": "external"}
FROM_BOX = {"five-fold": "five-fold", "test": "test-manual"}

Row = dict[str, Any]  # of the predictions table


class LabelledScan(NamedTuple):
    record: CohortScan
    scan: Scan
    mask: np.ndarray | None  # of the labelled nodule

    @classmethod
    def read(cls, record: CohortScan) -> "LabelledScan":
        return cls(record, read_scan(record.path), read_mask(record.masks[0]) if record.masks else None)

    def overlap(self, outline: Any) -> float:
        """Dice with the labelled nodule: of the outline and its mask or, if it has only a box, of the two boxes."""
        drawn, points, mask = np.zeros_like(self.scan.grey), np.array(outline, np.int32), self.mask
        if mask is None:
            mask = np.zeros(drawn.shape, bool)
            inside(mask, self.record.box)[:] = True
            cv2.rectangle(drawn, cv2.boundingRect(points), 1, -1)
        cv2.fillPoly(drawn, [points], 1)
        return 2 * np.count_nonzero(drawn & mask) / (np.count_nonzero(drawn) + np.count_nonzero(mask))

    def row(self, assessment: Assessment, protocol: str, variant: str | None = None) -> Row:
        """The reference only picks which of the reported nodules, if any, is the labelled one."""
        nodules = assessment.nodules
        row: Row = {"protocol": protocol, "variant": variant, "scan": self.record.name}
        row |= {"p_malignant": assessment.p_malignant, "nodules": len(nodules), "refused": not assessment.views}
        nodule = nodules[0] if nodules else None
        if self.record.boxes:
            overlaps = [self.overlap(reported.outline) for reported in nodules]
            best = max(overlaps, default=0)
            nodule = nodules[overlaps.index(best)] if best >= FOUND else None
            row |= {"dice": best if self.mask is not None else None, "found": nodule is not None}
            row["found first"] = nodule is not None and nodule is nodules[0]
        if nodule:
            row |= nodule.descriptors | {"category": nodule.category, "rest": nodule.other_terms.get(REST)}
            row |= {f"p {name} {value}": p for name, chances in nodule.chances.items() for value, p in chances.items()}
        return row


def beside(scan: Scan, other: Scan) -> Scan:
    """A split screen without a gap or a header, in which the scan keeps its own coordinates."""
    height = len(scan.rgb)
    width = round(other.rgb.shape[1] * height / len(other.rgb))
    return from_array(np.hstack([scan.rgb, resize(other.rgb, width, height)]))


@dataclass
class ScanTest:
    """One held-out scan put to one split's model."""

    model: Pipeline
    protocol: str
    labelled: LabelledScan

    def __post_init__(self) -> None:
        scan = self.labelled.scan
        self.passes = self.model.first_passes(scan)
        self.candidates = [
            self.model.locator.candidates(view) for view in self.passes if self.model.gate.passes(scan, view)
        ]
        self.assessment = assess_candidates(self.model, self.candidates, len(self.passes) - len(self.candidates))

    def _row(self, assessment: Assessment, variant: str | None = None) -> Row:
        return self.labelled.row(assessment, FROM_PIXELS[self.protocol], variant)

    @property
    def _view_of_nodule(self) -> FirstPass:
        """Even if the model would refuse that pane."""
        return max(self.passes, key=lambda view: share_within(self.labelled.record.box, view.pane.box))

    def from_pixels(self) -> Row:
        return self._row(self.assessment)

    def from_box(self) -> Row:
        return self.labelled.row(
            assess_box(self.model, self._view_of_nodule, self.labelled.record.box), FROM_BOX[self.protocol]
        )

    def altered(self, neighbour: Scan) -> Iterator[Row]:
        record, scan, _ = self.labelled
        draw_calipers(marked := scan.rgb.copy(), record.box, np.random.default_rng(int(record.digest[:8], 16)))
        yield self._row(assess(self.model, replace(scan, rgb=marked)), "calipers")
        yield self._row(assess(self.model, beside(scan, neighbour)), "beside another scan")

    def ablated(self, readouts: Mapping[str, Pipeline]) -> Iterator[Row]:
        for name, model in readouts.items():
            yield self._row(assess_candidates(model, self.candidates), name)
        locator = self.model.locator
        if locator.preprocessing.mirror:
            unmirrored = replace(locator, preprocessing=replace(locator.preprocessing, mirror=False))
            yield self._row(assess(replace(self.model, locator=unmirrored), self.labelled.scan), "no mirror image")
        if self.labelled.mask is not None:
            view = self._view_of_nodule
            rough = view.regions()[: len(self.assessment.nodules)]
            dice = max((self.labelled.overlap(view.outline(region)) for region in rough), default=0)
            yield {
                "protocol": FROM_PIXELS[self.protocol],
                "variant": FIRST_PASS,
                "scan": self.labelled.record.name,
                "dice": dice,
            }


def held_out_rows(
    model: Pipeline, protocol: str, scans: list[CohortScan], *, ablations: Mapping[str, Pipeline]
) -> Iterator[Row]:
    """Each scan's rows: from its pixels alone and, if its nodule is located, from that box and under each variant."""
    for number, record in enumerate(scans):
        test = ScanTest(model, protocol, LabelledScan.read(record))
        yield test.from_pixels()
        if not record.boxes:
            continue
        if protocol in FROM_BOX:
            yield test.from_box()
        if protocol == "test":
            yield from test.altered(neighbour=read_scan(scans[number - 1].path))
        if ablations:
            yield from test.ablated(ablations)
