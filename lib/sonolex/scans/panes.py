"""Find the views on a scanner's screen: the tissue without its borders, and each pane of a split screen."""

import cv2
import numpy as np

from sonolex.errors import InputError
from sonolex.scans.framing import resize
from sonolex.scans.geometry import Box, Pane, box_area, inside
from sonolex.scans.reading import Scan

NARROWEST = 0.2  # of the tissue's width or height, for a pane
SMALLEST = 64  # pixels a side, for a pane
SEARCH_SIDE = 600  # seams are sought at this size or less
BANDS = 20  # a seam is judged in this many stretches
# The least log ratio of a seam's step to the steps near it. Tissue lies in layers, so a level seam needs more.
UPRIGHT_STEP, LEVEL_STEP = 0.55, 0.85
SMALLEST_BOX, SMALLEST_BOX_SHARE = 12, 0.015  # pixels, and of the pane's mean side


def _moved(box: Box, within: Box) -> Box:
    return box[0] + within[0], box[1] + within[1], box[2] + within[0], box[3] + within[1]


def _without_blank_edges(grey: np.ndarray, box: Box) -> Box:
    for _ in range(2):  # a blank column of one shade hides a blank row of another
        part = inside(grey, box)
        columns, rows = (np.flatnonzero(np.ptp(part, axis=axis)).tolist() for axis in (0, 1))
        if columns and rows:
            box = _moved((columns[0], rows[0], columns[-1] + 1, rows[-1] + 1), box)
    return box


def _tissue_outline(grey: np.ndarray, within: Box) -> np.ndarray | None:
    """The points around the large speckled regions in a box, if it has any."""
    within = _without_blank_edges(grey, within)
    part, small = inside(grey, within), np.ones((3, 3), np.uint8)
    speckled = (cv2.morphologyEx(part, cv2.MORPH_GRADIENT, small) > 0) & (part > 2)
    solid = cv2.morphologyEx(speckled.astype(np.uint8), cv2.MORPH_CLOSE, small)
    solid = cv2.morphologyEx(solid, cv2.MORPH_OPEN, np.ones((25, 25), np.uint8))
    outlines = cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE, offset=within[:2])[0]
    areas = [cv2.contourArea(outline) for outline in outlines]
    if not areas or max(areas) < 0.05 * part.size:
        return None
    return np.concatenate([outline for outline, area in zip(outlines, areas, strict=True) if area > 0.15 * max(areas)])


def _tissue_box(grey: np.ndarray, within: Box) -> Box | None:
    if (outline := _tissue_outline(grey, within)) is None:
        return None
    left, top, width, height = cv2.boundingRect(outline)
    return _without_blank_edges(grey, (left, top, left + width, top + height))  # the gradient reaches into a border


def tissue_area(grey: np.ndarray) -> Box:
    """The box of the tissue, without the blank borders, panels and text around it."""
    whole = 0, 0, grey.shape[1], grey.shape[0]
    return _tissue_box(grey, whole) or whole


def _middle(width: int) -> slice:
    return slice(round(NARROWEST * width), round((1 - NARROWEST) * width))


def _gap(grey: np.ndarray) -> int | None:
    """A column that is blank from end to end, beside which tissue starts abruptly. A shadow fades."""
    sample = grey[:: max(len(grey) // 100, 1)].astype(np.int16)
    low, high = np.sort(sample, axis=0)[[len(sample) // 50, -1 - len(sample) // 50]]
    middle = _middle(grey.shape[1])
    if not len(blank := np.flatnonzero((high - low)[middle] <= 4) + middle.start):
        return None
    column = int(blank[len(blank) // 2])
    for side in (sample[:, column::-1], sample[:, column:]):
        contrast = abs(side - low[column])
        onset = ((contrast > 6).argmax(1) + 2).clip(max=side.shape[1] - 1)
        if np.percentile(contrast[np.arange(len(side)), onset], 75) > 30:
            return column
    return None


def _in_bands(values: np.ndarray) -> np.ndarray:
    return cv2.resize(values.astype(np.float32), (values.shape[1], BANDS), interpolation=cv2.INTER_AREA)


def _steps(grey: np.ndarray, reach: int) -> np.ndarray:
    """By band and column, the log of how much more the picture changes across that column than across those near it."""
    padded = np.pad(grey, ((0, 0), (reach, reach)), "edge")
    change = _in_bands(cv2.absdiff(padded[:, 2 * reach :], padded[:, : -2 * reach]))
    near = np.r_[np.ones(6), np.zeros(2 * reach + 3), np.ones(6)][None] / 12
    return np.log((change + 0.5) / (cv2.filter2D(change, -1, near) + 0.5))


def _seam(grey: np.ndarray, least_step: float) -> int | None:
    """The first column right of a straight break that runs through all the tissue."""
    scale = min(SEARCH_SIDE / min(grey.shape), 1)
    small = cv2.medianBlur(resize(grey, *(round(side * scale) for side in grey.shape[::-1])), 5)
    lit = cv2.dilate(_in_bands(small), np.ones((1, 7), np.uint8)) > 12
    steps = _steps(small, reach=1)
    # A drawn line, such as a Doppler box's, is sharp too, but the same tissue goes on beyond it.
    sharp, lasting = (
        (each.clip(max=2) * lit).sum(0) / lit.sum(0).clip(min=BANDS // 2) for each in (steps, _steps(small, reach=4))
    )
    middle = _middle(small.shape[1])
    for column in np.argsort(-sharp[middle])[:12] + middle.start:
        if sharp[column] < least_step or lasting[column - 1 : column + 2].min() < least_step / 2:
            continue
        start, stop = round((column - 3) / scale), round((column + 4) / scale)
        seam = start + 1 + int(abs(np.diff(grey[:, start:stop].astype(np.int16))).sum(0).argmax())
        skin = grey[lit[:, column].argmax() * len(grey) // BANDS :][: len(grey) // 14]
        if _breaks(skin, seam):  # the edge of a shadow spares the skin
            return seam
    return None


def _breaks(grey: np.ndarray, column: int) -> bool:
    change = abs(np.diff(grey[:, column - 9 : column + 9].astype(np.int16))).mean(0)
    return bool(change[8] > 2.2 * np.median(change) + 0.5)


def _fold(grey: np.ndarray) -> int | None:
    """The middle of a view beside its own mirror image, where there is no break to see."""
    sample = grey[::8].astype(np.float32)
    return grey.shape[1] // 2 if abs(sample - sample[:, ::-1]).mean() < 0.1 * sample.std(1).mean() else None


def _halves(grey: np.ndarray, area: Box, within: Box) -> tuple[Box, Box] | None:
    """`within`, cut where its tissue breaks."""
    tissue, (left, top, right, bottom) = inside(grey, area), within
    if min(tissue.shape) < SMALLEST:
        return None
    turned = cv2.transpose(tissue)
    row = _gap(turned)
    if not row and (column := _gap(tissue) or _seam(tissue, UPRIGHT_STEP) or _fold(tissue)):
        return (left, top, area[0] + column, bottom), (area[0] + column, top, right, bottom)
    if row := row or _seam(turned, LEVEL_STEP):
        return (left, top, right, area[1] + row), (left, area[1] + row, right, bottom)
    return None


def _views(grey: np.ndarray, area: Box, within: Box) -> list[Box]:
    """The views in `area`, which is the tissue of `within`."""
    halves = [
        (tissue, half)
        for half in _halves(grey, area, within) or ()
        if (tissue := _tissue_box(grey, half)) and _is_view(inside(grey, tissue))
    ]
    return [view for tissue, half in halves for view in _views(grey, tissue, half)] if len(halves) == 2 else [area]


def _is_view(part: np.ndarray) -> bool:
    return min(part.shape) >= SMALLEST and (part > 50).mean() > 0.05


def find_panes(scan: Scan) -> list[Pane]:
    """The tissue of each view, with the scale of its region. A header's region may itself hold several."""
    return [
        region._replace(box=box)
        for region in scan.regions
        for box in _views(scan.grey, _tissue_box(scan.grey, region.box) or region.box, region.box)
    ]


def check_box(box: Box, pane: Pane, grey: np.ndarray) -> None:
    """Refuse a reader's box in which there can be nothing to describe."""
    sides = np.subtract(box[2:], box[:2]) * pane.stretch
    if sides.min() < max(SMALLEST_BOX, SMALLEST_BOX_SHARE * np.sqrt(box_area(pane.box))):
        raise InputError(f"the box {list(box)} is too small to hold a nodule. It is left, top, right, bottom in pixels")
    tissue = np.zeros_like(grey)
    if (outline := _tissue_outline(grey, pane.box)) is not None:
        cv2.fillConvexPoly(tissue, cv2.convexHull(outline), 1)
    if inside(tissue, box).mean() < 0.5 or not np.ptp(inside(grey, box)):
        raise InputError(f"the box {list(box)} lies off the tissue, which spans {list(pane.box)}")
