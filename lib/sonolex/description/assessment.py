"""What a model makes of a picture, and how ours gets there from its candidates."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sonolex.description.nodule import Nodule, SonolexNodule
from sonolex.lexicon import without_round_orientation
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

    @property
    def p_malignant(self) -> float | None:
        """That of the most suspicious nodule."""
        if not self.nodules:
            return self.unfound
        return max((nodule.p_malignant for nodule in self.nodules if nodule.p_malignant is not None), default=None)


def in_falling_confidence(nodules: Iterable[Nodule]) -> list[Nodule]:
    return sorted(nodules, key=lambda nodule: -nodule.confidence)


def describe_candidate(model: Pipeline, candidate: Candidate) -> Nodule:
    risk, lexicon = model.settings.risk, model.settings.lexicon
    reading = model.readout.read(model.readout.evidence(candidate.features))
    return SonolexNodule(
        box=candidate.box,
        outline=candidate.outline.tolist(),
        confidence=candidate.confidence,
        values=dict(reading.values),
        chances=reading.chances,
        lexicon=lexicon,
        size_mm=candidate.pane.size_mm(candidate.box),
        scale=risk,
        rest=risk.rest(without_round_orientation(reading.values), reading.log_odds or 0, lexicon) if risk else 0,
    )


def assess_candidates(model: Pipeline, views: list[list[Candidate]], other_panes: int = 0) -> Assessment:
    nodules = [describe_candidate(model, found) for candidates in views for found in model.reported(candidates)]
    unfound = model.settings.unfound if views and model.settings.risk else None
    return Assessment(in_falling_confidence(nodules), unfound, views=len(views), other_panes=other_panes)


def assess_box(model: Pipeline, view: FirstPass, box: Box) -> Assessment:
    return Assessment([describe_candidate(model, model.locator.in_box(view, np.array(box, float)))])


def assess(model: Pipeline, scan: Scan, box: Box | None = None) -> Assessment:
    views, other_panes = model.views(scan, box)
    if box and views:
        return assess_box(model, views[0], box)
    return assess_candidates(model, [model.locator.candidates(view) for view in views], other_panes)
