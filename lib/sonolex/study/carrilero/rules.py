"""The first paper's two rules, exactly as published."""

from collections.abc import Mapping
from typing import Any

# In the paper's order. Where a cyst is also called spiculated, the later and more suspicious one stands.
OVERRIDES = {
    ("suggestivity", "simple cyst"): "2",
    ("suggestivity", "complex cyst"): "4A",
    ("margin", "spiculated"): "5",
}


def without_round_orientation(findings: Mapping[str, Any]) -> dict[str, Any]:
    """Rule 1: a round nodule is neither parallel nor not parallel."""
    return {**findings, "orientation": None} if findings.get("shape") == "round" else dict(findings)


def override(findings: Mapping[str, Any]) -> tuple[str, str] | None:
    """Rule 2: the value that fixes the category, if there is one, and that category."""
    fired = [(value, category) for (name, value), category in OVERRIDES.items() if findings.get(name) == value]
    return fired[-1] if fired else None


def apply_rules(findings: Mapping[str, Any]) -> dict[str, Any]:
    fixed = override(findings)
    return without_round_orientation(findings) | ({"category": fixed[1]} if fixed else {})
