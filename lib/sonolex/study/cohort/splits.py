"""Every protocol's splits as one table: a row a scan, a column a split, and the scan's role in each cell."""

from typing import NamedTuple

import pandas as pd

from sonolex.study.cohort.lots import Lots
from sonolex.study.profile import FIVE_FOLD_REPEATS, Splits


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


def make_splits(cohort: pd.DataFrame, settings: Splits, seed: int, published: pd.DataFrame) -> pd.DataFrame:
    """Grouped splits of the kept scans. `final` trains on all of them, for the bundle."""
    return drawn_splits(cohort, settings, Lots(cohort, seed, published))


def drawn_splits(cohort: pd.DataFrame, settings: Splits, lots: Lots) -> pd.DataFrame:
    usable, clean, located = ~lots.groups_with(cohort.external), ~cohort.train_only, cohort.boxes.notna()
    columns = {}

    def add(name: str, pool: pd.Series, tested: pd.Series, *, evaluable: pd.Series = clean, draw: str = "") -> None:
        training = pool & ~lots.groups_with(tested)
        validating = lots.share(
            f"{draw or name} validation", settings.validation_share, among=training & clean, needed=located
        )
        roles = pd.Series(index=cohort.index, dtype="str").mask(training & ~validating, "train")
        roles = roles.mask(training & validating & clean, "validation").mask(tested & evaluable, "test")
        if {"train", "validation"} <= set(roles) and ("test" in set(roles) or name.startswith("final")):
            columns[name] = roles

    held_out = lots.share("test", settings.test_share, among=usable & clean, needed=located)
    for repeat in range(settings.test_repeats):
        add(f"test/{repeat}/0", usable, held_out)
    for repeat in range(settings.cv_repeats):
        folds = lots.folds(f"cv/{repeat}", settings.cv_folds).where(lots.groups_with(usable & clean & ~held_out))
        for fold in range(settings.cv_folds):
            add(f"cv/{repeat}/{fold}", usable & ~held_out, folds == fold)
    comparable = clean | (cohort.source == "breast")  # all of BrEaST, as in other published work
    for repeat in range(FIVE_FOLD_REPEATS):
        folds = lots.folds(f"five-fold/{repeat}", 5).where(lots.groups_with(usable & comparable))
        for fold in range(5):
            add(f"five-fold/{repeat}/{fold}", usable, folds == fold, evaluable=comparable)
    for fold, ((source, _), scans) in enumerate(cohort.groupby(["source", "external"])):
        tested = pd.Series(cohort.index.isin(scans.index), cohort.index)
        add(f"external/0/{fold}", usable, tested, evaluable=tested, draw=f"external/{source}")
    add("final/0/0", usable, pd.Series(False, cohort.index))
    return pd.DataFrame(columns, cohort.index)
