"""The lexicon's terms from the ways in which people write them."""

import re
import unicodedata
from collections.abc import Iterable

from sonolex.errors import InputError
from sonolex.lexicon import CATEGORIES, DESCRIPTORS, LEXICON, Lexicon, Value

_MISSING = {"", "na", "nan", "n/a", "n.a.", "#n/a", "null", "unknown", "not available", "not applicable"}
_OTHER_TERMS = {
    "category": [Value(name) for name in sorted([*CATEGORIES, "0", "1", "4", "6"])],
    "pathology": [Value("benign", spellings=("b",)), Value("malignant", spellings=("m",)), Value("normal")],
    "use": [Value("training", spellings=("train",)), Value("external")],
}
# Signs that change what a term means, as in >3, 4A?, 3+ and -1.
_QUALIFIED = re.compile(r"[^\w\s\-‐‑–/.,:()'\"®]|^\W*[-–.,]\s*\d|\d\s*[-–/]\W*$")


def squeeze(text: str) -> str:
    """Text without case, spaces or punctuation, for comparing spellings."""
    return re.sub(r"[\W_]", "", text.casefold())


def loose(name: str) -> str:
    """A name without its letter case, however its accents are composed."""
    return unicodedata.normalize("NFKC", name).casefold()


def is_missing(text: str) -> bool:
    return loose(text).strip(" -‐–—") in _MISSING


def same_ids(ids: Iterable[str], what: str) -> tuple[dict[str, str], list[str]]:
    """One form for ids that differ only in case or in leading zeros, which spreadsheets drop, and a note on each."""
    forms: dict[str, list[str]] = {}
    for name in dict.fromkeys(ids):
        forms.setdefault(re.sub(r"(?<![\d.])0+(?=\d)", "", loose(name).rstrip(".")), []).append(name)
    notes = [
        f"{' and '.join(map(repr, names))} differ only in case or leading zeros, and count as one {what}"
        for names in forms.values()
        if len(names) > 1
    ]
    return {name: loose(names[0]).rstrip(".") for names in forms.values() for name in names}, notes


def term(field: str, text: str, lexicon: Lexicon = LEXICON) -> str:
    """The lexicon's term for one of its usual spellings."""
    key, values = squeeze(text), _OTHER_TERMS.get(field) or lexicon.findings[field].values
    if field == "category":
        key = key.removeprefix("birads").removeprefix("category")
    known = {squeeze(spelling): value.name for value in values for spelling in (value.name, *value.spellings)}
    if key not in known or _QUALIFIED.search(text):
        raise InputError(f"{text!r} is not a known {field}; use one of {', '.join(value.name for value in values)}")
    return known[key]


def margin_labels(text: str) -> dict[str, str | float]:
    """A margin that may list several kinds: the most suspicious as `margin`, and a flag for each kind."""
    listed, negated = re.subn(r"^\s*(not|non)\W*circumscribed", "", text, flags=re.IGNORECASE)
    kinds = {term("margin", part) for part in re.split(r"[&,;/+]|\band\b", listed) if part.strip(" -–:.()")}
    if "circumscribed" in kinds and (negated or len(kinds) > 1):
        raise InputError(f"{text!r} is both circumscribed and not")
    if not kinds and not negated:
        raise InputError(f"{text!r} is not a known margin")
    if not kinds:
        return {"circumscribed": 0.0}
    flags = {kind: float(kind in kinds) for kind in DESCRIPTORS["margin"]}
    return {"margin": max(kinds, key=DESCRIPTORS["margin"].index), **flags}
