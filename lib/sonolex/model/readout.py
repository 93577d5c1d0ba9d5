"""From a nodule's features to its descriptors and probability of malignancy, in two linear steps.

Pooled tokens give a score for each value. Each output then reads its own scores, the malignancy score, and the
few measures that a radiologist would look at for it.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sonolex.lexicon import DESCRIPTORS
from sonolex.model.measures import Features

SCORES: list[Any] = [
    *((name, value) for name, values in DESCRIPTORS.items() for value in values),
    "category",
    "malignant",
]


def flatten(features: Features) -> tuple[np.ndarray, np.ndarray]:
    return np.concatenate([features["zoom"].ravel(), features["scan"].ravel()]), features["measures"]


def standardise(values: np.ndarray, mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
    return ((values - mean) / spread).clip(-4, 4)


class Reading(NamedTuple):
    """Of the outputs that had labels to learn from."""

    values: dict[str, str]
    chances: dict[str, np.ndarray]
    log_odds: float | None  # of malignancy, from the pixels alone


@dataclass
class Readout:
    arrays: dict[str, np.ndarray]

    def evidence(self, features: Features) -> np.ndarray:
        """The scores, followed by the standardised measures."""
        a, (tokens, measures) = self.arrays, flatten(features)
        scores = standardise(tokens, a["token mean"], a["token spread"]) @ a["score weights"] + a["score bias"]
        return np.concatenate([scores, standardise(measures, a["measure mean"], a["measure spread"])])

    def read(self, evidence: np.ndarray) -> Reading:
        learnt = [name for name in (*DESCRIPTORS, "malignant") if f"{name} weights" in self.arrays]
        logits = {name: self.arrays[f"{name} weights"] @ evidence + self.arrays[f"{name} bias"] for name in learnt}
        log_odds = float(np.diff(logits.pop("malignant"))[0]) if "malignant" in logits else None
        odds = {name: np.exp(each - each.max()) for name, each in logits.items()}
        chances = {name: each / each.sum() for name, each in odds.items()}
        return Reading({name: self.decide(name, each) for name, each in chances.items()}, chances, log_odds)

    def decide(self, name: str, chances: np.ndarray) -> str:
        """The value to report. Rare values get a lower bar, or they would never be named."""
        shares = self.arrays[f"{name} shares"].clip(1e-3, 1 - 1e-3)
        merit = chances / np.sqrt(shares)
        if name == "margin":  # first circumscribed or not, then which kind
            merit[0] = np.inf if merit[0] >= (1 - chances[0]) / np.sqrt(1 - shares[0]) else 0
        return DESCRIPTORS[name][merit.argmax()]
