"""The views of each scan that our model learns from, whole and zoomed."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np

from sonolex.scans.calipers import without_calipers
from sonolex.scans.framing import Window, working_copy
from sonolex.scans.geometry import box_of, inside, pane_around
from sonolex.scans.masks import read_findings
from sonolex.scans.panes import find_panes
from sonolex.scans.reading import read_scan
from sonolex.study.cohort.record import CohortScan
from sonolex.study.ours.augmentation import NODULE, augment, target

PLAIN, MILD = 2, 6  # the first views are unaltered, those up to MILD are mildly altered, and any others harshly


class View(NamedTuple):
    grey: np.ndarray
    labels: np.ndarray
    window: Window


def _labels(record: CohortScan) -> np.ndarray:
    labels = np.zeros((record.height, record.width), np.uint8)
    findings = [finding for path in record.masks for finding in read_findings(path).findings]
    for number, finding in reversed(list(enumerate(findings))):
        labels[finding] = 1 if number else NODULE
    if not findings:  # a box stands for the ellipse that fills it
        for box in np.array(record.boxes, float):
            cv2.ellipse(labels, (tuple((box[:2] + box[2:]) / 2), tuple(box[2:] - box[:2]), 0), NODULE, -1)
    return labels


def scan_views(record: CohortScan, numbers: Iterable[int], seed: int) -> Iterator[View]:
    """Of the pane that holds the nodule. Every second view is mirrored."""
    scan, marked = read_scan(record.path), _labels(record)
    pane = pane_around(box_of(marked == NODULE), find_panes(scan))
    plain = working_copy(without_calipers(scan.grey, pane.box)[0], pane)
    outlined = cv2.resize(inside(marked, pane.box), plain.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    for number in numbers:
        rng = np.random.default_rng([seed, number, int(record.digest[:12], 16)])
        grey, labels = (np.ascontiguousarray(p[:, ::-1] if number % 2 else p) for p in (plain, outlined))
        if number >= PLAIN:
            grey, labels = augment(grey, labels, rng, harsh=number >= MILD)
        box = np.array(target(grey, labels, rng), float)
        sides = np.tile(box[2:] - box[:2], 2)
        # The zoom is aimed as roughly as the first pass will aim it.
        aim = box + sides * rng.normal(0, 0.05 if number < PLAIN else 0.12, 4).clip(-0.3, 0.3)
        yield View(grey, labels, Window.around(aim, grey.shape))
