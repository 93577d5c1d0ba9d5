"""Decide for each scan whether it is kept, with which others it is grouped, and whether it may be evaluated."""

from pathlib import Path

import numpy as np
import pandas as pd

from sonolex.files import digest, read_json, write_json
from sonolex.scans.duplicates import Match, components, match_scans
from sonolex.scans.overlays import find_overlays
from sonolex.scans.reading import read_scan
from sonolex.study.cohort.curation import Curation
from sonolex.study.cohort.lots import lot
from sonolex.study.cohort.table import diagnosis
from sonolex.study.stages import check_current, versions_of
from sonolex.threads import map_in_threads

COLUMNS = {"copies": "int", "group": "int", "overlays": "str", "train_only": "bool", "dropped": "str"}
ACROSS_PATIENTS = 0.1  # the least similarity that overrules two patient ids
MOSTLY, NEARLY_ALL = 0.5, 0.75  # a source is evaluated with its marks above this share of it, or of one diagnosis


def inspect_pixels(cohort: pd.DataFrame, cache: Path) -> tuple[pd.DataFrame, pd.Series]:
    """Matching pairs of scans and each scan's overlays, found from pixels alone."""
    key = digest(list(cohort.digest), versions := versions_of("inspection"))
    file = cache / f"inspection-{key}.json"
    if not file.exists():
        overlays = map_in_threads(
            lambda path: ", ".join(find_overlays(read_scan(path).rgb)) or None, cohort.path, "Overlays"
        )
        pairs = match_scans(cohort.path)
        check_current(versions)
        write_json(file, {"pairs": pairs, "overlays": overlays})
    found = read_json(file)
    table = pd.DataFrame(found["pairs"], columns=Match._fields).astype(Match.__annotations__)
    names = {side: cohort.index[table[side]] for side in ("first", "second")}
    return table.assign(**names), pd.Series(found["overlays"], cohort.index, dtype="str")


def link(scans: pd.Index, pairs: pd.DataFrame, *shared: pd.Series) -> pd.Series:
    """A label for each scan that is the same along any chain of pairs or of shared values."""
    sets = [*pairs[["first", "second"]].to_numpy(), *(g.index for values in shared for _, g in values.groupby(values))]
    return pd.Series(components(len(scans), map(scans.get_indexer, sets)), scans)


def _credible(pairs: pd.DataFrame, patients: pd.Series) -> pd.DataFrame:
    """Without faint likenesses between named patients of whom one has several scans.

    A shared body marker gives such likenesses, and they would chain whole series into one group.
    """
    first, second = (pairs[side].map(patients.map(patients.value_counts())) for side in ("first", "second"))
    return pairs[~(first + second > 2) | (pairs.similarity >= ACROSS_PATIENTS)]


def _for_training_only(table: pd.DataFrame) -> pd.Series:
    """Marked scans, except external ones and those of a source that could not be evaluated without them."""
    marked = table.overlays.notna()
    own = table.assign(marked=marked, kind=diagnosis(table).fillna(""))[table.dropped.isna() & ~table.external]
    by_source, by_class = own.groupby("source").marked.mean(), own.groupby(["source", "kind"]).marked.mean()
    needed = (by_source > MOSTLY) | (by_class.groupby("source").max() > NEARLY_ALL)
    return marked & ~table.external & ~table.source.isin(needed.index[needed])


def evaluated_with_marks(kept: pd.DataFrame) -> list[str]:
    """A sentence for each source whose marked scans are not kept to training."""
    marked = kept[kept.overlays.notna() & ~kept.train_only & ~kept.external].source.value_counts()
    return [
        f"{source} is evaluated with its marks, for {count} of its {(kept.source == source).sum()} scans carry some, "
        "and too few of a diagnosis would be left without them. A model may be reading the marks."
        for source, count in marked.items()
    ]


def clean(
    cohort: pd.DataFrame,
    pairs: pd.DataFrame,
    overlays: pd.Series,
    audit: pd.DataFrame,
    curation: Curation,
    *,
    published: pd.DataFrame,
    simple_cysts_kept: float = 1.0,
    seed: int = 0,
) -> pd.DataFrame:
    """The cohort with its `group`, whether it is for `train_only`, and why it is `dropped`, if it is.

    Among the `published` scans, the published copies, groups and marks stand in for those that were found here.
    """
    scans, patients = cohort.index, cohort.source + "/" + cohort.patient
    pairs = pairs[~(pairs["first"].isin(published.index) & pairs["second"].isin(published.index))]
    overlays = overlays.mask(scans.isin(published.index), published.overlays)
    table = cohort.assign(
        copies=link(scans, pairs[pairs.is_copy], audit.copies, published.copies),
        group=link(scans, _credible(pairs, patients), audit.copies, published.group, patients, curation.groups),
        overlays=overlays.mask(overlays.isna() & audit.marks.reindex(scans).notna(), "listed in the audit"),
        dropped=pd.Series(index=scans, dtype="str"),
    )

    def drop(which: pd.Series | np.ndarray, reason: str) -> None:
        table.loc[table.dropped.isna() & which, "dropped"] = reason

    drop(scans.isin(curation.excluded), "excluded by curation.csv")
    classes = diagnosis(table).where(table.dropped.isna())
    drop(classes.groupby(table.copies).transform("nunique") > 1, "copies with conflicting labels")
    drop(audit.objection.reindex(scans).notna(), "axilla or needle, by the audit")
    # Of each set of copies, keep the one that is held out, has most labels, is unmarked and is largest.
    merit = [table.external, cohort.notna().sum(axis=1), table.overlays.isna(), table.width * table.height]
    ranked = pd.concat(merit, axis=1, keys=range(4))[table.dropped.isna()].sort_values([0, 1, 2, 3], ascending=False)
    drop(table.copies[ranked.index].duplicated().reindex(scans, fill_value=False), "copy of a kept scan")
    thinned = np.array([lot(seed, "simple cysts", scan) for scan in scans]) >= simple_cysts_kept
    drop(table.simple_cyst & thinned, "simple cyst, thinned")
    return table.assign(train_only=_for_training_only(table))
