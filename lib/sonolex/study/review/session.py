"""A reader's way through a folder of scans: each thing that they can do, and what they then see."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from sonolex.errors import InputError
from sonolex.lexicon import CATEGORIES, DESCRIPTORS
from sonolex.scans.folders import list_scans
from sonolex.scans.geometry import Box, share_within
from sonolex.scans.reading import Scan, read_scan
from sonolex.spellings import is_missing, margin_labels, term
from sonolex.study.cohort.sheets import find_sheet
from sonolex.study.review.labels import LabelFolder
from sonolex.study.review.reading import Finding, Reading, Work
from sonolex.study.review.suggestions import Suggestions

SAME_NODULE = 0.5  # the share of either box that lies in the other
LEAST_SPAN = 0.4  # of a reader's box, for the model's outline in it to be used
LEAST_AREA = 50  # pixels


def _box(finding: Finding) -> Box:
    left, top, width, height = cv2.boundingRect(np.array(finding.outline, np.int32))
    return left, top, left + width, top + height


def _ellipse(box: Box) -> list[list[int]]:
    left, top, right, bottom = box
    middle, radii = ((left + right) // 2, (top + bottom) // 2), ((right - left) // 2, (bottom - top) // 2)
    return cv2.ellipse2Poly(middle, radii, 0, 0, 350, 10).tolist()


class Session:
    """Each action is saved before it returns. Only `accept` makes labels."""

    def __init__(self, labels: LabelFolder, model: str | Path | None, *, blind: bool, in_order: bool) -> None:
        self.labels, self.in_order, rows = labels, in_order or blind, labels.rows()
        self.scans = self._scans([row["image"] for row in rows if "image" in row])
        self.done = {scan for scan in self.scans if (work := labels.work(scan)) and work.accepted}
        self.suggestions = None if blind else Suggestions([s for s in self.scans if s not in self.done], model)
        self.visited: list[Path] = []
        self.undoable: list[tuple[Path, Work | None]] = []
        self.path = self.scans[0]
        unfinished = [scan for scan in self.scans if (work := labels.work(scan)) and work.draft != work.accepted]
        self._open(unfinished[0] if unfinished else self._next_to_do() or self.scans[0])

    def _scans(self, listed: Sequence[str]) -> list[Path]:
        """With a manifest of their own, those that it lists, for its masks are pictures too."""
        if find_sheet(self.labels.scans, "manifest"):
            scans = sorted({Path(os.path.normpath(self.labels.folder / name)) for name in listed})
        elif sources := [folder for folder in self.labels.scans.glob("*/") if find_sheet(folder, "manifest")]:
            raise InputError(f"{sources[0]} has a manifest of its own. Review one such folder at a time.")
        else:
            scans = list_scans(self.labels.scans)
        if not scans:
            raise InputError(f"{self.labels.scans} has no scans.")
        return scans

    def _open(self, path: Path) -> None:
        self.path, self.selected, self.note = path, 0, ""
        self.visited += [path] * (path not in self.visited)
        self.scan: Scan | None = None
        try:
            self.scan = read_scan(path)
        except InputError as error:
            self.note = str(error)
        saved = self.labels.work(path)
        self.work = saved or Work(Reading())
        if self.suggestions and self.scan and not saved:
            findings, assessed, _, self.note = self.suggestions.of(path)
            self.work = Work(Reading(findings, assessed and not findings, len(findings)))
        elif self.suggestions and saved and self.draft.found is None:  # it was read blind, and stays so
            self.note = "You read this scan blind, so the model's answer is not shown."

    def _next_to_do(self) -> Path | None:
        """Of those not seen yet, the least certain that is ready. After those, the next that was skipped."""
        to_do = [scan for scan in self.scans if scan not in self.done]
        unseen = [scan for scan in to_do if scan not in self.visited]
        ready = {} if self.in_order or not self.suggestions else self.suggestions.ready
        if unseen:
            return max(unseen, key=lambda scan: ready[scan].doubt if scan in ready else -1)
        later = self.visited[self.visited.index(self.path) + 1 :] + self.visited if self.visited else []
        return next((scan for scan in later if scan in to_do), None)

    @property
    def draft(self) -> Reading:
        return self.work.draft

    @property
    def _helper(self) -> Suggestions | None:
        return None if self.draft.found is None else self.suggestions

    def _store(self, work: Work | None) -> None:
        assert self.scan
        self.labels.save(self.path, work, self.scan.grey.shape)
        self.done = (self.done - {self.path}) | ({self.path} if work and work.accepted else set())

    def _save(self, work: Work) -> None:
        if not self.scan:
            raise InputError("This file cannot be read, so it cannot be labelled.")
        before = self.labels.work(self.path)
        self._store(work)
        self.undoable.append((self.path, before))
        self.work = work

    def _edit(self, **changes: Any) -> None:
        self._save(replace(self.work, draft=replace(self.draft, **changes)))

    def _put(self, number: int, finding: Finding) -> None:
        findings = list(self.draft.findings)
        findings[number : number + 1] = [finding]
        self._edit(findings=findings, normal=False)
        self.selected = number

    def _finding(self) -> Finding:
        if not self.draft.findings:
            raise InputError("There is no nodule. Drag a box to add one.")
        return self.draft.findings[self.selected]

    def _inside(self, points: Sequence[Sequence[float]]) -> np.ndarray:
        height, width = self.scan.grey.shape if self.scan else (1, 1)
        return np.array(points).round().clip(0, [width - 1, height - 1]).astype(np.int32)

    def _read(self, outline: list[list[int]]) -> Finding:
        """The model's reading of what lies in an outline's box, if it may help."""
        if cv2.contourArea(np.array(outline, np.int32)) < LEAST_AREA:
            raise InputError("That is too small for a nodule.")
        drawn = Finding(outline, redrawn=True)
        return self._helper.in_box(self.scan, _box(drawn)) if self._helper and self.scan else drawn

    def draw_box(self, corners: Sequence[Sequence[float]], move: bool = False) -> None:
        """A box on a nodule moves it, as any box does the selected one with `move`. Another box adds one."""
        points = self._inside(corners)
        box: Box = (*points.min(0).tolist(), *points.max(0).tolist())
        ellipse = self._inside(_ellipse(box)).tolist()
        finding, findings = self._read(ellipse), self.draft.findings
        if share_within(box, _box(finding)) < LEAST_SPAN:  # the model does not see what the reader does
            finding = replace(finding, outline=ellipse)
        shares = [max(share_within(box, _box(own)), share_within(_box(own), box)) for own in findings]
        if findings and (move or max(shares) >= SAME_NODULE):
            number = self.selected if move else int(np.argmax(shares))
            self._put(number, replace(finding, given=findings[number].given))
        else:
            self._put(len(findings), finding)

    def reshape(self, outline: Sequence[Sequence[float]]) -> None:
        points = self._inside(outline).tolist()
        self._put(self.selected, replace(self._read(points), outline=points, given=self._finding().given))

    def select(self, number: int) -> None:
        self.selected = min(number, max(len(self.draft.findings) - 1, 0))

    def label(self, name: str, value: str | None) -> None:
        """A descriptor, or the reader's own category. None leaves it without a label."""
        if value and name == "margin":
            margin_labels(value)
        elif value:
            value = term(name, value)
        self._put(self.selected, replace(self._finding(), given=self._finding().given | {name: value or None}))

    def delete(self) -> None:
        self._edit(findings=[own for own in self.draft.findings if own is not self._finding()])
        self.selected = 0

    def make_first(self) -> None:
        self._edit(findings=sorted(self.draft.findings, key=lambda own: own is not self._finding()))
        self.selected = 0

    def mark_normal(self) -> None:
        self._edit(findings=[], normal=True)
        self.selected = 0

    def name_patient(self, patient: str) -> None:
        if is_missing(patient):
            raise InputError("A scan needs a patient, which keeps that patient's scans in one fold.")
        self._edit(patient=patient.strip())

    def accept(self) -> None:
        if not (self.draft.findings or self.draft.normal):
            raise InputError("Drag a box around a nodule, or mark the scan normal.")
        self._save(Work(self.draft, accepted=self.draft))
        if following := self._next_to_do():
            self._open(following)

    def forward(self) -> None:
        """Without accepting anything. Once all are done, it goes through those."""
        place = self.visited.index(self.path) + 1
        if place < len(self.visited):
            self._open(self.visited[place])
        else:
            self._open(self._next_to_do() or self.scans[(self.scans.index(self.path) + 1) % len(self.scans)])

    def back(self) -> None:
        """After the scans of this sitting come those that were done before."""
        earlier = [scan for scan in self.scans if scan in self.done and scan not in self.visited]
        if earlier and self.path == self.visited[0]:
            self.visited.insert(0, earlier[-1])
        self._open(self.visited[max(self.visited.index(self.path) - 1, 0)])

    def undo(self) -> None:
        if not self.undoable:
            raise InputError("There is nothing to undo.")
        path, work = self.undoable[-1]
        self._open(path)
        self._store(work)
        self.undoable.pop()
        self._open(path)

    def view(self) -> dict[str, Any]:
        findings = [
            {"outline": own.outline, "labels": own.labels, "given": list(own.given)}
            | {"answer": self._helper.answer(own) if self._helper else ""}
            for own in self.draft.findings
        ]
        return {
            **{"image": os.path.relpath(self.path, self.labels.scans), "state": self.work.state},
            **{
                "patient": self.draft.patient or self.labels.patient(self.path),
                "findings": findings,
                "selected": self.selected,
                "normal": self.draft.normal,
            },
            **{"note": self.note, "done": len(self.done), "scans": len(self.scans), "reader": self.labels.reader},
            "options": {**DESCRIPTORS, "category": list(CATEGORIES)},
        }
