"""Ridge regression, with each row's prediction had its whole group been left out, in closed form."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import inv

CHUNK = 2000  # rows in memory at once

Rows = Callable[[np.ndarray], np.ndarray]  # gives the features of the rows at these positions


class Ridge(NamedTuple):
    weights: np.ndarray
    bias: np.ndarray
    held_out: np.ndarray


def in_chunks(positions: np.ndarray) -> list[np.ndarray]:
    return np.array_split(positions, len(positions) // CHUNK + 1)


def _penalised_inverse(products: np.ndarray, penalty: float) -> np.ndarray:
    products[np.diag_indices_from(products)] += penalty
    return inv(products, overwrite_a=True, assume_a="pos")


def _members(groups: np.ndarray) -> list[np.ndarray]:
    return list(pd.Series(groups).groupby(groups).indices.values())


def _by_rows(x: Rows, y: np.ndarray, groups: np.ndarray, penalty: float) -> tuple[np.ndarray, np.ndarray]:
    """The weights and the held-out errors, from a matrix of rows by rows."""
    features = x(np.arange(len(y)))
    inverse = _penalised_inverse(features @ features.T, penalty)
    dual, errors = inverse @ y, np.empty_like(y)
    for own in _members(groups):
        errors[own] = np.linalg.solve(inverse[np.ix_(own, own)], dual[own])
    return features.T @ dual, errors


def _by_features(x: Rows, y: np.ndarray, groups: np.ndarray, penalty: float) -> tuple[np.ndarray, np.ndarray]:
    """The same from a matrix of features by features, whose size does not depend on the number of rows."""
    products: Any = 0
    moments: Any = 0
    for rows in in_chunks(np.arange(len(y))):
        features = x(rows)
        products += features.T @ features
        moments += features.T @ y[rows]
    inverse = _penalised_inverse(products, penalty)
    weights, errors, members = inverse @ moments, np.empty_like(y), _members(groups)
    for numbers in np.array_split(np.arange(len(members)), min(len(y) // CHUNK + 1, len(members))):
        rows = np.concatenate([members[number] for number in numbers])
        features = x(rows)
        whitened, residuals = features @ inverse, y[rows] - features @ weights
        for own in _members(groups[rows]):
            leverage = whitened[own] @ features[own].T
            errors[rows[own]] = np.linalg.solve(np.eye(len(own)) - leverage, residuals[own])
    return weights, errors


def fit_ridge(x: Rows, y: np.ndarray, *, groups: np.ndarray, penalty: float) -> Ridge:
    bias, width = y.mean(0), x(np.arange(1)).shape[1]
    weights, errors = (_by_rows if len(y) <= width else _by_features)(x, y - bias, groups, penalty)
    return Ridge(weights, bias, y - errors)
