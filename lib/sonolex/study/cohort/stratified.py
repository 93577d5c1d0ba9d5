"""Extend the published folds to a new public source or a new split. What is published already stays as it is."""

import numpy as np
import pandas as pd

from sonolex.study.cohort.lots import PUBLISHED_SEED, Lots
from sonolex.study.cohort.published import CLEANED
from sonolex.study.cohort.splits import drawn_splits
from sonolex.study.profile import Splits


class _StratifiedLots(Lots):
    """Deals the groups that have no published value evenly, by source, worst diagnosis and category."""

    def __init__(self, cohort: pd.DataFrame, published: pd.DataFrame) -> None:
        super().__init__(cohort, PUBLISHED_SEED, published)
        self.published = self.published.reindex(cohort.index)
        self.strata = cohort[["group", "source", "malignant", "category"]].groupby("group").max()

    def _deal(self, draw: str, among: pd.Series, values: np.ndarray) -> None:
        known = self.published.get(draw, pd.Series(np.nan, self.group.index))
        groups = self.strata.loc[self.group[among & ~self.groups_with(known.notna())].unique()]
        groups = groups.assign(lot=self._numbers(draw).groupby(self.group).first())
        order = groups.sort_values(list(groups.columns)).index
        self.published[draw] = known.fillna(self.group.map(pd.Series(values[: len(order)], order)))

    def folds(self, name: str, count: int) -> pd.Series:
        self._deal(f"{name} of {count}", self.group.notna(), np.arange(len(self.strata)) % count)
        return super().folds(name, count)

    def share(self, name: str, share: float, *, among: pd.Series, needed: pd.Series) -> pd.Series:
        self._deal(f"{name} of {share}", among, np.diff(np.round(share * np.arange(len(self.strata) + 1))))
        return super().share(name, share, among=among, needed=needed)


def extended_folds(cohort: pd.DataFrame, settings: Splits, published: pd.DataFrame) -> pd.DataFrame:
    """The table to save as the published one, from a cleaned cohort of public scans, its dropped ones included."""
    kept = cohort[cohort.dropped.isna()]
    drawn_splits(kept, settings, lots := _StratifiedLots(kept, published))
    return cohort[list(CLEANED)].join(lots.published.drop(columns=list(CLEANED)).astype("Int64"))
