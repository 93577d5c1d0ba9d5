"""The published audit of BUSI (Pawłowska, Karwat and Żołek 2023), and our detectors' scores against it."""

from collections.abc import Iterable
from itertools import combinations
from pathlib import Path

import pandas as pd


def read_audit(data: Path, scans: pd.Index) -> pd.DataFrame:
    """For each audited scan among `scans`: its set of copies, the audit's objection and its burnt-in marks."""
    rows = [
        (f"busi/{name}.png", entry.ID, entry.Objection, entry.Annotation)
        for path in sorted(data.glob("busi/**/dataset_comment_list.csv"))[:1]
        for entry in pd.read_csv(path, sep=";").itertuples()
        for name in entry.Filename.strip("{}").split("&")
    ]
    audit = pd.DataFrame(rows, columns=["scan", "copies", "objection", "marks"], dtype="str").set_index("scan")
    return audit[audit.index.isin(scans)]


def _pairs(labels: pd.Series) -> set[tuple[str, ...]]:
    return {pair for _, group in labels.groupby(labels) for pair in combinations(sorted(group.index), 2)}


def _score(truth: Iterable[object], found: Iterable[object]) -> dict[str, float]:
    truth, found = set(truth), set(found)
    both = len(truth & found)
    rates = {"recall": both / max(len(truth), 1), "precision": both / max(len(found), 1)}
    return {"in the audit": len(truth), "found": len(found), "in both": both, **rates}


def score_detectors(audit: pd.DataFrame, copies: pd.Series, overlays: pd.Series) -> pd.DataFrame:
    """Recall and precision of copy labels and overlays. The audit lists marks by set of copies, so those are scored."""
    flagged = audit.copies[overlays[audit.index].notna()]
    marked = audit.copies[audit.marks.str.contains("measurement|doppler")]
    scores = {
        "pairs of copies": _score(_pairs(audit.copies), _pairs(copies[audit.index])),
        "calipers or Doppler": _score(marked, flagged),
        "any mark, text and pictograms too": _score(audit.copies[audit.marks.notna()], flagged),
    }
    return pd.DataFrame(scores.values(), pd.Index(scores, name="what"))
