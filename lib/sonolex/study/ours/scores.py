"""Put one split's training scans through its outliner, and fit all that needs their tokens."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import safetensors.numpy

from sonolex.model.bundle import WEIGHTS
from sonolex.model.measures import Features, measure
from sonolex.study.cohort.record import CohortScan
from sonolex.study.cohort.table import scan_records
from sonolex.study.ours.gate import Refusable, fit_gate
from sonolex.study.ours.learner import Learner
from sonolex.study.ours.readout import MeasuredNodules, ReadoutInputs, fit_scores
from sonolex.study.ours.view_cache import PARTS, ViewCache

READOUT_VIEWS = 10


def _features(views: ViewCache, outliner: Learner, nodule: CohortScan, count: int) -> Iterator[Features]:
    """Of its first views, inside the outlines that the outliner draws, as they will be measured in use."""
    whole, zoom = (views.read(nodule, part, slice(count)) for part in PARTS)
    chances = outliner.chances(zoom.tokens, zoom.small)
    for row, (grey, window) in enumerate(views.pictures(nodule, count)):
        yield measure(grey, window, chances[row], zoom.tokens[row], whole.tokens[row])


def _measure_nodules(views: ViewCache, outliner: Learner, nodules: pd.DataFrame) -> MeasuredNodules:
    count = min(READOUT_VIEWS, views.settings.views)
    rows = (row for nodule in scan_records(nodules) for row in _features(views, outliner, nodule, count))
    return MeasuredNodules.gather(nodules, count, rows)


def score_scans(
    refusable: Refusable,
    scans: pd.DataFrame,
    outliner: Path,
    readouts: Mapping[str, ReadoutInputs],
    folder: Path,
) -> None:
    """Store the gate, and under each readout's name its first step and its held-out evidence."""
    gate = fit_gate(refusable, scan_records(scans))
    arrays = {f"gate.{name}": weights for name, weights in vars(gate).items() if weights is not None}
    nodules = _measure_nodules(refusable.views, Learner.trained("outliner", outliner), scans.dropna(subset="boxes"))
    first_step = cache(partial(fit_scores, nodules))
    for name, inputs in readouts.items():
        readout, evidence = first_step(replace(inputs, measures=True))  # only the second step reads the measures
        arrays |= {f"{name}.{key}": array for key, array in (readout.to_arrays() | {"evidence": evidence}).items()}
    safetensors.numpy.save_file(
        {name: np.ascontiguousarray(a, np.float32) for name, a in arrays.items()}, folder / WEIGHTS
    )
