"""Every protocol's splits as one table: a row a scan, a column a split, and the scan's role in each cell."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from sonolex.study.cohort.table import diagnosis
from sonolex.study.profile import Splits


class Split(NamedTuple):
    protocol: str
    repeat: int
    fold: int
    roles: pd.Series

    @property
    def name(self) -> str:
        return f"{self.protocol}/{self.repeat}/{self.fold}"

    def scans(self, *roles: str) -> pd.Index:
        return self.roles.index[self.roles.isin(roles)]

    def within(self, scans: pd.Index) -> "Split":
        return self._replace(roles=self.roles[self.roles.index.isin(scans)].dropna())


def protocol_splits(table: pd.DataFrame, *protocols: str) -> list[Split]:
    names = [column.split("/") for column in table.columns]
    return [Split(p, int(r), int(f), table[f"{p}/{r}/{f}"]) for p, r, f in names if p in protocols]


def why_no_split(cohort: pd.DataFrame, model: str) -> str:
    """The reason to give when no split has enough located nodules in each of its parts."""
    located = cohort[cohort.boxes.notna()]
    if located.empty:
        return f"{model} needs scans with masks or boxes, and this data has none."
    usable = located[~located.group.isin(cohort.group[cohort.external])]
    return (
        f"{model} needs nodules with masks or boxes in its training, validation and test parts, and there are too few: "
        f"of {len(located)}, {len(located) - len(usable)} are external or grouped with an external scan, and the "
        f"others fall in {usable.group.nunique()} group(s), with {usable.train_only.sum()} for training only."
    )


def _lined_up(scans: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
    """The groups in random order within strata, so that taking every k-th one is a stratified draw."""
    strata = scans.source + "/" + diagnosis(scans).fillna("") + "/" + scans.category.fillna("")
    by_group = strata.groupby(scans.group).max()
    return by_group.iloc[rng.permutation(len(by_group))].sort_values(kind="stable").index.to_numpy()


def _draw(scans: pd.DataFrame, share: float, rng: np.random.Generator) -> np.ndarray:
    groups = _lined_up(scans, rng)
    count = max(round(share * len(groups)), 1) if len(groups) > 1 else 0
    return groups[((np.arange(count) + rng.random()) * len(groups) / max(count, 1)).astype(int)]


def make_splits(cohort: pd.DataFrame, settings: Splits, seed: int) -> pd.DataFrame:
    """Grouped, stratified splits of the kept scans. `final` trains on all of them, for the bundle."""
    usable = ~cohort.group.isin(cohort.group[cohort.external])
    clean = ~cohort.train_only
    columns = {}

    def add(name: str, pool: pd.Series, tested: pd.Series, evaluable: pd.Series = clean) -> None:
        training = pool & ~cohort.group.isin(cohort.group[tested])
        rng = np.random.default_rng([seed, *name.encode()])
        validating = cohort.group.isin(_draw(cohort[training & clean], settings.validation_share, rng))
        roles = pd.Series(index=cohort.index, dtype="str").mask(training & ~validating, "train")
        roles = roles.mask(training & validating & clean, "validation").mask(tested & evaluable, "test")
        if {"train", "validation"} <= set(roles) and ("test" in set(roles) or name.startswith("final")):
            columns[name] = roles

    held_out = cohort.group.isin(_draw(cohort[usable & clean], settings.test_share, np.random.default_rng([seed, 0])))
    for repeat in range(settings.test_repeats):
        add(f"test/{repeat}/0", usable, held_out)
    for repeat in range(settings.cv_repeats):
        groups = _lined_up(cohort[usable & clean & ~held_out], np.random.default_rng([seed, 1, repeat]))
        for fold in range(settings.cv_folds):
            add(f"cv/{repeat}/{fold}", usable & ~held_out, cohort.group.isin(groups[fold :: settings.cv_folds]))
    comparable = clean | (cohort.source == "breast")  # all of BrEaST, as in other published work
    groups = _lined_up(cohort[usable & comparable], np.random.default_rng([seed, 2]))
    for fold in range(5):
        add(f"five-fold/0/{fold}", usable, cohort.group.isin(groups[fold::5]), comparable)
    for fold, (_, scans) in enumerate(cohort.groupby(["source", "external"])):
        tested = pd.Series(cohort.index.isin(scans.index), cohort.index)
        add(f"external/0/{fold}", usable, tested, evaluable=tested)
    add("final/0/0", usable, pd.Series(False, cohort.index))
    return pd.DataFrame(columns, cohort.index)
