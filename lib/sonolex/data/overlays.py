"""Detect what was burnt into a scan: colour maps, calipers and drawn regions."""

import cv2
import numpy as np

KINDS = ["colour", "calipers", "region"]


def coloured(rgb: np.ndarray) -> np.ndarray:
    """The pixels whose colour is not the scan's own tint, which depends on brightness alone."""
    luma, *chroma = cv2.split(cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb))
    deviation = np.zeros_like(luma)
    for channel in chroma:
        counts = cv2.calcHist([luma, channel], [0, 1], None, [16, 256], [0, 256, 0, 256]).reshape(16, 256).cumsum(1)
        tint = (counts >= counts[:, -1:] / 2).argmax(1).repeat(16).astype(np.uint8)
        deviation = cv2.max(deviation, cv2.absdiff(channel, cv2.LUT(luma, tint)))
    return deviation > 14


def _crosses(grey: np.ndarray) -> int:
    """The number of + and × marks: four evenly bright arms with darker pixels between all of them."""
    found = np.zeros_like(grey)
    for reach in (4, 6):
        y, x = np.mgrid[-reach : reach + 1, -reach : reach + 1]
        upright, diagonal = (x == 0) | (y == 0), abs(x) == abs(y)
        for arms, between in ((upright, diagonal), (diagonal, upright)):
            dimmest = cv2.erode(grey, arms.astype(np.uint8), borderValue=0)
            gaps = between & (np.maximum(abs(x), abs(y)) == reach - 1)
            contrast = cv2.subtract(dimmest, cv2.dilate(grey, gaps.astype(np.uint8)))
            uneven = cv2.subtract(cv2.dilate(grey, arms.astype(np.uint8)), dimmest)  # as speckle is, and ink is not
            found |= (contrast > 25) & (dimmest > 150) & (uneven < contrast // 2)
    return cv2.connectedComponents(cv2.dilate(found, np.ones((5, 5), np.uint8)))[0] - 1


def _drawn_region(grey: np.ndarray) -> bool:
    """Whether a thin bright line runs far both across and down. Tissue has such lines across only."""
    thin = (cv2.morphologyEx(grey, cv2.MORPH_TOPHAT, np.ones((5, 5), np.uint8)) > 40) & (grey > 200)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(thin.astype(np.uint8))
    for label in np.flatnonzero(stats[1:, 2:4].min(axis=1) >= 30) + 1:
        hull = cv2.convexHull(cv2.findNonZero((labels == label).astype(np.uint8)))
        if cv2.contourArea(hull) > 0.6 * stats[label, 2] * stats[label, 3] > 3 * stats[label, 4]:
            return True
    return False


def find_overlays(rgb: np.ndarray) -> list[str]:
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    found = (coloured(rgb).sum() >= 100, _crosses(grey) >= 1, _drawn_region(grey))
    return [kind for kind, present in zip(KINDS, found, strict=True) if present]
