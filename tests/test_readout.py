"""Our model's measures and readout, on inputs whose answers are known."""

import cv2
import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model
from sklearn.metrics import roc_auc_score

from sonolex.lexicon import DESCRIPTORS
from sonolex.model.measures import MEASURES, SIZE, Features, measure
from sonolex.scans.framing import Window
from sonolex.scans.geometry import box_of
from sonolex.study.ours.assembly import threshold_for
from sonolex.study.ours.readout import MeasuredNodules, ReadoutInputs, fit_scores, with_outputs
from sonolex.study.ours.ridge import fit_ridge


def ellipse(width, height):
    return cv2.ellipse(np.zeros((400, 400), np.uint8), (200, 150), (width, height), 0, 0, 360, 1, -1)


def measured(mask, inside=40, behind=120):
    grey = np.where(mask, inside, np.where(np.maximum.accumulate(mask, 0), behind, 120)).astype(np.uint8)
    window, tokens = Window.around(box_of(mask), grey.shape), np.zeros((8, 8, 4))
    features = measure(grey, window, window.cut(mask.astype(np.float32), SIZE), tokens, tokens)
    return dict(zip(MEASURES, features.measures.tolist(), strict=True))


@pytest.mark.parametrize(("width", "height"), [(60, 30), (30, 60), (70, 50)])
def test_the_geometry_of_an_ellipse(width, height):
    found = measured(ellipse(width, height))
    assert found["tallness"] == pytest.approx(2 * np.log(height / width), abs=0.06)
    assert found["elongation"] == pytest.approx(abs(found["tallness"]), abs=0.01)
    assert found["upright axis"] == pytest.approx(float(height > width), abs=0.02)
    assert np.exp(found["size"]) == pytest.approx(np.pi * width * height / 400**2, rel=0.06)


def test_a_star_is_rougher_and_more_concave_than_any_ellipse():
    angles = np.arange(16) * np.pi / 8
    tips = np.c_[np.cos(angles), np.sin(angles)] * np.tile([[60], [30]], (8, 1)) + (200, 150)
    star, smooth = measured(cv2.fillPoly(ellipse(1, 1), [tips.astype(np.int32)], 1)), measured(ellipse(70, 25))
    assert star["concavity"] > smooth["concavity"] + 2 and star["roughness"] > smooth["roughness"] + 1


@pytest.mark.parametrize("behind", [40, 120, 220])
def test_echo_and_posterior_measures_are_log_ratios_of_brightness(behind):
    found = measured(ellipse(50, 35), behind=behind)
    assert found["echo to fat"] == pytest.approx(np.log(50 / 130), abs=0.02)
    for name in ("behind to beside", "near column", "far column"):
        assert found[name] == pytest.approx(np.log((behind + 10) / 130), abs=0.06)


@pytest.mark.parametrize("width", [60, 25])  # more features than rows, and fewer
def test_the_ridges_closed_form_equals_refitting_without_each_group(width, monkeypatch):
    monkeypatch.setattr("sonolex.study.ours.ridge.CHUNK", 15)
    rng = np.random.default_rng(0)
    x, y, groups = rng.normal(size=(40, width)), rng.normal(size=(40, 3)), rng.integers(0, 9, 40)
    fitted, bias, held_out = fit_ridge(x.__getitem__, y, groups=groups, penalty=2.0)
    np.testing.assert_allclose(fitted, linear_model.Ridge(2.0, fit_intercept=False).fit(x, y - bias).coef_.T)
    for group in np.unique(groups):
        own = groups == group
        weights = np.linalg.solve(x[~own].T @ x[~own] + 2 * np.eye(width), x[~own].T @ (y[~own] - bias))
        np.testing.assert_allclose(held_out[own], x[own] @ weights + bias, atol=1e-9)


def held_out_auc(seed, shuffled):
    """Each group has two near copies, which a leak would let the readout recognise."""
    rng, count = np.random.default_rng(seed), 150
    malignant = rng.random(count) < 0.4
    groups = np.arange(count).repeat(2)
    tokens = (rng.normal(size=(count, 9, 60)) + 0.25 * malignant[:, None, None])[groups].astype(np.float32)
    views = tokens.repeat(2, 0) + rng.normal(0, 0.05, (4 * count, 9, 60))
    features = (Features(view[:5], view[5:], rng.normal(size=len(MEASURES))) for view in views)
    truth = (rng.permutation(malignant) if shuffled else malignant)[groups]
    labels = pd.DataFrame({"group": groups, "malignant": truth * 1.0, **dict.fromkeys([*DESCRIPTORS, "category"])})
    readout, held_out = fit_scores(MeasuredNodules.gather(labels, 2, features), ReadoutInputs())
    readout = with_outputs(readout, held_out, labels, ReadoutInputs())
    return roc_auc_score(truth, [readout.read(views[0]).log_odds for views in held_out])


def test_held_out_readings_learn_true_labels_and_not_shuffled_ones():
    assert held_out_auc(0, shuffled=False) > 0.95
    assert np.mean([held_out_auc(seed, shuffled=True) for seed in range(8)]) < 0.65


@pytest.mark.parametrize(
    ("outlined", "threshold"),
    [
        ([0.61, *[0.9] * 48], 0.61),
        ([0.61, 0.6239, *[0.9] * 48], 0.623),  # one in fifty may be lost
        ([0.2, 0.9], 0.6),
        ([0.9], 0.7),
        ([], 0.7),
    ],
)
def test_the_threshold_loses_few_validation_nodules(outlined, threshold):
    assert threshold_for(outlined) == threshold
