"""The BI-RADS descriptors, their values, and the assessment categories."""

from typing import NamedTuple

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
# Each value's rank of suspicion. One below 0 speaks for a benign nodule, one above 0 against, and 0 for neither.
SUSPICION = {
    "shape": {"oval": -1, "round": -1, "irregular": 1},
    "margin": {"circumscribed": -1, "indistinct": 1, "angular": 1, "microlobulated": 1, "spiculated": 2},
    "orientation": {"parallel": 0, "not parallel": 1},
    "echogenicity": {**dict.fromkeys(DESCRIPTORS["echogenicity"], 0), "anechoic": -2, "hyperechoic": -1, "complex": 1},
    "posterior": {"none": 0, "enhancement": -1, "shadowing": 1, "combined": 1},
    "halo": {"absent": 0, "present": 1},
}
SIMPLE_CYST = {"echogenicity": "anechoic", "margin": "circumscribed", "posterior": "enhancement"}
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
