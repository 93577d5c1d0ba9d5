"""Complete our model around a trained finder and outliner, and save it as a bundle."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from safetensors.torch import load_file

from sonolex.assessment import bundle
from sonolex.assessment.evaluation import FOUND, Evaluator, overlap, reference_mask
from sonolex.assessment.regression import fit_ordinal, fit_scores, stated
from sonolex.assessment.sonolex_model import SonolexModel
from sonolex.data.cohort import BOX
from sonolex.data.scans import read_scan
from sonolex.data.splits import Split
from sonolex.lexicon import DESCRIPTORS
from sonolex.models.locator import Locator, mask_chances
from sonolex.models.measures import Features, measure
from sonolex.models.readout import SCORES, Readout
from sonolex.training import gate
from sonolex.training.readout import Design, fit_readout
from sonolex.training.views import Views, scan_views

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
) -> tuple[Readout, Any, np.ndarray]:
    """The readout, the category model, and the held-out evidence.

    The category learns from the radiologist's descriptors and from predicted ones: after a correction it reads both.
    """
    readout, evidence = fit_readout(features, scans, design)
    graded = (scans.category.notna() & scans[list(DESCRIPTORS)].notna().any(axis=1)).to_numpy()
    cases = stated(scans[graded], list(DESCRIPTORS))
    for chances in map(readout.chances, evidence[graded]):
        cases.append({n: dict(zip(DESCRIPTORS[n], p, strict=True)) for n, p in chances.items() if n in DESCRIPTORS})
    predicted = slice(graded.sum(), None)
    return readout, fit_ordinal(cases, list(scans.category[graded]) * 2, predicted) if cases else None, evidence


def _threshold(locator: Locator, scans: pd.DataFrame) -> float:
    """The highest confidence within THRESHOLDS that loses no validation nodule: a miss is the worse error."""
    confidences = [THRESHOLDS[1]]
    for row in scans.dropna(subset=BOX).itertuples():
        best = locator.candidates(locator.look(read_scan(row.path).grey))[0]
        if overlap(best.outline, row, reference_mask(row)) >= FOUND:
            confidences.append(best.confidence)
    return max(round(min(confidences), 3), THRESHOLDS[0])


def assemble(views: Views, cohort: pd.DataFrame, split: Split, heads: Path, about: Any, folder: Path) -> Evaluator:
    """Write the bundle to `folder`, from the split's training part. What is evaluated is that bundle, loaded again."""
    weights = load_file(heads / bundle.WEIGHTS)
    preprocessing = views.settings.model_dump(include={"scan_size", "zoom_size", "mirror"})
    locator, known = bundle.locator_from(weights, preprocessing), split.within(views.scans.index)
    nodules = cohort.loc[known.scans("train", "validation")].dropna(subset=BOX)
    features = _features(views, nodules, locator)
    readout, category, evidence = _fit_describer(features, nodules, Design())
    probe = gate.fit_gate(views, views.scans.index.get_indexer(known.scans("train", "validation")))
    settings = {"model": "sonolex", "trained_on": about, "encoder": bundle.TOKENS, "preprocessing": preprocessing}
    settings["threshold"] = _threshold(locator, cohort.loc[known.scans("validation")])
    parts = {
        name: {k.split(".", 1)[1]: t for k, t in weights.items() if k.startswith(name)}
        for name in ("finder", "outliner")
    }
    parts["readout"] = {name: torch.from_numpy(array) for name, array in readout.arrays.items()}
    bundle.save_bundle(folder, settings, category, parts | {"gate": {"weights": torch.from_numpy(probe)}})

    model = bundle.load_bundle(folder)
    assert isinstance(model, SonolexModel)
    evaluator, graded = Evaluator(model, split.protocol, {}, None), nodules.category.notna().to_numpy()
    if split.protocol == "five-fold":
        for name, design in ABLATIONS.items():
            other, its_category, _ = _fit_describer(features, nodules, design)
            evaluator.ablations[name] = replace(model, readout=other, category=its_category)
        if graded.any():
            evaluator.category_from_image = fit_scores(evidence[graded, : len(SCORES)], list(nodules.category[graded]))
    return evaluator
