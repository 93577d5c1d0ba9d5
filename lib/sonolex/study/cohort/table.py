"""The cohort table: one row a scan, whatever its source. An unknown label is missing."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import joblib
import numpy as np
import pandas as pd
from tqdm import tqdm

from sonolex.errors import InputError
from sonolex.files import digest, file_digest
from sonolex.lexicon import DESCRIPTORS, FINDINGS
from sonolex.scans.masks import read_findings
from sonolex.scans.panes import pane_around
from sonolex.scans.reading import Scan, box_of, read_scan

BOX = ["left", "top", "right", "bottom"]
LABELS = [*FINDINGS, "category", *DESCRIPTORS["margin"], "malignant"]
COLUMNS = {
    **dict.fromkeys(["source", "image", "patient", "path", "tissue", *FINDINGS, "category", "digest"], "str"),
    "masks": "str",  # one path a line; the first is the labelled nodule's
    "boxes": "str",  # "left top right bottom" of every finding, one a line
    **dict.fromkeys([*BOX, "width", "height", *DESCRIPTORS["margin"], "malignant", "age", "pixel_mm"], "float"),
    **dict.fromkeys(["normal", "external", "simple_cyst", "orientation_from_mask"], "bool"),
}


def each(function: Callable[[Any], Any], items: Iterable[Any], title: str) -> list[Any]:
    """Map work that releases the GIL, such as decoding and OpenCV's, over all cores."""
    items = list(items)
    with ThreadPoolExecutor(joblib.cpu_count()) as pool:
        return list(tqdm(pool.map(function, items), title, len(items), delay=2))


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


def measure(row: dict[str, Any]) -> dict[str, Any]:
    """Add what a scan's files say to its labels, and list the problems as (column, message)."""
    row = {"problems": [], "normal": False, **row}
    try:
        scan = read_scan(row["path"])
    except InputError as error:
        return row | {"problems": [("image", str(error))]}
    if scan.other_kind or not scan.regions:
        return row | {"problems": [("image", f"{row['path']}: its header says that it is no B-mode scan")]}
    height, width = scan.rgb.shape[:2]
    masks = {}
    for path in row.get("masks", []):
        try:
            if found := _findings(path, scan, row["normal"]):
                masks[str(path)] = found
        except InputError as error:
            row["problems"].append(("mask", str(error)))
    findings = [finding for found in masks.values() for finding in found]
    boxes = [box_of(finding) for finding in findings] or ([row["box"]] if "box" in row else [])
    if boxes:
        left, top, right, bottom = boxes[0]
        if not (0 <= left < right <= width and 0 <= top < bottom <= height):
            row["problems"].append(("box", f"{boxes[0]} is not left, top, right, bottom inside {width} × {height}"))
        row |= dict(zip(BOX, boxes[0], strict=True))
    if findings and "shape" in row and "orientation" not in row:
        orientation = mask_orientation(findings[0], pane_around(boxes[0], scan.regions).aspect)
        row |= {"orientation": orientation, "orientation_from_mask": True}
    return {"pixel_mm": scan.pixel_mm, **row} | {
        "path": str(row["path"]),
        "masks": "\n".join(masks) or None,
        "boxes": "\n".join(" ".join(map(str, box)) for box in boxes) or None,
        "width": width,
        "height": height,
        "digest": digest([file_digest(path) for path in (row["path"], *masks)]),
    }


def to_table(rows: list[dict[str, Any]]) -> pd.DataFrame:
    """Measured rows as a cohort, indexed by `source/image`."""
    table = pd.DataFrame(rows).reindex(columns=list(COLUMNS))
    table = table.fillna({name: 0 for name, kind in COLUMNS.items() if kind == "bool"}).astype(COLUMNS)
    return table.set_index((table.source + "/" + table.image).rename("scan"))


def fingerprint(cohort: pd.DataFrame) -> str:
    """A digest of these scans' pixels, masks and labels, which does not depend on where the files lie."""
    return digest(cohort.drop(columns=["path", "masks"]).to_csv(lineterminator="\n"))


def lines(cell: Any) -> list[str]:
    return cell.split("\n") if isinstance(cell, str) else []


def all_boxes(row: Any) -> np.ndarray:
    return np.array([line.split() for line in lines(row.boxes)], dtype=float).reshape(-1, 4)


def diagnosis(cohort: pd.DataFrame) -> pd.Series:
    return cohort.malignant.map({0.0: "benign", 1.0: "malignant"}).astype("str").mask(cohort.normal, "normal")


def label_counts(cohort: pd.DataFrame) -> pd.DataFrame:
    """For each source, how many scans have each value of each label."""
    region = cohort.boxes.mask(cohort.boxes.notna(), "box").mask(cohort.masks.notna(), "mask")
    labels = {"scans": pd.Series("all", cohort.index), "pathology": diagnosis(cohort), "region": region}
    labels |= {name: cohort[name] for name in (*FINDINGS, "category")}
    labels["orientation, mask-derived"] = cohort.orientation[cohort.orientation_from_mask]
    labels["orientation"] = cohort.orientation[~cohort.orientation_from_mask]
    counts = {name: pd.crosstab(values, cohort.source) for name, values in labels.items() if values.notna().any()}
    return pd.concat(counts, names=["label", "value"]).fillna(0).astype(int)
