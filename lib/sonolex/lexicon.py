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
