"""A loader for each public data set, in its publisher's layout."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from sonolex.lexicon import CATEGORIES, NO_SUGGESTIVITY
from sonolex.scans.folders import list_scans
from sonolex.spellings import margin_labels, term
from sonolex.study.cohort.record import CohortScan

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


def _breast_labels(case: Any) -> dict[str, str | float]:
    types = {_TYPES.get(name, "other benign finding") for name in case.Interpretation.split("&")}
    return margin_labels(case.Margin) | {
        "shape": term("shape", case.Shape),
        "echogenicity": term("echogenicity", case.Echogenicity),
        "posterior": term("posterior", case.Posterior_features),
        "halo": term("halo", case.Halo),
        "category": term("category", case.BIRADS),
        "suggestivity": types.pop() if len(types) == 1 else NO_SUGGESTIVITY,
    }


def _breast(folder: Path) -> Iterator[CohortScan]:
    images = _find(folder, "case???.png").parent
    table = pd.read_excel(_find(folder, "*.xlsx"), dtype=str, na_values=["not applicable", "not available"])
    for case in table.itertuples():
        masks = "&".join(name for name in (case.Mask_tumor_filename, case.Mask_other_filename) if pd.notna(name))
        normal = case.Classification == "normal"
        labels = {} if normal else _breast_labels(case)
        yield CohortScan(
            path=images / case.Image_filename,
            patient=case.CaseID,
            masks=tuple(images / name for name in masks.split("&") if name),
            labels=labels,
            malignant=None if normal else case.Classification == "malignant",
            normal=normal,
            simple_cyst=labels.get("suggestivity") == "simple cyst",
            age=float(case.Age),
            tissue=case.Tissue_composition,
            pixel_mm=10 * float(case.Pixel_size),
        )


def _busi(folder: Path) -> Iterator[CohortScan]:
    root = _find(folder, "benign (*).png").parents[1]
    for path in sorted(root.glob("*/[bmn]*).png"), key=lambda path: (path.parent.name, _number(path))):
        if path.parent.name == "normal":
            yield CohortScan(path=path, normal=True)
        else:
            masks = tuple(sorted(path.parent.glob(f"{path.stem}_mask*.png")))
            yield CohortScan(path=path, masks=masks, malignant=path.parent.name == "malignant")


def _uclm(folder: Path) -> Iterator[CohortScan]:
    table = _find(folder, "INFO.csv")
    for case in pd.read_csv(table, sep=";", dtype=str).itertuples():
        patient, normal = case.Image[:4], case.Label == "Normal"
        if patient != "HESN":  # some of whose masks have another size than their scans
            yield CohortScan(
                path=table.parent / "images" / case.Image,
                patient=patient,
                masks=() if normal else (table.parent / "masks" / case.Image,),
                malignant=None if normal else case.Label == "Malignant",
                normal=normal,
            )


def _busbra(folder: Path) -> Iterator[CohortScan]:
    root = _find(folder, "Images").parent
    for case in pd.read_csv(_find(folder, "bus_data.csv"), dtype=str).itertuples():
        yield CohortScan(
            path=root / "Images" / f"{case.ID}.png",
            masks=(root / "Masks" / f"{case.ID.replace('bus_', 'mask_')}.png",),
            patient=case.Case,
            labels={"category": case.BIRADS} if case.BIRADS in CATEGORIES else {},  # its 4 is not subdivided
            malignant=term("pathology", case.Pathology) == "malignant",
            simple_cyst=case.Histology == "cyst",
        )


def _dataset_b(folder: Path) -> Iterator[CohortScan]:
    root = _find(folder, "original").parent
    for case in pd.read_excel(_find(folder, "DatasetB.xlsx"), dtype=str).dropna(subset="Image").itertuples():
        name = f"{_number(Path(case.Image)):06}.png"
        yield CohortScan(
            path=root / "original" / name,
            masks=(root / "GT" / name,),
            malignant=term("pathology", case.Type) == "malignant",
            simple_cyst=str(case.Diagnosis).strip().upper() == "CYST",
        )


def _busis(folder: Path) -> Iterator[CohortScan]:
    root = _find(folder, "Original").parent
    masks = {_number(path): (path,) for path in list_scans(root / "GT")}
    malignant = {
        _number(Path(name)): term("pathology", kind) == "malignant"
        for table in folder.rglob("BUSIS562.csv")
        for name, kind in pd.read_csv(table, dtype=str)[["img name", "tumor type"]].dropna().to_numpy()
    }
    for path in list_scans(root / "Original"):
        yield CohortScan(path=path, masks=masks.get(_number(path), ()), malignant=malignant.get(_number(path)))


LOADERS: dict[str, Callable[[Path], Iterator[CohortScan]]] = {
    "breast": _breast,
    "busi": _busi,
    "uclm": _uclm,
    "busbra": _busbra,
    "dataset-b": _dataset_b,
    "busis": _busis,
}
