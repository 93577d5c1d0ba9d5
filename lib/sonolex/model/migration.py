"""Read a bundle of an earlier format as one of today's. Its files stay as they are."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from itertools import product
from typing import Any

import numpy as np

from sonolex.lexicon import CATEGORIES, LEXICON, Descriptor, Lexicon, Value
from sonolex.model.risk import RiskModel
from sonolex.model.risk_weights import fit_weights

ASSUMED_UNFOUND = 0.05  # format 1 did not record how many of the scans without a find are cancers
CASES = 250  # how many nodules an ordinal model's answers count as


def _descriptor(name: str, values: list[str]) -> Descriptor:
    known = LEXICON.findings.get(name, Descriptor(name, ()))
    return replace(known, values=tuple(known.by_name.get(value, Value(value)) for value in values))


def _lexicon(names: Mapping[str, list[str]]) -> Lexicon:
    """Before format 3 a bundle stored only the names of the values, and the library knew the rest."""
    descriptors = [
        _descriptor(name, values) for name, values in names.items() if name not in ("suggestivity", "category")
    ]
    return Lexicon(tuple(descriptors), _descriptor("suggestivity", names["suggestivity"]))


def _weights_like(ordinal: Mapping[str, Any], lexicon: Lexicon) -> RiskModel:
    """The scale that comes closest to an ordinal model's categories, over every combination of descriptors."""
    cases = [dict(zip(lexicon.options, values, strict=True)) for values in product(*lexicon.options.values())]
    typical = dict(zip(lexicon.terms, ordinal["typical"], strict=True))
    counts = np.array([np.prod([typical[term] + 0.01 for term in case.items()]) for case in cases])
    unusual = [
        [(case[name] == value) - share if name in case else 0 for (name, value), share in typical.items()]
        for case in cases
    ]
    scores = np.array(unusual) @ np.transpose(ordinal["weights"]) + ordinal["intercepts"]
    likelihoods = np.array([CATEGORIES[name].likelihood for name in ordinal["categories"]])[scores.argmax(1)]
    return fit_weights(cases, likelihoods, counts=CASES * counts / counts.sum(), lexicon=lexicon)


def _one_scale(stored: Mapping[str, Any], weights: Mapping[str, Any], lexicon: Lexicon) -> RiskModel | None:
    """At format 1 our model had a category apart from its probability. That stays, and the category now follows it."""
    risk = _weights_like(stored["category"], lexicon) if stored["category"] else None
    if "readout.malignant weights" not in weights:
        return risk
    return replace(risk or RiskModel(0.0, {}), from_descriptors=0.0, from_pixels=1.0)


def migrate(stored: dict[str, Any], weights: Mapping[str, Any]) -> dict[str, Any]:
    lexicon = _lexicon(stored["lexicon"])
    settings = {"unfound": ASSUMED_UNFOUND} | stored | {"lexicon": asdict(lexicon)}
    if stored["model"] == "first-paper" and stored["category"]:
        settings["category"] = stored["category"] | {"terms": lexicon.terms}
    if stored["model"] == "sonolex" and stored["format"] == 1:
        risk = _one_scale(stored, weights, lexicon)
        settings["risk"] = risk and asdict(risk)
    return settings
