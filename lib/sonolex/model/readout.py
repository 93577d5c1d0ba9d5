"""From a nodule's features to its descriptors and probability of malignancy, in two linear steps.

Pooled tokens give a score for each value. Each output then reads its own scores, the malignancy score, and the
few measures that a radiologist would look at for it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sonolex.lexicon import Lexicon
from sonolex.model.measures import Features

MALIGNANT = "malignant"


class Scaler(NamedTuple):
    mean: np.ndarray
    spread: np.ndarray

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return ((values - self.mean) / self.spread).clip(-4, 4)


class Output(NamedTuple):
    """The second step for one descriptor, or for malignancy: a row for each of its values."""

    weights: np.ndarray
    bias: np.ndarray
    shares: np.ndarray  # of the training nodules


class Reading(NamedTuple):
    """Of the outputs that had labels to learn from."""

    values: dict[str, str]
    chances: dict[str, dict[str, float]]
    log_odds: float | None  # of malignancy, from the pixels alone


@dataclass
class Readout:
    lexicon: Lexicon
    tokens: Scaler
    measures: Scaler
    score_weights: np.ndarray
    score_bias: np.ndarray
    outputs: dict[str, Output]

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], lexicon: Lexicon) -> "Readout":
        learnt = [name for name in (*lexicon.options, MALIGNANT) if f"{name} weights" in arrays]
        if any(len(arrays[f"{name} bias"]) != len(lexicon.options.get(name, (0, 1))) for name in learnt):
            raise ValueError("its readout does not fit its lexicon")
        return cls(
            lexicon,
            tokens=Scaler(arrays["token mean"], arrays["token spread"]),
            measures=Scaler(arrays["measure mean"], arrays["measure spread"]),
            score_weights=arrays["score weights"],
            score_bias=arrays["score bias"],
            outputs={name: Output(*(arrays[f"{name} {field}"] for field in Output._fields)) for name in learnt},
        )

    def to_arrays(self) -> dict[str, np.ndarray]:
        records: dict[str, Scaler | Output] = {"token": self.tokens, "measure": self.measures, **self.outputs}
        arrays = {f"{name} {key}": array for name, record in records.items() for key, array in record._asdict().items()}
        return arrays | {"score weights": self.score_weights, "score bias": self.score_bias}

    def evidence(self, features: Features) -> np.ndarray:
        """The scores, followed by the standardised measures."""
        scores = self.tokens(features.tokens) @ self.score_weights + self.score_bias
        return np.concatenate([scores, self.measures(features.measures)])

    def read(self, evidence: np.ndarray) -> Reading:
        logits = {name: output.weights @ evidence + output.bias for name, output in self.outputs.items()}
        log_odds = float(np.diff(logits.pop(MALIGNANT))[0]) if MALIGNANT in logits else None
        reading = Reading({}, {}, log_odds)
        for name, own in logits.items():
            odds, options = np.exp(own - own.max()), self.lexicon.options[name]
            chances = odds / odds.sum()
            reading.values[name] = options[self._decide(name, chances)]
            reading.chances[name] = dict(zip(options, chances.tolist(), strict=True))
        return reading

    def _decide(self, name: str, chances: np.ndarray) -> int:
        """The value to report. Rare values get a lower bar, or they would never be named."""
        shares = self.outputs[name].shares.clip(1e-3, 1 - 1e-3)
        merit = chances / np.sqrt(shares)
        if name == "margin":  # first circumscribed or not, then which kind
            merit[0] = np.inf if merit[0] >= (1 - chances[0]) / np.sqrt(1 - shares[0]) else 0
        return int(merit.argmax())
