"""Read a bundle of an earlier format as one of today's. Its files stay as they are."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from itertools import product
from typing import Any

import numpy as np

from sonolex.lexicon import CATEGORIES, DESCRIPTORS
from sonolex.model.risk import RiskModel
from sonolex.study.carrilero.category import TERMS, CategoryModel, certain
from sonolex.study.ours.risk import fit_weights

ASSUMED_UNFOUND = 0.05  # format 1 did not record how many of the scans without a find are cancers
CASES = 250  # how many nodules an ordinal model's answers count as


def _weights_like(ordinal: CategoryModel) -> RiskModel:
    """The scale that comes closest to an ordinal model's categories, over every combination of descriptors."""
    cases = [dict(zip(DESCRIPTORS, values, strict=True)) for values in product(*DESCRIPTORS.values())]
    shares = dict(zip(TERMS, ordinal.typical, strict=True))
    counts = np.array([np.prod([shares[term] + 0.01 for term in case.items()]) for case in cases])
    likelihoods = np.array([CATEGORIES[ordinal.ranked(certain(case))[0]].likelihood for case in cases])
    return fit_weights(cases, likelihoods, CASES * counts / counts.sum())


def from_format_1(settings: dict[str, Any], weights: Mapping[str, Any]) -> dict[str, Any]:
    """Our model had a category apart from its probability. The probability stays, and the category now follows it."""
    settings = settings | {"unfound": ASSUMED_UNFOUND}
    if settings["model"] != "sonolex":
        return settings
    risk = _weights_like(CategoryModel(**settings["category"])) if settings["category"] else None
    if "readout.malignant weights" in weights:
        risk = replace(risk or RiskModel(0.0, {}), from_descriptors=0.0, from_pixels=1.0)
    return settings | {"risk": risk and asdict(risk)}
