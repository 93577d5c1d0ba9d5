"""The BI-RADS descriptors, their values, and the assessment categories."""

import re
from typing import NamedTuple

from sonolex.errors import InputError

DISCLAIMER = "For research only. Sonolex is not a medical device and must not be used for diagnosis."

MARGIN_KINDS = ("indistinct", "angular", "microlobulated", "spiculated")  # in rising suspicion
DESCRIPTORS = {
    "shape": ("oval", "round", "irregular"),
    "margin": ("circumscribed", *MARGIN_KINDS),
    "orientation": ("parallel", "not parallel"),
    "echogenicity": ("anechoic", "hypoechoic", "isoechoic", "hyperechoic", "heterogeneous", "complex"),
    "posterior": ("none", "enhancement", "shadowing", "combined"),
    "halo": ("absent", "present"),
}
# The descriptors in "mean kappa". Orientation is left out: the public data only has it from the masks.
HEADLINE = ("shape", "margin", "echogenicity", "posterior", "halo")

NO_SUGGESTIVITY = "no clear suggestivity"
SUGGESTIVITY = (
    NO_SUGGESTIVITY,
    "simple cyst",
    "complicated cyst",
    "complex cyst",
    "fibroadenoma",
    "other benign finding",
    "carcinoma",
)
FINDINGS = {**DESCRIPTORS, "suggestivity": SUGGESTIVITY}


class Category(NamedTuple):
    assessment: str
    likelihood: float  # BI-RADS-Net's regression target: the middle of the category's range
    ceiling: float  # the highest likelihood of malignancy that the category allows
    management: str


CATEGORIES = {
    "2": Category("benign", 0.0, 0.0, "routine screening"),
    "3": Category("probably benign", 0.01, 0.02, "follow-up in six months"),
    "4A": Category("low suspicion", 0.06, 0.10, "tissue diagnosis"),
    "4B": Category("moderate suspicion", 0.30, 0.50, "tissue diagnosis"),
    "4C": Category("high suspicion", 0.725, 0.95, "tissue diagnosis"),
    "5": Category("highly suggestive of malignancy", 0.975, 1.0, "tissue diagnosis"),
}
REASSURING = ("2", "3")  # no biopsy follows
CALLED_MALIGNANT = ("4B", "4C", "5")  # how the first paper reads a radiologist's category

_TERMS = {**FINDINGS, "category": tuple(CATEGORIES), "pathology": ("benign", "malignant", "normal")}
_SPELLINGS = {
    "shape": {"ovoid": "oval"},
    "margin": {"welldefined": "circumscribed", "illdefined": "indistinct"},
    "orientation": {
        **dict.fromkeys(["nonparallel", "antiparallel", "vertical", "tallerthanwide"], "not parallel"),
        **dict.fromkeys(["horizontal", "widerthantall"], "parallel"),
    },
    "echogenicity": {"complexcysticsolid": "complex", "complexcysticandsolid": "complex"},
    "posterior": {
        **dict.fromkeys(["no", "absent", "noposteriorfeatures", "nofeatures"], "none"),
        **{"shadow": "shadowing", "combinedpattern": "combined"},
    },
    "halo": {
        **dict.fromkeys(["yes", "true", "1"], "present"),
        **dict.fromkeys(["no", "none", "false", "0"], "absent"),
    },
    "pathology": {"b": "benign", "m": "malignant"},
}


def squeeze(text: str) -> str:
    """Text without case, spaces or punctuation, for comparing spellings."""
    return re.sub(r"[\W_]", "", text.casefold())


def term(field: str, text: str) -> str:
    """The lexicon's term for one of its usual spellings."""
    key = squeeze(text)
    if field == "category":
        key = key.removeprefix("birads").removeprefix("category")
    known = {squeeze(value): value for value in _TERMS[field]} | _SPELLINGS.get(field, {})
    if key not in known:
        raise InputError(f"{text!r} is not a known {field}; use one of {', '.join(_TERMS[field])}")
    return known[key]


def margin_labels(text: str) -> dict[str, str | float]:
    """A margin that may list several kinds: the most suspicious as `margin`, and a flag for each kind."""
    listed, negated = re.subn(r"^\s*(not|non)\W*circumscribed", "", text, flags=re.IGNORECASE)
    kinds = {term("margin", part) for part in re.split(r"[&,;/+]|\band\b", listed) if squeeze(part)}
    if "circumscribed" in kinds and (negated or len(kinds) > 1):
        raise InputError(f"{text!r} is both circumscribed and not")
    if not kinds and not negated:
        raise InputError(f"{text!r} is not a known margin")
    if not kinds:
        return {"circumscribed": 0.0}
    flags = {kind: float(kind in kinds) for kind in DESCRIPTORS["margin"]}
    return {"margin": max(kinds, key=DESCRIPTORS["margin"].index), **flags}
