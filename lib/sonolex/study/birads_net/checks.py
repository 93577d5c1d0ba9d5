"""Two things that the paper states but does not show: the margin's sub-classes, and disagreement as uncertainty."""

import pandas as pd

from sonolex.lexicon import DESCRIPTORS
from sonolex.study.evaluation.statistics import estimate


def margin_kinds(rows: pd.DataFrame, resamples: int) -> pd.DataFrame:
    """BI-RADS-Net's four margin sub-branches."""
    table = {}
    for kind in [kind for kind in DESCRIPTORS["margin"][1:] if f"p margin {kind}" in rows]:
        # Each is a yes-or-no call, which the metrics for malignancy score.
        calls = rows.assign(malignant_true=rows[f"{kind}_true"], p_malignant=rows[f"p margin {kind}"])
        calls = calls.dropna(subset="malignant_true")
        table[kind] = {"n": len(calls), "with it": int(calls.malignant_true.sum())}
        table[kind] |= {m: estimate(calls, m, resamples) for m in ("accuracy", "majority", "sensitivity", "AUC")}  # type: ignore[misc]
    return pd.DataFrame(table.values(), pd.Index(table, name="margin"))


def disagreement_and_errors(rows: pd.DataFrame, resamples: int) -> pd.DataFrame:
    """Whether the gap between BI-RADS-Net's tumour and likelihood branches marks the tumour branch's errors."""
    table = {}
    for source, part in rows.dropna(subset=["likelihood", "malignant_true"]).groupby("source"):
        wrong = ((part.p_malignant >= 0.5) != part.malignant_true).astype(float)
        split = (part.p_malignant >= 0.5) != (part.likelihood >= 0.5)
        signals = {"gap": (part.p_malignant - part.likelihood).abs(), "doubt": 0.5 - (part.p_malignant - 0.5).abs()}
        table[source] = {"n": len(part), "branches disagree": int(split.sum())}
        table[source] |= {"errors if they do": wrong[split].mean(), "errors if not": wrong[~split].mean()}
        for name, signal in signals.items():
            found = estimate(part.assign(malignant_true=wrong, p_malignant=signal), "AUC", resamples)
            table[source][f"AUC of the {name} for an error"] = found  # type: ignore[assignment]
    return pd.DataFrame(table.values(), pd.Index(table, name="source"))
