"""Agreement between readers, between a model's branches, and between the rules and the radiologist."""

from itertools import combinations

import numpy as np
import pandas as pd
from sklearn.metrics import cohen_kappa_score

from sonolex.lexicon import CALLED_MALIGNANT, CATEGORIES, DESCRIPTORS, REASSURING
from sonolex.study.carrilero.rules import OVERRIDES
from sonolex.study.evaluation import metrics
from sonolex.study.evaluation.statistics import estimate

# Kappa, as published by others, on other scans.
RADIOLOGISTS = pd.DataFrame(
    [[0.66, 0.61, 0.40, 0.29, 0.40], [0.73, 0.68, 0.64, 0.65, 0.64]],
    pd.Index(["between radiologists (Lazarus et al. 2004)", "one radiologist twice (Park et al. 2007)"], name="who"),
    ["shape", "orientation", "margin", "echogenicity", "posterior"],
)


def reader_agreement(readings: pd.DataFrame) -> pd.DataFrame:
    """Kappa for each pair of readers, on the scans that both labelled. Readers are numbered, not named."""
    rows = []
    for source, read in readings.groupby("source") if len(readings) else ():
        read = read.assign(reader=pd.factorize(read.reader)[0] + 1)
        for name in [name for name in (*DESCRIPTORS, "category") if name in read]:
            labels = read.pivot(index="image", columns="reader", values=name)
            for a, b in combinations(labels.columns, 2):
                if len(both := labels[[a, b]].dropna()):
                    kappa = cohen_kappa_score(both[a], both[b]) if both.stack().nunique() > 1 else np.nan
                    rows.append((source, name, f"{a} and {b}", len(both), (both[a] == both[b]).mean(), kappa))
    columns = ["source", "label", "readers", "n", "agreement", "kappa"]
    return pd.DataFrame(rows, columns=columns).set_index(columns[:3])


def radiologist_calls(cohort: pd.DataFrame) -> pd.DataFrame:
    """The radiologist's category as a prediction of pathology: ranked, and at least 0.5 from 4B up."""
    scores = {
        name: 0.5 + (rank - list(CATEGORIES).index(CALLED_MALIGNANT[0])) / 10 for rank, name in enumerate(CATEGORIES)
    }
    calls = cohort.category.dropna().map(scores).astype(float).rename("p_malignant").reset_index()
    return metrics.with_reference(calls.assign(model="radiologist", repeat=0), cohort)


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


def rule_effects(rows: pd.DataFrame, cohort: pd.DataFrame) -> pd.DataFrame:
    """For each rule on its own: how often it fires, and whether its changes move towards the reference."""
    rows = rows.dropna(subset=["category_true", "category"])
    rank, table = {name: number for number, name in enumerate(CATEGORIES)}, {}
    fired = rows[rows["shape"] == "round"]
    changed = fired[fired.orientation.notna()]
    better = changed.scan.map(cohort["shape"]) == "round"
    worse = ~better & (changed.orientation == changed.orientation_true)
    table["1: round has no orientation"] = [len(fired), len(changed), better.sum(), worse.sum(), 0]
    for (name, value), category in OVERRIDES.items():
        fired = rows[rows[name] == value]
        changed = fired[fired.category != category]
        truth = changed.category_true.map(rank)
        gain = (changed.category.map(rank) - truth).abs() - (rank[category] - truth).abs()
        spared = (changed.malignant_true == 1) & ~changed.category.isin(REASSURING) & (category in REASSURING)
        table[f"2: {value} is {category}"] = [
            len(fired),
            len(changed),
            (gain > 0).sum(),
            (gain < 0).sum(),
            spared.sum(),
        ]
    columns = ["fires", "changes", "for the better", "for the worse", "cancers moved out of biopsy"]
    return pd.DataFrame(table.values(), pd.Index(table, name="rule"), columns).assign(n=len(rows))
