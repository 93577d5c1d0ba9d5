"""Put one split's training scans through its finder and outliner, and fit all that needs their tokens."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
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
from sonolex.study.ours.view_cache import PARTS, Part, ViewCache
from sonolex.study.ours.views import scan_views

READOUT_VIEWS = 10
AT_ONCE = 12  # nodules


def _features(
    views: ViewCache, learners: Mapping[Part, Learner], count: int, nodules: Sequence[CohortScan]
) -> Iterator[Features]:
    """Inside the outlines that the outliner draws, as they will be measured in use."""
    passes = {}
    for part, learner in learners.items():
        seen = [views.read(nodule, part, slice(count)) for nodule in nodules]
        passes[part] = learner.segment(np.concatenate([s.shown for s in seen]), np.concatenate([s.small for s in seen]))
    (scan_tokens, _), (zoom_tokens, chances) = passes["finder"], passes["outliner"]
    for row, view in enumerate(view for nodule in nodules for view in scan_views(nodule, range(count), views.seed)):
        yield measure(view.grey, view.window, chances[row], zoom_tokens[row], scan_tokens[row])


def _measure_nodules(views: ViewCache, learners: Mapping[Part, Learner], nodules: pd.DataFrame) -> MeasuredNodules:
    count, records = min(READOUT_VIEWS, views.settings.views), scan_records(nodules)
    features = partial(_features, views, learners, count)
    rows = (row for start in range(0, len(records), AT_ONCE) for row in features(records[start : start + AT_ONCE]))
    return MeasuredNodules.gather(nodules, count, rows)


def score_scans(
    refusable: Refusable,
    scans: pd.DataFrame,
    heads: Mapping[Part, Path],
    readouts: Mapping[str, ReadoutInputs],
    folder: Path,
) -> None:
    """Store the gate, and under each readout's name its first step and its held-out evidence."""
    views = refusable.views
    learners = {part: Learner.trained(part, views.schedule(part).tuned, heads[part]) for part in PARTS}
    gate = fit_gate(refusable, scan_records(scans), learners["finder"])
    arrays = {f"gate.{name}": weights for name, weights in vars(gate).items() if weights is not None}
    nodules = _measure_nodules(views, learners, scans.dropna(subset="boxes"))
    for name, inputs in readouts.items():
        readout, evidence = fit_scores(nodules, inputs)
        arrays |= {f"{name}.{key}": array for key, array in (readout.to_arrays() | {"evidence": evidence}).items()}
    safetensors.numpy.save_file(
        {name: np.ascontiguousarray(a, np.float32) for name, a in arrays.items()}, folder / WEIGHTS
    )
