"""Read a mask file as its separate findings."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from sonolex.errors import InputError
from sonolex.scans.reading import is_dicom, open_picture, picture_pixels, reading

FEW = 8  # a file with more values than this is anti-aliased or compressed, and its values are not labels
SPECK = 25  # pixels, below which a separate part is a slip of the pen
ONE_EACH = "Save each finding as a bright region on black, in a file of its own"
_NEIGHBOURS = np.ones((3, 3), np.uint8)


class Mask(NamedTuple):
    findings: list[np.ndarray]  # by label and then by falling size; the first is the labelled nodule
    shape: tuple[int, ...]
    frames: int  # of a clip's mask, the middle frame is read


def read_findings(path: Path | str) -> Mask:
    with reading(path := Path(path)):
        labels, frames = _dicom_labels(path) if is_dicom(path) else _picture_labels(path)
        if labels[0][:: max(labels[0].shape[0] - 1, 1), :: max(labels[0].shape[1] - 1, 1)].all():
            raise InputError(f"it is bright in all four corners. {ONE_EACH}")
        return Mask([part for label in labels for part in _parts(label)], labels[0].shape, frames)


def read_mask(path: Path | str) -> np.ndarray:
    """True inside the file's first finding."""
    mask = read_findings(path)
    return mask.findings[0] if mask.findings else np.zeros(mask.shape, bool)


def _dicom_labels(path: Path) -> tuple[list[np.ndarray], int]:
    from sonolex.scans.dicom import decode, frame_count, open_dicom

    data = open_dicom(path)
    frames = frame_count(data)
    if frames == 1 or "SegmentSequence" not in data:
        return _labels(decode(data, frames // 2)[0]), frames
    groups = data.get("PerFrameFunctionalGroupsSequence") or []
    numbers = [item.ReferencedSegmentNumber for g in groups for item in g.get("SegmentIdentificationSequence", [])]
    if len(set(numbers)) != frames:
        raise InputError(f"the segmentation spans several frames. {ONE_EACH}")
    return [label for frame in np.argsort(numbers).tolist() for label in _labels(decode(data, frame)[0])], 1


def _picture_labels(path: Path) -> tuple[list[np.ndarray], int]:
    picture, frames = open_picture(path)
    if picture.mode == "P" and len(picture.getcolors() or ()) <= FEW and _ground(np.asarray(picture)) == 0:
        return _labels(np.asarray(picture)), frames  # the indices are the labels, whatever their colours
    pixels = picture_pixels(picture)
    if pixels.ndim == 3 and pixels.shape[2] == 4:
        colour, opacity = pixels[..., :3], pixels[..., 3]
        if opacity.min() < opacity.max():  # paint on a transparent ground, which may be black paint
            painted = colour * (opacity[..., None] > opacity.max() // 2)
            pixels = painted if painted.any() else opacity
        else:
            pixels = colour
    return _labels(pixels), frames


def _ground(pixels: np.ndarray) -> int:
    return int(np.median(np.r_[pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]]))


def _labels(pixels: np.ndarray) -> list[np.ndarray]:
    """A mask for each label, and at least one. Grey labels count upwards, and red comes before green and blue."""
    channels = pixels.reshape(*pixels.shape[:2], -1).astype(np.float32)
    strength = np.maximum.reduce(cv2.split(channels))
    peak = strength.max()
    if not peak:
        return [strength > 0]
    values = channels @ 256.0 ** np.arange(channels.shape[2], dtype=np.float32)
    distinct = np.unique(values[values > 0])
    if len(distinct) == 1:
        return [values > 0]
    change = cv2.morphologyEx(channels, cv2.MORPH_GRADIENT, _NEIGHBOURS).reshape(channels.shape).max(2)
    if len(distinct) > FEW:
        plateaus = channels[(change <= 0.04 * peak) & (strength > 0.15 * peak)]
        if len(plateaus) and (abs(plateaus - np.median(plateaus, axis=0)).max(1) > 0.3 * peak).sum() >= SPECK:
            raise InputError(f"it has several labels with blurred edges. {ONE_EACH}")
        return [strength > peak / 2]
    solid = np.unique(values[(change == 0) & (values > 0)])
    if len(solid) <= 1 and np.isin(values[strength == peak], solid).all():  # the other values only soften its edge
        return [strength > peak / 2]
    labels = [values == value for value in distinct]
    reach = np.sum([cv2.dilate(label.astype(np.uint8), _NEIGHBOURS) for label in labels], axis=0)
    if (reach[values > 0] > 1).any():
        raise InputError(f"it has labels that touch, as a nodule and a rim to ignore do. {ONE_EACH}")
    return labels


def _parts(label: np.ndarray) -> list[np.ndarray]:
    """The separate regions of one label, largest first. A gap of a few pixels separates nothing."""
    joined = cv2.dilate(label.astype(np.uint8), _NEIGHBOURS, iterations=2)
    count, numbers = cv2.connectedComponents(joined)
    areas = np.bincount(numbers[label], minlength=count)
    kept = [n for n in np.argsort(-areas, kind="stable") if n and areas[n] >= min(SPECK, areas.max())]
    parts = [label & (numbers == n) for n in kept]
    for part in parts:
        width, height = cv2.boundingRect(part.astype(np.uint8))[2:]
        if part.sum() < 0.1 * width * height and min(width, height) > SPECK:
            raise InputError(f"it has a frame or an outline that is not filled. {ONE_EACH}")
    return parts
