"""Detect what was burnt into a scan's tissue: colour maps, calipers and drawn regions."""

import cv2
import numpy as np

from sonolex.scans.calipers import SOLID, find_crosses
from sonolex.scans.geometry import inside
from sonolex.scans.panes import tissue_area

KINDS = ["colour", "calipers", "region"]
LEAST_COLOUR = 16  # pixels: two small coloured calipers
RIM = 0.03  # of the tissue's mean side: how near its edge a logo or body marker comes
LARGEST_EMBLEM = 0.16  # and how wide or high it may be


def coloured(rgb: np.ndarray) -> np.ndarray:
    """The pixels whose colour is not the scan's own tint, which depends on brightness alone."""
    luma, *chroma = cv2.split(cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb))
    deviation = np.zeros_like(luma)
    for channel in chroma:
        counts = cv2.calcHist([luma, channel], [0, 1], None, [16, 256], [0, 256, 0, 256]).reshape(16, 256).cumsum(1)
        tint = (counts >= counts[:, -1:] / 2).argmax(1).repeat(16).astype(np.uint8)
        deviation = cv2.max(deviation, cv2.absdiff(channel, cv2.LUT(luma, tint)))
    return deviation > 14


def _drawn_region(grey: np.ndarray) -> bool:
    """Whether a thin bright line runs far both across and down. Tissue has such lines across only."""
    thin = (cv2.morphologyEx(grey, cv2.MORPH_TOPHAT, np.ones((5, 5), np.uint8)) > 40) & (grey > 200)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(thin.astype(np.uint8))
    for label in np.flatnonzero(stats[1:, 2:4].min(axis=1) >= 30) + 1:
        hull = cv2.convexHull(cv2.findNonZero((labels == label).astype(np.uint8)))
        if cv2.contourArea(hull) > 0.6 * stats[label, 2] * stats[label, 3] > 3 * stats[label, 4]:
            return True
    return False


def _emblems(colour: np.ndarray) -> np.ndarray:
    """Where the scanner's logo and body marker are: small patches of colour at the tissue's edge or in a corner."""
    side, found = np.sqrt(colour.size), np.zeros_like(colour)
    joined = cv2.dilate(colour.astype(np.uint8), np.ones((7, 7), np.uint8))
    for left, top, width, height, _ in cv2.connectedComponentsWithStats(joined)[2][1:]:
        across, down = min(left, colour.shape[1] - left - width), min(top, colour.shape[0] - top - height)
        at_edge = min(across, down) < RIM * side and max(width, height) < LARGEST_EMBLEM * side
        if at_edge or max(across + width, down + height) < LARGEST_EMBLEM * side:
            found[top : top + height, left : left + width] = True
    return found


def find_overlays(rgb: np.ndarray) -> list[str]:
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    area = tissue_area(grey)
    colour = coloured(np.ascontiguousarray(inside(rgb, area)))
    tissue = ~_emblems(colour)
    grey = inside(grey, area) * tissue
    found = ((colour & tissue).sum() >= LEAST_COLOUR, len(find_crosses(grey, SOLID)), _drawn_region(grey))
    return [kind for kind, present in zip(KINDS, found, strict=True) if present]
