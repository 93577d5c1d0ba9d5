"""What the model suggests for each scan. It works ahead in the background, so that the next scan is ready."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sonolex.description.assessment import assess, reading_of
from sonolex.description.loading import load_assessor
from sonolex.description.nodule import Nodule, SonolexNodule
from sonolex.description.result import describe
from sonolex.errors import InputError
from sonolex.lexicon import DESCRIPTORS
from sonolex.scans.geometry import Box
from sonolex.scans.reading import Scan
from sonolex.spellings import margin_labels
from sonolex.study.review.reading import Finding


class Suggestion(NamedTuple):
    findings: list[Finding]
    assessed: bool
    doubt: float  # from 0 to 1
    note: str


def _finding(nodule: Nodule) -> Finding:
    values = {name: nodule.values[name] for name in DESCRIPTORS if name in nodule.values}
    return Finding(nodule.outline, evidence=nodule.evidence.tolist(), suggested=values)


def _doubt(nodule: Nodule) -> float:
    """That it is a nodule, and on average that each descriptor has its likeliest value."""
    return 1 - nodule.confidence * float(np.mean([max(own.values()) for own in nodule.chances.values()] or [1]))


class Suggestions:
    def __init__(self, scans: Sequence[Path], model: str | Path | None) -> None:
        if not (pipeline := load_assessor(model).pipeline):
            raise InputError("The first paper's model cannot be used for a review.")
        self.model, self.pipeline, self.scans = model, pipeline, scans
        self.ready: dict[Path, Suggestion] = {}
        self.stopped = threading.Event()
        threading.Thread(target=self._work_ahead, daemon=True).start()

    def _work_ahead(self) -> None:
        for scan in takewhile(lambda _: not self.stopped.is_set(), self.scans):
            with suppress(InputError):  # it is said when the reader gets there
                self.of(scan)

    def of(self, scan: Path) -> Suggestion:
        if scan not in self.ready:
            found = describe(scan, self.model)
            doubt = max(map(_doubt, found.nodules), default=0)
            self.ready[scan] = Suggestion(
                list(map(_finding, found.nodules)), found.assessed, doubt, " ".join(found.caveats)
            )
        return self.ready[scan]

    def in_box(self, scan: Scan, box: Box) -> Finding:
        if not (nodules := assess(self.pipeline, scan, box, anyway=True).nodules):
            raise InputError("This picture is blank or too small to read.")
        return replace(_finding(nodules[0]), redrawn=True)

    def answer(self, finding: Finding) -> str:
        """The model's report, with the reader's descriptors in place of its own."""
        if not finding.evidence:
            return ""
        settings, read = self.pipeline.settings, reading_of(self.pipeline, np.array(finding.evidence, np.float32))
        nodule = SonolexNodule([], finding.outline, 1.0, lexicon=settings.lexicon, scale=settings.risk, **read)
        given = {name: value for name, value in finding.given.items() if name in settings.lexicon.options}
        if margins := given.get("margin"):
            given["margin"] = str(margin_labels(margins)["margin"])
        return nodule.correct(**given).text
