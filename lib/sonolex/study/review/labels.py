"""A folder of labels: one manifest for all readers, their masks, and each one's unfinished work."""

import csv
import os
from contextlib import suppress
from pathlib import Path

import cv2
import msgspec
import numpy as np
from filelock import FileLock
from PIL import Image

from sonolex.description.spreadsheet import as_text
from sonolex.errors import InputError
from sonolex.files import check_format, check_ours, digest, read_json, replacing, write_json
from sonolex.lexicon import DESCRIPTORS
from sonolex.scans.dicom import open_dicom
from sonolex.scans.geometry import box_of
from sonolex.scans.reading import is_dicom, reading as reading_file
from sonolex.spellings import is_missing, loose, squeeze
from sonolex.study.cohort.further import ASSISTED, BLIND, REVIEW, number
from sonolex.study.cohort.manifest import HEADINGS, Files
from sonolex.study.cohort.sheets import find_sheet, read_sheet
from sonolex.study.cohort.sources import REVIEW_MARKER
from sonolex.study.review.reading import Finding, Reading, Work

FORMAT = 1
EARLIER = "earlier labels"  # the reader of the rows that the scans' own manifest had
WRITTEN = ["image", "patient", "reader", "mask", "box", *DESCRIPTORS, "category", REVIEW, "accepted", "changed"]
WRITTEN += ["further nodules"]

Row = dict[str, str]


def _rows(manifest: Path) -> list[Row]:
    sheet = read_sheet(manifest, HEADINGS)
    return [cells | sheet.further[place] for place, cells in sheet.rows.items()]


def _provenance(reading: Reading) -> Row:
    """Which of the first nodule's labels are the model's own, and which the reader changed."""
    if reading.found is None:
        return {REVIEW: BLIND}
    accepted, changed = (reading.findings[0].accepted, reading.findings[0].changed) if reading.findings else ([], [])
    as_found = reading.found == len(reading.findings)
    accepted, changed = ["count"] * as_found + accepted, ["count"] * (not as_found) + changed
    return {REVIEW: ASSISTED, "accepted": " ".join(accepted), "changed": " ".join(changed)}


def _further(findings: list[Finding]) -> str:
    return " | ".join(", ".join(f"{name}: {value}" for name, value in own.labels.items()) for own in findings[1:])


class LabelFolder:
    """The manifest is read again at each change, so other readers' rows and the user's own edits stay."""

    def __init__(self, folder: Path, scans: Path, reader: str) -> None:
        if not reader[:1].isalnum() or loose(reader) == EARLIER:
            raise InputError(f"{reader!r} cannot be a reader's name. Start it with a letter or a digit.")
        if folder.is_relative_to(scans):
            raise InputError(f"{folder} lies inside {scans}, which is never written to. Name another folder as `out`.")
        check_ours(folder, REVIEW_MARKER)
        self.folder, self.scans, self.reader = folder, scans, reader
        self.own = f"{squeeze(reader)}-{digest(loose(reader))[:6]}"  # a name for its subfolders
        if not (folder / REVIEW_MARKER).exists():
            write_json(folder / REVIEW_MARKER, {"format": FORMAT, "scans": self.name(scans)})
        record = read_json(folder / REVIEW_MARKER)
        check_format(record.get("format"), FORMAT, folder)
        if record["scans"] != self.name(scans):
            raise InputError(f"{folder} has the labels of other scans, {record['scans']}. Name another as `out`.")

    def name(self, path: Path) -> str:
        """As the manifest has it."""
        return Path(os.path.relpath(path, self.folder)).as_posix()

    def rows(self) -> list[Row]:
        """At first, those of the scans' own manifest."""
        if manifest := find_sheet(self.folder, "manifest"):
            return _rows(manifest)
        if not (manifest := find_sheet(self.scans, "manifest")):
            return []
        rows, files = _rows(manifest), Files(self.scans)
        for row in rows:
            row.setdefault("reader", EARLIER)
            for column in [column for column in ("image", "mask") if not is_missing(row.get(column, ""))]:
                row[column] = "|".join(self.name(files.find(name.strip())) for name in row[column].split("|"))
        return rows

    def patient(self, scan: Path) -> str:
        """The manifest's, or else a pseudonym for a DICOM header's, or the subfolder's name, or the file's."""
        name, within = self.name(scan), Path(os.path.relpath(scan, self.scans))
        if listed := [row["patient"] for row in self.rows() if row.get("image") == name and "patient" in row]:
            return listed[0]
        with suppress(InputError), reading_file(scan):
            if is_dicom(scan) and (stated := open_dicom(scan).get("PatientID")):
                return f"patient-{digest(str(stated))[:8]}"
        return within.parent.as_posix() if within.parent.name else within.stem

    def _work_file(self, scan: Path) -> Path:
        return self.folder / "work" / self.own / f"{digest(self.name(scan))}.json"

    def work(self, scan: Path) -> Work | None:
        file = self._work_file(scan)
        return msgspec.json.decode(file.read_bytes(), type=Work) if file.exists() else None

    def save(self, scan: Path, work: Work | None, shape: tuple[int, ...]) -> None:
        """None takes back all work on that scan."""
        before, accepted = self.work(scan), work.accepted if work else None
        if accepted != (before.accepted if before else None):
            with FileLock(self.folder / ".lock"):
                self._label(scan, accepted, shape)
        if work:
            write_json(self._work_file(scan), msgspec.to_builtins(work))
        else:
            self._work_file(scan).unlink(missing_ok=True)

    def _cells(self, scan: Path, reading: Reading, shape: tuple[int, ...]) -> Row:
        """With its masks written, each under a new name, so that the manifest never names a wrong one."""
        patient = reading.patient or self.patient(scan)
        cells = {"image": self.name(scan), "patient": patient, "reader": self.reader, **_provenance(reading)}
        if reading.normal:
            return cells | {"category": "1"}
        masks = [
            cv2.fillPoly(np.zeros(shape, np.uint8), [np.array(f.outline, np.int32)], 255) for f in reading.findings
        ]
        names = [f"masks/{self.own}/{digest(self.name(scan))}-{digest(f.outline)[:8]}.png" for f in reading.findings]
        for name, mask in zip(names, masks, strict=True):
            with replacing(self.folder / name) as partial:
                Image.fromarray(mask).save(partial)
        cells |= {"mask": "|".join(names), "box": " ".join(map(str, box_of(masks[0])))}
        labels = {name: str(value) for name, value in reading.findings[0].labels.items()}
        return cells | labels | {"further nodules": _further(reading.findings)}

    def _label(self, scan: Path, reading: Reading | None, shape: tuple[int, ...]) -> None:
        rows, cells = self.rows(), self._cells(scan, reading, shape) if reading else {}
        of_scan = [row for row in rows if row.get("image") == self.name(scan)]
        own = next((row for row in of_scan if loose(row.get("reader", "")) == loose(self.reader)), {})
        added = {name: cell for name, cell in own.items() if name not in WRITTEN}  # by the user, such as pathology
        rows = [row for row in rows if row is not own]
        if reading:
            for row in of_scan:
                row["patient"] = cells["patient"]
            rows.append(cells | added)
        elif added:
            rows.append({name: own[name] for name in ("image", "patient", "reader") if name in own} | added)
        self._write(sorted(rows, key=lambda row: row.get("reader") == EARLIER))  # of several masks, the first is used
        for mask in self.folder.glob(f"masks/{self.own}/{digest(self.name(scan))}-*.png"):
            if self.name(mask) not in cells.get("mask", ""):
                mask.unlink()

    def _write(self, rows: list[Row]) -> None:
        manifest = find_sheet(self.folder, "manifest") or self.folder / "manifest.csv"
        if manifest.suffix.lower() != ".csv":
            raise InputError(f"Labels are added to a CSV file only. Save {manifest} as manifest.csv, in its place.")
        columns = list(dict.fromkeys([*WRITTEN, *(name for row in rows for name in row)]))
        with replacing(manifest) as partial, partial.open("w", encoding="utf-8-sig", newline="") as file:
            (writer := csv.DictWriter(file, columns)).writeheader()
            writer.writerows({name: _as_text(cell) for name, cell in row.items()} for row in rows)


def _as_text(cell: str) -> str:
    """A negative score and a dash for "missing" are no formulas."""
    return cell if number(cell) is not None or is_missing(cell) else as_text(cell)
