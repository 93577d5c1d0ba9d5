import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

from sonolex.assessment.category import certain
from sonolex.assessment.nodules import Nodule
from sonolex.assessment.regression import fit_multinomial, fit_ordinal
from sonolex.assessment.rules import apply_rules
from sonolex.data.phantoms import draw_labels
from sonolex.errors import InputError
from sonolex.lexicon import CATEGORIES, DESCRIPTORS, FINDINGS

LABELS = [draw_labels(np.random.default_rng(i), i % 2 == 0) for i in range(300)]
CASES = [certain({name: row.get(name) for name in DESCRIPTORS}) for row in LABELS]
TRUTH = [row["category"] for row in LABELS]
ORDINAL = fit_ordinal(CASES, TRUTH)
findings = st.fixed_dictionaries({name: st.sampled_from(values) for name, values in FINDINGS.items()})
BENIGN = {
    "shape": "oval",
    "margin": "circumscribed",
    "echogenicity": "hypoechoic",
    "posterior": "none",
    "halo": "absent",
}


def nodule(values, probability=0.01, **options):
    return Nodule([0, 0, 9, 9], [], 0.9, probability, values, certain(values), ORDINAL, **options)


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


def test_the_ordinal_model_recovers_a_points_rule():
    assert np.mean([ORDINAL.ranked(case)[0] == truth for case, truth in zip(CASES, TRUTH, strict=True)]) > 0.85
    assert fit_ordinal(CASES[:1], ["3"]).ranked(CASES[5]) == ["3"]


@given(findings)
def test_contributions_add_up_and_alone_decide_the_category(values):
    described = nodule(values)
    cuts = -np.diff(ORDINAL.intercepts)
    assert described.category == ORDINAL.categories[(sum(described.contributions.values()) > cuts).sum()]


@given(findings)
def test_listed_changes_are_exactly_those_that_alter_the_category(values):
    described = nodule(values, first_paper=True)
    listed = {(change["descriptor"], change["value"]): change["category"] for change in described.changes}
    for name, options in DESCRIPTORS.items():
        for value in options:
            assert nodule(values | {name: value}, first_paper=True).category == listed.get(
                (name, value), described.category
            )
    assert f"BI-RADS {described.category}" in described.text and "None" not in described.text


def test_a_report_reads_as_prose_and_follows_a_correction():
    before = nodule(BENIGN | {"orientation": "parallel"}, size_mm=[12.2, 7.0])
    assert before.text.startswith(
        "An oval, hypoechoic nodule of 12 × 7 mm, parallel to the skin, with a circumscribed margin. "
        "It shows no posterior features and no halo. BI-RADS 3 (probably benign): suspicion is"
    )
    assert "lowered by the oval shape" in before.text and "management is follow-up in six months" in before.text
    after = before.correct(margin="Spiculated", shape="irregular")
    assert after.category == "4B" and "tissue diagnosis" in after.text and before.category == "3"
    with pytest.raises(InputError, match="spiky"):
        before.correct(margin="spiky")


def test_a_reassuring_category_never_stands_alone_against_a_high_probability():
    described = nodule(BENIGN, 0.4)
    assert described.category == "3" and described.to_dict()["disagreement"]
    assert "disagree" in described.text and "calls for tissue diagnosis" in described.text
    assert not nodule(BENIGN, 0.02).disagreement
