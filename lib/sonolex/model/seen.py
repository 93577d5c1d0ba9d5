"""A hash of each picture that a model learnt from, by which it knows one again after resizing or compression."""

from collections.abc import Iterable

import cv2
import numpy as np

KEY = "seen"  # among a bundle's weights
SIDE, KEPT = 64, 16  # of the shrunk picture, and of its lowest frequencies
NEAR = 16  # bits, of 256


def picture_hash(grey: np.ndarray) -> np.ndarray:
    small = cv2.resize(grey, (SIDE, SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
    waves = cv2.dct(small)[:KEPT, :KEPT]
    return np.packbits(waves > np.median(waves))


def as_stored(hashes: Iterable[np.ndarray]) -> np.ndarray:
    """Sorted, so that their order says nothing of the scans' names."""
    return np.unique(np.array(list(hashes), np.uint8).reshape(-1, KEPT**2 // 8), axis=0)


def is_among(own: np.ndarray, stored: np.ndarray) -> bool:
    return bool((np.bitwise_count(stored ^ own).sum(1) <= NEAR).any())
