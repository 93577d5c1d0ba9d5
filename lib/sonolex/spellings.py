"""The lexicon's terms from the ways in which people write them."""

import re

from sonolex.errors import InputError
from sonolex.lexicon import CATEGORIES, DESCRIPTORS, FINDINGS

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
    if key not in known or re.match(r"\s*-\d", text):  # -1 is a code for "missing", not a 1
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
