"""How much a split that ignores copies flatters a classifier."""

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold, KFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

from sonolex.scans.framing import resize
from sonolex.scans.reading import read_scan
from sonolex.threads import map_in_threads


def leaky_and_grouped(cohort: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Accuracy of the nearest neighbour among 16 × 16 thumbnails, with folds drawn by scan and by group."""
    rows = {}
    for source, scans in cohort.dropna(subset="malignant").groupby("source"):
        if scans.group.nunique() < 5:
            continue
        thumbnails = np.stack(
            map_in_threads(lambda path: resize(read_scan(path).grey, 16, 16).ravel(), scans.path, "Thumbnails")
        )
        nearest = KNeighborsClassifier(1, metric="correlation")
        row = {"n": len(scans), "majority class": scans.malignant.value_counts(normalize=True).max()}
        for name, kind, groups in (("by scan (leaky)", KFold, None), ("by group", GroupKFold, scans.group)):
            folds = kind(5, shuffle=True, random_state=seed)
            called = cross_val_predict(nearest, thumbnails, scans.malignant, groups=groups, cv=folds)
            row[name] = (called == scans.malignant).mean()
        rows[source] = row | {"inflation": row["by scan (leaky)"] - row["by group"]}
    return pd.DataFrame(rows.values(), pd.Index(rows, name="source"))
