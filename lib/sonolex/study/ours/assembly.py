"""Complete our model around a trained finder and outliner, and save it as a bundle."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from safetensors.torch import load_file

from sonolex.model import bundle
from sonolex.model.locator import Locator, mask_chances
from sonolex.model.measures import Features, measure
from sonolex.model.pipeline import SonolexModel
from sonolex.model.readout import Readout
from sonolex.model.risk import RiskModel
from sonolex.scans.panes import find_panes
from sonolex.scans.reading import read_scan
from sonolex.study.cohort.splits import Split
from sonolex.study.cohort.table import BOX
from sonolex.study.ours import gate
from sonolex.study.ours.readout import Design, fit_readout
from sonolex.study.ours.risk import fit_risk, unfound_probability
from sonolex.study.ours.testing import FOUND, Evaluator, overlap, reference_mask
from sonolex.study.ours.views import Views, scan_views

READOUT_VIEWS = 4
THRESHOLDS = 0.5, 0.7
ABLATIONS = {
    "one mean over the zoom, no regions": Design(regions=False),
    "no tokens from the zoom": Design(zoom=False),
    "no tokens from the whole scan": Design(scan=False),
    "no geometry or echo measures": Design(measures=False),
    "no augmented views in the readout": Design(views=1),
}


def _features(views: Views, scans: pd.DataFrame, locator: Locator) -> list[list[Features]]:
    """The training nodules, measured inside the outlines that the outliner draws, as they will be in use."""
    arrays, count, features = views.arrays(), min(READOUT_VIEWS, views.settings.views), []
    for i, row in zip(views.scans.index.get_indexer(scans.index), scans.itertuples(), strict=True):
        zoom, picture, scan = (arrays[name][i, :count] for name in ("zoom tokens", "zoom picture", "scan tokens"))
        chances, drawn = mask_chances(locator.outliner, zoom, picture), scan_views(row, count, views.seed)
        features.append([measure(v.grey, v.window, chances[n], zoom[n], scan[n]) for n, v in enumerate(drawn)])
    return features


def _fit_describer(
    features: list[list[Features]], scans: pd.DataFrame, design: Design
) -> tuple[Readout, RiskModel | None]:
    readout, held_out = fit_readout(features, scans, design)
    readings = [readout.read(evidence) for evidence in held_out]
    log_odds = None if readings[0].log_odds is None else np.array([reading.log_odds for reading in readings])
    return readout, fit_risk(scans, [reading.values for reading in readings], log_odds)


def _detection(locator: Locator, validation: pd.DataFrame) -> dict[str, float]:
    """The threshold, and the probability of malignancy for a scan that stays below it.

    The threshold is the highest within THRESHOLDS that loses no validation nodule: a miss is the worse error.
    """
    confidences, threshold = [], THRESHOLDS[1]
    for row in validation.itertuples():
        scan = read_scan(row.path)
        candidates = [locator.candidates(locator.look(scan.grey, pane))[0] for pane in find_panes(scan)]
        best = max(candidates, key=lambda candidate: candidate.confidence)
        confidences.append(best.confidence)
        if pd.notna(row.left) and overlap(best.outline, row, reference_mask(row)) >= FOUND:
            threshold = max(min(threshold, np.floor(best.confidence * 1000) / 1000), THRESHOLDS[0])
    return {"threshold": threshold, "unfound": unfound_probability(validation[np.array(confidences) < threshold])}


def assemble(views: Views, cohort: pd.DataFrame, split: Split, heads: Path, about: Any, folder: Path) -> Evaluator:
    """Write the bundle to `folder`, from the split's training part. What is evaluated is that bundle, loaded again."""
    weights = load_file(heads / bundle.WEIGHTS)
    preprocessing = views.settings.model_dump(include={"scan_size", "zoom_size", "mirror"})
    locator, known = bundle.locator_from(weights, preprocessing), split.within(views.scans.index)
    nodules = cohort.loc[known.scans("train", "validation")].dropna(subset=BOX)
    features = _features(views, nodules, locator)
    readout, risk = _fit_describer(features, nodules, Design())
    probe = gate.fit_gate(views, views.scans.index.get_indexer(known.scans("train", "validation")))
    settings = {"model": "sonolex", "trained_on": about, "encoder": bundle.TOKENS, "preprocessing": preprocessing}
    settings |= _detection(locator, cohort.loc[known.scans("validation")]) | {"risk": risk and asdict(risk)}
    parts = {
        name: {k.split(".", 1)[1]: t for k, t in weights.items() if k.startswith(name)}
        for name in ("finder", "outliner")
    }
    parts["readout"] = {name: torch.from_numpy(array) for name, array in readout.arrays.items()}
    bundle.save_bundle(folder, settings, parts | {"gate": {"weights": torch.from_numpy(probe)}})

    model = bundle.load_bundle(folder)
    assert isinstance(model, SonolexModel)
    evaluator = Evaluator(model, split.protocol, {})
    if split.protocol == "five-fold":
        for name, design in ABLATIONS.items():
            other, its_risk = _fit_describer(features, nodules, design)
            evaluator.ablations[name] = replace(model, readout=other, risk=its_risk)
    return evaluator
