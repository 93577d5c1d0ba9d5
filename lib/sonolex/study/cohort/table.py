"""The cohort table: one row a scan, whatever its source. An unknown label is missing."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from sonolex.files import digest
from sonolex.lexicon import DESCRIPTORS, FINDINGS
from sonolex.scans.geometry import Box
from sonolex.study.cohort.record import CohortScan

BOX = ["left", "top", "right", "bottom"]
DESCRIBED = [*FINDINGS, "category", *DESCRIPTORS["margin"]]  # the labels that a reader gives
LABELS = [*DESCRIBED, "malignant"]
COLUMNS = {
    **dict.fromkeys(["source", "image", "patient", "path", "tissue", *FINDINGS, "category", "digest"], "str"),
    "masks": "str",  # one path a line; the first is the labelled nodule's
    "boxes": "str",  # "left top right bottom" of every finding, one a line
    **dict.fromkeys([*BOX, "width", "height", *DESCRIPTORS["margin"], "malignant", "age", "pixel_mm"], "float"),
    **dict.fromkeys(["normal", "external", "simple_cyst", "orientation_from_mask"], "bool"),
}


def _row(scan: CohortScan) -> dict[str, Any]:
    stored = {
        "path": str(scan.path),
        "masks": "\n".join(map(str, scan.masks)) or None,
        "boxes": "\n".join(" ".join(map(str, box)) for box in scan.boxes) or None,
    }
    return vars(scan) | dict(scan.labels) | stored | dict(zip(BOX, scan.box if scan.boxes else (), strict=False))


def to_table(scans: Iterable[CohortScan]) -> pd.DataFrame:
    """Indexed by `source/image`."""
    table = pd.DataFrame(list(map(_row, scans))).reindex(columns=list(COLUMNS)).astype(COLUMNS)
    return table.set_index((table.source + "/" + table.image).rename("scan"))


def _box(line: str) -> Box:
    left, top, right, bottom = map(int, line.split())
    return left, top, right, bottom


def _record(row: dict[str, Any]) -> CohortScan:
    known = {name: cell for name, cell in row.items() if pd.notna(cell)}
    parsed: dict[str, Any] = {
        "path": Path(known["path"]),
        "masks": tuple(map(Path, known.get("masks", "").splitlines())),
        "boxes": tuple(map(_box, known.get("boxes", "").splitlines())),
        "labels": {name: known[name] for name in DESCRIBED if name in known},
        "malignant": bool(known["malignant"]) if "malignant" in known else None,
        "width": int(known["width"]),
        "height": int(known["height"]),
    }
    plain = {name: cell for name, cell in known.items() if name in CohortScan.__dataclass_fields__}
    return CohortScan(**plain | parsed)


def scan_records(cohort: pd.DataFrame) -> list[CohortScan]:
    return [_record(row) for row in cohort.to_dict("records")]


def fingerprint(cohort: pd.DataFrame) -> str:
    """A digest of these scans' pixels, masks and labels, which depends neither on their place nor on other scans."""
    numbered = {name: pd.factorize(cohort[name])[0] for name in ("copies", "group") if name in cohort}
    return digest(cohort.drop(columns=["path", "masks"]).assign(**numbered).to_csv(lineterminator="\n"))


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


def unfound_probability(scans: pd.DataFrame) -> float:
    """Jeffreys' estimate of the share of cancers among held-out scans in which nothing was found."""
    return round(float((scans.malignant.sum() + 0.5) / ((scans.malignant.notna() | scans.normal).sum() + 1)), 4)
