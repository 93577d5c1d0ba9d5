"""What combining two views of a nodule gains, on BUS-UCLM. Usage: views.py DATA BUNDLE, which has not learnt from it.

The set does not say which scans show one nodule. A pair is two scans with the same diagnosis that follow one another
in a patient's series, so some pairs show two nodules. No scan is in two pairs.
"""

import sys
from pathlib import Path

import pandas as pd

import sonolex
from sonolex.study.cohort.sources import load_sources
from sonolex.study.evaluation.comparison import difference
from sonolex.study.evaluation.statistics import estimate


def answers(data: str, bundle: str) -> pd.DataFrame:
    nodules = load_sources(Path(data), ["uclm"])[0].query("source == 'uclm'").dropna(subset="malignant")
    rows = []
    for (patient, malignant), own in nodules.sort_index().groupby(["patient", "malignant"]):
        for pair in zip(own.path[::2], own.path[1::2], strict=False):
            joint = sonolex.describe_together(pair, bundle, anyway=True)
            first, second = (view.p_malignant for view in joint.alone)
            ways = [("one view", 0, first), ("one view", 1, second), ("the worse view", 0, max(first, second))]
            for way, repeat, p in [*ways, ("together", 0, joint.p_malignant)]:
                rows.append((way, repeat, pair[0], patient, malignant, p))
    return pd.DataFrame(rows, columns=["way", "repeat", "scan", "group", "malignant_true", "p_malignant"])


def main(data: str, bundle: str) -> None:
    ways = dict(list(answers(data, bundle).groupby("way")))
    print(f"{len(ways['together'])} pairs of {ways['together'].group.nunique()} patients")
    for metric in ("AUC", "Brier score"):
        for way, rows in ways.items():
            gain = difference(rows, ways["one view"], metric, 2000).estimate
            print(f"{metric}, {way}: {estimate(rows, metric, 2000)}; minus one view: {gain}")


if __name__ == "__main__":
    main(*sys.argv[1:])
