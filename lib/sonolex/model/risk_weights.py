"""Fit the descriptors' weights on our model's scale, within the lexicon's order."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np

from sonolex.lexicon import Lexicon, Values, without_round_orientation
from sonolex.model.logistic import Limits, constrained_logistic
from sonolex.model.risk import RiskModel

PRIOR = 1.0  # log-odds for each step of the lexicon's rank, where the data says nothing
LEAST = 0.1  # and the least that a value which is not neutral counts


def _lexicon_order(terms: list[tuple[str, str]], ranks: list[int]) -> Limits:
    """Each weight has its rank's sign, and within a descriptor a higher rank never weighs less."""
    unit = np.eye(len(terms), len(terms) + 1)
    signs = [np.sign(rank) * row for rank, row in zip(ranks, unit, strict=True)]
    pairs = permutations(range(len(terms)), 2)
    orders = [unit[a] - unit[b] for a, b in pairs if terms[a][0] == terms[b][0] and ranks[a] > ranks[b]]
    return Limits(np.array(signs + orders), np.array([LEAST] * len(signs) + [0] * len(orders)))


def fit_weights(cases: Sequence[Values], malignant: np.ndarray, counts: np.ndarray, lexicon: Lexicon) -> RiskModel:
    """The scale without the pixels. `malignant` may hold probabilities, and `counts` how much each case weighs."""
    cases = [without_round_orientation(case) for case in cases]
    ranked = {
        (d.name, value.name): value.suspicion for d in lexicon.descriptors for value in d.values if value.suspicion
    }
    terms, ranks = list(ranked), list(ranked.values())
    x = np.array([[*(case.get(name) == value for name, value in terms), True] for case in cases], float)
    prior = np.array([*(PRIOR * rank for rank in ranks), 0])
    *found, base = (
        constrained_logistic(x, malignant, counts, prior=prior, limits=_lexicon_order(terms, ranks)).round(4).tolist()
    )
    learnt = dict(zip(terms, found, strict=True))
    return RiskModel(base, {name: {v: learnt.get((name, v), 0.0) for v in vs} for name, vs in lexicon.options.items()})
