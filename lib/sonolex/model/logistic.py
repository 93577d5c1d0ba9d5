"""A logistic regression within linear limits. It is in NumPy, for SciPy would add a quarter to the tool's size."""

from typing import NamedTuple

import numpy as np

NEWTON_STEPS = 50


class Limits(NamedTuple):
    """They hold where `rows @ weights` exceeds `least`."""

    rows: np.ndarray
    least: np.ndarray


def constrained_logistic(
    x: np.ndarray, y: np.ndarray, counts: np.ndarray, *, prior: np.ndarray, limits: Limits
) -> np.ndarray:
    """Drawn towards `prior`, which lies within the limits. The last column of `x` is constant.

    Newton's method, behind a logarithmic barrier that is lowered step by step.
    """
    pull = np.r_[np.ones(len(prior) - 1), 0.01]

    def loss(weights: np.ndarray, barrier: float) -> float:
        log_odds, room = x @ weights, limits.rows @ weights - limits.least
        if (room <= 0).any():
            return np.inf
        misfit = counts @ (np.logaddexp(0, log_odds) - y * log_odds)
        return misfit + pull @ (weights - prior) ** 2 / 2 - barrier * np.log(room).sum()

    def newton_step(weights: np.ndarray, barrier: float) -> np.ndarray:
        chances, room = (1 + np.tanh(x @ weights / 2)) / 2, limits.rows @ weights - limits.least
        slope = x.T @ (counts * (chances - y)) + pull * (weights - prior) - barrier * limits.rows.T @ (1 / room)
        curvature = x.T * (counts * chances * (1 - chances)) @ x + np.diag(pull)
        step = -np.linalg.solve(curvature + barrier * limits.rows.T / room**2 @ limits.rows, slope)
        while loss(weights + step, barrier) > loss(weights, barrier):
            step /= 2
        return step

    weights = prior.astype(float)
    for barrier in np.logspace(0, -8, 9):
        for _ in range(NEWTON_STEPS):
            weights += (step := newton_step(weights, barrier))
            if abs(step).max() < 1e-10:
                break
    return weights
