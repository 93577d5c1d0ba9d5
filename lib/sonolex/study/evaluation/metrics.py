"""Every figure of merit, computed for many weightings of the scans at once, which makes resampling cheap.

A metric takes rows of predictions joined to their reference, and weights of shape (resamples, rows).
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from sonolex.lexicon import CATEGORIES, FINDINGS, HEADLINE, MARGIN_KINDS, REASSURING
from sonolex.study.cohort.table import LABELS

Metric = Callable[[pd.DataFrame, np.ndarray], np.ndarray]
MISSED = "missed"
NEWTON_STEPS = 15
OUTPUTS = [*FINDINGS, "category", "p_malignant", "likelihood", "dice"]


def with_reference(predictions: pd.DataFrame, cohort: pd.DataFrame) -> pd.DataFrame:
    """Predictions beside their scans' source, group and labels. A label is named like `shape_true`."""
    labels = cohort[LABELS].assign(orientation=cohort.orientation.mask(cohort["shape"] == "round"))
    reference = labels.add_suffix("_true").join(cohort[["source", "group"]])
    rows = predictions.drop(columns="source", errors="ignore").join(reference, on="scan")
    return rows.assign(**{name: np.nan for name in (*OUTPUTS, "found") if name not in rows})


def without_misses(rows: pd.DataFrame) -> pd.DataFrame:
    """Less the scans in which any of these models missed the nodule, so that none of them is charged for it."""
    return rows[~rows.scan.isin(rows.scan[rows.found.eq(False)])]


def public_table(predictions: pd.DataFrame, cohort: pd.DataFrame) -> pd.DataFrame:
    """The predictions table as it is published: no reference labels, and each scan named by source and file."""
    columns = ["model", "protocol", "repeat", "fold", "source", "image", *OUTPUTS, "category_before_rules"]
    return predictions.join(cohort[["source", "image"]], on="scan").reindex(columns=columns)


def mean(values: np.ndarray | pd.Series, weights: np.ndarray) -> np.ndarray:
    """Weighted means of the values that are not NaN."""
    values = np.asarray(values, float)
    known = ~np.isnan(values)
    return (weights @ np.where(known, values, 0)) / (weights @ known)


def label_pairs(rows: pd.DataFrame, name: str) -> tuple[pd.Series, pd.Series]:
    """Reference and prediction. An empty prediction is wrong, and a margin is circumscribed or not."""
    truth, predicted = rows[f"{name}_true"], rows[name].astype("str")
    if predicted.isna().all():  # the model has no such output
        return predicted, predicted.fillna(MISSED)
    if name == "margin":
        truth = rows.circumscribed_true.map({1.0: "circumscribed", 0.0: "not circumscribed"})
        predicted = predicted.mask(predicted.isin(MARGIN_KINDS), "not circumscribed")
    return truth, predicted.fillna("2" if name == "category" else MISSED)


def kappa(name: str, rows: pd.DataFrame, weights: np.ndarray, quadratic: bool = False) -> np.ndarray:
    truth, predicted = label_pairs(rows, name)
    known = truth.notna().to_numpy()
    values = list(CATEGORIES) if quadratic else sorted({*truth.dropna(), *predicted})
    steps = np.subtract.outer(*[np.arange(len(values))] * 2)
    cost = steps**2 if quadratic else steps != 0
    a, b = (np.equal.outer(side.to_numpy(object)[known], np.array(values, object)) * 1.0 for side in (truth, predicted))
    weights = weights[:, known]
    expected = ((weights @ a) @ cost * (weights @ b)).sum(1) / weights.sum(1)
    return 1 - weights @ (a @ cost * b).sum(1) / expected


def mean_kappa(rows: pd.DataFrame, weights: np.ndarray, names: tuple[str, ...] = HEADLINE) -> np.ndarray:
    """The halo counts where the reference has it. BI-RADS-Net, which lacks it, then has no such figure."""
    labelled = [name for name in names if name != "halo" or rows.halo_true.notna().any()]
    return np.mean([kappa(name, rows, weights) for name in labelled], axis=0)


def accuracy(name: str, rows: pd.DataFrame, weights: np.ndarray) -> np.ndarray:
    truth, predicted = label_pairs(rows, name)
    return mean((truth.astype(object) == predicted).astype(float).where(truth.notna()), weights)


def majority(name: str, rows: pd.DataFrame, weights: np.ndarray) -> np.ndarray:
    """The accuracy of always answering with the commonest value."""
    truth = rows.malignant_true if name == "malignant" else label_pairs(rows, name)[0]
    return mean(truth.isin(truth.mode()[:1]).astype(float).where(truth.notna()), weights)


def _scores(rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Pathology and probability. A missed nodule has probability 0."""
    truth = rows.malignant_true.to_numpy(float) * (1 if rows.p_malignant.notna().any() else np.nan)
    return truth, rows.p_malignant.fillna(0).to_numpy(float)


def ranking_auc(truth: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    order = np.flatnonzero(truth == 0)[np.argsort(scores[truth == 0])]
    below = np.pad(weights[:, order].cumsum(1), ((0, 0), (1, 0)))
    beaten = sum(below[:, np.searchsorted(scores[order], scores[truth == 1], side)] for side in ("left", "right")) / 2
    return (weights[:, truth == 1] * beaten).sum(1) / (weights[:, truth == 1].sum(1) * below[:, -1])


def auc(rows: pd.DataFrame, weights: np.ndarray) -> np.ndarray:
    return ranking_auc(*_scores(rows), weights)


def of_calls(measure: str, truth: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> np.ndarray:
    tp, fn, fp, tn = (weights @ ((truth == t) & (positive == call)) for t in (1, 0) for call in (True, False))
    return {
        "accuracy": (tp + tn) / (tp + tn + fp + fn),
        "sensitivity": tp / (tp + fn),
        "specificity": tn / (tn + fp),
        "precision": tp / (tp + fp),
        "F1": 2 * tp / (2 * tp + fp + fn),
    }[measure]


def _called(measure: str, rows: pd.DataFrame, weights: np.ndarray) -> np.ndarray:
    truth, scores = _scores(rows)
    return of_calls(measure, truth, scores >= 0.5, weights)


def brier(rows: pd.DataFrame, weights: np.ndarray) -> np.ndarray:
    truth, scores = _scores(rows)
    return mean((truth - scores) ** 2, weights)


def _recalibration(rows: pd.DataFrame, weights: np.ndarray, *, slope: bool) -> np.ndarray:
    """The slope of a logistic regression of pathology on the log-odds, or its intercept with that slope held at 1."""
    truth, scores = _scores(rows)
    known = ~np.isnan(truth)
    if len(set(truth[known])) < 2:
        return np.full(len(weights), np.nan)
    log_odds, truth, weights = logit(scores[known].clip(1e-4, 1 - 1e-4)), truth[known], weights[:, known]
    x = np.c_[np.ones_like(log_odds), log_odds][:, : 1 + slope]
    fitted, offset = np.zeros((len(weights), x.shape[1])), 0 if slope else log_odds
    for _ in range(NEWTON_STEPS):
        chances = expit(fitted @ x.T + offset)
        curvature = np.einsum("rn,ni,nj->rij", weights * chances * (1 - chances), x, x) + 1e-9 * np.eye(x.shape[1])
        step = np.linalg.solve(curvature, (weights * (truth - chances) @ x)[..., None])[..., 0]
        fitted += step.clip(-1, 1)
    return np.where(abs(step).max(1) < 1e-3, fitted[:, -1], np.nan)  # a perfect ranking has no finite slope


def auc_with_misses_wrong(rows: pd.DataFrame, weights: np.ndarray) -> np.ndarray:
    """A cancer that was not found ranks below all, and a benign nodule that was not found above all."""
    truth, scores = _scores(rows)
    return ranking_auc(truth, np.where(rows.found.eq(False), np.where(truth == 1, -1, 2), scores), weights)


def _rightly_managed(malignant: bool, rows: pd.DataFrame, weights: np.ndarray) -> np.ndarray:
    """The share of cancers at 4A or above, or of benign nodules below it. One that was not found is neither."""
    right = rows.category.notna() & (rows.category.isin(REASSURING) != malignant)
    return mean(right.astype(float).where((rows.malignant_true == malignant) & rows.category.notna().any()), weights)


def _likelihood(measure: str, rows: pd.DataFrame, weights: np.ndarray) -> np.ndarray:
    target = rows.category_true.map({name: c.likelihood for name, c in CATEGORIES.items()}).astype(float)
    error = mean((rows.likelihood - target) ** 2, weights)
    variance = mean(target**2, weights) - mean(target, weights) ** 2
    return {"MSE": error, "RMSE": np.sqrt(error), "R²": 1 - error / variance}[measure]


def _dice(rows: pd.DataFrame, weights: np.ndarray) -> np.ndarray:
    return mean(rows.dice, weights)


MALIGNANCY = ["accuracy", "sensitivity", "specificity", "precision", "F1", "AUC"]
METRICS: dict[str, Metric] = {
    **{measure: partial(_called, measure) for measure in MALIGNANCY[:-1]},
    **{measure: partial(_likelihood, measure) for measure in ("R²", "MSE", "RMSE")},
    **{
        f"{name} {metric.__name__}": partial(metric, name)
        for name in (*FINDINGS, "category")
        for metric in (kappa, accuracy, majority)
    },
    "AUC": auc,
    "majority": partial(majority, "malignant"),
    "calibration slope": partial(_recalibration, slope=True),
    "calibration intercept": partial(_recalibration, slope=False),
    "Brier score": brier,
    "AUC, misses ranked as wrong": auc_with_misses_wrong,
    "cancers at 4A or above": partial(_rightly_managed, True),
    "benign nodules spared": partial(_rightly_managed, False),
    "mean kappa": mean_kappa,
    "mean kappa without halo": partial(mean_kappa, names=HEADLINE[:-1]),
    "category quadratic kappa": partial(kappa, "category", quadratic=True),
    "Dice": _dice,
}
