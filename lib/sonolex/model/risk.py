"""Our model's one scale, the log-odds of malignancy, and the category that BI-RADS gives each part of it."""

import math
from dataclasses import dataclass

from sonolex.lexicon import CATEGORIES, Lexicon, Values, without_round_orientation
from sonolex.model.readout import Reading


@dataclass(frozen=True)
class RiskModel:
    """log-odds = base + a weight for each descriptor's value + the rest of the image."""

    base: float
    weights: dict[str, dict[str, float]]  # by descriptor and value
    # The calibrated log-odds of a nodule as the model describes it, from its printed values, their chances, and the
    # pixels. Cysts are all but never cancers, which a reading of the pixels that is linear cannot show.
    from_descriptors: float = 1.0
    from_chances: float = 0.0
    from_pixels: float = 0.0
    simple_cyst: float = 0.0
    offset: float = 0.0

    def contributions(self, values: Values) -> dict[str, float]:
        """A descriptor without a value adds nothing."""
        return {name: weights.get(values.get(name) or "", 0.0) for name, weights in self.weights.items()}

    def described(self, values: Values) -> float:
        """The log-odds from the descriptors alone."""
        return self.base + sum(self.contributions(values).values())

    def expected(self, reading: Reading) -> float:
        """The same over the chances of all values, so that a value which narrowly wins makes no jump."""
        return self.base + sum(
            weight * reading.chances.get(name, {}).get(value, 0.0)
            for name, weights in self.weights.items()
            for value, weight in weights.items()
        )

    def probability(self, values: Values, rest: float) -> float:
        return round(min(max((1 + math.tanh((self.described(values) + rest) / 2)) / 2, 1e-4), 1 - 1e-4), 4)

    def rest(self, reading: Reading, lexicon: Lexicon) -> float:
        """What the pixels add to the descriptors that the model gave them."""
        printed = without_round_orientation(reading.values)
        described, cyst = self.described(printed), lexicon.is_simple_cyst(printed)
        calibrated = self.from_descriptors * described + self.from_chances * self.expected(reading)
        calibrated += self.from_pixels * (reading.log_odds or 0) + self.simple_cyst * cyst + self.offset
        return calibrated - described


def band(probability: float) -> str:
    """The ACR's category for a probability. Category 2 takes more than a number."""
    return next(name for name, category in CATEGORIES.items() if name != "2" and probability <= category.ceiling)


def category_of(probability: float, values: Values, lexicon: Lexicon) -> str:
    if band(probability) != "3":
        return band(probability)
    if lexicon.suspicious(values):
        return "4A"
    return "2" if lexicon.is_simple_cyst(values) else "3"
