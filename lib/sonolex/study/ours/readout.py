"""Fit the readout. Its second step learns from scores that the first gave without seeing that group of scans."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from sonolex.lexicon import CATEGORIES, DESCRIPTORS, LEXICON, Descriptor
from sonolex.model.measures import MEASURES, REGIONS, Features
from sonolex.model.readout import MALIGNANT, Output, Readout, Scaler
from sonolex.study.ours.ridge import Ridge, fit_ridge, in_chunks
from sonolex.study.ours.views import MILD

PENALTY = 0.3
SCAN_SHARE = 0.75  # of the weight; the whole scan's tokens are steadier than the zoom's, whose aim varies
MEASURE_SCALE = 1 / 3  # small, so that the penalty holds the measures back more than the scores
NEVER = -30.0  # the logit of a value that no training nodule has
# What the first step scores: each descriptor's values, the category's rank, and malignancy. The measures follow.
SCORES: list[Any] = [
    *((name, value) for name, values in DESCRIPTORS.items() for value in values),
    "category",
    MALIGNANT,
]


@dataclass(frozen=True)
class ReadoutInputs:
    """What the readout may use. Anything but the default is an ablation."""

    zoom: bool = True
    scan: bool = True
    regions: bool = True
    measures: bool = True
    views: int | None = None
    steadying: float = 3.0  # differences between one nodule's views are enlarged so much, to be ignored the more


FULL = "the full model"
READOUTS = {
    FULL: ReadoutInputs(),
    "one mean over the zoom, no regions": ReadoutInputs(regions=False),
    "no tokens from the zoom": ReadoutInputs(zoom=False),
    "no tokens from the whole scan": ReadoutInputs(scan=False),
    "no geometry or echo measures": ReadoutInputs(measures=False),
    "no augmented views in the readout": ReadoutInputs(views=1),
    "no harsh views in the readout": ReadoutInputs(views=MILD),
    "no steadying of the readout": ReadoutInputs(steadying=1),
}


@dataclass
class MeasuredNodules:
    """The training nodules' labels, and a row of features for each view of each."""

    labels: pd.DataFrame
    views: int
    tokens: np.ndarray
    measures: np.ndarray
    example: Features

    @classmethod
    def gather(cls, labels: pd.DataFrame, views: int, features: Iterator[Features]) -> "MeasuredNodules":
        """`features` gives the views of one nodule after another."""
        first = next(features)
        tokens, measures = (
            np.empty((len(labels) * views, len(part)), np.float32) for part in (first.tokens, first.measures)
        )
        for row, view in enumerate(chain([first], features)):
            tokens[row], measures[row] = view.tokens, view.measures
        return cls(labels, views, tokens, measures, example=first)

    def first_views(self, count: int | None) -> "MeasuredNodules":
        if not count or count >= self.views:
            return self
        kept = np.arange(len(self.tokens)) % self.views < count
        return replace(self, views=count, tokens=self.tokens[kept], measures=self.measures[kept])

    def column(self, name: str) -> pd.Series:
        """A label for each row."""
        return self.labels[name].repeat(self.views)


def _scaler(values: np.ndarray) -> Scaler:
    mean = values.mean(0)
    squares = sum(np.square(values[rows] - mean).sum(0) for rows in in_chunks(np.arange(len(values))))
    return Scaler(mean, np.sqrt(squares / len(values)) + 1e-3)


def _emphasis(example: Features, inputs: ReadoutInputs) -> np.ndarray:
    """Each token feature's weight: what an ablation leaves out counts not at all."""
    shares = np.array([(1 - SCAN_SHARE) * inputs.zoom, SCAN_SHARE * (inputs.scan and inputs.regions)])
    zoom, scan = np.ones(example.zoom.shape), np.ones(example.scan.shape)
    if not inputs.regions:
        zoom[: len(REGIONS)] = 0
    parts = [share * part.ravel() / part.sum() for share, part in zip(shares, (zoom, scan), strict=True)]
    return np.sqrt(np.concatenate(parts) / shares.sum()).astype(np.float32)


def _score_targets(nodules: MeasuredNodules) -> np.ndarray:
    """A column for each of SCORES. Unknown is NaN."""
    targets = {
        (name, value): (given == value).where(given.notna())
        for name, values in DESCRIPTORS.items()
        for given in [nodules.column(name)]
        for value in values
    }
    ranks = nodules.column("category").map({name: rank / 3 for rank, name in enumerate(CATEGORIES)})
    columns = [*targets.values(), ranks, nodules.column(MALIGNANT)]
    return np.stack([column.to_numpy(np.float32, na_value=np.nan) for column in columns], 1)


def _fit_scores(nodules: MeasuredNodules, scaler: Scaler, emphasis: np.ndarray, steadying: float) -> Ridge:
    """The first step. A row's score is held out where its target is known, and is the fit's own where not."""
    y, groups = _score_targets(nodules), nodules.column("group").to_numpy()
    fitted = Ridge(
        np.zeros((len(emphasis), len(SCORES)), np.float32), np.zeros(len(SCORES), np.float32), np.zeros_like(y)
    )

    means = np.array([scaler(views).mean(0) for views in np.split(nodules.tokens, len(nodules.labels))])
    used = np.flatnonzero(emphasis)

    def features(among: np.ndarray, positions: np.ndarray) -> np.ndarray:
        mean = means[among[positions] // nodules.views]
        return ((mean + steadying * (scaler(nodules.tokens[among[positions]]) - mean)) * emphasis).take(used, 1)

    # Targets that are known for the same rows are solved together.
    patterns, pattern_of = np.unique(~np.isnan(y), axis=1, return_inverse=True)
    for number in np.flatnonzero(patterns.any(0)):
        own, known, unknown = (
            pattern_of == number,
            np.flatnonzero(patterns[:, number]),
            np.flatnonzero(~patterns[:, number]),
        )
        ridge = fit_ridge(
            partial(features, known), y[np.ix_(known, own)], groups=groups[known], penalty=PENALTY * nodules.views
        )
        fitted.weights[np.ix_(used, own)], fitted.bias[own] = ridge.weights * emphasis[used, None], ridge.bias
        fitted.held_out[np.ix_(known, own)] = ridge.held_out
        for rows in in_chunks(np.arange(len(unknown))):
            fitted.held_out[np.ix_(unknown[rows], own)] = features(unknown, rows) @ ridge.weights + ridge.bias
    # Scores are linear, so those of the views as they are lie that much closer together.
    mean = fitted.held_out.reshape(-1, nodules.views, len(SCORES)).mean(1).repeat(nodules.views, 0)
    return fitted._replace(held_out=mean + (fitted.held_out - mean) / steadying)


def _fit_output(evidence: np.ndarray, truth: pd.Series, *, values: Sequence[Any], read: list[int]) -> Output | None:
    """A logistic regression on the columns `read`, and the malignancy score. None if fewer than two values occur."""
    views = evidence.shape[1]
    evidence, truth = evidence.reshape(-1, evidence.shape[2]), truth.repeat(views)
    known, columns = truth.notna().to_numpy(), np.array([*read, SCORES.index(MALIGNANT)])
    classes = np.array([values.index(value) for value in truth[known]], int)
    if len(seen := np.unique(classes)) < 2:
        return None
    scale = np.where(columns < len(SCORES), 1, MEASURE_SCALE).astype(np.float32)
    fitted = LogisticRegression(C=10 / views, max_iter=1000).fit(evidence[np.ix_(known, columns)] * scale, classes)
    weights, bias = np.zeros((len(values), evidence.shape[1]), np.float32), np.full(len(values), NEVER, np.float32)
    bias[seen], rows = 0, seen[-len(fitted.coef_) :]  # of two values, the first keeps its zeros
    weights[np.ix_(rows, columns)], bias[rows] = fitted.coef_ * scale, fitted.intercept_
    return Output(weights, bias, shares=(np.bincount(classes, minlength=len(values)) / len(classes)).astype(np.float32))


def _fit_descriptor(
    evidence: np.ndarray, labels: pd.DataFrame, descriptor: Descriptor, measures: bool
) -> Output | None:
    values = list(descriptor.by_name)
    read = [SCORES.index((descriptor.name, value)) for value in values]
    read += [len(SCORES) + MEASURES.index(measure) for measure in descriptor.measures if measures]
    return _fit_output(evidence, labels[descriptor.name], values=values, read=read)


def fit_scores(nodules: MeasuredNodules, inputs: ReadoutInputs) -> tuple[Readout, np.ndarray]:
    """The first step alone, and the held-out evidence of shape (nodules, views, features)."""
    nodules = nodules.first_views(inputs.views)
    tokens, measures = _scaler(nodules.tokens), _scaler(nodules.measures)
    scores = _fit_scores(nodules, tokens, _emphasis(nodules.example, inputs), inputs.steadying)
    readout = Readout(
        LEXICON, tokens=tokens, measures=measures, score_weights=scores.weights, score_bias=scores.bias, outputs={}
    )
    return readout, np.c_[scores.held_out, measures(nodules.measures)].reshape(len(nodules.labels), nodules.views, -1)


def with_outputs(readout: Readout, evidence: np.ndarray, labels: pd.DataFrame, inputs: ReadoutInputs) -> Readout:
    """The second step, from the evidence of the first."""
    outputs = {d.name: _fit_descriptor(evidence, labels, d, inputs.measures) for d in LEXICON.descriptors}
    outputs[MALIGNANT] = _fit_output(evidence, labels[MALIGNANT], values=(0, 1), read=[SCORES.index("category")])
    return replace(readout, outputs={name: output for name, output in outputs.items() if output})
