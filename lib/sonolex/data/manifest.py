"""A user's own source: a folder of scans with a manifest of one row a scan and reader."""

import math
import re
import unicodedata
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from sonolex.data.cohort import LABELS, each, measure
from sonolex.data.sheets import read_sheet
from sonolex.errors import InputError
from sonolex.lexicon import FINDINGS
from sonolex.spellings import margin_labels, squeeze, term

FORMAT = 1
COLUMNS = ["image", "patient", "mask", "box", *FINDINGS, "category", "pathology"]
COLUMNS += ["reader", "use", "age", "tissue", "pixel_mm", "format"]
HEADINGS = {squeeze(name): name for name in COLUMNS} | {
    **dict.fromkeys(["file", "filename", "imagefile", "imagefilename", "imagepath", "scan"], "image"),
    **dict.fromkeys(["birads", "biradscategory"], "category"),
    **dict.fromkeys(["maskfile", "maskfilename", "maskpath"], "mask"),
    **{"patientid": "patient", "echopattern": "echogenicity", "posteriorfeatures": "posterior", "margins": "margin"},
}
UNKNOWN = {"na", "nan", "n/a", "#n/a", "-", "unknown", "not available", "not applicable"}


def find_manifest(folder: Path) -> Path | None:
    found = [path for path in folder.iterdir() if path.name.lower() in ("manifest.csv", "manifest.xlsx")]
    if len(found) > 1:
        raise InputError(f"{folder} has more than one manifest. Keep one.")
    return found[0] if found else None


def _loose(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


class _Files:
    """Finds the file that a cell means, although it was typed on Windows or in another letter case."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.known: dict[str, list[Path]] = {}
        for path in folder.rglob("*"):
            self.known.setdefault(_loose(path.relative_to(folder).as_posix()), []).append(path)

    def find(self, cell: str) -> Path:
        name = cell.replace("\\", "/").removeprefix("./")
        if (self.folder / name).is_file():
            return self.folder / name
        parts = _loose(name).split("/")
        # Of another computer's absolute path, only the end can be meant.
        for start in range(len(parts) if re.match(r"[a-zA-Z]:/|/", name) else 1):
            if len(matches := self.known.get("/".join(parts[start:]), [])) == 1:
                return matches[0]
        raise InputError(f"no file {cell!r} in the manifest's folder")


def _quantity(text: str) -> float:
    if not re.fullmatch(r"\d*[.,]?\d+(e-?\d+)?", text, re.IGNORECASE):
        raise InputError(f"{text!r} is not a positive number")
    return float(text.replace(",", "."))


def _parse(column: str, text: str, files: _Files) -> dict[str, Any]:
    """The cohort's fields for one cell."""
    text = re.sub(r"^(\d+)[.,]0$", r"\1", text)  # a whole number, as some programs write it
    match column:
        case "image":
            return {"path": files.find(text)}
        case "patient" | "reader" | "tissue":
            return {column: _loose(text).rstrip(".")}
        case "mask":
            return {"masks": [files.find(name.strip()) for name in text.split("|")]}
        case "box":
            inner = text.strip("[]()")
            numbers = re.split(r"[\s,;]+", inner)
            numbers = numbers if len(numbers) == 4 else re.split(r"[\s;]+", inner)  # with decimal commas
            if len(numbers) != 4:
                raise InputError(f"{text!r} is not four numbers: left, top, right, bottom")
            return {"box": tuple(math.floor(_quantity(number) + 0.5) for number in numbers)}
        case "age" | "pixel_mm":
            return {column: _quantity(text)}
        case "margin":
            return margin_labels(text)
        case "pathology":
            kind = term(column, text)
            return {"normal": True} if kind == "normal" else {"malignant": float(kind == "malignant")}
        case "category" if squeeze(text).removeprefix("birads") == "1":
            return {"normal": True}
        case "use":
            if squeeze(text) not in ("training", "train", "external"):
                raise InputError(f"{text!r} is not a known use; write training or external")
            return {"external": squeeze(text) == "external"}
        case "format":
            if _quantity(text) > FORMAT:
                raise InputError(f"format {text} needs a newer Sonolex")
            return {}
    return {column: term(column, text)}


def _consensus(readings: list[dict[str, Any]]) -> dict[str, Any]:
    """One scan from its readers' rows: the commonest label, and the first reader's in a tie."""
    scan = {name: value for reading in reversed(readings) for name, value in reading.items()}
    for name in set(LABELS) & set(scan):
        votes = [reading[name] for reading in readings if name in reading]
        scan[name] = max(votes, key=votes.count)
    return scan | {"simple_cyst": scan.get("suggestivity") == "simple cyst"}


class Manifest(NamedTuple):
    scans: list[dict[str, Any]]
    readings: list[dict[str, Any]]  # each named reader's labels
    problems: list[str]  # each with its row and column
    unread: list[str]  # headings that are not ours


def read_manifest(path: Path, source: str) -> Manifest:
    sheet, unknown = read_sheet(path, HEADINGS)
    files = _Files(path.parent)
    if sheet and not any("patient" in cells for cells in sheet.values()):
        raise InputError(
            f"{path} needs a `patient` column, which keeps one patient's scans in one fold. "
            "If every scan is of a different patient, number them."
        )
    faults: list[tuple[int, str, str]] = []
    by_image: dict[Path, list[dict[str, Any]]] = {}
    for number, cells in sheet.items():
        row: dict[str, Any] = {"row": number, "source": source}
        cells = {column: text for column, text in cells.items() if text.casefold() not in UNKNOWN}
        for column, text in cells.items():
            try:
                row |= _parse(column, text, files)
            except InputError as error:
                faults.append((number, column, str(error)))
        faults += [(number, column, "the cell is empty") for column in ("image", "patient") if column not in cells]
        if row.get("normal") and ("box" in row or set(LABELS) & set(row)):
            faults.append((number, "pathology", "a normal scan cannot have a nodule's labels or box"))
        if "path" not in row:
            continue
        inside = row["path"].is_relative_to(path.parent)
        row["image"] = (row["path"].relative_to(path.parent) if inside else row["path"]).as_posix()
        for earlier in by_image.setdefault(row["path"], []):
            if earlier.get("reader") == row.get("reader"):
                faults.append((number, "image", f"also in row {earlier['row']}; name a different reader in each"))
            for name, column in {"patient": "patient", "malignant": "pathology", "external": "use"}.items():
                if name in row and earlier.get(name, row[name]) != row[name]:
                    faults.append((number, column, f"differs from row {earlier['row']} for the same image"))
        by_image[row["path"]].append(row)
    scans = each(measure, map(_consensus, by_image.values()), f"Reading {source}")
    faults += [(scan["row"], column, message) for scan in scans for column, message in scan["problems"]]
    problems = [f"{path}, row {number}, column {column}: {message}" for number, column, message in sorted(faults)]
    problems += [
        f"{path}, column {heading!r}: rename it to {close[0]!r} if that is meant, or to something unlike it"
        for heading in unknown
        if (close := get_close_matches(heading.lower(), COLUMNS, 1, cutoff=0.75))
    ]
    return Manifest(scans, [row for rows in by_image.values() for row in rows if "reader" in row], problems, unknown)
