"""What a model makes of a picture, and how ours gets there from its candidates."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from sonolex.description.nodule import Nodule, SonolexNodule
from sonolex.model.gate import Admitted, Doubt
from sonolex.model.locator import Candidate, FirstPass
from sonolex.model.pipeline import Pipeline
from sonolex.scans.geometry import Box
from sonolex.scans.reading import Scan


class Assessment(NamedTuple):
    """What a model makes of a picture."""

    nodules: list[Nodule]  # in falling confidence
    unfound: float | None = None  # the probability of malignancy if there are none
    views: int = 1  # the panes that were assessed
    other_panes: int = 0  # and those that are no B-mode scan
    doubt: Doubt | None = None  # why it was refused, or would have been

    @property
    def p_malignant(self) -> float | None:
        """That of the most suspicious nodule."""
        if not self.nodules:
            return self.unfound
        return max((nodule.p_malignant for nodule in self.nodules if nodule.p_malignant is not None), default=None)

    @property
    def category(self) -> str | None:
        """That of the most suspicious nodule."""
        worst = max(self.nodules, key=lambda nodule: nodule.p_malignant or 0, default=None)
        return worst.category if worst else None


def reading_of(model: Pipeline, evidence: np.ndarray) -> dict[str, Any]:
    """The fields of a nodule that follow from its evidence."""
    risk, reading = model.settings.risk, model.readout.read(evidence)
    rest = risk.rest(reading, model.settings.lexicon) if risk else 0
    return {"evidence": evidence, "values": dict(reading.values), "chances": reading.chances, "rest": rest}


def describe_candidate(model: Pipeline, candidate: Candidate) -> Nodule:
    return SonolexNodule(
        box=candidate.box,
        outline=candidate.outline.tolist(),
        confidence=candidate.confidence,
        lexicon=model.settings.lexicon,
        size_mm=candidate.pane.size_mm(candidate.box),
        scale=model.settings.risk,
        pane=candidate.pane.box,
        **reading_of(model, model.readout.evidence(candidate.features)),
    )


def assessment_of(nodules: Iterable[Nodule], admitted: Admitted, unfound: float | None) -> Assessment:
    ranked = sorted(nodules, key=lambda nodule: -nodule.confidence)
    return Assessment(ranked, unfound if admitted.views else None, len(admitted.views), *admitted[1:])


def assess_candidates(model: Pipeline, admitted: Admitted, candidates: list[list[Candidate]]) -> Assessment:
    """From the candidates of each admitted view."""
    nodules = [describe_candidate(model, found) for of_view in candidates for found in model.reported(of_view)]
    return assessment_of(nodules, admitted, model.settings.unfound if model.settings.risk else None)


def assess_box(model: Pipeline, view: FirstPass, box: Box) -> Assessment:
    return Assessment([describe_candidate(model, model.locator.in_box(view, np.array(box, float)))])


def assess(model: Pipeline, scan: Scan, box: Box | None = None, anyway: bool = False) -> Assessment:
    admitted = model.views(scan, box, anyway)
    if box and admitted.views:
        return assess_box(model, admitted.views[0], box)._replace(doubt=admitted.doubt)
    return assess_candidates(model, admitted, [model.locator.candidates(view) for view in admitted.views])
