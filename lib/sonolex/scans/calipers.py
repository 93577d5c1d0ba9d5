"""Find the calipers that a sonographer left on a scan, and paint them out."""

from collections.abc import Sequence
from itertools import combinations

import cv2
import numpy as np

from sonolex.scans.geometry import Box, inside

# From and to how many pixels from its centre a mark's arms are looked for. Some marks are open in the middle.
SOLID, OPEN = ((0, 4), (0, 6)), ((2, 4), (3, 5), (4, 7))
REACH = 13  # pixels from a mark's centre, within which its arms end
CORRIDOR = 3  # and to each side of the line between two marks
MOST = 12  # more are a pattern or text, and no measurements


def _kernel(selected: np.ndarray) -> np.ndarray:
    return selected.astype(np.uint8)


def find_crosses(grey: np.ndarray, arms: Sequence[tuple[int, int]] = SOLID + OPEN) -> np.ndarray:
    """Rows of x, y for each + and × mark: four evenly bright arms with darker pixels between all of them."""
    found = np.zeros_like(grey)
    for start, reach in arms:
        y, x = np.mgrid[-reach : reach + 1, -reach : reach + 1]
        distance, upright, diagonal = np.maximum(abs(x), abs(y)), (x == 0) | (y == 0), abs(x) == abs(y)
        for along, between in ((upright, diagonal), (diagonal, upright)):
            dimmest = cv2.erode(grey, ink := _kernel(along & (distance >= start)), borderValue=0)
            contrast = cv2.subtract(dimmest, cv2.dilate(grey, _kernel(between & (distance == reach - 1))))
            uneven = cv2.subtract(cv2.dilate(grey, ink), dimmest)  # as speckle is, and ink is not
            found |= (contrast > 25) & (dimmest > 150) & (uneven < contrast // 2)
    return cv2.connectedComponentsWithStats(cv2.dilate(found, np.ones((5, 5), np.uint8)))[3][1:]


def _paint_out(grey: np.ndarray, crosses: np.ndarray) -> np.ndarray:
    """Ink is what stands out, and is nearly as bright as the marks, around them and between any two."""
    points, near, at_marks = crosses.round().astype(int).tolist(), np.zeros_like(grey), np.zeros_like(grey)
    for start, stop in combinations(points, 2):
        cv2.line(near, start, stop, 1, 2 * CORRIDOR)
    for x, y in points:
        cv2.rectangle(near, (x - REACH, y - REACH), (x + REACH, y + REACH), 1, -1)
        cv2.rectangle(at_marks, (x - 5, y - 5), (x + 5, y + 5), 1, -1)
    raised = cv2.morphologyEx(grey, cv2.MORPH_TOPHAT, np.ones((7, 7), np.uint8))
    ink = _kernel((near > 0) & (raised > 35) & (grey > 0.8 * np.percentile(grey[at_marks > 0], 95)))
    return cv2.inpaint(grey, cv2.dilate(ink, np.ones((3, 3), np.uint8)), 2, cv2.INPAINT_TELEA)


def without_calipers(grey: np.ndarray, area: Box) -> tuple[np.ndarray, np.ndarray]:
    """A copy with the calipers in this area painted out, and where their marks were."""
    crosses = find_crosses(inside(grey, area))
    if not 0 < len(crosses) <= MOST:
        return grey, crosses[:0]
    inside(painted := grey.copy(), area)[:] = _paint_out(inside(grey, area), crosses)
    return painted, crosses + area[:2]


def measured_box(crosses: np.ndarray) -> np.ndarray | None:
    """Around what one or two measurements span. A single one says nothing of the breadth."""
    if not 2 <= len(crosses) <= 4:
        return None
    centre, sides = (crosses.min(0) + crosses.max(0)) / 2, np.ptp(crosses, axis=0)
    half = 1.1 * np.maximum(sides, (0.7 if len(crosses) < 4 else 0.3) * sides.max()) / 2
    return np.r_[centre - half, centre + half]
