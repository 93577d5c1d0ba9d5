"""Move a bundle's linear parts towards a few new labels. Each is drawn towards what it was, so few move it little."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit, logsumexp, softmax

from sonolex.description.assessment import reading_of
from sonolex.lexicon import without_round_orientation
from sonolex.model.pipeline import Pipeline
from sonolex.model.readout import Output
from sonolex.model.risk import RiskModel
from sonolex.study.cohort.record import CohortScan

WEIGHT_PULL, BIAS_PULL = 4.0, 1.0  # the precisions of Gaussian priors on the changes
EARLIER_CASES = 50  # as how many new ones the earlier shares of each value count
LEAST_SLOPE = 0.2  # so that a recalibration never reverses the order of scans


class Look(NamedTuple):
    """What the networks found in a scan, from which the linear parts can answer again."""

    record: CohortScan
    evidence: list[np.ndarray]  # of each reported nodule
    labelled: int | None  # which of them the labels are about
    overlap: float  # with the labelled nodule, or NaN if that was never located


def _change(x: np.ndarray, logits: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """What a multinomial regression on `x`, whose last column is constant, adds to these logits: a row a class."""
    pull, shape = np.r_[np.full(x.shape[1] - 1, WEIGHT_PULL), BIAS_PULL], (logits.shape[1], x.shape[1])
    truth = np.eye(shape[0])[classes]

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        change = flat.reshape(shape)
        new = logits + x @ change.T
        misfit = (logsumexp(new, axis=1) - (new * truth).sum(1)).sum() + (pull * change**2).sum() / 2
        return misfit, ((softmax(new, axis=1) - truth).T @ x + pull * change).ravel()

    return minimize(loss, np.zeros(np.prod(shape)), jac=True, method="L-BFGS-B").x.reshape(shape)


def described(looks: Sequence[Look], name: str) -> list[Look]:
    """Those whose nodule was found, and has that label."""
    return [
        look for look in looks if look.labelled is not None and without_round_orientation(look.record.labels).get(name)
    ]


def with_descriptor(model: Pipeline, looks: Sequence[Look], name: str) -> Pipeline:
    """That descriptor's output, from the same evidence as it read before."""
    if not (looks := described(looks, name)):
        return model
    old, values = model.readout.outputs[name], model.settings.lexicon.options[name]
    evidence = np.array([look.evidence[look.labelled or 0] for look in looks])
    classes, read = np.array([values.index(str(look.record.labels[name])) for look in looks]), old.weights.any(0)
    change = _change(np.c_[evidence[:, read], np.ones(len(looks))], evidence @ old.weights.T + old.bias, classes)
    weights = old.weights.copy()
    weights[:, read] += change[:, :-1]
    shares = (EARLIER_CASES * old.shares + np.bincount(classes, minlength=len(values))) / (EARLIER_CASES + len(looks))
    output = Output(*(np.asarray(part, np.float32) for part in (weights, old.bias + change[:, -1], shares)))
    return replace(model, readout=replace(model.readout, outputs=model.readout.outputs | {name: output}))


def is_cancer(look: Look) -> bool | None:
    return False if look.record.normal else look.record.malignant


def _risk(model: Pipeline) -> RiskModel:
    assert model.settings.risk
    return model.settings.risk


def log_odds_of(model: Pipeline, evidence: np.ndarray) -> float:
    read = reading_of(model, evidence)
    return _risk(model).described(without_round_orientation(read["values"])) + read["rest"]


def _scan_log_odds(model: Pipeline, look: Look) -> float:
    return max((log_odds_of(model, own) for own in look.evidence), default=logit(model.settings.unfound))


def _logistic_change(x: np.ndarray, log_odds: np.ndarray, looks: Sequence[Look]) -> np.ndarray:
    """What to add to the log-odds for each column of `x`, and then as a constant."""
    cancers = np.array([is_cancer(look) for look in looks], int)
    logits = np.c_[np.zeros(len(looks)), log_odds]
    return np.diff(_change(np.c_[x, np.ones(len(looks))], logits, cancers), axis=0)[0]


def recalibrated(model: Pipeline, looks: Sequence[Look]) -> Pipeline:
    """A new slope and intercept for the log-odds, which leave the order of scans as it is."""
    looks, risk = [look for look in looks if is_cancer(look) is not None], _risk(model)
    log_odds = np.array([_scan_log_odds(model, look) for look in looks])
    steeper, shift = _logistic_change(log_odds, log_odds, looks).tolist()
    slope = max(1 + steeper, LEAST_SLOPE)
    scaled = {
        name: slope * getattr(risk, name) for name in ("from_descriptors", "from_chances", "from_pixels", "simple_cyst")
    }
    unfound = round(float(expit(slope * logit(model.settings.unfound) + shift).clip(1e-4, 1 - 1e-4)), 4)
    risk = replace(risk, **scaled, offset=slope * risk.offset + shift)
    return replace(model, settings=replace(model.settings, risk=risk, unfound=unfound))


def reweighed(model: Pipeline, looks: Sequence[Look]) -> Pipeline:
    """New shares for the descriptors and the pixels in the log-odds, from each scan's most suspicious nodule."""
    looks, risk = [look for look in looks if look.evidence and is_cancer(look) is not None], _risk(model)
    if not looks:
        return model
    worst = [max(look.evidence, key=lambda own: log_odds_of(model, own)) for look in looks]
    x = np.array([(risk.expected(reading), reading.log_odds or 0) for reading in map(model.readout.read, worst)])
    chances, pixels, shift = _logistic_change(x, np.array([log_odds_of(model, own) for own in worst]), looks).tolist()
    risk = replace(
        risk,
        from_chances=max(risk.from_chances + chances, -risk.from_descriptors),
        from_pixels=max(risk.from_pixels + pixels, 0),
        offset=risk.offset + shift,
    )
    return replace(model, settings=replace(model.settings, risk=risk))
