"""Loaders for the public data sets, each in its publisher's layout, and for a folder of sources."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from sonolex.errors import InputError
from sonolex.lexicon import CATEGORIES, NO_SUGGESTIVITY
from sonolex.scans.folders import list_scans
from sonolex.spellings import margin_labels, term
from sonolex.study.cohort.manifest import read_manifest
from sonolex.study.cohort.sheets import find_sheet
from sonolex.study.cohort.table import each, measure, to_table

Rows = Iterator[dict[str, Any]]
_TYPES = {
    "Simple cyst": "simple cyst",
    "Cyst filled with thick fluid": "complicated cyst",
    "Complex cyst / Non-simple cyst": "complex cyst",
    "Fibroadenoma": "fibroadenoma",
    "Suspicion of malignancy": "carcinoma",
}


def _find(folder: Path, pattern: str) -> Path:
    found = sorted(path for path in folder.rglob(pattern) if not path.name.startswith((".", "~$")))
    if not found:
        raise FileNotFoundError(f"nothing named {pattern} in {folder.name}/")
    return found[0]


def _number(path: Path) -> int:
    return int(re.findall(r"\d+", path.stem)[0])


def _breast(folder: Path) -> Rows:
    images = _find(folder, "case???.png").parent
    table = pd.read_excel(_find(folder, "*.xlsx"), dtype=str, na_values=["not applicable", "not available"])
    for case in table.itertuples():
        masks = "&".join(name for name in (case.Mask_tumor_filename, case.Mask_other_filename) if pd.notna(name))
        row = {
            "path": images / case.Image_filename,
            "patient": case.CaseID,
            "masks": [images / name for name in masks.split("&") if name],
            "age": float(case.Age),
            "tissue": case.Tissue_composition,
            "pixel_mm": 10 * float(case.Pixel_size),
            "normal": case.Classification == "normal",
        }
        if not row["normal"]:
            types = {_TYPES.get(name, "other benign finding") for name in case.Interpretation.split("&")}
            row |= margin_labels(case.Margin) | {
                "shape": term("shape", case.Shape),
                "echogenicity": term("echogenicity", case.Echogenicity),
                "posterior": term("posterior", case.Posterior_features),
                "halo": term("halo", case.Halo),
                "category": term("category", case.BIRADS),
                "simple_cyst": types == {"simple cyst"},
                "suggestivity": types.pop() if len(types) == 1 else NO_SUGGESTIVITY,
                "malignant": case.Classification == "malignant",
            }
        yield row


def _busi(folder: Path) -> Rows:
    root = _find(folder, "benign (*).png").parents[1]
    for path in sorted(root.glob("*/[bmn]*).png"), key=lambda path: (path.parent.name, _number(path))):
        if path.parent.name == "normal":
            yield {"path": path, "normal": True}
        else:
            masks = sorted(path.parent.glob(f"{path.stem}_mask*.png"))
            yield {"path": path, "masks": masks, "malignant": path.parent.name == "malignant"}


def _busbra(folder: Path) -> Rows:
    root = _find(folder, "Images").parent
    for case in pd.read_csv(_find(folder, "bus_data.csv"), dtype=str).itertuples():
        yield {
            "path": root / "Images" / f"{case.ID}.png",
            "masks": [root / "Masks" / f"{case.ID.replace('bus_', 'mask_')}.png"],
            "patient": case.Case,
            "category": case.BIRADS if case.BIRADS in CATEGORIES else None,  # its 4 is not subdivided
            "malignant": term("pathology", case.Pathology) == "malignant",
            "simple_cyst": case.Histology == "cyst",
        }


def _dataset_b(folder: Path) -> Rows:
    root = _find(folder, "original").parent
    for case in pd.read_excel(_find(folder, "DatasetB.xlsx"), dtype=str).dropna(subset="Image").itertuples():
        name = f"{_number(Path(case.Image)):06}.png"
        yield {
            "path": root / "original" / name,
            "masks": [root / "GT" / name],
            "malignant": term("pathology", case.Type) == "malignant",
            "simple_cyst": str(case.Diagnosis).strip().upper() == "CYST",
        }


def _busis(folder: Path) -> Rows:
    root = _find(folder, "Original").parent
    masks = {_number(path): [path] for path in list_scans(root / "GT")}
    malignant = {
        _number(Path(name)): term("pathology", kind) == "malignant"
        for table in folder.rglob("BUSIS562.csv")
        for name, kind in pd.read_csv(table, dtype=str)[["img name", "tumor type"]].dropna().to_numpy()
    }
    for path in list_scans(root / "Original"):
        yield {"path": path, "masks": masks.get(_number(path), []), "malignant": malignant.get(_number(path))}


LOADERS: dict[str, Callable[[Path], Rows]] = {
    "breast": _breast,
    "busi": _busi,
    "busbra": _busbra,
    "dataset-b": _dataset_b,
    "busis": _busis,
}


def load_sources(data: Path) -> tuple[pd.DataFrame, pd.DataFrame, dict[str, str]]:
    """The cohort of every source in a folder, each reader's labels, and notes on what in it was not used.

    Every file is checked, and all problems are raised together.
    """
    rows: list[dict[str, Any]] = []
    problems: list[str] = []
    readings: list[dict[str, Any]] = []
    notes = {}
    for folder in [data] if find_sheet(data, "manifest") else sorted(data.glob("[!.]*/")):
        if manifest := find_sheet(folder, "manifest"):
            # The prefix keeps private scans from ever passing for a public set of the same name.
            source = f"own-{folder.name}" if folder.name in LOADERS else folder.name
            read = read_manifest(manifest, source)
            rows, problems, readings = rows + read.scans, problems + read.problems, readings + read.readings
            if read.notes:
                notes[f"{folder.name}/{manifest.name}"] = "; ".join(read.notes)
        elif folder.name in LOADERS:
            try:
                listed = list(LOADERS[folder.name](folder))
            except FileNotFoundError as error:
                notes[folder.name] = f"not used: {error}"
                continue
            for row in each(measure, listed, f"Reading {folder.name}"):
                problems += [message for _, message in row["problems"]]
                rows.append(row | {"source": folder.name, "image": Path(row["path"]).name})
        else:
            notes[folder.name] = "not used: it is no known public set, and has no manifest.csv or manifest.xlsx"
    if problems:
        raise InputError("\n".join([f"The data has {len(problems)} problem(s):", *problems]))
    if not rows:
        reasons = [f"{name}: {reason}" for name, reason in notes.items()]
        raise InputError("\n".join([f"No scans in {data}. Expected a manifest or one of {list(LOADERS)}.", *reasons]))
    return to_table(rows), pd.DataFrame(readings), notes
