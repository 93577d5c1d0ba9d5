"""A paper's claim as a paired comparison, and its computed verdict."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sonolex.study.evaluation.comparison import LEVEL, Difference, difference, holm


@dataclass(frozen=True, kw_only=True)
class Claim:
    paper: str
    text: str
    better: str  # the two models
    worse: str
    metric: str
    protocol: str  # its own paper's, under which it is judged
    published: str  # the paper's gain
    unfair: str = ""  # why this profile's frozen encoders cannot test it
    margin: float = 0.0  # the loss that it allows

    def test(self, rows: pd.DataFrame, protocol: str, resamples: int) -> Difference:
        better, worse = (rows[(rows.model == m) & (rows.protocol == protocol)] for m in (self.better, self.worse))
        return difference(better, worse, self.metric, resamples)


def verdict(claim: Claim, gap: Difference, corrected_p: float, tests: int) -> str:
    if claim.unfair:
        return f"needs a GPU: {claim.unfair}"
    if not gap.scans:
        return "not run"
    if np.isnan(gap.error):
        return f"cannot tell: only {gap.groups} group(s) of scans"
    if claim.margin:
        holds = gap.estimate.low > -claim.margin
        decided, tests = holds or gap.estimate.high < -claim.margin, 1
    else:
        decided, holds = corrected_p < LEVEL, gap.value > 0
    if decided:
        return "holds" if holds else "does not hold"
    return f"cannot tell: this sample could detect {gap.detectable(tests):.2f}"


def _own_tests(rows: pd.DataFrame, claims: Iterable[Claim], resamples: int) -> list[tuple[Claim, str, Difference]]:
    """Each claim on each source that has its labels. A claim that has no test keeps one empty row."""
    tests = []
    for claim in claims:
        gaps = {str(source): claim.test(own, claim.protocol, resamples) for source, own in rows.groupby("source")}
        found = [(claim, source, gap) for source, gap in gaps.items() if gap.scans and not claim.unfair]
        tests += found or [(claim, "", Difference())]
    return tests


def judge_claims(rows: pd.DataFrame, claims: Iterable[Claim], resamples: int) -> pd.DataFrame:
    """Every claim under its own protocol. Holm's correction runs over those that say one model beats another."""
    tests = _own_tests(rows, claims, resamples)
    corrected = holm(np.nan if claim.margin else gap.p for claim, _, gap in tests)
    family = np.isfinite(corrected).sum()
    table = [
        {"paper": claim.paper, "claim": claim.text, "source": source, "protocol": claim.protocol}
        | {"metric": claim.metric, "n": gap.scans, "the paper's gain": claim.published, "our gain": gap.estimate}
        | {"p, Holm": p, "verdict": verdict(claim, gap, p, family)}
        for (claim, source, gap), p in zip(tests, corrected, strict=True)
    ]
    return pd.DataFrame(table).set_index(["paper", "claim", "source"])


def gains_by_protocol(rows: pd.DataFrame, claims: Iterable[Claim], resamples: int) -> pd.DataFrame:
    """The same gains under every protocol that both models ran, without a verdict."""
    table = [
        (claim.text, source, protocol, gap.scans, gap.estimate)
        for claim in claims
        if not claim.unfair
        for (source, protocol), own in rows.groupby(["source", "protocol"])
        if (gap := claim.test(own, str(protocol), resamples)).scans
    ]
    columns = ["claim", "source", "protocol", "n", "our gain"]
    return pd.DataFrame(table, columns=columns).set_index(columns[:3])
