"""Fit our model's scale: the descriptors' weights, within the lexicon's order, and then the share of the pixels."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
from scipy.optimize import LinearConstraint, minimize
from scipy.special import expit

from sonolex.lexicon import CATEGORIES, DESCRIPTORS, SUSPICION
from sonolex.model.risk import RiskModel, Values, is_simple_cyst
from sonolex.study.carrilero.rules import without_round_orientation

PRIOR = 1.0  # log-odds for each step of the lexicon's rank, where the data says nothing
LEAST = 0.1  # and the least that a value which is not neutral counts
CYST_PRIOR = -2.0


def _logistic(
    x: np.ndarray, y: np.ndarray, counts: np.ndarray, prior: np.ndarray, limits: LinearConstraint
) -> np.ndarray:
    """A logistic regression that is drawn towards `prior` and kept within `limits`. Its last column is constant."""
    pull = np.r_[np.ones(len(prior) - 1), 0.01]

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_odds = x @ weights
        value = counts @ (np.logaddexp(0, log_odds) - y * log_odds) + pull @ (weights - prior) ** 2 / 2
        slope = x.T @ (counts * (expit(log_odds) - y)) + pull * (weights - prior)
        return value / counts.sum(), slope / counts.sum()

    return minimize(loss, prior, jac=True, method="SLSQP", constraints=limits, tol=1e-12, options={"maxiter": 500}).x


def _lexicon_order(terms: list[tuple[str, str]]) -> LinearConstraint:
    """Each weight has its rank's sign, and within a descriptor a higher rank never weighs less."""
    unit, ranks = np.eye(len(terms), len(terms) + 1), [SUSPICION[name][value] for name, value in terms]
    signs = [np.sign(rank) * row for rank, row in zip(ranks, unit, strict=True)]
    pairs = permutations(range(len(terms)), 2)
    orders = [unit[a] - unit[b] for a, b in pairs if terms[a][0] == terms[b][0] and ranks[a] > ranks[b]]
    return LinearConstraint(np.array(signs + orders), [LEAST] * len(signs) + [0] * len(orders))


def fit_weights(cases: Sequence[Values], malignant: np.ndarray, counts: np.ndarray) -> RiskModel:
    """The scale without the pixels. `malignant` may hold probabilities, and `counts` how much each case weighs."""
    cases = [without_round_orientation(case) for case in cases]
    terms = [(name, value) for name, ranks in SUSPICION.items() for value, rank in ranks.items() if rank]
    x = np.array([[*(case.get(name) == value for name, value in terms), True] for case in cases], float)
    prior = np.array([*(PRIOR * SUSPICION[name][value] for name, value in terms), 0])
    *found, base = _logistic(x, malignant, counts, prior, _lexicon_order(terms)).round(4).tolist()
    learnt = dict(zip(terms, found, strict=True))
    return RiskModel(base, {name: {v: learnt.get((name, v), 0.0) for v in vs} for name, vs in DESCRIPTORS.items()})


def _with_pixels(risk: RiskModel, printed: list[Values], log_odds: np.ndarray, malignant: np.ndarray) -> RiskModel:
    x = np.array([(risk.described(v), z, is_simple_cyst(v), 1) for v, z in zip(printed, log_odds, strict=True)])
    signs = LinearConstraint(np.eye(3, 4) * [1, 1, -1, 0], 0)
    fitted = _logistic(x, malignant, np.ones(len(x)), np.array([0.5, 0.5, CYST_PRIOR, 0]), signs)
    described, pixels, cyst, offset = fitted.round(4).tolist()
    return replace(risk, from_descriptors=described, from_pixels=pixels, simple_cyst=cyst, offset=offset)


def fit_risk(scans: pd.DataFrame, printed: Sequence[Values], pixel_log_odds: np.ndarray | None) -> RiskModel | None:
    """From the training nodules' labels, and the model's readings of them that were made with their group left out.

    The weights learn from the radiologist's descriptors and from the model's, for after a correction they read both.
    Without pathology there is no reading of the pixels, and the radiologist's categories stand in for it.
    """
    likelihoods = scans.category.map({name: category.likelihood for name, category in CATEGORIES.items()})
    truth = (likelihoods if pixel_log_odds is None else scans.malignant).to_numpy(float)
    known = np.flatnonzero(~np.isnan(truth))
    stated = scans[list(DESCRIPTORS)]
    labelled = known[stated.notna().any(axis=1).to_numpy()[known]]
    own: list[Values] = [without_round_orientation(printed[i]) for i in known.tolist()]
    risk = None
    if len(labelled):
        cases = [*stated.iloc[labelled].to_dict("records"), *own]
        risk = fit_weights(cases, truth[np.r_[labelled, known]], counts=np.full(len(cases), 0.5))
    if pixel_log_odds is None:
        return risk
    return _with_pixels(risk or RiskModel(0.0, {}), own, pixel_log_odds[known], truth[known])


def unfound_probability(scans: pd.DataFrame) -> float:
    """Jeffreys' estimate of the share of cancers among held-out scans in which nothing was found."""
    return round(float((scans.malignant.sum() + 0.5) / ((scans.malignant.notna() | scans.normal).sum() + 1)), 4)
