"""Put every scan of a data folder to a bundle, as `describe` would."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from sonolex.description.loading import load_assessor
from sonolex.description.result import describe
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
from sonolex.threads import core_count

PROTOCOL = "evaluate"
WORTH_A_PROCESS = 25  # scans, for one takes seconds to start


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


def _row(model: str | Path | None, learnt_from: np.ndarray | None, record: CohortScan) -> Row:
    description = describe(record.path, model)
    scan = description.scan
    row = LabelledScan(record, scan, read_mask(record.masks[0]) if record.masks else None).row(
        description.assessment, PROTOCOL
    )
    row |= {"outlines": [nodule.outline for nodule in description.nodules], "marked": bool(find_overlays(scan.rgb))}
    return row | {"seen": None if learnt_from is None else seen.is_among(seen.picture_hash(scan.grey), learnt_from)}


def _use_one_core() -> None:
    cv2.setNumThreads(1)  # which the networks heed too


def _on_all_cores(work: Callable[[CohortScan], Row], scans: list[CohortScan]) -> list[Row]:
    """A process for each core, since much of one scan's work can use only one."""
    processes = min(core_count(), len(scans) // WORTH_A_PROCESS) or 1
    pool = Parallel(processes, "loky", return_as="generator", initializer=_use_one_core)
    return list(progress(pool(map(delayed(work), scans)), "Describing", total=len(scans), unit="scan"))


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
    predictions = _on_all_cores(partial(_row, model, learnt_from), scan_records(cohort))
    return Predicted(cohort, sources.further, sources.notes, beside_reference(predictions, cohort, settings), settings)
