"""The first paper's step from descriptors to the category, whose contributions can be read and add up."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from sonolex.lexicon import LEXICON, Lexicon

Chances = Mapping[str, Mapping[str, float]]  # by finding, the probability of each value


def certain(findings: Mapping[str, object], lexicon: Lexicon = LEXICON) -> dict[str, dict[str, float]]:
    """Chances that put all weight on each finding's given value. Anything else in `findings` is left out."""
    terms = set(lexicon.terms)
    return {name: {str(value): 1.0} for name, value in findings.items() if (name, value) in terms}


@dataclass
class CategoryModel:
    """Each category scores its intercept plus a weight for each value, and the highest score wins."""

    categories: list[str]
    terms: list[tuple[str, str]]  # each finding with each of its values
    weights: list[list[float]]  # categories × terms
    intercepts: list[float]
    typical: list[float]  # each term's share in training, which stands in for a finding that is not given

    def encode(self, chances: Chances) -> np.ndarray:
        """How far each term is from typical."""
        shares = [
            chances[name].get(value, 0) if name in chances else typical
            for (name, value), typical in zip(self.terms, self.typical, strict=True)
        ]
        return np.array(shares) - self.typical

    def scores(self, chances: Chances) -> np.ndarray:
        return np.array(self.weights) @ self.encode(chances) + self.intercepts

    def ranked(self, chances: Chances) -> list[str]:
        return [self.categories[i] for i in np.argsort(-self.scores(chances), kind="stable")]

    def contributions(self, chances: Chances, category: str, against: str) -> dict[str, float]:
        """What each finding adds to one category's score over another's. With `baseline`, they sum to the gap."""
        a, b = self.categories.index(category), self.categories.index(against)
        parts = np.subtract(self.weights[a], self.weights[b]) * self.encode(chances)
        sums = {name: float(parts[[term[0] == name for term in self.terms]].sum()) for name in chances}
        return sums | {"baseline": self.intercepts[a] - self.intercepts[b]}

    def suspicion(self, chances: Chances) -> dict[str, float]:
        """What each finding adds towards the highest category and away from the lowest, for each step between."""
        parts = self.contributions(chances, self.categories[-1], self.categories[0])
        return {name: parts[name] / max(len(self.categories) - 1, 1) for name in chances}
