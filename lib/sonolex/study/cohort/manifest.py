"""A user's own source: a folder of scans with a manifest of one row a scan and reader."""

import math
import re
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

from sonolex.errors import InputError
from sonolex.lexicon import FINDINGS
from sonolex.spellings import is_missing, loose, margin_labels, same_ids, squeeze, term
from sonolex.study.cohort.consensus import Reading, consensus, with_category
from sonolex.study.cohort.further import CALL, SCORE, column_name, further_value
from sonolex.study.cohort.measuring import measure_files
from sonolex.study.cohort.record import CohortScan
from sonolex.study.cohort.sheets import Place, Sheet, read_sheet, some_of
from sonolex.study.cohort.table import DESCRIBED
from sonolex.threads import map_in_threads

FORMAT = 1
COLUMNS = ["image", "patient", "mask", "box", *FINDINGS, "category", "pathology"]
COLUMNS += ["reader", "use", "age", "tissue", "pixel_mm", "format"]
HEADINGS = {squeeze(name): name for name in COLUMNS} | {
    **dict.fromkeys(["file", "filename", "imagefile", "imagefilename", "imagepath", "scan"], "image"),
    **dict.fromkeys(["birads", "biradscategory"], "category"),
    **dict.fromkeys(["maskfile", "maskfilename", "maskpath"], "mask"),
    **{"patientid": "patient", "echopattern": "echogenicity", "posteriorfeatures": "posterior", "margins": "margin"},
}
NUMBERED_PATHOLOGY = "numbers are not read, for studies code them differently. Write benign, malignant or normal"

Fault = tuple[Place, str, str]  # with its column and message


class Files:
    """Finds the file that a cell means, although it was typed on Windows or in another letter case."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.known: dict[str, list[Path]] = {}
        for path in folder.rglob("*"):
            self.known.setdefault(loose(path.relative_to(folder).as_posix()), []).append(path)

    def find(self, cell: str) -> Path:
        name = cell.replace("\\", "/").removeprefix("./")
        if (self.folder / name).is_file():
            return self.folder / name
        parts = loose(name).split("/")
        # Of another computer's absolute path, only the end can be meant.
        for start in range(len(parts) if re.match(r"[a-zA-Z]:/|/", name) else 1):
            if len(matches := self.known.get("/".join(parts[start:]), [])) == 1:
                return matches[0]
        raise InputError(f"no file {cell!r} in the manifest's folder")


def _quantity(text: str) -> float:
    if not re.fullmatch(r"\d*[.,]?\d+(e-?\d+)?", text, re.IGNORECASE):
        raise InputError(f"{text!r} is not a positive number")
    return float(text.replace(",", "."))


def _box(text: str) -> tuple[int, ...]:
    inner = text.strip("[]()")
    parts = re.split(r"[\s,;]+", inner)
    parts = parts if len(parts) == 4 else re.split(r"[\s;]+", inner)  # with decimal commas
    if len(parts) != 4:
        raise InputError(f"{text!r} is not four numbers: left, top, right, bottom")
    numbers = [_quantity(part) for part in parts]
    if max(numbers) < 2:
        raise InputError("boxes are in pixels, not in shares of the scan's width and height")
    return tuple(math.floor(number + 0.5) for number in numbers)


def _parse(column: str, text: str, files: Files) -> dict[str, Any]:
    """A reading's fields for one cell."""
    text = re.sub(r"^(\d+)[.,]0$", r"\1", text)  # a whole number, as some programs write it
    match column:
        case "image":
            return {"path": files.find(text)}
        case "patient":
            return {column: text}
        case "reader" | "tissue":
            return {column: loose(text).rstrip(".")}
        case "mask":
            return {"masks": [files.find(name.strip()) for name in text.split("|")]}
        case "box":
            return {"box": _box(text)}
        case "age" | "pixel_mm":
            return {column: _quantity(text)}
        case "margin":
            return margin_labels(text)
        case "pathology" if text.isdigit():
            raise InputError(NUMBERED_PATHOLOGY)
        case "category":
            return with_category({"assessment": term(column, text)})
        case "use":
            return {"external": term(column, text) == "external"}
        case "format":
            if _quantity(text) > FORMAT:
                raise InputError(f"format {text} needs a newer Sonolex")
            return {}
    return {column: term(column, text)}


def _readings(sheet: Sheet, folder: Path) -> tuple[list[Reading], list[Fault]]:
    """A reading for each row whose image exists."""
    files, readings, faults = Files(folder), [], list[Fault]()
    for place, cells in sheet.rows.items():
        reading: Reading = {"row": place}
        cells = {column: text for column, text in cells.items() if not is_missing(text)}
        for column, text in cells.items():
            try:
                reading |= _parse(column, text, files)
            except InputError as error:
                faults.append((place, column, str(error)))
        faults += [(place, column, "the cell is empty") for column in ("image", "patient") if column not in cells]
        if path := reading.get("path"):
            name = path.relative_to(folder) if path.is_relative_to(folder) else path
            readings.append(reading | {"image": name.as_posix()})
    return readings, faults


def _further(sheet: Sheet, readings: list[Reading]) -> tuple[dict[str, dict[str, Any]], list[Fault]]:
    """By image, its cells in the further columns. Of several readers' rows, the first that is filled counts."""
    further, faults = dict[str, dict[str, Any]](), list[Fault]()
    for reading in readings:
        own = further.setdefault(reading["image"], {})
        for heading, text in sheet.further[reading["row"]].items():
            if is_missing(text):
                continue
            try:
                value = further_value(column := column_name(heading), text)
                if own.setdefault(column, value) not in [value] and column.startswith((CALL, SCORE)):
                    raise InputError("differs from an earlier row for the same image")
            except InputError as error:
                faults.append((reading["row"], heading, str(error)))
    return further, faults


def _conflicts(readings: list[Reading]) -> Iterator[Fault]:
    """Between the rows of one image."""
    for earlier, later in combinations(readings, 2):
        if earlier.get("reader") == later.get("reader"):
            yield later["row"], "image", f"also in {earlier['row']}; name a different reader in each"
        for name, column in {"patient": "patient", "pathology": "pathology", "external": "use"}.items():
            if name in later and earlier.get(name, later[name]) != later[name]:
                yield later["row"], column, f"differs from {earlier['row']} for the same image"


def _problems(path: Path, sheet: Sheet, faults: list[Fault]) -> list[str]:
    """One line for each fault, however many rows have it, and for each heading that may be misspelt."""
    places: dict[tuple[str, str], list[Place]] = {}
    for place, column, message in sorted(faults):
        places.setdefault((column, message), []).append(place)
    absent = [name for name in COLUMNS if name not in sheet.columns]
    return [f"{path}, {some_of(rows)}, column {column}: {message}" for (column, message), rows in places.items()] + [
        f"{path}, column {heading!r}: rename it to {close[0]!r} if that is meant, or to something unlike it"
        for heading in sheet.unknown
        if len(heading) >= 5 and (close := get_close_matches(heading.lower(), absent, 1, cutoff=0.85))
    ]


def _record(agreed: Reading) -> CohortScan:
    plain = (
        "path",
        "source",
        "image",
        "patient",
        "malignant",
        "normal",
        "external",
        "simple_cyst",
        "age",
        "tissue",
        "pixel_mm",
    )
    return CohortScan(
        **{name: agreed[name] for name in plain if name in agreed},
        masks=tuple(agreed.get("masks", ())),
        boxes=(agreed["box"],) if "box" in agreed else (),
        labels={name: agreed[name] for name in DESCRIBED if name in agreed},
    )


class Manifest(NamedTuple):
    scans: list[CohortScan]
    readings: list[Reading]  # each named reader's labels
    problems: list[str]  # each with its row and column
    notes: list[str]  # on what was not read, or not as it stands
    further: dict[str, dict[str, Any]]  # by image, the columns that only `evaluate` reads


def read_manifest(path: Path, source: str) -> Manifest:
    sheet = read_sheet(path, HEADINGS)
    if sheet.rows and not any("patient" in cells for cells in sheet.rows.values()):
        raise InputError(
            f"{path} needs a `patient` column, which keeps one patient's scans in one fold. "
            "If every scan is of a different patient, number them."
        )
    readings, faults = _readings(sheet, path.parent)
    patients, notes = same_ids([reading["patient"] for reading in readings if "patient" in reading], "patient")
    by_image: dict[Path, list[Reading]] = {}
    for reading in readings:
        reading |= {"source": source} | ({"patient": patients[reading["patient"]]} if "patient" in reading else {})
        by_image.setdefault(reading["path"], []).append(reading)
    agreed = list(map(consensus, by_image.values()))
    measured = map_in_threads(measure_files, map(_record, agreed), f"Reading {source}")
    further, wrong = _further(sheet, readings)
    faults += wrong + [fault for rows in by_image.values() for fault in _conflicts(rows)]
    for scan, (_, problems) in zip(agreed, measured, strict=True):
        faults += [(scan["row"], column, message) for column, message in [*scan.get("problems", []), *problems]]
    if ungraded := [reading["row"] for reading in readings if reading.get("assessment") in ("0", "4", "6")]:
        notes.append(f"categories 0, 6 and an undivided 4 give no label to learn from: {some_of(ungraded)}")
    if sheet.unknown:
        notes.append(f"only `evaluate` reads these columns: {', '.join(sheet.unknown)}")
    named = [reading for reading in readings if "reader" in reading]
    return Manifest([scan for scan, _ in measured], named, _problems(path, sheet, faults), sheet.notes + notes, further)
