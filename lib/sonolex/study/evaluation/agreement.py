"""How far radiologists agree with each other, and with pathology."""

from itertools import combinations

import numpy as np
import pandas as pd
from sklearn.metrics import cohen_kappa_score

from sonolex.lexicon import CALLED_MALIGNANT, CATEGORIES, DESCRIPTORS
from sonolex.study.evaluation import metrics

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
