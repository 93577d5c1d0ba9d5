"""Pictures that are not ultrasound scans, from which our model learns what to refuse."""

from functools import cache

import cv2
import numpy as np
from pydicom.data import get_testdata_file
from sklearn.datasets import load_sample_images

from sonolex.scans.reading import from_array, read_scan
from sonolex.study.cohort.marks import draw_text

SIDE = 400


def _clouds(rng: np.random.Generator, smoothness: float) -> np.ndarray:
    """Noise whose coarse structure outweighs its fine, as in photographs and radiographs."""
    frequency = np.hypot(np.fft.fftfreq(SIDE)[:, None], np.fft.rfftfreq(SIDE)) + 1 / SIDE
    field = np.fft.irfft2(np.fft.rfft2(rng.standard_normal((SIDE, SIDE))) / frequency**smoothness)
    return (field - field.mean()) / field.std()


def _objects(rng: np.random.Generator) -> np.ndarray:
    """Overlapping shapes of all sizes with sharp edges, as in a photograph or a diagram."""
    canvas = np.full((SIDE, SIDE), rng.integers(256), np.uint8)
    for size in np.sort(rng.pareto(1.3, int(10 ** rng.uniform(0.5, 3))) * 8 + 4)[::-1].clip(max=SIDE):
        centre, axes = rng.integers(SIDE, size=2).tolist(), (rng.uniform(0.1, 1, 2) * size + 1).astype(int).tolist()
        turn, step = int(rng.integers(180) * rng.integers(2)), int(rng.choice([10, 90]))  # round or four-cornered
        corners = cv2.ellipse2Poly(centre, axes, turn, 45, 405, step)
        cv2.fillPoly(canvas, [corners], int(rng.integers(256)))
    return canvas + rng.uniform(0, 25) * _clouds(rng, rng.uniform(1, 2))


def _section(rng: np.random.Generator) -> np.ndarray:
    """Smooth organs inside a body, as in CT and MRI."""
    organs = np.digitize(_clouds(rng, rng.uniform(1.8, 2.6)), np.sort(rng.normal(0, 1, 5)))
    body = cv2.ellipse(np.zeros((SIDE, SIDE)), (200, 200), rng.integers(130, 300, 2).tolist(), 0, 0, 360, 1, -1)
    return (rng.uniform(10, 230, 6)[organs] + rng.uniform(3, 20) * _clouds(rng, rng.uniform(0.3, 1.3))) * body


def _document(rng: np.random.Generator) -> np.ndarray:
    canvas = np.zeros((SIDE, SIDE), np.uint8)
    for _ in range(rng.integers(40)):
        draw_text(canvas, rng)
    cv2.polylines(canvas, [rng.integers(SIDE, size=(rng.integers(1, 9), 2), dtype=np.int32)], False, 200)
    return 255 - canvas if rng.random() < 0.7 else canvas


def _haze(rng: np.random.Generator) -> np.ndarray:
    return 120 + 40 * _clouds(rng, [0, 1.5, 2, 3][rng.integers(4)])


def _trace(rng: np.random.Generator) -> np.ndarray:
    """A spectral Doppler trace: speckle between a baseline and the velocity of each heartbeat."""
    beat = (np.arange(SIDE) * rng.uniform(1.5, 7) / SIDE + rng.random()) % 1
    pulse = np.exp(-(((beat - 0.2) / rng.uniform(0.06, 0.25)) ** 2))
    velocity = rng.uniform(0, 0.35) + rng.uniform(0.25, 0.6) * pulse
    height = (rng.uniform(0.6, 1) - np.linspace(0, 1, SIDE))[:, None]
    grain = cv2.resize(rng.uniform(0.25, 1, rng.integers(80, SIDE, 2)), (SIDE, SIDE))
    flow = (height > 0) & (height < velocity)
    trace = grain * np.where(flow, rng.uniform(120, 255), rng.uniform(0, 40) * rng.integers(2))
    return trace[:: rng.choice([1, 1, -1])]


@cache
def _samples() -> list[np.ndarray]:
    """The two photographs that come with scikit-learn, and a CT and an MRI slice that come with pydicom."""
    slices = [read_scan(get_testdata_file(name, download=False)) for name in ("CT_small.dcm", "MR_small.dcm")]
    return [scan.grey for scan in (*map(from_array, load_sample_images().images), *slices)]


def _sample(rng: np.random.Generator) -> np.ndarray:
    picture = np.rot90(_samples()[rng.integers(4)], int(rng.integers(4)))
    top, bottom, left, right = (rng.uniform(0, 0.25, 4) * np.repeat(picture.shape, 2)).astype(int)
    part = cv2.resize(picture[top : -1 - bottom, left : -1 - right], (SIDE, SIDE))
    return cv2.normalize(part, None, 0, rng.uniform(150, 300), cv2.NORM_MINMAX, cv2.CV_32F)


def draw_decoy(rng: np.random.Generator, number: int) -> np.ndarray:
    kinds = [_objects, _section, _document, _haze, _trace, _sample, _sample]
    picture = cv2.GaussianBlur(kinds[number % len(kinds)](rng).astype(np.float32), (0, 0), rng.uniform(0.3, 2))
    return picture.clip(0, 255).astype(np.uint8)
