"""How a scan might have looked on another day or another scanner. `labels` is 2 in the nodule and 1 in others."""

import cv2
import numpy as np

from sonolex.scans.framing import resize
from sonolex.scans.geometry import Box, box_of
from sonolex.study.cohort.marks import any_caliper_style, draw_calipers, draw_doppler, draw_rulers, draw_text

Generator = np.random.Generator
NODULE = 2


def target(grey: np.ndarray, labels: np.ndarray, rng: Generator) -> Box:
    """The labelled nodule's box. In a normal scan, a dark patch of the upper part, as a false find would be."""
    if (labels == NODULE).any():
        return box_of(labels == NODULE)
    small = resize(grey, 48, 48).astype(np.float32)
    sigma = rng.uniform(1, 3)
    darkness = (cv2.GaussianBlur(small, (0, 0), 2.5 * sigma) - cv2.GaussianBlur(small, (0, 0), sigma))[4:32, 4:44]
    y, x = np.add(np.unravel_index((darkness * rng.uniform(0.5, 1, darkness.shape)).argmax(), darkness.shape), 4)
    box = np.array([x - 2 * sigma, y - 1.5 * sigma, x + 2 * sigma, y + 1.5 * sigma]) * np.tile(grey.shape[::-1], 2) / 48
    left, top, right, bottom = box.astype(int).tolist()
    return left, top, right, bottom


def compressed(picture: np.ndarray, quality: int) -> np.ndarray:
    return cv2.imdecode(cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], cv2.IMREAD_UNCHANGED)


def _trim(labels: np.ndarray, rng: Generator, harsh: bool) -> tuple[slice, slice]:
    """A smaller field of view. A harsh one may be filled by the nodule, or cut it."""
    height, width = labels.shape
    if (labels == NODULE).any():
        left, top, right, bottom = map(float, box_of(labels == NODULE))
    else:
        left, top = rng.uniform(0.1, 0.55) * width, rng.uniform(0.05, 0.3) * height
        right, bottom = left + 0.33 * width, top + 0.3 * height
    room = np.array([left, top / 3, width - right, height - bottom])
    trim, kind = rng.uniform(0, 0.6, 4) * room, rng.choice(["usual", "filled", "cut"], p=[0.68, 0.2, 0.12])
    if harsh and kind == "filled":
        trim = rng.uniform(0.65, 1, 4) * room * [1, 2, 1, 1]
    elif harsh and kind == "cut":
        side, depth = [(0, right - left), (2, right - left), (3, bottom - top)][rng.integers(3)]
        trim[side] = room[side] + rng.uniform(0, 0.35) * depth
    first, last = trim[:2].astype(int), (width, height) - trim[2:].astype(int)
    if (last - first).min() < 0.3 * min(height, width):
        return slice(None), slice(None)
    return slice(first[1], last[1]), slice(first[0], last[0])


def _rescale(grey: np.ndarray, labels: np.ndarray, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """To the size of a usual scan, against which marks and speckle have theirs, and slightly stretched."""
    scale, stretch = np.clip(rng.uniform(380, 600) / np.sqrt(grey.size), 0.7, 2), np.exp(rng.uniform(-0.12, 0.12))
    size = np.ceil(np.array(grey.shape[::-1]) * scale * [stretch, 1 / stretch]).astype(int).tolist()
    return resize(grey, *size), cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST_EXACT)


def _turn(grey: np.ndarray, labels: np.ndarray, degrees: float) -> tuple[np.ndarray, np.ndarray]:
    size = grey.shape[::-1]
    turn = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), degrees, 1)
    return (
        cv2.warpAffine(grey, turn, size, borderMode=cv2.BORDER_REPLICATE),
        cv2.warpAffine(labels, turn, size, flags=cv2.INTER_NEAREST),
    )


def _fade(echo: np.ndarray, labels: np.ndarray, share: float) -> np.ndarray:
    """Bring dark findings closer to the tissue around them."""
    inside = labels > 0
    around = (cv2.dilate(labels, np.ones((41, 41), np.uint8)) > 0) & ~inside
    if not around.any():
        return echo
    return echo + cv2.blur(inside.astype(np.float32), (9, 9)) * share * max(
        echo[around].mean() - echo[inside].mean(), 0
    )


def _another_gain(grey: np.ndarray, rng: Generator) -> np.ndarray:
    curve = (np.arange(256) / 255) ** np.exp(rng.uniform(-0.35, 0.35)) * rng.uniform(0.8, 1.25) * 255
    grey = cv2.LUT(grey, curve.clip(0, 255).astype(np.uint8))
    return cv2.GaussianBlur(grey, (0, 0), rng.uniform(0.6, 1.6)) if rng.random() < 0.3 else grey


def _another_scanner(grey: np.ndarray, labels: np.ndarray, rng: Generator) -> np.ndarray:
    """Another contrast, gain at each depth, sharpness and speckle."""
    echo, (height, width) = grey.astype(np.float32) / 255, grey.shape
    if rng.random() < 0.2:
        echo = _fade(echo, labels, rng.uniform(0.1, 0.5))
    gain = np.exp(rng.uniform(-0.3, 0.3) + rng.uniform(-0.35, 0.35) * np.linspace(-1, 1, height, dtype=np.float32))
    echo = echo ** float(np.exp(rng.uniform(-0.45, 0.45))) * gain[:, None] + rng.uniform(-0.08, 0.1)
    focus = rng.choice(["blurred", "sharpened", "as it is"], p=[0.3, 0.2, 0.5])
    if focus == "blurred":
        echo = cv2.GaussianBlur(echo, (0, 0), rng.uniform(0.6, 2))
    elif focus == "sharpened":
        echo = echo + rng.uniform(0.3, 1.2) * (echo - cv2.GaussianBlur(echo, (0, 0), rng.uniform(1, 3)))
    if rng.random() < 0.35:
        grains = rng.standard_normal((height // 2 + 1, width // rng.integers(3, 7) + 1), np.float32)
        echo = echo * (1 + rng.uniform(0.04, 0.2) * cv2.resize(grains, (width, height)))
    return (echo * 255).clip(0, 255).astype(np.uint8)


def _another_screen(grey: np.ndarray, labels: np.ndarray, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """A fan's outline and rulers, which would otherwise tell one source, or one organ, from another."""
    height, width = grey.shape
    if rng.random() < 0.25:
        top = rng.uniform(0.35, 0.8)  # its width, as a share of the picture's
        apex = 0.85 * height * top / (1 - top)  # above the picture
        down, across = np.arange(height)[:, None] + apex, np.arange(width) - width / 2
        fan = (abs(across) <= down / apex * top * width / 2) & (np.hypot(down, across) <= apex + height)
        if np.count_nonzero(labels * fan) >= 0.8 * np.count_nonzero(labels):
            grey, labels = grey * fan, labels * fan
    if rng.random() < 0.25:
        draw_rulers(grey := grey.copy(), rng)
    return grey, labels


def _mark(grey: np.ndarray, labels: np.ndarray, rng: Generator) -> np.ndarray:
    """Marks say nothing of the diagnosis. Calipers are rarer on normal scans, for they may guide the finder."""
    rgb, box = cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB), target(grey, labels, rng)
    if rng.random() < (0.4 if labels.any() else 0.15):
        draw_calipers(rgb, box, rng, any_caliper_style(rng))
    if rng.random() < 0.2:
        draw_doppler(rgb, box, rng)
    if rng.random() < 0.3:
        draw_text(rgb, rng)
    marked = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    return compressed(marked, int(rng.integers(40, 90))) if rng.random() < 0.3 else marked


def augment(grey: np.ndarray, labels: np.ndarray, rng: Generator, *, harsh: bool) -> tuple[np.ndarray, np.ndarray]:
    """A mild change is another look with the same scanner, and a harsh one with another."""
    kept = _trim(labels, rng, harsh)
    if harsh:
        grey, labels = _turn(*_rescale(grey[kept], labels[kept], rng), rng.uniform(-9, 9))
        grey, labels = _another_screen(_another_scanner(grey, labels, rng), labels, rng.spawn(1)[0])
    else:
        grey, labels = _turn(grey[kept], labels[kept], rng.uniform(-6, 6))
        grey = _another_gain(grey, rng)
    if rng.random() < 0.2:  # black borders that trimming would leave
        height, width = grey.shape
        pads = (rng.uniform(0, 0.2, 4) * (height / 3, 2 * height, width, width)).astype(int).reshape(2, 2)
        grey, labels = np.pad(grey, pads), np.pad(labels, pads)
    return _mark(grey, labels, rng), labels
