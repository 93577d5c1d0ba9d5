import numpy as np
import pandas as pd
import pytest
from conftest import table_of
from scipy.special import expit
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression

from sonolex.lexicon import CATEGORIES, DESCRIPTORS
from sonolex.study.carrilero.detection_scores import detection_scores
from sonolex.study.evaluation.metrics import METRICS
from sonolex.study.evaluation.statistics import Estimate, difference, estimate, holm
from sonolex.study.evaluation.verdicts import verdict


@pytest.fixture
def rows():
    rng, n = np.random.default_rng(0), 300
    table = pd.DataFrame(
        {"scan": range(n), "group": range(n), "repeat": 0, "malignant_true": rng.integers(0, 2, n) * 1.0}
    )
    table["p_malignant"] = (0.3 * table.malignant_true + 0.7 * rng.random(n)).round(1)
    for name, values in {"shape": DESCRIPTORS["shape"], "category": list(CATEGORIES)}.items():
        table[f"{name}_true"] = rng.choice(values, n)
        table[name] = table[f"{name}_true"].where(rng.random(n) < 0.5, rng.choice(values, n))
    table.loc[:9, ["shape", "category", "p_malignant"]] = None  # missed
    return table.assign(likelihood=rng.random(n))


def test_weighted_metrics_equal_scikit_learns(rows):
    w = np.random.default_rng(1).integers(0, 4, len(rows))
    truth, p, weighted = rows.malignant_true, rows.p_malignant.fillna(0), {"sample_weight": w}
    target = rows.category_true.map(lambda name: CATEGORIES[name].likelihood)
    categories = rows.category_true, rows.category.fillna("2")
    expected = {
        "AUC": sk.roc_auc_score(truth, p, **weighted),
        "accuracy": sk.accuracy_score(truth, p >= 0.5, **weighted),
        "sensitivity": sk.recall_score(truth, p >= 0.5, **weighted),
        "specificity": sk.recall_score(truth, p >= 0.5, pos_label=0, **weighted),
        "precision": sk.precision_score(truth, p >= 0.5, **weighted),
        "F1": sk.f1_score(truth, p >= 0.5, **weighted),
        "shape kappa": sk.cohen_kappa_score(rows.shape_true, rows["shape"].fillna("missed"), **weighted),
        "category quadratic kappa": sk.cohen_kappa_score(*categories, weights="quadratic", **weighted),
        "R²": sk.r2_score(target, rows.likelihood, **weighted),
        "RMSE": sk.root_mean_squared_error(target, rows.likelihood, **weighted),
    }
    assert {name: METRICS[name](rows, w[None] * 1.0)[0] for name in expected} == pytest.approx(expected)


def test_calibration_error_by_hand():
    rows = pd.DataFrame({"malignant_true": [1, 0, 0, 1], "p_malignant": [0.15, 0.15, 0.15, 1.0]})
    assert METRICS["calibration error"](rows, np.ones((1, 4)))[0] == pytest.approx(3 / 4 * (1 / 3 - 0.15))


def test_calibration_slope_intercept_and_brier_score():
    rng = np.random.default_rng(0)
    log_odds, weights = rng.normal(0, 2, 3000), np.vstack([np.ones(3000), rng.poisson(1, 3000)])
    rows = pd.DataFrame({"p_malignant": expit(log_odds), "malignant_true": rng.random(3000) < expit(log_odds / 2 + 1)})
    for number, counts in enumerate(weights):
        refitted = LogisticRegression(C=1e9, tol=1e-8).fit(log_odds[:, None], rows.malignant_true, counts)
        assert METRICS["calibration slope"](rows, weights)[number] == pytest.approx(refitted.coef_[0, 0], abs=1e-3)
        shifted = expit(log_odds + METRICS["calibration intercept"](rows, weights)[number])
        assert counts @ shifted == pytest.approx(counts @ rows.malignant_true, rel=1e-4)
        expected = sk.brier_score_loss(rows.malignant_true, rows.p_malignant, sample_weight=counts)
        assert METRICS["Brier score"](rows, weights)[number] == pytest.approx(expected)


def test_a_missed_nodule_never_counts_in_the_models_favour():
    rows = pd.DataFrame(
        {"malignant_true": [1, 1, 0, 0], "p_malignant": [0.9, 0.8, 0.1, 0.05], "found": [True, False] * 2}
    )
    rows["category"] = ["4C", None, "4A", None]
    names = ["AUC", "AUC, misses ranked as wrong", "cancers at 4A or above", "benign nodules spared"]
    assert [METRICS[name](rows, np.ones((1, 4)))[0] for name in names] == [1, 0.25, 0.5, 0]


def test_intervals_match_the_binomial_and_do_not_shrink_with_copies(rows):
    found = estimate(rows, "accuracy", 4000)
    assert found.high - found.low == pytest.approx(2 * 1.96 * np.sqrt(found.value * (1 - found.value) / 300), rel=0.08)
    assert estimate(pd.concat([rows] * 4, ignore_index=True), "accuracy", 4000) == pytest.approx(found)


def test_pairing_detects_a_gain_that_separate_intervals_hide(rows):
    better = rows.assign(p_malignant=rows.p_malignant.where(rows.scan % 10 > 0, rows.malignant_true))
    gap, p = difference(better, rows, "accuracy", 2000)
    assert estimate(better, "accuracy", 2000).low < estimate(rows, "accuracy", 2000).high
    assert gap.low > 0 and p < 0.01
    assert difference(rows, rows, "accuracy", 200) == ((0, 0, 0), 1)


def test_holm_by_hand():
    np.testing.assert_allclose(holm([0.01, 0.04, np.nan, 0.03, 0.005]), [0.03, 0.06, np.nan, 0.06, 0.02])


@pytest.mark.parametrize(
    ("gap", "p", "margin", "expected"),
    [
        ((0.1, 0.05, 0.2), 0.01, 0, "holds"),
        ((-0.1, -0.2, -0.05), 0.01, 0, "does not hold"),
        ((0.1, 0.01, 0.2), 0.2, 0, "cannot tell at this sample size"),
        ((0, -0.02, 0.02), 1, 0.03, "holds"),
        ((0, -0.05, 0.05), 1, 0.03, "cannot tell at this sample size"),
        ((np.nan,) * 3, np.nan, 0, "not run"),
    ],
)
def test_verdicts(gap, p, margin, expected):
    assert verdict(Estimate(*gap), p, margin) == expected


def test_detection_scores_by_hand():
    nodule = {"boxes": ((0, 0, 10, 10),)}
    scans = table_of(nodule, nodule, {"normal": True})
    boxes = [
        ("s/0", 0, 0, 10, 10, 0.9),
        ("s/0", 0, 0, 10, 9, 0.8),
        ("s/2", 0, 0, 5, 5, 0.7),
        ("s/1", 0, 0, 10, 6.2, 0.1),
    ]
    found = pd.DataFrame(boxes, columns=["scan", "left", "top", "right", "bottom", "confidence"])
    scores = detection_scores(found, scans, 0.5).loc["all"]
    assert list(scores[["precision", "recall", "flagged"]]) == pytest.approx([1 / 3, 1 / 2, 1])
    assert scores["AP50"] == pytest.approx((51 + 50 * 0.5) / 101)
    assert scores["AP50-95"] == pytest.approx((3 * 76 + 7 * 51) / 1010)
