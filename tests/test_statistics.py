from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from conftest import table_of
from scipy.special import expit
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression

from sonolex.lexicon import CATEGORIES, DESCRIPTORS
from sonolex.study.carrilero.attribution_checks import AREA, LIKENESS, ON_NODULE, attribution_checks
from sonolex.study.carrilero.detection_scores import detection_scores
from sonolex.study.evaluation.comparison import Difference, compare, difference, holm
from sonolex.study.evaluation.metrics import METRICS, without_misses
from sonolex.study.evaluation.statistics import estimate
from sonolex.study.evaluation.verdicts import Claim, Level, gains_by_protocol, judge_claims, verdict
from sonolex.study.ours.breakdowns import effect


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
    gap = difference(better, rows, "accuracy", 2000)
    assert estimate(better, "accuracy", 2000).low < estimate(rows, "accuracy", 2000).high
    assert gap.estimate.low > 0 and gap.p < 0.01
    same = difference(rows, rows, "accuracy", 200)
    assert same.p == 1 and same.estimate.low < 0 < same.estimate.high


def called(right, model="a", protocol="cv"):
    """Cancers, of which a model calls those that are `right`."""
    scans = {"scan": range(len(right)), "group": range(len(right)), "source": "s", "repeat": 0, "malignant_true": 1.0}
    return pd.DataFrame(scans | {"p_malignant": np.asarray(right, float), "model": model, "protocol": protocol})


def test_a_clear_gain_stays_significant_in_a_large_table():
    others = [called(np.arange(200) % 2, model=f"rival {number}") for number in range(60)]
    table = compare(pd.concat([called(np.ones(200)), *others]), "a", ["accuracy"], 200)
    assert len(table) == 60 and set(table.n) == {200} and table["p, Holm"].max() < 1e-6


def test_three_scans_get_their_difference_and_no_test():
    table = compare(pd.concat([called([1, 1, 1]), called([0, 0, 0], "b")]), "a", ["accuracy"], 200)
    assert (table.n.item(), table.difference.item().value) == (3, 1) and table.p.isna().all()


@pytest.mark.parametrize("scans", [12, 100])
def test_equal_models_seldom_differ(scans):
    rng = np.random.default_rng(0)
    pairs = [[called(rng.random(scans) < 0.8) for _ in range(2)] for _ in range(200)]
    assert np.mean([difference(*pair, "accuracy", 200).p < 0.05 for pair in pairs]) < 0.07


def test_the_detectable_difference_is_found_four_times_in_five():
    planned = Difference(0, 0.02, 500, 500)
    values = np.random.default_rng(0).normal(planned.detectable(tests=10), planned.error, 1000)
    assert np.mean([replace(planned, value=value).p < 0.05 / 10 for value in values]) == pytest.approx(0.8, abs=0.04)


def test_holm_by_hand():
    np.testing.assert_allclose(holm([0.01, 0.04, np.nan, 0.03, 0.005]), [0.03, 0.06, np.nan, 0.06, 0.02])


CLAIM = Claim(paper="", text="a beats b", better="a", worse="b", metric="accuracy", protocol="cv", published="")


@pytest.mark.parametrize(
    ("gap", "p", "margin", "expected"),
    [
        (Difference(0.1, 0.02, 99, 99), 0.01, 0, "holds"),
        (Difference(-0.1, 0.02, 99, 99), 0.01, 0, "does not hold"),
        (Difference(0.1, 0.05, 99, 99), 0.2, 0, "cannot tell: this sample could detect 0.14"),
        (Difference(0, 0.01, 99, 99), np.nan, 0.03, "holds"),
        (Difference(0, 0.025, 99, 99), np.nan, 0.03, "cannot tell: this sample could detect 0.07"),
        (Difference(0, np.nan, 5, 3), np.nan, 0.03, "cannot tell: only 3 group(s) of scans"),
        (Difference(), np.nan, 0, "not run"),
    ],
)
def test_verdicts(gap, p, margin, expected):
    assert verdict(replace(CLAIM, margin=margin), gap, p, tests=1) == expected


def test_a_claim_is_judged_under_its_own_protocol_and_an_unfair_one_not_at_all():
    good, poor = np.ones(50), np.arange(50) % 2
    rows = pd.concat([called(poor), called(good, "b"), called(good, "a", "five-fold"), called(poor, "b", "five-fold")])
    claims = [CLAIM, replace(CLAIM, text="unfair", unfair="it is frozen")]
    judged = judge_claims(rows, claims, 200)
    assert list(judged.verdict) == ["does not hold", "needs a GPU: it is frozen"]
    assert judged["p, Holm"].iloc[0] == CLAIM.test(rows, "cv", 200).p
    gains = gains_by_protocol(rows, claims, 200)["our gain"].droplevel(["claim", "source"])
    assert {protocol: gain.value for protocol, gain in gains.items()} == {"cv": -0.5, "five-fold": 0.5}


def test_an_accuracy_over_80_percent_need_not_beat_the_commonest_value(rows):
    truth = np.where(rows.index < 270, "oval", "round")
    rows = rows.assign(shape_true=truth, shape="oval", model="a", protocol="cv", source="s")
    claims = [replace(CLAIM, metric="shape accuracy", worse=Level(bar)) for bar in (0.8, "shape majority", 0.99)]
    judged = judge_claims(rows, claims, 200)
    assert [gain.value for gain in judged["our gain"]] == pytest.approx([0.1, 0, -0.09])
    assert [verdict.split(":")[0] for verdict in judged.verdict] == ["holds", "cannot tell", "does not hold"]


def test_a_scan_that_either_side_missed_counts_for_neither():
    rows = pd.DataFrame({"scan": [1, 2, 3] * 2, "found": [False, True, True, True, False, np.nan]})
    assert list(without_misses(rows).scan) == [3, 3]


def test_a_map_that_follows_the_picture_fails_the_check_by_random_weights():
    scans = table_of(*[{}] * 20).assign(group=range(20))
    figures = {"edges": (0.3, 0.95), "true": (0.8, 0.1)}
    measures = pd.concat(
        pd.DataFrame({"scan": scans.index, "method": method, ON_NODULE: share, AREA: 0.3, LIKENESS: likeness})
        for method, (share, likeness) in figures.items()
    ).reset_index()
    verdicts = attribution_checks(measures, scans, 200).verdict.str.split(":").str[0]
    assert verdicts["edges"].to_dict() == {
        "The map depends on the weights": "does not hold",
        "The map favours the nodule": "cannot tell",
    }
    assert set(verdicts["true"]) == {"holds"}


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


def test_a_neighbours_nodule_changes_the_scans_category_but_not_the_labelled_nodules():
    alone = pd.DataFrame([{"scan": "a", "source": "s", "p_malignant": 0.01, "category": "3", "scan category": "3"}])
    beside = alone.assign(variant="beside", **{"scan category": "5"})
    assert effect(alone, beside)["biopsy call changes"].all()
    assert not effect(alone, beside, "category")[["category changes", "biopsy call changes"]].any(axis=None)
