"""Our model's one scale, the log-odds of malignancy, and the category that BI-RADS gives each part of it."""

from collections.abc import Mapping
from dataclasses import dataclass

from sonolex.lexicon import CATEGORIES, SIMPLE_CYST, SUSPICION

Values = Mapping[str, str | None]  # by descriptor, as printed


@dataclass(frozen=True)
class RiskModel:
    """log-odds = base + a weight for each descriptor's value + the rest of the image."""

    base: float
    weights: dict[str, dict[str, float]]  # by descriptor and value
    # The calibrated log-odds of a nodule as the model describes it, from its two readings. Cysts are all but never
    # cancers, which a reading of the pixels that is linear cannot show.
    from_descriptors: float = 1.0
    from_pixels: float = 0.0
    simple_cyst: float = 0.0
    offset: float = 0.0

    def contributions(self, values: Values) -> dict[str, float]:
        """A descriptor without a value adds nothing."""
        return {name: weights.get(values.get(name) or "", 0.0) for name, weights in self.weights.items()}

    def described(self, values: Values) -> float:
        """The log-odds from the descriptors alone."""
        return self.base + sum(self.contributions(values).values())

    def rest(self, values: Values, pixel_log_odds: float) -> float:
        """What the pixels add to the descriptors that the model gave them."""
        described = self.described(values)
        calibrated = self.from_descriptors * described + self.from_pixels * pixel_log_odds + self.offset
        return calibrated + self.simple_cyst * is_simple_cyst(values) - described


def band(probability: float) -> str:
    """The ACR's category for a probability. Category 2 takes more than a number."""
    return next(name for name, category in CATEGORIES.items() if name != "2" and probability <= category.ceiling)


def suspicious(values: Values) -> list[str]:
    """The descriptors that rule out "probably benign"."""
    return [name for name, ranks in SUSPICION.items() if ranks.get(values.get(name) or "", 0) > 0]


def is_simple_cyst(values: Values) -> bool:
    return SIMPLE_CYST.items() <= values.items() and not suspicious(values)


def category_of(probability: float, values: Values) -> str:
    if band(probability) != "3":
        return band(probability)
    if suspicious(values):
        return "4A"
    return "2" if is_simple_cyst(values) else "3"
