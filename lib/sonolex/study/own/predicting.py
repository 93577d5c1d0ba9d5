"""Put every scan of a data folder to a bundle, as `describe` would."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from sonolex.description.loading import load_assessor
from sonolex.description.result import Description, describe
from sonolex.model import seen
from sonolex.model.bundle import SHIPPED, BundleSettings, read_bundle
from sonolex.progress import progress
from sonolex.scans.masks import read_mask
from sonolex.scans.overlays import find_overlays
from sonolex.study.cohort.record import CohortScan
from sonolex.study.cohort.sources import read_sources
from sonolex.study.cohort.table import scan_records
from sonolex.study.evaluation.metrics import with_reference
from sonolex.study.evaluation.operating import RANKS
from sonolex.study.ours.testing import LabelledScan, Row
from sonolex.study.own.subgroups import subgroup_columns
from sonolex.study.run import find_data

PROTOCOL = "evaluate"


@dataclass
class Predicted:
    cohort: pd.DataFrame  # with each patient as a group
    further: pd.DataFrame  # the manifests' further columns
    notes: dict[str, str]  # on what was not read
    rows: pd.DataFrame  # each scan's prediction beside its reference. A normal scan counts as no cancer
    model: BundleSettings


def with_patients(cohort: pd.DataFrame) -> pd.DataFrame:
    """Where a source names no patients, each scan is one."""
    patient = cohort.source + "/" + cohort.patient.fillna("scan " + cohort.image)
    return cohort.assign(group=pd.factorize(patient, sort=True)[0])


def _row(record: CohortScan, description: Description, learnt_from: np.ndarray | None) -> Row:
    scan = description.scan
    row = LabelledScan(record, scan, read_mask(record.masks[0]) if record.masks else None).row(
        description.assessment, PROTOCOL
    )
    row |= {"outlines": [nodule.outline for nodule in description.nodules], "marked": bool(find_overlays(scan.rgb))}
    return row | {"seen": None if learnt_from is None else seen.is_among(seen.picture_hash(scan.grey), learnt_from)}


def beside_reference(predictions: list[Row], cohort: pd.DataFrame, model: BundleSettings) -> pd.DataFrame:
    """A refused scan stays in, as one in which nothing was found."""
    rows = with_reference(pd.DataFrame(predictions).assign(repeat=0), cohort)
    scored = rows.p_malignant.astype(float)
    return rows.assign(
        p_malignant=scored.fillna(model.unfound) if scored.notna().any() else scored,
        malignant_true=rows.malignant_true.mask(rows.scan.map(cohort.normal), 0),
        lesion=~rows.scan.map(cohort.normal),
        rank=rows["scan category"].map(RANKS).astype(float).fillna(-1),
    )


def predict_folder(data: str | Path, model: str | Path | None = None, by: Sequence[str] = ()) -> Predicted:
    """Nothing is trained, and no scan is left out. The columns in `by` are checked before the long wait."""
    settings = load_assessor(model).settings
    learnt_from = read_bundle(Path(model or SHIPPED).expanduser()).weights.get(seen.KEY)
    sources = read_sources(find_data(data) or Path())
    cohort = with_patients(sources.cohort)
    subgroup_columns(cohort, sources.further, by)
    predictions = [
        _row(record, describe(record.path, model), learnt_from)
        for record in progress(scan_records(cohort), "Describing", unit="scan")
    ]
    return Predicted(cohort, sources.further, sources.notes, beside_reference(predictions, cohort, settings), settings)
