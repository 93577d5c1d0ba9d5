"""From a nodule's features to its descriptors and probability of malignancy, in two linear steps.

Pooled tokens give a score for each value. Each output then reads its own scores, the malignancy score, and the
few measures that a radiologist would look at for it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sonolex.lexicon import DESCRIPTORS
from sonolex.models.measures import Features

SCORES: list[Any] = [
    *((name, value) for name, values in DESCRIPTORS.items() for value in values),
    "category",
    "malignant",
]


def flatten(features: Features) -> tuple[np.ndarray, np.ndarray]:
    return np.concatenate([features["zoom"].ravel(), features["scan"].ravel()]), features["measures"]


def standardise(values: np.ndarray, mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
    return ((values - mean) / spread).clip(-4, 4)


@dataclass
class Readout:
    arrays: dict[str, np.ndarray]

    def evidence(self, features: Features) -> np.ndarray:
        """The scores, followed by the standardised measures."""
        a, (tokens, measures) = self.arrays, flatten(features)
        scores = standardise(tokens, a["token mean"], a["token spread"]) @ a["score weights"] + a["score bias"]
        return np.concatenate([scores, standardise(measures, a["measure mean"], a["measure spread"])])

    def chances(self, evidence: np.ndarray) -> dict[str, np.ndarray]:
        """Probabilities for each output that had labels to learn from."""
        found = {}
        for name in [name for name in (*DESCRIPTORS, "malignant") if f"{name} weights" in self.arrays]:
            logits = self.arrays[f"{name} weights"] @ evidence + self.arrays[f"{name} bias"]
            odds = np.exp(logits - logits.max())
            found[name] = odds / odds.sum()
        return found

    def decide(self, name: str, chances: np.ndarray) -> str:
        """The value to report. Rare values get a lower bar, or they would never be named."""
        shares = self.arrays[f"{name} shares"].clip(1e-3, 1 - 1e-3)
        merit = chances / np.sqrt(shares)
        if name == "margin":  # first circumscribed or not, then which kind
            merit[0] = np.inf if merit[0] >= (1 - chances[0]) / np.sqrt(1 - shares[0]) else 0
        return DESCRIPTORS[name][merit.argmax()]
