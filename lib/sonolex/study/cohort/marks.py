"""Draw what scanners burn into scans: calipers, text and Doppler boxes. For phantoms and for augmentation."""

from typing import NamedTuple

import cv2
import numpy as np

from sonolex.scans.geometry import Box

WORDS = ["RT", "LT", "BREAST", "UOQ", "LIQ", "RAD", "10:00", "3 cm", "AXILLA", "D 1.24 cm"]


class CaliperStyle(NamedTuple):
    darkest: int = 215
    sizes: tuple[int, int] = (13, 20)
    dotted: bool = True


USUAL = CaliperStyle()


def any_caliper_style(rng: np.random.Generator) -> CaliperStyle:
    """Scanners also draw them small, in colours that are grey to our model, or without the line between."""
    return CaliperStyle(darkest=150, sizes=(7, 22), dotted=rng.random() < 0.55)


def draw_calipers(picture: np.ndarray, box: Box, rng: np.random.Generator, style: CaliperStyle = USUAL) -> None:
    """Two measurements across a box, with a mark at each end."""
    left, top, right, bottom = box
    shade, size = (int(rng.integers(style.darkest, 256)),) * 3, int(rng.integers(*style.sizes))
    mark, weight = rng.choice([cv2.MARKER_CROSS, cv2.MARKER_TILTED_CROSS]), int(rng.integers(1, 3))
    a, b = rng.uniform(0.35, 0.65, 2)
    for ends in (((0, a), (1, 1 - a)), ((b, 0), (1 - b, 1))):
        start, stop = np.array(ends) * (right - left, bottom - top) + (left, top)
        for point in (start, stop):
            cv2.drawMarker(picture, point.astype(int).tolist(), shade, int(mark), size, weight)
        for point in np.linspace(start, stop, style.dotted * int(np.linalg.norm(stop - start) / rng.uniform(5, 12))):
            cv2.circle(picture, point.astype(int).tolist(), weight - 1, shade, -1)


def draw_text(picture: np.ndarray, rng: np.random.Generator) -> None:
    height, width = picture.shape[:2]
    place = int(rng.uniform(0, 0.6) * width), int(rng.uniform(0.08, 0.98) * height)
    words = " ".join(rng.choice(WORDS, 2))
    cv2.putText(picture, words, place, cv2.FONT_HERSHEY_SIMPLEX, rng.uniform(0.8, 1.4) * width / 900, (240,) * 3, 1)


def draw_doppler(rgb: np.ndarray, box: Box, rng: np.random.Generator) -> None:
    """A sampling box around the nodule, with red and blue patches of flow."""
    low = np.array(box[:2]) - rng.uniform(0.03, 0.2, 2) * rgb.shape[1]
    high = np.array(box[2:]) + rng.uniform(0.03, 0.2, 2) * rgb.shape[1]
    edge = ((90, 220, 90), (220, 220, 110), (240, 240, 240))[rng.integers(3)]
    cv2.rectangle(rgb, low.astype(int).tolist(), high.astype(int).tolist(), edge, int(rng.integers(1, 3)))
    for _ in range(rng.integers(3, 9)):
        flow = ((230, 40, 20), (250, 170, 30), (30, 90, 240))[rng.integers(3)]
        centre, axes = rng.uniform(low, high).astype(int).tolist(), rng.integers(3, (14, 7)).tolist()
        cv2.ellipse(rgb, centre, axes, rng.uniform(0, 180), 0, 360, flow, -1)


def draw_rulers(grey: np.ndarray, rng: np.random.Generator) -> None:
    """Ticks along the top and one side, a depth beside some, and a letter for the probe's side."""
    (height, width), shade, length = grey.shape, int(rng.integers(170, 256)), int(rng.integers(2, 7))
    step, side = rng.uniform(0.06, 0.22) * height, int(rng.choice([0, width - length]))
    font = cv2.FONT_HERSHEY_SIMPLEX, rng.uniform(0.4, 0.7), shade, int(rng.integers(1, 3))
    for number, depth in enumerate(np.arange(step / 4, height, step).astype(int).tolist()):
        grey[depth : depth + 3, side : side + length] = shade
        if number % 4 == 0:
            cv2.putText(grey, str(number), (abs(side - 14), depth + 6), *font)
    for across in np.arange(0, width * rng.integers(2), step).astype(int):
        grey[:length, across : across + 3] = shade
    cv2.putText(grey, str(rng.choice(list("GMPST"))), (int(rng.choice([0.05, 0.9]) * width), height // 12), *font)
