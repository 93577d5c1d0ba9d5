"""The first paper's way from descriptors to a category."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from sklearn.linear_model import LogisticRegression

from sonolex.lexicon import CATEGORIES, DESCRIPTORS, FINDINGS, LEXICON
from sonolex.study.carrilero.category import certain
from sonolex.study.carrilero.nodule import PaperNodule
from sonolex.study.carrilero.regression import fit_multinomial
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
