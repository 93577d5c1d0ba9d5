"""Check a scan against its masks and boxes, and add what those files say to its record."""

import hashlib
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from sonolex.errors import InputError
from sonolex.files import digest
from sonolex.scans.geometry import box_of, pane_around
from sonolex.scans.masks import read_findings
from sonolex.scans.reading import Scan, read_scan
from sonolex.study.cohort.record import CohortScan

Problem = tuple[str, str]  # a manifest's column, and what is wrong


def mask_orientation(mask: np.ndarray, aspect: float = 1.0) -> str:
    """Parallel if the long axis lies within 45° of the skin. `aspect` is a pixel's width over its height."""
    moments = cv2.moments(mask.astype(np.uint8))
    return "parallel" if moments["mu20"] * aspect**2 >= moments["mu02"] else "not parallel"


def _findings(path: Path, scan: Scan, normal: bool) -> list[np.ndarray]:
    """The findings in a mask file, if it fits its scan."""
    mask, (height, width) = read_findings(path), scan.rgb.shape[:2]
    if mask.shape != (height, width):
        raise InputError(f"{path} is {mask.shape[1]} × {mask.shape[0]}, but its scan is {width} × {height}")
    if mask.frames not in (1, scan.frames):
        raise InputError(f"{path} has {mask.frames} frames, but its scan has {scan.frames}")
    if bool(mask.findings) == normal:
        raise InputError(f"{path} marks a nodule in a normal scan" if normal else f"{path} is empty")
    return mask.findings


def _read_masks(record: CohortScan, scan: Scan) -> tuple[dict[Path, list[np.ndarray]], list[Problem]]:
    masks, problems = {}, []
    for path in record.masks:
        try:
            if found := _findings(path, scan, record.normal):
                masks[path] = found
        except InputError as error:
            problems.append(("mask", str(error)))
    return masks, problems


def _content_digest(scan: Scan, findings: list[np.ndarray]) -> str:
    """Of what was read, and not of the files, so that a scan is the same in any lossless format."""
    arrays = [scan.rgb, *map(np.packbits, findings)]
    return digest(scan.rgb.shape, scan.regions, [hashlib.sha256(array.data).hexdigest() for array in arrays])


def measure_files(record: CohortScan) -> tuple[CohortScan, list[Problem]]:
    try:
        scan = read_scan(record.path)
    except InputError as error:
        return record, [("image", str(error))]
    if scan.other_kind or not scan.regions:
        return record, [("image", f"{record.path}: its header says that it is no B-mode scan")]
    height, width = scan.rgb.shape[:2]
    masks, problems = _read_masks(record, scan)
    findings = [finding for found in masks.values() for finding in found]
    record = replace(
        record,
        masks=tuple(masks),
        boxes=tuple(map(box_of, findings)) or record.boxes,
        pixel_mm=scan.pixel_mm if record.pixel_mm is None else record.pixel_mm,
        width=width,
        height=height,
        digest=_content_digest(scan, findings),
    )
    for left, top, right, bottom in record.boxes:
        if not (0 <= left < right <= width and 0 <= top < bottom <= height):
            problems.append(
                ("box", f"{left, top, right, bottom} is not left, top, right, bottom inside {width} × {height}")
            )
    if findings and "shape" in record.labels and "orientation" not in record.labels:
        orientation = mask_orientation(findings[0], pane_around(record.box, scan.regions).aspect)
        record = replace(record, labels={**record.labels, "orientation": orientation}, orientation_from_mask=True)
    return record, problems
