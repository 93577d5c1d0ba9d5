"""Augmented views of each scan for our model, whole and zoomed."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from sonolex.scans.framing import Window, resize, working_copy
from sonolex.scans.geometry import Box, box_of, inside, pane_around
from sonolex.scans.masks import read_findings
from sonolex.scans.panes import find_panes
from sonolex.scans.reading import read_scan
from sonolex.study.cohort.marks import draw_calipers, draw_doppler, draw_text
from sonolex.study.cohort.record import CohortScan


class View(NamedTuple):
    grey: np.ndarray
    labels: np.ndarray  # 2 in the labelled nodule, 1 in other findings
    window: Window


def _labels(record: CohortScan) -> np.ndarray:
    labels = np.zeros((record.height, record.width), np.uint8)
    findings = [finding for path in record.masks for finding in read_findings(path).findings]
    for number, finding in reversed(list(enumerate(findings))):
        labels[finding] = 1 if number else 2
    if not findings:  # a box stands for the ellipse that fills it
        for box in np.array(record.boxes, float):
            cv2.ellipse(labels, (tuple((box[:2] + box[2:]) / 2), tuple(box[2:] - box[:2]), 0), 2, -1)
    return labels


def _target(grey: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> Box:
    """The labelled nodule's box. In a normal scan, a dark patch of the upper part, as a false find would be."""
    if (labels == 2).any():
        return box_of(labels == 2)
    small = resize(grey, 48, 48).astype(np.float32)
    sigma = rng.uniform(1, 3)
    darkness = (cv2.GaussianBlur(small, (0, 0), 2.5 * sigma) - cv2.GaussianBlur(small, (0, 0), sigma))[4:32, 4:44]
    y, x = np.add(np.unravel_index((darkness * rng.uniform(0.5, 1, darkness.shape)).argmax(), darkness.shape), 4)
    box = np.array([x - 2 * sigma, y - 1.5 * sigma, x + 2 * sigma, y + 1.5 * sigma]) * np.tile(grey.shape[::-1], 2) / 48
    left, top, right, bottom = box.astype(int).tolist()
    return left, top, right, bottom


def _augment(grey: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Another field of view, gain and focus, and marks that say nothing about the diagnosis."""
    height, width = grey.shape
    left, top, right, bottom = box_of(labels) if labels.any() else (width // 3, 0, width // 2, height // 2)
    trim = (rng.uniform(0, 0.6, 4) * (left, top / 4, width - right, height - bottom)).astype(int)
    grey, labels = (p[trim[1] : height - trim[3], trim[0] : width - trim[2]] for p in (grey, labels))
    height, width = grey.shape
    turn = cv2.getRotationMatrix2D((width / 2, height / 2), rng.uniform(-6, 6), 1)
    grey = cv2.warpAffine(grey, turn, (width, height), borderMode=cv2.BORDER_REPLICATE)
    labels = cv2.warpAffine(labels, turn, (width, height), flags=cv2.INTER_NEAREST)
    curve = (np.arange(256) / 255) ** np.exp(rng.uniform(-0.35, 0.35)) * rng.uniform(0.8, 1.25) * 255
    grey = cv2.LUT(grey, curve.clip(0, 255).astype(np.uint8))
    if rng.random() < 0.3:
        grey = cv2.GaussianBlur(grey, (0, 0), rng.uniform(0.6, 1.6))
    if rng.random() < 0.25:  # black borders that trimming would leave
        pads = (rng.uniform(0, 0.2, 4) * (height / 3, 2 * height, width, width)).astype(int).reshape(2, 2)
        grey, labels = np.pad(grey, pads), np.pad(labels, pads)
    rgb, box = cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB), _target(grey, labels, rng)
    if rng.random() < 0.35:
        draw_calipers(rgb, box, rng)
    if rng.random() < 0.25:
        draw_doppler(rgb, box, rng)
    if rng.random() < 0.3:
        draw_text(rgb, rng)
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), labels


def scan_views(record: CohortScan, count: int, seed: int) -> Iterator[View]:
    """The pane that holds the nodule as it is, its mirror image, and then augmented views of each in turn."""
    scan, marked = read_scan(record.path), _labels(record)
    pane = pane_around(box_of(marked == 2), find_panes(scan))
    plain = working_copy(scan.grey, pane)
    outlined = cv2.resize(inside(marked, pane.box), plain.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    for number in range(count):
        rng = np.random.default_rng([seed, number, int(record.digest[:12], 16)])
        grey, labels = (np.ascontiguousarray(p[:, ::-1] if number % 2 else p) for p in (plain, outlined))
        if number > 1:
            grey, labels = _augment(grey, labels, rng)
        box = np.array(_target(grey, labels, rng), float)
        sides = np.tile(box[2:] - box[:2], 2)
        # The zoom is aimed as roughly as the first pass will aim it.
        aim = box + sides * rng.normal(0, 0.05 if number < 2 else 0.12, 4).clip(-0.3, 0.3)
        yield View(grey, labels, Window.around(aim, grey.shape))
