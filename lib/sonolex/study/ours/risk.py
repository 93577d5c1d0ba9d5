"""Fit our model's scale: the descriptors' weights, and then the share of the pixels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from sonolex.lexicon import CATEGORIES, DESCRIPTORS, LEXICON, Values, without_round_orientation
from sonolex.model.logistic import Limits, constrained_logistic
from sonolex.model.readout import Reading
from sonolex.model.risk import RiskModel
from sonolex.model.risk_weights import fit_weights

CYST_PRIOR = -2.0


def _with_pixels(risk: RiskModel, readings: list[Reading], malignant: np.ndarray) -> RiskModel:
    cysts = [LEXICON.is_simple_cyst(without_round_orientation(reading.values)) for reading in readings]
    x = np.array([(risk.expected(r), r.log_odds, cyst, 1) for r, cyst in zip(readings, cysts, strict=True)])
    signs = Limits(np.eye(3, 4) * [1, 1, -1, 0], np.zeros(3))
    fitted = constrained_logistic(
        x, malignant, np.ones(len(x)), prior=np.array([0.5, 0.5, CYST_PRIOR, 0]), limits=signs
    )
    chances, pixels, cyst, offset = fitted.round(4).tolist()
    return replace(
        risk, from_descriptors=0.0, from_chances=chances, from_pixels=pixels, simple_cyst=cyst, offset=offset
    )


def fit_risk(scans: pd.DataFrame, readings: Sequence[Reading]) -> RiskModel | None:
    """From the training nodules' labels, and the model's readings of them that were made with their group left out.

    The weights learn from the radiologist's descriptors and from the model's, for after a correction they read both.
    Without pathology there is no reading of the pixels, and the radiologist's categories stand in for it.
    """
    blind = readings[0].log_odds is None
    likelihoods = scans.category.map({name: category.likelihood for name, category in CATEGORIES.items()})
    truth = (likelihoods if blind else scans.malignant).to_numpy(float)
    known = np.flatnonzero(~np.isnan(truth))
    stated = scans[list(DESCRIPTORS)]
    labelled = known[stated.notna().any(axis=1).to_numpy()[known]]
    own: list[Values] = [without_round_orientation(readings[i].values) for i in known.tolist()]
    risk = None
    if len(labelled):
        cases = [*stated.iloc[labelled].to_dict("records"), *own]
        risk = fit_weights(cases, truth[np.r_[labelled, known]], counts=np.full(len(cases), 0.5), lexicon=LEXICON)
    if blind:
        return risk
    return _with_pixels(risk or RiskModel(0.0, {}), [readings[i] for i in known.tolist()], truth[known])
