"""A model as a test that is positive or negative: at a category, at a chosen sensitivity, and beside readers.

Rows have `malignant_true`, `p_malignant`, whether they show a `lesion`, and their category's `rank`.
"""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd

from sonolex.lexicon import CATEGORIES
from sonolex.study.evaluation.comparison import holm, tested
from sonolex.study.evaluation.metrics import Metric, auc, of_calls, ranking_auc
from sonolex.study.evaluation.statistics import Estimate, share

RANKS = {name: rank for rank, name in enumerate(CATEGORIES)}
BIOPSY = RANKS["4A"]


def threshold_for_sensitivity(truth: pd.Series, scores: pd.Series, sensitivity: float) -> float:
    """The highest score that at least that share of the cancers reach."""
    falling = np.sort(scores[truth == 1].dropna().to_numpy(float))[::-1]
    return float(falling[max(int(np.ceil(round(sensitivity * len(falling), 9))), 1) - 1]) if len(falling) else np.nan


def _of(measure: str, column: str, rows: pd.DataFrame, weights: np.ndarray) -> np.ndarray:
    return of_calls(measure, rows.malignant_true.to_numpy(float), rows[column].to_numpy(bool), weights)


def figures_of(rows: pd.DataFrame, positive: pd.Series, resamples: int) -> dict[str, Estimate]:
    cancer = rows.malignant_true == 1
    among = {"sensitivity": cancer, "specificity": ~cancer}
    among |= {"positive predictive value": positive, "negative predictive value": ~positive}
    return {name: share(rows, (positive == cancer).where(counted), resamples) for name, counted in among.items()}


def operating_points(rows: pd.DataFrame, sensitivity: float, resamples: int) -> pd.DataFrame:
    """From each category up, and from the probability that gives the chosen sensitivity on these rows."""
    cancer, least = (
        rows.malignant_true == 1,
        threshold_for_sensitivity(rows.malignant_true, rows.p_malignant, sensitivity),
    )
    benign = rows.lesion & ~cancer  # nobody would biopsy a normal scan
    points = {f"category {name}": rows["rank"] >= rank for name, rank in list(RANKS.items())[1:]}
    if np.isfinite(least):
        points[f"probability {least:g}, chosen for {100 * sensitivity:g}% sensitivity"] = rows.p_malignant >= least
    table = {
        name: figures_of(rows, positive, resamples)
        | {"biopsies spared": f"{(~positive & benign).sum()} of {benign.sum()}"}
        | {"cancers missed": f"{(~positive & cancer).sum()} of {cancer.sum()}"}
        for name, positive in points.items()
    }
    return pd.DataFrame(list(table.values()), pd.Index(list(table), name="positive from"))


def _gap_at_biopsy(measure: str, rows: pd.DataFrame, weights: np.ndarray) -> np.ndarray:
    return _of(measure, "ours", rows.assign(ours=rows["rank"] >= BIOPSY), weights) - _of(
        measure, "other", rows, weights
    )


def _gap_at_their_sensitivity(rows: pd.DataFrame, weights: np.ndarray) -> np.ndarray:
    """In specificity. The model's threshold is chosen anew in each resample."""
    order = np.argsort(-rows.p_malignant.to_numpy(float), kind="stable")
    scores, cancer, ranked = (
        rows.p_malignant.to_numpy(float)[order],
        rows.malignant_true.to_numpy()[order] == 1,
        weights[:, order],
    )
    found = weights @ ((rows.malignant_true == 1) & (rows.other == 1)).to_numpy()
    least = np.where(found > 0, scores[((ranked * cancer).cumsum(1) >= found[:, None]).argmax(1)], np.inf)
    specificity = (ranked * (~cancer & (scores < least[:, None]))).sum(1) / (ranked @ ~cancer)
    return np.where(ranked @ cancer > 0, specificity - _of("specificity", "other", rows, weights), np.nan)


def other_auc(rows: pd.DataFrame, weights: np.ndarray) -> np.ndarray:
    return ranking_auc(rows.malignant_true.to_numpy(float), rows.other.to_numpy(float), weights)


def _gap_in_auc(rows: pd.DataFrame, weights: np.ndarray) -> np.ndarray:
    return auc(rows, weights) - other_auc(rows, weights)


AGAINST_SCORES: dict[str, Metric] = {"AUC": _gap_in_auc}
AGAINST_CALLS: dict[str, Metric] = {
    "sensitivity, from 4A": partial(_gap_at_biopsy, "sensitivity"),
    "specificity, from 4A": partial(_gap_at_biopsy, "specificity"),
    "specificity, at their sensitivity": _gap_at_their_sensitivity,
}


def paired_tests(calls: Mapping[str, pd.DataFrame], scores: Mapping[str, pd.DataFrame], resamples: int) -> pd.DataFrame:
    """The model minus each other one. Each has the rows for which it gave an answer, with that answer as `other`."""
    asked = [(name, rows, AGAINST_CALLS) for name, rows in calls.items()]
    asked += [(name, rows, AGAINST_SCORES) for name, rows in scores.items()]
    table = pd.DataFrame(
        [
            (name, figure, gap.scans, gap.estimate, gap.p)
            for name, rows, gaps in asked
            for figure, metric in gaps.items()
            if len(rows) and (gap := tested(rows, metric, resamples)).scans
        ],
        columns=["against", "figure", "n", "difference", "p"],
    )
    return table.assign(**{"p, Holm": holm(table.p)}).set_index(["against", "figure"])
