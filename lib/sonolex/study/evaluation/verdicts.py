"""A paper's claim as a paired comparison, and its computed verdict."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sonolex.study.evaluation.statistics import Estimate, difference, holm

LEVEL = 0.05


@dataclass(frozen=True, kw_only=True)
class Claim:
    paper: str
    text: str
    better: str  # the two models
    worse: str
    metric: str
    published: str  # the paper's gain
    unfair: str = ""  # why this profile's frozen encoders cannot test it
    margin: float = 0.0  # the loss that it allows


def verdict(gap: Estimate, corrected_p: float, margin: float = 0.0) -> str:
    if not np.isfinite(gap.value):
        return "not run"
    if margin:
        decided, holds = gap.low > -margin or gap.high < -margin, gap.low > -margin
    else:
        decided, holds = corrected_p < LEVEL, gap.value > 0
    return ("holds" if holds else "does not hold") if decided else "cannot tell at this sample size"


def judge_claims(rows: pd.DataFrame, claims: Iterable[Claim], resamples: int) -> pd.DataFrame:
    """Every claim on each source that has its labels, from rows of one protocol, under one Holm correction."""
    tests: list[tuple[Claim, str, Estimate, float]] = []
    for claim in claims:
        found = [
            (claim, source, *difference(*sides, claim.metric, resamples))
            for source, scans in rows.groupby("source")
            for sides in [(scans[scans.model == claim.better], scans[scans.model == claim.worse])]
        ]
        tests += [test for test in found if np.isfinite(test[3])] or [(claim, "", Estimate(*[np.nan] * 3), np.nan)]
    table = []
    for (claim, source, gap, _), p in zip(tests, holm(test[3] for test in tests), strict=True):
        unfair = claim.unfair and np.isfinite(gap.value)
        judged = f"no fair test with frozen encoders: {claim.unfair}" if unfair else verdict(gap, p, claim.margin)
        table.append((claim.paper, claim.text, source, claim.metric, claim.published, gap, p, judged))
    columns = ["paper", "claim", "source", "metric", "the paper's gain", "our gain", "p, Holm", "verdict"]
    return pd.DataFrame(table, columns=columns).set_index(columns[:3])
