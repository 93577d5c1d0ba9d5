"""Where our model looks: the tissue inside a scanner's screen, and a zoomed window on a nodule."""

from typing import NamedTuple

import cv2
import numpy as np

from sonolex.data.scans import Box

WORKING_SIDE = 640  # larger scans are shrunk to this before anything else
CONTEXT = 1.7  # a zoom's side, in lengths of its nodule
SMALLEST_ZOOM = 0.22  # and at least this share of the scan's mean side


def tissue_area(grey: np.ndarray) -> Box:
    """The box of the largest speckled region, without the blank borders, panels and text around it."""
    small = np.ones((3, 3), np.uint8)
    speckled = (cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, small) > 0) & (grey > 2)
    solid = cv2.morphologyEx(speckled.astype(np.uint8), cv2.MORPH_CLOSE, small)
    solid = cv2.morphologyEx(solid, cv2.MORPH_OPEN, np.ones((25, 25), np.uint8))
    outlines = cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    areas = [cv2.contourArea(outline) for outline in outlines]
    if not areas or max(areas) < 0.05 * grey.size:
        return 0, 0, grey.shape[1], grey.shape[0]
    parts = [outline for outline, area in zip(outlines, areas, strict=True) if area > 0.15 * max(areas)]
    left, top, width, height = cv2.boundingRect(np.concatenate(parts))
    # The gradient reaches one pixel into a blank border.
    inner = grey[top : top + height, left : left + width]
    columns, rows = (np.flatnonzero(np.ptp(inner, axis=axis)) for axis in (0, 1))
    if not (len(columns) and len(rows)):
        return left, top, left + width, top + height
    return left + int(columns[0]), top + int(rows[0]), left + int(columns[-1]) + 1, top + int(rows[-1]) + 1


def resize(picture: np.ndarray, width: int, height: int) -> np.ndarray:
    shrinking = width * height < picture.shape[0] * picture.shape[1]
    return cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR)


def working_copy(picture: np.ndarray, area: Box) -> np.ndarray:
    left, top, right, bottom = area
    scale = min(WORKING_SIDE / np.sqrt((right - left) * (bottom - top)), 1)
    width, height = (max(round(side * scale), 1) for side in (right - left, bottom - top))
    return resize(picture[top:bottom, left:right], width, height)


class Window(NamedTuple):
    """A square of a scan, which may reach past its edges."""

    left: int
    top: int
    side: int

    @classmethod
    def around(cls, box: Box | np.ndarray, shape: tuple[int, ...]) -> "Window":
        left, top, right, bottom = box
        side = max(CONTEXT * max(right - left, bottom - top), SMALLEST_ZOOM * np.sqrt(shape[0] * shape[1]), 8)
        return cls(round((left + right - side) / 2), round((top + bottom - side) / 2), round(side))

    def cut(self, picture: np.ndarray, size: int) -> np.ndarray:
        return resize(_shift(picture, -self.left, -self.top, (self.side, self.side)), size, size)

    def paste(self, zoom: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        return _shift(resize(zoom, self.side, self.side), self.left, self.top, shape)


def _shift(picture: np.ndarray, right: int, down: int, shape: tuple[int, ...]) -> np.ndarray:
    move = np.array([[1, 0, right], [0, 1, down]], np.float32)
    return cv2.warpAffine(picture, move, (shape[1], shape[0]), flags=cv2.INTER_NEAREST)
