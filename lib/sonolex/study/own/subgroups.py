"""A manifest's columns as subgroups of its scans."""

from collections.abc import Sequence

import pandas as pd

from sonolex.errors import InputError
from sonolex.lexicon import FINDINGS
from sonolex.spellings import loose, squeeze
from sonolex.study.cohort.further import CALL, SCORE, number
from sonolex.study.cohort.table import diagnosis

MOST_VALUES = 12  # of a column that is shown unasked; more numbers than that are cut into thirds
LEAST_EACH = 5  # scans for each value on average, or the column holds names or notes


def _as_subgroups(cells: pd.Series) -> pd.Series:
    """Spellings that differ only in case are one."""
    cells = cells.dropna().astype("str")
    numbers = cells.map(number).astype(float)
    if numbers.isna().any() or cells.empty:
        return cells.groupby(cells.map(loose)).transform("first")
    values = sorted(set(numbers))
    bands = pd.qcut(numbers, 3, duplicates="drop") if len(values) > MOST_VALUES else numbers
    spans = numbers.groupby(bands, observed=True).agg(["min", "max"])
    names = {band: f"{low:g}" + f" to {high:g}" * (high > low) for band, (low, high) in spans.iterrows()}
    return bands.astype("category").cat.remove_unused_categories().cat.rename_categories(names)


def subgroup_columns(cohort: pd.DataFrame, further: pd.DataFrame, asked: Sequence[str]) -> dict[str, pd.Series]:
    """Each scan's subgroup by column: for those asked for, and for any others that divide the scans into a few."""
    offered = {name: cohort[name] for name in ("source", "age", "tissue")}
    offered |= {name: further[name] for name in further if not name.startswith((CALL, SCORE))}
    on_request = {name: cohort[name] for name in (*FINDINGS, "category", "patient", "pixel_mm")} | dict(further)
    on_request |= {"pathology": diagnosis(cohort), "use": cohort.external.map({True: "external", False: "training"})}
    known = on_request | offered
    names = {squeeze(name): name for name in known}
    if unknown := [name for name in asked if squeeze(name) not in names]:
        raise InputError(f"The data has no column {unknown[0]!r}. Use {', '.join(known)}.")
    chosen = {name: _as_subgroups(known[name]) for name in (names[squeeze(name)] for name in asked)}
    for name, values in ((name, _as_subgroups(cells)) for name, cells in offered.items()):
        if 1 < values.nunique() <= min(MOST_VALUES, len(values) / LEAST_EACH):
            chosen[name] = values
    return chosen
