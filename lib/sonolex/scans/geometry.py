"""Boxes, and the panes of a screen."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

Box = tuple[int, int, int, int]  # left, top, right, bottom; the last two are exclusive


class Pane(NamedTuple):
    """A part of the screen that shows one view, at one scale."""

    box: Box
    pixel_mm: tuple[float, float] | None = None  # across and down
    aspect: float = 1.0  # a pixel's width over its height

    @property
    def stretch(self) -> np.ndarray:
        """The factors, across and down, that make its pixels square."""
        return np.array([self.aspect, 1]) / min(self.aspect, 1)

    def size_mm(self, box: list[int]) -> list[float] | None:
        if not self.pixel_mm:
            return None
        return [round((box[2] - box[0]) * self.pixel_mm[0], 1), round((box[3] - box[1]) * self.pixel_mm[1], 1)]


def box_of(mask: np.ndarray) -> Box:
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return left, top, left + width, top + height


def inside(picture: np.ndarray, box: Box) -> np.ndarray:
    left, top, right, bottom = box
    return picture[top:bottom, left:right]


def box_area(box: Box) -> int:
    return max(box[2] - box[0], 0) * max(box[3] - box[1], 0)


def share_within(box: Box, other: Box) -> float:
    """How much of the first box lies in the other."""
    common = max(box[0], other[0]), max(box[1], other[1]), min(box[2], other[2]), min(box[3], other[3])
    return box_area(common) / max(box_area(box), 1)


def pane_around(box: Box, panes: Sequence[Pane]) -> Pane:
    return max(panes, key=lambda pane: share_within(box, pane.box))
