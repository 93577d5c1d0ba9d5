"""Where our model looks: a working copy of one pane, and a zoomed window on a nodule."""

from typing import NamedTuple

import cv2
import numpy as np

from sonolex.scans.geometry import Box, Pane, inside, pane_around
from sonolex.scans.reading import Scan

WORKING_SIDE = 640  # larger scans are shrunk to this before anything else
CONTEXT = 1.7  # a zoom's side, in lengths of its nodule
SMALLEST_ZOOM = 0.22  # and at least this share of the scan's mean side


def resize(picture: np.ndarray, width: int, height: int) -> np.ndarray:
    shrinking = width * height < picture.shape[0] * picture.shape[1]
    return cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR)


def working_copy(grey: np.ndarray, pane: Pane) -> np.ndarray:
    """A pane's tissue in square pixels."""
    tissue = inside(grey, pane.box)
    size = pane.stretch * tissue.shape[::-1]
    width, height = (size * min(WORKING_SIDE / np.sqrt(size.prod()), 1)).round().clip(min=1).astype(int).tolist()
    return resize(tissue, width, height)


def in_square_pixels(scan: Scan, box: Box) -> tuple[np.ndarray, np.ndarray]:
    """The whole picture and a box in it, stretched so that the pixels of the box's region are square."""
    stretch = pane_around(box, scan.regions).stretch
    size = (stretch * scan.grey.shape[::-1]).round().astype(int).tolist()
    return resize(scan.grey, *size), np.tile(stretch, 2) * box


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
