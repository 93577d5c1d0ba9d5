"""One answer for each nodule: properties that hold for any descriptors, with the shipped scale and with bad ones."""

import json
from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from scipy.optimize import LinearConstraint, minimize
from scipy.special import expit, logit

from sonolex.description import text
from sonolex.description.nodule import SonolexNodule
from sonolex.errors import InputError
from sonolex.lexicon import CATEGORIES, DESCRIPTORS, LEXICON, MARGIN_KINDS
from sonolex.model.bundle import SHIPPED
from sonolex.model.logistic import Limits, constrained_logistic
from sonolex.model.readout import Reading
from sonolex.model.risk import RiskModel
from sonolex.model.risk_weights import fit_weights
from sonolex.study.carrilero.category import certain
from sonolex.study.cohort.table import unfound_probability
from sonolex.study.ours.risk import fit_risk

SUSPICION = {d.name: {value.name: value.suspicion for value in d.values} for d in LEXICON.descriptors}
RNG = np.random.default_rng(0)
CASES = [{name: str(RNG.choice(values)) for name, values in DESCRIPTORS.items()} for _ in range(3000)]
RANKS = np.array([sum(SUSPICION[name][value] for name, value in case.items()) for case in CASES])
SCALE = RiskModel(**json.loads((SHIPPED / "bundle.json").read_text())["risk"])
# Labels that say the opposite of the lexicon, and labels that say nothing.
PERVERSE = [
    fit_weights(CASES, truth, np.ones(len(CASES)), LEXICON) for truth in (expit(-RANKS), RNG.random(len(CASES)) < 0.4)
]
OVAL = dict(zip(DESCRIPTORS, ["oval", "circumscribed", "parallel", "hypoechoic", "none", "absent"], strict=True))
SIGNS = {"irregular", *MARGIN_KINDS, "not parallel", "complex", "shadowing", "combined", "present"}


def nodule(values, rest=0.0, scale=SCALE, **options):
    return SonolexNodule([0, 0, 9, 9], [], 0.9, values, certain(values), scale, rest, lexicon=LEXICON, **options)


def with_probability(values, probability, **options):
    return nodule(values, logit(probability) - SCALE.described(values), **options)


descriptors = st.fixed_dictionaries({name: st.sampled_from(values) for name, values in DESCRIPTORS.items()})
nodules = st.builds(nodule, descriptors, st.floats(-7, 5), st.sampled_from([SCALE, SCALE, *PERVERSE]))
thorough = settings(max_examples=400)


@thorough
@given(nodules, st.sets(st.sampled_from(list(DESCRIPTORS))))
def test_confirming_changes_nothing(found, names):
    assert found.correct(**{name: found.descriptors[name] for name in names}).to_dict() == found.to_dict()


@thorough
@given(nodules)
def test_a_more_suspicious_value_never_lowers_probability_or_category(found):
    rank = list(CATEGORIES).index
    for name, ranks in SUSPICION.items():
        for low, high in [(a, b) for a, b in permutations(ranks, 2) if ranks[a] < ranks[b]]:
            before, after = found.correct(**{name: low}), found.correct(**{name: high})
            assert after.p_malignant >= before.p_malignant and rank(after.category) >= rank(before.category)


@pytest.mark.parametrize("scale", [SCALE, *PERVERSE])
def test_the_weights_respect_the_lexicon_whatever_the_labels(scale):
    shape, margin, orientation, _, posterior, halo = scale.weights.values()
    assert all(margin["spiculated"] >= margin[kind] > margin["circumscribed"] for kind in MARGIN_KINDS)
    assert shape["irregular"] > shape["oval"] and orientation["not parallel"] > orientation["parallel"]
    assert posterior["shadowing"] >= posterior["none"] and halo["present"] > 0 >= halo["absent"]


@thorough
@given(nodules)
def test_the_category_is_the_band_or_the_stated_floor(found):
    band = ["3", "4A", "4B", "4C", "5"][np.searchsorted([0.02, 0.1, 0.5, 0.95], found.p_malignant)]
    signs = {name: value for name, value in found.descriptors.items() if value in SIGNS}
    cyst = {"anechoic", "circumscribed", "enhancement"} <= set(found.descriptors.values())
    assert found.category == (band if band != "3" else "4A" if signs else "2" if cyst else "3")
    assert ("category 3 to 4A" in found.text) == (band == "3" and bool(signs))
    if band == "3":
        assert all(LEXICON.phrase(*sign) in found.verdict.split(" to 4A")[0] for sign in signs.items())


@thorough
@given(nodules)
def test_the_terms_add_up_and_each_reason_has_its_weights_sign(found):
    result = found.to_dict()
    terms = result["contributions"] | result["other_terms"]
    assert expit(sum(terms.values())) == pytest.approx(result["p_malignant"], abs=2e-3) and not result["disagreement"]
    raised, _, lowered = found.verdict.partition("Suspicion is")[2].partition("lowered by")
    for name, value in [*found.descriptors.items(), (text.REST, None)]:
        words = f"the {LEXICON.phrase(name, value) if value else name}"
        assert words not in raised or (terms[name] > 0 and (value in SIGNS or name == text.REST))
        assert words not in lowered or (terms[name] < 0 and value not in SIGNS)


@given(nodules)
def test_a_round_nodules_orientation_adds_nothing(found):
    flat, upright = (found.correct(shape="round", orientation=value) for value in DESCRIPTORS["orientation"])
    assert (flat.p_malignant, flat.verdict) == (upright.p_malignant, upright.verdict)


def test_a_report_reads_as_prose_and_follows_a_correction():
    before = with_probability(OVAL, 0.012, size_mm=[12.2, 7.0])
    assert before.text.startswith(
        "An oval, hypoechoic nodule of 12 × 7 mm, parallel to the skin, with a circumscribed margin. It shows no "
        "posterior features and no halo. BI-RADS 3 (probably benign): the probability of malignancy is 1%. Suspicion is"
    )
    after, margin = before.correct(margin="Spiculated"), SCALE.weights["margin"]
    assert after.p_malignant == pytest.approx(
        expit(logit(0.012) + margin["spiculated"] - margin["circumscribed"]), 0.01
    )
    assert "tissue diagnosis" in after.text and "Set by the reader: margin." in after.text
    assert "just over 2%" in with_probability(OVAL, 0.021).text
    with pytest.raises(InputError, match="spiky"):
        before.correct(margin="spiky")


def test_a_textbook_cyst_is_category_2():
    assert nodule(OVAL | {"echogenicity": "anechoic", "posterior": "enhancement"}).category == "2"


def sure_reading(values, log_odds):
    return Reading(values, {name: {value: 1.0} for name, value in values.items()}, log_odds)


def test_a_descriptor_that_narrowly_wins_makes_no_jump_in_the_probability():
    def probability(winner):
        reading = sure_reading(OVAL | {"shape": winner}, 0)
        reading.chances["shape"] = {"oval": 0.5, "irregular": 0.5}
        scale = replace(SCALE, from_descriptors=0, from_chances=1)
        return scale.probability(reading.values, scale.rest(reading, LEXICON))

    assert probability("oval") == probability("irregular") > SCALE.probability(OVAL, 0)


def test_fitting_recovers_known_weights_and_the_pixels_share():
    hidden = RNG.normal(0, 1.5, len(CASES))
    described = np.array([SCALE.described(nodule(case).descriptors) for case in CASES])
    scans = pd.DataFrame(CASES).assign(category=None, malignant=expit(described + hidden))
    readings = [sure_reading(nodule(case).descriptors, z) for case, z in zip(CASES, hidden, strict=True)]
    fitted = fit_risk(scans, readings)
    log_odds = [fitted.described(reading.values) + fitted.rest(reading, LEXICON) for reading in readings]
    assert abs(log_odds - described - hidden).mean() < 0.25


def test_nothing_found_is_never_certain():
    scans = pd.DataFrame({"malignant": [np.nan] * 9 + [np.nan], "normal": [True] * 9 + [False]})
    assert unfound_probability(scans) == 0.05


@pytest.mark.parametrize("seed", range(5))
def test_the_limited_regression_finds_scipys_optimum(seed):
    rng = np.random.default_rng(seed)
    x, prior = np.c_[rng.normal(0, 3, (200, 3)), np.ones(200)], np.array([0.5, 0.7, -2, 0])
    y, limits = expit(x @ rng.normal(0, 2, 4)).round(), Limits(np.eye(3, 4) * [1, 1, -1, 0], np.full(3, 0.1))

    def loss(weights):
        return (np.logaddexp(0, x @ weights) - y * (x @ weights)).sum() + [1, 1, 1, 0.01] @ (weights - prior) ** 2 / 2

    expected = minimize(loss, prior, method="SLSQP", constraints=LinearConstraint(*limits), tol=1e-12).x
    np.testing.assert_allclose(
        constrained_logistic(x, y, np.ones(200), prior=prior, limits=limits), expected, atol=1e-4
    )
