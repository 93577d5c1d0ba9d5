"""Whether heat maps mean anything: a verdict on two checks for each method."""

import numpy as np
import pandas as pd

from sonolex.study.evaluation.comparison import holm, tested
from sonolex.study.evaluation.metrics import mean
from sonolex.study.evaluation.verdicts import sign_verdict

ON_NODULE, AREA = "share on the nodule", "nodule's share of the tissue"
LIKENESS = "rank correlation with random weights"
MOST_LIKENESS = 0.5


def attribution_checks(measures: pd.DataFrame, cohort: pd.DataFrame, resamples: int) -> pd.DataFrame:
    """Each check passes by a margin above 0. Holm's correction runs over all of them."""
    rows = measures.assign(group=measures.scan.map(cohort.group), repeat=0)
    margins = {
        "The map favours the nodule": rows[ON_NODULE] - rows[AREA],
        "The map depends on the weights": MOST_LIKENESS - rows[LIKENESS],
    }
    gaps = {
        (method, check): tested(own, lambda part, weights: mean(part.passed_by, weights), resamples)
        for check, margin in margins.items()
        for method, own in rows.assign(passed_by=margin).groupby("method")
    }
    corrected = holm(gap.p for gap in gaps.values())
    table = [
        (*key, gap.scans, gap.estimate, p, sign_verdict(gap, p, np.isfinite(corrected).sum()))
        for (key, gap), p in zip(gaps.items(), corrected, strict=True)
    ]
    columns = ["method", "check", "n", "margin", "p, Holm", "verdict"]
    return pd.DataFrame(table, columns=columns).set_index(columns[:2]).sort_index()
