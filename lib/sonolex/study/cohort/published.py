"""The groups and folds of the public sets, with which the published figures were made.

A pair of scans at the edge of a threshold is found on one processor and not on another, so they are not found anew.
"""

from pathlib import Path

import pandas as pd

FILE = Path(__file__).with_name("published-folds.csv")
CLEANED = {"digest": "str", "copies": "int", "group": "int", "overlays": "str"}  # each further column holds a lot


def published_folds(scans: pd.DataFrame, used: bool = True) -> pd.DataFrame:
    """The rows of those scans that have a published one's name, pixels and masks."""
    table = pd.read_csv(FILE, index_col="scan", dtype=CLEANED)
    return table[(table.digest == scans.digest.reindex(table.index)) & used]


def _companions(labels: pd.Series) -> pd.Series:
    return labels.map({label: "\n".join(members.index) for label, members in labels.groupby(labels)})


def departures(own: pd.DataFrame, used: pd.DataFrame, published: pd.DataFrame) -> pd.DataFrame:
    """The public scans that a cohort cleaned without the published groups treats otherwise, and in what."""
    own, used = own.loc[published.index], used.loc[published.index]
    table = pd.DataFrame(
        {
            "other copies": _companions(own.copies) != _companions(used.copies),
            "another group": _companions(own.group) != _companions(used.group),
            "other marks": own.overlays.isna() != used.overlays.isna(),
        }
    )
    return table[table.any(axis=1)]


def altered_scans(scans: pd.DataFrame) -> pd.Index:
    """Those that have a published scan's name, but other pixels or masks."""
    return scans.index.intersection(pd.read_csv(FILE).scan).difference(published_folds(scans).index)
