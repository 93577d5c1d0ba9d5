"""Chance that holds still: what a group draws depends on its own name and the seed, and on no other scan."""

import pandas as pd

from sonolex.files import digest

PUBLISHED_SEED = 0


def lot(seed: int, draw: str, name: str) -> float:
    """From 0 up to 1."""
    return int(digest(seed, draw, name)[:12], 16) / 16**12


class Lots:
    """Each draw gives a value for every scan, which is the same within a group. Published values come first."""

    def __init__(self, cohort: pd.DataFrame, seed: int, published: pd.DataFrame) -> None:
        self.seed, self.group = seed, cohort.group
        # A group goes by its first patient, so that another scan of that patient changes nothing.
        names = (cohort.source + "/" + cohort.patient).fillna(cohort.index.to_series())
        self.names = names.groupby(cohort.group).min()
        self.published = published[published.index.isin(cohort.index) & (seed == PUBLISHED_SEED)].sort_index()

    def _numbers(self, draw: str) -> pd.Series:
        return self.group.map({group: lot(self.seed, draw, name) for group, name in self.names.items()})

    def _published_or(self, draw: str, drawn: pd.Series) -> pd.Series:
        if draw not in self.published:
            return drawn
        return self.group.map(self.published[draw].groupby(self.group).first()).fillna(drawn)

    def groups_with(self, scans: pd.Series) -> pd.Series:
        return self.group.isin(self.group[scans])

    def folds(self, name: str, count: int) -> pd.Series:
        draw = f"{name} of {count}"
        return self._published_or(draw, self._numbers(draw) * count // 1)

    def share(self, name: str, share: float, *, among: pd.Series, needed: pd.Series) -> pd.Series:
        """About this share of the groups that have a scan `among` these.

        In a small cohort, one group more or less, if the draw would leave either side without a `needed` scan.
        """
        numbers = self._numbers(draw := f"{name} of {share}")
        chosen = (self._published_or(draw, (numbers < share) * 1.0) == 1) & self.groups_with(among)
        scarce = among & needed if self.group[among & needed].nunique() > 1 else among
        if self.group[scarce].nunique() < 2:
            return chosen & False
        if not chosen[scarce].any():
            return chosen | (numbers == numbers[scarce].min())
        return chosen & (numbers != numbers[scarce].max()) if chosen[scarce].all() else chosen
