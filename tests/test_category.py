"""The first paper's way from descriptors to a category."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from sklearn.linear_model import LogisticRegression

from sonolex.lexicon import CATEGORIES, DESCRIPTORS, FINDINGS, LEXICON
from sonolex.study.carrilero.category import certain
from sonolex.study.carrilero.nodule import PaperNodule
from sonolex.study.carrilero.regression import assign_categories, fit_multinomial
from sonolex.study.carrilero.rules import apply_rules
from sonolex.study.cohort.phantoms import draw_labels

LABELS = [draw_labels(np.random.default_rng(i), i % 2 == 0) for i in range(300)]
CASES = [certain({name: row.get(name) for name in DESCRIPTORS}) for row in LABELS]
TRUTH = [row["category"] for row in LABELS]
REGRESSION = fit_multinomial(CASES, TRUTH)
findings = st.fixed_dictionaries({name: st.sampled_from(values) for name, values in FINDINGS.items()})
BENIGN = {
    "shape": "oval",
    "margin": "circumscribed",
    "echogenicity": "hypoechoic",
    "posterior": "none",
    "halo": "absent",
}


def nodule(values, probability=0.01):
    return PaperNodule([0, 0, 9, 9], [], 0.9, values, certain(values), REGRESSION, probability, lexicon=LEXICON)


@given(findings, st.sampled_from(list(CATEGORIES)))
def test_the_rules_change_only_what_was_published(values, category):
    ruled = apply_rules(before := values | {"category": category})
    by_type = {"simple cyst": "2", "complex cyst": "4A"}.get(values["suggestivity"], category)
    expected = {"category": "5" if values["margin"] == "spiculated" else by_type}
    assert ruled == before | expected | ({"orientation": None} if values["shape"] == "round" else {})
    assert apply_rules(ruled) == ruled


@pytest.mark.parametrize("kept", [("3", "5"), tuple(CATEGORIES)])
def test_the_multinomial_model_is_scikit_learns(kept):
    cases, truth = zip(*[(c, t) for c, t in zip(CASES, TRUTH, strict=True) if t in kept], strict=True)
    model = fit_multinomial(cases, truth)
    x = [model.encode(case) for case in cases]
    assert [model.ranked(case)[0] for case in cases] == list(LogisticRegression().fit(x, truth).predict(x))


@given(findings)
def test_listed_changes_are_exactly_those_that_alter_the_category(values):
    described = nodule(values)
    listed = {(change["descriptor"], change["value"]): change["category"] for change in described.changes}
    for name, options in DESCRIPTORS.items():
        for value in options:
            assert nodule(values | {name: value}).category == listed.get((name, value), described.category)
    assert f"BI-RADS {described.category}" in described.text and "None" not in described.text


def test_a_reassuring_category_never_stands_alone_against_a_high_probability():
    described = nodule(BENIGN, 0.4)
    assert described.category == "3" and described.to_dict()["disagreement"]
    assert "disagree" in described.text and "calls for tissue diagnosis" in described.text
    assert not nodule(BENIGN, 0.02).disagreement


def test_a_round_nodules_orientation_never_reaches_the_regression_and_a_networks_own_category_stands():
    cases = [{"orientation": value} for value in DESCRIPTORS["orientation"] for _ in range(9)]
    regression = fit_multinomial(list(map(certain, cases)), ["3"] * 9 + ["5"] * 9)
    rows = pd.DataFrame(cases[::9]).assign(protocol="cv", repeat=0, fold=0)

    def categories(**columns):
        return list(assign_categories(rows.assign(**columns), {"cv/0/0": regression}))

    assert categories(shape="oval") == ["3", "5"] and len(set(categories(shape="round"))) == 1
    assert categories(shape="oval", category=["2", None]) == ["2", "5"]
    described = [replace(nodule(case | {"shape": "round"}), regression=regression) for case in cases[::9]]
    assert [own.category for own in described] == categories(shape="round")
