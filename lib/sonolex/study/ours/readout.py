"""Fit the readout. Its second step learns from scores that the first gave without seeing that group of scans."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import inv
from sklearn.linear_model import LogisticRegression

from sonolex.lexicon import CATEGORIES, DESCRIPTORS
from sonolex.model.measures import MEASURES, Features
from sonolex.model.readout import SCORES, Readout, flatten, standardise

PENALTY = 0.3
MEASURE_SCALE = 1 / 3  # small, so that the penalty holds the measures back more than the scores
ENOUGH = 30  # scans with a category, from which malignancy is calibrated on those alone
READS = {
    "shape": ["tallness", "elongation", "concavity", "roughness", "blur", "size"],
    "margin": ["concavity", "roughness", "blur", "weakest edge", "typical edge"],
    "orientation": ["tallness", "upright axis"],
    "echogenicity": [
        "echo",
        "echo to fat",
        "echo to surroundings",
        "bright spread",
        "dark spread",
        "contrast",
        "grain",
    ],
    "posterior": ["behind to beside", "behind to above", "near column", "near column, bright", "far column"],
    "halo": ["collar to surroundings", "collar to fat"],
}


@dataclass(frozen=True)
class Design:
    """What the readout may use. Anything but the default is an ablation."""

    zoom: bool = True
    scan: bool = True
    regions: bool = True
    measures: bool = True
    views: int | None = None


def _ridge(x: np.ndarray, y: np.ndarray, groups: np.ndarray, penalty: float) -> tuple[np.ndarray, ...]:
    """Weights, bias, and each row's prediction had its whole group been left out, in closed form."""
    bias = y.mean(0)
    inverse = inv(x @ x.T + penalty * np.eye(len(x), dtype=x.dtype), assume_a="pos")
    dual, held_out = inverse @ (y - bias), y.copy()
    for group in np.unique(groups):
        own = np.flatnonzero(groups == group)
        held_out[own] -= np.linalg.solve(inverse[np.ix_(own, own)], dual[own])
    return x.T @ dual, bias, held_out


def _emphasis(example: Features, design: Design) -> np.ndarray:
    """Each token feature's weight: the two passes count equally, and what the design leaves out not at all."""
    zoom, scan = np.full(example["zoom"].shape, float(design.zoom)), np.full(example["scan"].shape, float(design.scan))
    if not design.regions:
        zoom[:-1] = scan[:] = 0  # the last row is the whole zoom
    parts = [part.ravel() / max(part.sum(), 1) for part in (zoom, scan)]
    return np.sqrt(np.concatenate(parts) / sum(part.any() for part in parts)).astype(np.float32)


def fit_readout(features: list[list[Features]], labels: pd.DataFrame, design: Design) -> tuple[Readout, np.ndarray]:
    """From several views of each nodule. Also returns the held-out evidence for each nodule's first view."""
    views = len(features[0][: design.views])
    flat = [flatten(view) for nodule in features for view in nodule[:views]]
    labels, standard = labels.iloc[np.arange(len(labels)).repeat(views)], []
    arrays: dict[str, np.ndarray] = {}
    for name, stack in zip(("token", "measure"), map(np.stack, zip(*flat, strict=True)), strict=True):
        arrays |= {f"{name} mean": stack.mean(0), f"{name} spread": stack.std(0) + 1e-3}
        standard.append(standardise(stack, arrays[f"{name} mean"], arrays[f"{name} spread"]))
    emphasis = _emphasis(features[0][0], design)
    tokens, measures = standard[0] * emphasis, standard[1] * MEASURE_SCALE

    targets = [(labels[name] == value).where(labels[name].notna()) for name, value in SCORES[:-2]]
    targets += [labels.category.map({name: rank / 3 for rank, name in enumerate(CATEGORIES)}), labels.malignant]
    y = np.stack([target.to_numpy(np.float32, na_value=np.nan) for target in targets], 1)
    weights, bias = np.zeros((tokens.shape[1], len(SCORES)), np.float32), np.zeros(len(SCORES), np.float32)
    scores = np.zeros_like(y)
    patterns, pattern_of = np.unique(~np.isnan(y), axis=1, return_inverse=True)
    for number, known in enumerate(patterns.T):  # targets that are known for the same scans are solved together
        if known.any():
            own = pattern_of == number
            fitted = _ridge(tokens[known], y[known][:, own], labels.group.to_numpy()[known], PENALTY * views)
            weights[:, own], bias[own] = fitted[:2]
            scores[:, own] = tokens @ fitted[0] + fitted[1]
            scores[np.ix_(known, own)] = fitted[2]
    arrays |= {"score weights": weights * emphasis[:, None], "score bias": bias}

    evidence = np.c_[scores, measures]
    for name, values in {**DESCRIPTORS, "malignant": (0.0, 1.0)}.items():
        known = labels[name].notna().to_numpy()
        if name == "malignant":
            graded = known & labels.category.notna().to_numpy()
            enough = graded.sum() >= ENOUGH * views and labels.malignant[graded].nunique() == 2
            known, read = (graded, [len(SCORES) - 2]) if enough else (known, [])
        else:
            read = [SCORES.index((name, value)) for value in values]
            read += [len(SCORES) + MEASURES.index(measure) for measure in READS[name] if design.measures]
        truth = np.array([values.index(value) for value in labels[name][known]])
        if len(seen := np.unique(truth)) < 2:
            continue
        read.append(SCORES.index("malignant"))
        fitted_step = LogisticRegression(C=10 / views, max_iter=1000).fit(evidence[known][:, read], truth)
        step, offset = np.zeros((len(values), evidence.shape[1])), np.full(len(values), -30.0)
        offset[seen], rows = 0, seen[-len(fitted_step.coef_) :]  # of two values, the first keeps its zeros
        step[np.ix_(rows, np.array(read))], offset[rows] = fitted_step.coef_, fitted_step.intercept_
        step[:, len(SCORES) :] *= MEASURE_SCALE
        shares = np.bincount(truth, minlength=len(values)) / len(truth)
        arrays |= {f"{name} weights": step, f"{name} bias": offset, f"{name} shares": shares}
    readout = Readout({name: np.ascontiguousarray(array, np.float32) for name, array in arrays.items()})
    return readout, np.c_[scores, standard[1]][::views]
