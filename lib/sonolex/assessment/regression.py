"""Fit the category models to a radiologist's descriptors, and apply them to tables of predictions."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from sonolex.assessment.category import TERMS, CategoryModel, Chances, certain
from sonolex.data.splits import Split
from sonolex.lexicon import CATEGORIES, FINDINGS


def stated(table: pd.DataFrame, names: Sequence[str] = tuple(FINDINGS)) -> list[Chances]:
    return [certain(row) for row in table.reindex(columns=list(names)).to_dict("records")]


def _start(cases: Sequence[Chances], categories: Sequence[str]) -> tuple[CategoryModel, np.ndarray, np.ndarray]:
    """A model without weights yet, the cases as it encodes them, and their categories' ranks."""
    seen = [name for name in CATEGORIES if name in set(categories)]
    typical = [float(np.mean([c[name].get(value, 0) for c in cases if name in c] or [0])) for name, value in TERMS]
    model = CategoryModel(seen, np.zeros((len(seen), len(TERMS))).tolist(), [0.0] * len(seen), typical)
    return model, np.array([model.encode(case) for case in cases]), np.array([seen.index(c) for c in categories])


def fit_multinomial(cases: Sequence[Chances], categories: Sequence[str]) -> CategoryModel:
    model, x, ranks = _start(cases, categories)
    if len(model.categories) > 1:
        fitted = LogisticRegression(max_iter=1000).fit(x, ranks)
        rows = len(fitted.coef_)  # of two categories, the first keeps its zeros
        model.weights[-rows:], model.intercepts[-rows:] = fitted.coef_.tolist(), fitted.intercept_.tolist()
    return model


def _proportional_odds(x: np.ndarray, ranks: np.ndarray, usual: slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
    """The weights of one score, and the cut on it between each rank and the next.

    The cuts give the `usual` cases each rank as often as the radiologist did. Fitted cuts would crowd the middle.
    """
    if not (cuts := ranks.max()):
        return np.zeros(x.shape[1]), np.zeros(0)
    # Each case is asked "above this cut?" for every cut. The large indicator spares the cuts the penalty.
    design = np.c_[np.tile(x, (cuts, 1)), -30 * np.eye(cuts).repeat(len(x), axis=0)]
    above = np.concatenate([ranks > cut for cut in range(cuts)])
    fitted = LogisticRegression(fit_intercept=False, solver="newton-cholesky").fit(design, above).coef_[0]
    scores, below = np.sort(x[usual] @ fitted[:-cuts]), np.bincount(ranks[usual]).cumsum()[:-1]
    return fitted[:-cuts], (scores[below - 1] + scores[below]) / 2 + 1e-6


def fit_scores(x: np.ndarray, categories: Sequence[str]) -> Callable[[np.ndarray], str]:
    """The ordinal model on any numbers, to measure what reading only descriptors costs."""
    seen = [name for name in CATEGORIES if name in set(categories)]
    weights, cuts = _proportional_odds(x, np.array([seen.index(name) for name in categories]))
    return lambda numbers: seen[(numbers @ weights > cuts).sum()]


def fit_ordinal(cases: Sequence[Chances], categories: Sequence[str], usual: slice = slice(None)) -> CategoryModel:
    """Proportional odds: one suspicion score, and a cut between each category and the next."""
    model, x, ranks = _start(cases, categories)
    weights, cuts = _proportional_odds(x, ranks, usual)
    model.weights, model.intercepts = (
        np.outer(np.arange(len(cuts) + 1), weights).tolist(),
        np.r_[0, -cuts.cumsum()].tolist(),
    )
    return model


def described(cohort: pd.DataFrame) -> pd.DataFrame:
    """The scans that have a category and any descriptor."""
    return cohort[cohort.category.notna() & cohort[list(FINDINGS)].notna().any(axis=1)]


def fit_split(cohort: pd.DataFrame, split: Split) -> CategoryModel | None:
    """The first paper's regression, on the training part of one split."""
    scans = described(cohort.loc[split.scans("train", "validation")])
    return fit_multinomial(stated(scans), list(scans.category)) if len(scans) else None


def assign_categories(predictions: pd.DataFrame, models: dict[str, CategoryModel | None]) -> pd.Series:
    """The category that each row's descriptors give, under the regression of that row's split."""
    protocol = predictions.protocol.replace("test-manual", "test")
    splits = protocol + "/" + predictions.repeat.astype(str) + "/" + predictions.fold.astype(str)
    categories = [
        model.ranked(case)[0] if case and (model := models[split]) else None
        for case, split in zip(stated(predictions), splits, strict=True)
    ]
    return pd.Series(categories, predictions.index, dtype="str")
