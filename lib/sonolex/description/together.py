"""Several scans, or a split screen's panes, as views of one nodule."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from sonolex.description import text
from sonolex.description.assessment import Assessment, reading_of
from sonolex.description.loading import load_assessor
from sonolex.description.nodule import Nodule
from sonolex.description.result import Description, describe
from sonolex.errors import InputError
from sonolex.model.pipeline import Pipeline


def _surest_of_each_pane(description: Description) -> list[Nodule]:
    surest: dict[object, Nodule] = {}
    for nodule in description.nodules:  # in falling confidence
        surest.setdefault(nodule.pane, nodule)
    return list(surest.values())


def diameters(views: Sequence[Nodule]) -> list[float] | None:
    """The greatest width and height. The least width is the third, for planes at right angles."""
    if not (sizes := [view.size_mm for view in views if view.size_mm]):
        return None
    widths, heights = zip(*sizes, strict=True)
    return [max(widths), max(heights), min(widths)][: 1 + len(sizes)]


def combined(model: Pipeline, views: Sequence[Nodule]) -> Nodule:
    """Read from the mean of the views' evidence, with the outline of the surest one."""
    evidence = np.mean([view.evidence for view in views], axis=0)
    surest = max(views, key=lambda view: view.confidence)
    return replace(surest, size_mm=diameters(views), **reading_of(model, evidence))


@dataclass(frozen=True)
class Together(Description):
    """One assessment. Its box and outline are those in `scan`, which has the surest view."""

    alone: Sequence[Description] = field(repr=False)  # each scan as it is described by itself

    @property
    def views(self) -> list[Description]:
        """Each scan with the joint answer, and with its own outlines and sizes."""

        def placed(view: Nodule) -> Nodule:
            own = {name: getattr(view, name) for name in ("box", "outline", "confidence", "size_mm")}
            return replace(self.nodules[0], **own)

        return [
            replace(scan, assessment=scan.assessment._replace(nodules=list(map(placed, _surest_of_each_pane(scan)))))
            for scan in self.alone
        ]

    @property
    def note(self) -> str:
        used = sum(len(_surest_of_each_pane(scan)) for scan in self.alone)
        further = sum(len(scan.nodules) for scan in self.alone) - used
        notes = [text.together(used, self.assessment.views, further)] if self.assessed else []
        notes += [text.no_nodule(self.p_malignant)] if self.assessed and not self.nodules else []
        notes += [f"{scan.image}: {' '.join(scan.caveats)}" for scan in self.alone if scan.caveats]
        return " ".join([*notes, *[text.PHANTOM_MODEL] * self.phantom_model])

    def to_dict(self) -> dict[str, Any]:
        views = [
            {"image": scan.image, "box": view.box, "outline": view.outline, "size_mm": view.size_mm}
            | {"p_malignant": view.p_malignant}
            for scan in self.alone
            for view in _surest_of_each_pane(scan)
        ]
        return super().to_dict() | {"views": views}


def describe_together(
    scans: Sequence[str | Path | np.ndarray],
    model: str | Path | None = None,
    encoder: str | Path | None = None,
    anyway: bool = False,
) -> Together:
    """One assessment of the surest nodule in each scan and pane. The other arguments are those of `describe`."""
    if isinstance(scans, str | Path | np.ndarray):
        scans = [scans]
    if not scans:
        raise InputError("No scans were given.")
    if not (pipeline := load_assessor(model, encoder).pipeline):
        raise InputError("The first paper's model cannot combine views.")
    alone = [describe(scan, model, encoder=encoder, anyway=anyway) for scan in scans]
    views = [view for scan in alone for view in _surest_of_each_pane(scan)]
    surest = max(alone, key=lambda scan: (scan.assessed, scan.nodules[0].confidence if scan.nodules else 0))
    assessment = Assessment(
        nodules=[combined(pipeline, views)] if views else [],
        unfound=surest.assessment.unfound,
        views=sum(scan.assessment.views for scan in alone),
        doubt=surest.assessment.doubt,
    )
    return Together(" + ".join(scan.image for scan in alone), assessment, surest.phantom_model, surest.scan, alone)
