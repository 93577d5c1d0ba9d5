import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from hypothesis import given, settings, strategies as st

from sonolex.study.cohort.published import CLEANED, FILE, altered_scans, published_folds
from sonolex.study.cohort.splits import make_splits, protocol_splits
from sonolex.study.cohort.stratified import extended_folds
from sonolex.study.profile import Splits

SETTINGS = Splits(cv_folds=3, cv_repeats=2, test_repeats=2)
PUBLISHED = pd.read_csv(FILE, index_col="scan", dtype=CLEANED)
NONE = PUBLISHED[:0]


def cohort_of(seed, count):
    rng = np.random.default_rng(seed)
    flags = {name: rng.random(count) < p for name, p in {"train_only": 0.2, "external": 0.05}.items()}
    columns = {"source": rng.choice(["a", "b"], count), "boxes": "0 0 9 9", "patient": None}
    table = pd.DataFrame({"group": rng.integers(0, count, count), **columns, **flags}).astype({"patient": "str"})
    return table.set_index(table.source + "/" + table.index.astype(str))


def public_cohort():
    table = PUBLISHED[PUBLISHED["final/0/0 validation of 0.15"].notna()]
    table = table[["group"]].assign(source=table.index.str.split("/").str[0], train_only=table.overlays.notna())
    return table.assign(boxes="0 0 9 9", external=False, patient=pd.Series(dtype="str"))


def changed(cohort, change, first, second):
    """The cohort after a change, and the scans whose groups it touches."""
    groups = cohort.group.iloc[[first % len(cohort), second % len(cohort)]].tolist()
    new = cohort.iloc[[first % len(cohort)]].set_axis(["0 sorts first"]).assign(external=False, train_only=False)
    after = {
        "a new patient": pd.concat([new.assign(group=-1), cohort]),
        "a scan that joins a group": pd.concat([new, cohort]),
        "a new source": pd.concat([new.assign(group=-1, source="0"), cohort]),
        "two groups linked": cohort.assign(group=cohort.group.replace(*groups)),
    }[change]
    touched = {"a scan that joins a group": groups[:1], "two groups linked": groups}.get(change, [])
    return after.assign(group=pd.factorize(after.group)[0]), cohort.index[cohort.group.isin(touched)]


changes = st.sampled_from(["a new patient", "a scan that joins a group", "a new source", "two groups linked"])
positions = st.integers(0, 10_000)


def roles(cohort, seed, published=NONE):
    """External splits are numbered by source, so they are named here by what they test."""
    table = make_splits(cohort, SETTINGS, seed, published)
    tested = {name: cohort[table[name] == "test"].iloc[0] for name in table if name.startswith("external")}
    return table.rename(columns={name: f"{scan.source} {scan.external}" for name, scan in tested.items()}).fillna("")


@given(st.integers(0, 10_000), st.integers(300, 400), changes, positions, positions)
def test_a_change_leaves_the_other_groups_in_their_roles(seed, count, change, first, second):
    after, touched = changed(cohort := cohort_of(seed, count), change, first, second)
    before = roles(cohort, seed).drop(touched)
    pd.testing.assert_frame_equal(roles(after, seed).loc[before.index, before.columns], before)


@settings(max_examples=8)
@given(changes, positions, positions)
def test_a_change_leaves_the_other_public_groups_in_their_roles(change, first, second):
    after, touched = changed(cohort := public_cohort(), change, first, second)
    before = roles(cohort, 0, PUBLISHED).drop(touched)
    assert (roles(after, 0, PUBLISHED).loc[before.index, before.columns] == before).all(axis=None)


@given(st.integers(0, 10_000), st.integers(1, 90))
def test_no_group_crosses_a_split(seed, count):
    table = make_splits(cohort := cohort_of(seed, count), SETTINGS, seed, NONE)
    held_out = {scan for split in protocol_splits(table, "test") for scan in split.scans("test")}
    for name, roles in table.items():
        assert (roles.groupby(cohort.group).nunique() <= 1).all()
        assert set(roles[cohort.train_only].dropna()) <= ({"train", "test"} if "external" in name else {"train"})
        assert set(roles[cohort.external].dropna()) <= ({"test"} if name.startswith("external") else set())
        assert not name.startswith("cv") or roles[list(held_out)].isna().all()
    folds = [(split.repeat, scan) for split in protocol_splits(table, "five-fold") for scan in split.scans("test")]
    assert len(folds) == len(set(folds))


def test_another_scan_of_a_patient_does_not_move_that_patient():
    cohort = cohort_of(0, 200).assign(group=range(200), patient=lambda table: table.index, external=False)
    more = cohort.set_axis("0" + cohort.index)
    pd.testing.assert_frame_equal(roles(pd.concat([more, cohort]), 0).loc[cohort.index], roles(cohort, 0))


@pytest.mark.parametrize("seed", range(5))
def test_a_handful_of_patients_fills_every_role(seed):
    cohort = cohort_of(seed, 8).assign(
        group=range(8), external=False, train_only=False, boxes=[None] * 3 + ["0 0 9 9"] * 5
    )
    assert set(make_splits(cohort, SETTINGS, seed, NONE)["test/0/0"][3:]) == {"train", "validation", "test"}


@pytest.mark.parametrize("repeat", [0, 1])
def test_the_published_folds_are_those_of_the_published_predictions(repeat):
    rows = pd.read_csv(ROOT / "reports/predictions.csv.gz").query("protocol == 'automatic' and repeat == @repeat")
    cohort = public_cohort().loc[rows.source + "/" + rows.image].assign(train_only=False)
    folds = make_splits(cohort, SETTINGS, 0, PUBLISHED).filter(like=f"five-fold/{repeat}").eq("test")
    assert list(folds.to_numpy().argmax(1)) == list(rows.fold) and (cohort.source == "breast").sum() == 256


def test_a_scan_is_published_only_with_the_published_pixels():
    scans = PUBLISHED[["digest"]].head(3).assign(digest=lambda table: table.digest.mask(np.arange(3) == 1, "other"))
    assert list(published_folds(scans).index) == list(scans.index[[0, 2]]) and published_folds(scans, used=False).empty
    assert list(altered_scans(scans)) == [scans.index[1]]


def test_extending_the_published_folds_deals_a_new_source_evenly_and_moves_nobody():
    old = public_cohort().assign(malignant=0.0)
    new = old.iloc[:100].set_axis([f"new/{n}" for n in range(100)]).assign(source="new", group=range(9000, 9100))
    cohort = pd.concat([old, new.assign(malignant=[0.0, 1.0] * 50, train_only=False)]).assign(
        category=pd.Series(dtype="str")
    )
    cohort = cohort.assign(dropped=None, digest="", copies=cohort.group, overlays=None)
    table = extended_folds(cohort, SETTINGS, PUBLISHED)
    assert table["five-fold/0 of 5"][new.index].groupby(cohort.malignant).value_counts().eq(10).all()
    before = roles(old, 0, PUBLISHED).filter(regex="five-fold|test|final")
    assert (
        roles(cohort, 0, table.astype({n: float for n in table if n not in CLEANED})).loc[old.index, before.columns]
        == before
    ).all(axis=None)
