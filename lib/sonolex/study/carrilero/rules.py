"""The first paper's two rules, exactly as published."""

from collections.abc import Mapping
from typing import Any

from sonolex.lexicon import without_round_orientation

# In the paper's order. Where a cyst is also called spiculated, the later and more suspicious one stands.
OVERRIDES = {
    ("suggestivity", "simple cyst"): "2",
    ("suggestivity", "complex cyst"): "4A",
    ("margin", "spiculated"): "5",
}


def override(findings: Mapping[str, Any]) -> tuple[str, str] | None:
    """Rule 2: the value that fixes the category, if there is one, and that category."""
    fired = [(value, category) for (name, value), category in OVERRIDES.items() if findings.get(name) == value]
    return fired[-1] if fired else None


def apply_rules(findings: Mapping[str, Any]) -> dict[str, Any]:
    """Rule 1, that a round nodule has no orientation, and rule 2."""
    fixed = override(findings)
    return without_round_orientation(findings) | ({"category": fixed[1]} if fixed else {})
