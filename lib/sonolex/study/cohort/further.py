"""A manifest's further columns: readers' calls, other models' scores, and whatever else may be a subgroup."""

import math
import re

from sonolex.errors import InputError
from sonolex.spellings import term

CALL, SCORE = "call: ", "score: "
REVIEW, ASSISTED, BLIND = "review", "assisted", "blind"  # a column that `sonolex.review` writes, and its values
NEGATIVE = ("benign", "normal", "1", "2", "3")  # no biopsy follows


def column_name(heading: str) -> str:
    """As `call: NAME` or `score: NAME`, however that is spaced or capitalised."""
    rival = re.fullmatch(r"(call|score)\s*:\s*(.+)", heading, re.IGNORECASE)
    return f"{rival[1].lower()}: {rival[2]}" if rival else heading


def is_positive(call: str) -> float:
    """Category 0 is no call."""
    return math.nan if call == "0" else float(call not in NEGATIVE)


def _call(text: str) -> float:
    if text in ("0", "1"):
        raise InputError(f"{text} may be a category or a code. Write benign or malignant, or BI-RADS {text}")
    try:
        return is_positive(term("category" if re.search(r"\d", text) else "pathology", text))
    except InputError:
        raise InputError(f"{text!r} is no call; use benign, malignant or a category") from None


def number(text: str) -> float | None:
    """With a decimal point or comma. A percentage is a share."""
    if not (found := re.fullmatch(r"([-+]?\d*[.,]?\d+(?:e[-+]?\d+)?)\s*(%?)", text.replace("−", "-"), re.IGNORECASE)):
        return None
    return float(found[1].replace(",", ".")) / (100 if found[2] else 1)


def further_value(column: str, text: str) -> str | float:
    if column.startswith(CALL):
        return _call(text)
    if not column.startswith(SCORE):
        return text
    if (score := number(text)) is None:
        raise InputError(f"{text!r} is not a number")
    return score
