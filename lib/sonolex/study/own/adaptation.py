"""Adapt a bundle to a user's scans step by step, and keep each step only if it helps on held-out patients."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from sonolex.description.assessment import assess, reading_of
from sonolex.description.loading import load_assessor
from sonolex.errors import InputError
from sonolex.lexicon import DESCRIPTORS, REASSURING, without_round_orientation
from sonolex.model import seen
from sonolex.model.bundle import SHIPPED, WEIGHTS, read_arrays, read_bundle, save_bundle
from sonolex.model.encoder import encoder_file
from sonolex.model.locator import Locator
from sonolex.model.pipeline import Pipeline
from sonolex.model.risk import category_of
from sonolex.model.runtime import Weights
from sonolex.progress import progress
from sonolex.scans.reading import read_scan
from sonolex.study.cohort.record import CohortScan
from sonolex.study.cohort.sources import read_sources
from sonolex.study.cohort.table import scan_records
from sonolex.study.evaluation.metrics import ranking_auc
from sonolex.study.ours.heads import tune_finder
from sonolex.study.ours.testing import FOUND, LabelledScan
from sonolex.study.ours.view_cache import ViewCache
from sonolex.study.own import refitting
from sonolex.study.own.predicting import with_patients
from sonolex.study.own.refitting import Look, is_cancer
from sonolex.study.profile import Pass, Sonolex
from sonolex.study.run import find_data
from sonolex.threads import map_in_threads


class Count(NamedTuple):
    scans: int
    patients: int


FOLDS = 5
FEWEST, FEWEST_FOR_A_STEP, FEWEST_OF_EACH_DIAGNOSIS = Count(20, 4), Count(12, 3), Count(4, 2)
VIEWS, TUNING = 4, Pass(epochs=10, batch=8, learning_rate=3e-4, weight_decay=0.05, pasted=0.5)
OWN = "own scans"  # the source that a bundle names, whatever the folder's name

Figures = dict[str, float]
Fit = Callable[[Pipeline, Sequence[Look]], Pipeline]
LOWER_IS_BETTER = ("Brier score", "cancers below 4A", "log loss")


def _lack(scans: pd.DataFrame, fewest: Count) -> str:
    """Empty if there are enough."""
    count, patients = len(scans), scans.group.nunique()
    if count >= fewest.scans and patients >= fewest.patients:
        return ""
    return f"{count} scan(s) of {patients} patient(s) are too few; it takes {fewest.scans} of {fewest.patients}"


def _folds(cohort: pd.DataFrame) -> dict[str, int]:
    """Patients are dealt in turn, in the order of their worst diagnosis."""
    worst = cohort.malignant.fillna(-1).groupby(cohort.group).max().sort_values(kind="stable")
    return cohort.group.map(pd.Series(np.arange(len(worst)) % FOLDS, worst.index)).to_dict()


def _look(model: Pipeline, record: CohortScan) -> Look:
    labelled = LabelledScan.read(record)
    nodules = assess(model, labelled.scan).nodules
    evidence = [nodule.evidence for nodule in nodules]
    if not record.boxes:
        return Look(record, evidence, 0 if nodules and not record.normal else None, np.nan)
    overlaps = [labelled.overlap(nodule.outline) for nodule in nodules]
    best = max(overlaps, default=0)
    return Look(record, evidence, overlaps.index(best) if best >= FOUND else None, best)


def _to_tune_on(scans: Sequence[CohortScan]) -> list[CohortScan]:
    """With at most half as many normal scans as nodules, for more would teach the finder to overlook cancers."""
    nodules, normal = [scan for scan in scans if scan.boxes], [scan for scan in scans if scan.normal]
    return nodules + sorted(normal, key=lambda scan: scan.digest)[: len(nodules) // 2]


def _halfway(old: Weights, tuned: Weights) -> Weights:
    """A few scans are too few to be trusted with all that the finder knew."""
    return {**old, **{name: ((old[name] + new) / 2).astype(new.dtype) for name, new in tuned.items()}}


def _finding_figures(looks: Sequence[Look]) -> Figures:
    """A normal scan overlaps wholly if nothing is found in it, and otherwise not at all."""
    located, normal = [look for look in looks if look.record.boxes], [look for look in looks if look.record.normal]
    overlaps = [*(look.overlap for look in located), *(float(not look.evidence) for look in normal)]
    return {
        "Dice, with normal scans": float(np.mean(overlaps)),
        "Dice of the nodules": float(np.mean([look.overlap for look in located])),
        "nodules found": sum(look.labelled is not None for look in located),
    }


def _answer(model: Pipeline, look: Look) -> tuple[float, bool]:
    """The scan's probability, and whether a biopsy follows."""
    risk, answers = model.settings.risk, []
    assert risk
    for read in (reading_of(model, own) for own in look.evidence):
        values = without_round_orientation(read["values"])
        probability = risk.probability(values, read["rest"])
        answers.append((probability, category_of(probability, values, model.settings.lexicon) not in REASSURING))
    return max(answers, default=(model.settings.unfound, False))


@dataclass
class Adaptation:
    """Each fold has a model of its own, which learns only from the other folds. The last model learns from all."""

    cohort: pd.DataFrame
    start: Pipeline
    weights: Weights
    steps: list[dict[str, object]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.fold, self.models = _folds(self.cohort), [self.start] * (FOLDS + 1)
        self.records = scan_records(self.cohort)
        self.hashes = map_in_threads(lambda scan: seen.picture_hash(read_scan(scan.path).grey), self.records, "Hashing")
        self.looks = self.first_looks = self._look_again(self.models)

    @classmethod
    def of(cls, data: str | Path, model: str | Path | None = None) -> "Adaptation":
        if not (start := load_assessor(model).pipeline):
            raise InputError("The first paper's model cannot be adapted.")
        cohort = with_patients(read_sources(find_data(data) or Path()).cohort)
        cohort = cohort[~cohort.external]
        # One picture under two patients' names would be both learnt from and held out.
        cohort = cohort.drop_duplicates("digest")
        if lack := _lack(cohort, FEWEST):
            raise InputError(f"To learn from and to test on, {lack}.")
        return cls(cohort, start, read_bundle(Path(model or SHIPPED).expanduser()).weights)

    @property
    def trained_on_before(self) -> int:
        """How many of the scans the bundle had already learnt from."""
        return sum(seen.is_among(own, self.weights.get(seen.KEY, seen.as_stored([]))) for own in self.hashes)

    def _look_again(self, models: Sequence[Pipeline]) -> list[Look]:
        return [_look(models[self.fold[scan.name]], scan) for scan in progress(self.records, "Describing", unit="scan")]

    def _too_few(self, step: str, what: str, looks: Sequence[Look], fewest: Count = FEWEST_FOR_A_STEP) -> bool:
        if lack := _lack(self.cohort.loc[[look.record.name for look in looks]], fewest):
            self.steps.append({"step": step, "outcome": f"not tried; {what}: {lack}"})
        return bool(lack)

    def _helps(self, step: str, before: Figures, after: Figures) -> bool:
        """If the first figure is better, and no other is worse."""
        gains = [(after[name] - before[name]) * (-1 if name in LOWER_IS_BETTER else 1) for name in before]
        helps = gains[0] > 0 and not any(gain < -1e-3 for gain in gains)
        outcome = {"outcome": "kept" if helps else "not kept"}
        self.steps += [
            {"step": step, **outcome, "figure": name, "before": before[name], "after": after[name]} for name in before
        ]
        return helps

    def _try(self, step: str, fit: Fit, figures: Callable[[Sequence[Pipeline]], Figures]) -> None:
        models = [
            fit(model, [look for look in self.looks if self.fold[look.record.name] != fold])
            for fold, model in enumerate(self.models)
        ]
        if self._helps(step, figures(self.models), figures(models)):
            self.models = models

    def tune_finder(self) -> None:
        """With masks or boxes."""
        if self._too_few("finder", "with a mask or a box", [look for look in self.looks if look.record.boxes]):
            return
        preprocessing, scans, tuned = self.start.settings.preprocessing, _to_tune_on(self.records), []
        sizes = {"scan_size": preprocessing.scan_size, "zoom_size": preprocessing.zoom_size, "views": VIEWS}
        with tempfile.TemporaryDirectory() as scratch:
            views = ViewCache(Sonolex(**sizes, mirror=False, finder=TUNING, outliner=TUNING), 0, Path(scratch))
            views.fill(scans)
            for fold in progress(range(FOLDS + 1), "Finders"):
                train = [scan for scan in scans if self.fold[scan.name] != fold]
                tune_finder(views, self.weights, train, Path(scratch), centred=preprocessing.centred)
                tuned.append(_halfway(self.weights, read_arrays(Path(scratch, WEIGHTS))))
        locators = [Locator.load(weights, preprocessing, encoder_file()) for weights in tuned]
        models = [replace(model, locator=locator) for model, locator in zip(self.models, locators, strict=True)]
        looks = self._look_again(models)
        if self._helps("finder", _finding_figures(self.looks), _finding_figures(looks)):
            self.models, self.looks, self.weights = models, looks, tuned[-1]

    def _descriptor_figures(self, name: str, models: Sequence[Pipeline]) -> Figures:
        losses, right = [], []
        for look in refitting.described(self.looks, name):
            reading = models[self.fold[look.record.name]].readout.read(look.evidence[look.labelled or 0])
            losses.append(-np.log(reading.chances[name][str(look.record.labels[name])] + 1e-3))
            right.append(reading.values[name] == look.record.labels[name])
        return {"log loss": float(np.mean(losses)), "accuracy": float(np.mean(right))}

    def refit_descriptors(self) -> None:
        """Those that the data labels. The others stay as they are."""
        for name in [
            name for name in DESCRIPTORS if name in self.start.readout.outputs and self.cohort[name].notna().any()
        ]:
            if not self._too_few(name, "labelled and found", refitting.described(self.looks, name)):
                self._try(name, partial(refitting.with_descriptor, name=name), partial(self._descriptor_figures, name))

    def _risk_figures(self, models: Sequence[Pipeline], looks: Sequence[Look] = ()) -> Figures:
        """The AUC compares scans of one fold only, for each fold's model has a scale of its own."""
        known = [look for look in looks or self.looks if is_cancer(look) is not None]
        folds, truth = np.array([self.fold[look.record.name] for look in known]), np.array(list(map(is_cancer, known)))
        scores, biopsy = np.array([_answer(models[fold], look) for fold, look in zip(folds, known, strict=True)]).T
        within = np.equal.outer(np.arange(FOLDS), folds)
        pairs = (within & truth).sum(1) * (within & ~truth).sum(1)
        aucs = ranking_auc(truth, scores, within[pairs > 0] * 1.0)
        return {
            "Brier score": float(np.mean((truth - scores) ** 2)),
            "AUC": float(np.average(aucs, weights=pairs[pairs > 0])) if pairs.any() else np.nan,
            "cancers below 4A": int((truth & (biopsy == 0)).sum()),
        }

    def refit_risk(self) -> None:
        """With pathology."""
        if not self.start.settings.risk:
            self.steps.append({"step": "risk", "outcome": "not tried: the bundle gives no probability"})
            return
        for cancer, what in ((True, "malignant"), (False, "benign or normal")):
            if self._too_few(
                "risk", what, [look for look in self.looks if is_cancer(look) is cancer], FEWEST_OF_EACH_DIAGNOSIS
            ):
                return
        self._try("recalibration", refitting.recalibrated, self._risk_figures)
        self._try("shares of descriptors and pixels", refitting.reweighed, self._risk_figures)

    def table(self) -> pd.DataFrame:
        columns = ["step", "outcome", "figure", "before", "after"]
        return pd.DataFrame(self.steps, columns=columns, dtype=object).set_index(columns[:3])

    @property
    def changed(self) -> bool:
        return self.models[-1] is not self.start

    def overall(self) -> pd.DataFrame:
        """The bundle as it came, against all the kept steps together."""
        figures: dict[str, Figures] = {"before": {}, "after": {}}
        sides = ([self.start] * FOLDS, self.first_looks), (self.models, self.looks)
        for own, (models, looks) in zip(figures.values(), sides, strict=True):
            if self.start.settings.risk and any(is_cancer(look) is not None for look in looks):
                own |= self._risk_figures(models, looks)
            if self.cohort.boxes.notna().any():
                own |= _finding_figures(looks)
        return pd.DataFrame({side: pd.Series(own, dtype=object) for side, own in figures.items()}).rename_axis("figure")

    def save(self, folder: str | Path) -> None:
        model, weights = self.models[-1], dict(self.weights)
        settings, earlier = model.settings, model.settings.trained_on
        if self.changed:
            scans = earlier.scans | {OWN: earlier.scans.get(OWN, 0) + len(self.cohort)}
            settings = replace(settings, trained_on=replace(earlier, scans=scans))
            weights |= {f"readout.{name}": array for name, array in model.readout.to_arrays().items()}
            weights[seen.KEY] = seen.as_stored([*weights.get(seen.KEY, []), *self.hashes])
        save_bundle(Path(folder), settings, weights)
