"""The tables of an evaluation on a user's scans, by scan and by patient."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sonolex.errors import InputError
from sonolex.lexicon import DESCRIPTORS
from sonolex.study.cohort.further import CALL, SCORE
from sonolex.study.evaluation import operating
from sonolex.study.evaluation.statistics import Estimate, estimate, share
from sonolex.study.ours import breakdowns
from sonolex.study.own.predicting import Predicted
from sonolex.study.own.subgroups import subgroup_columns

MALIGNANCY = ["AUC", "Brier score", "calibration slope", "calibration intercept"]
SCAN, PATIENT = "scan", "patient"


def _numbers(name: str, figure: Estimate) -> dict[str, float | None]:
    return {
        key: value if np.isfinite(value) else None
        for key, value in zip((name, f"{name}_low", f"{name}_high"), figure, strict=True)
    }


@dataclass
class Evaluation:
    predicted: Predicted
    sensitivity: float = 0.95  # at which a threshold is chosen
    resamples: int = 2000

    def __post_init__(self) -> None:
        if not 0 < self.sensitivity <= 1:
            raise InputError(
                f"The sensitivity is a share above 0 and up to 1, such as 0.95, and not {self.sensitivity}."
            )

    @property
    def rows(self) -> pd.DataFrame:
        return self.predicted.rows

    @cached_property
    def _known(self) -> pd.DataFrame:
        return self.rows.dropna(subset=["malignant_true", "p_malignant"])

    def _by(self, unit: str, rows: pd.DataFrame) -> pd.DataFrame:
        """A patient has the worst of their scans' diagnoses, and the most suspicious of each one's answers."""
        if unit == SCAN:
            return rows
        worst = rows.groupby("group")[
            rows.columns.intersection(["malignant_true", "p_malignant", "lesion", "rank", "other"])
        ].max()
        return worst.reset_index().assign(scan=worst.index, repeat=0)

    @cached_property
    def units(self) -> dict[str, pd.DataFrame]:
        """The scans with a diagnosis, and their patients. Empty without any."""
        return {unit: self._by(unit, self._known) for unit in (SCAN, PATIENT) if len(self._known)}

    def others(self, kind: str, unit: str) -> dict[str, pd.DataFrame]:
        """For each column of calls or of scores, the rows that have an answer, with it as `other`."""
        further = self.predicted.further
        answers = {name.removeprefix(kind): further[name] for name in further if name.startswith(kind)}
        answered = {
            name: self._known.assign(other=self._known.scan.map(own).astype(float)) for name, own in answers.items()
        }
        return {
            name: self._by(unit, rows.dropna(subset="other"))
            for name, rows in answered.items()
            if rows.other.notna().any()
        }

    def _stacked(self, tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
        return pd.concat(tables, names=["by"]) if tables else pd.DataFrame()

    @cached_property
    def discrimination(self) -> pd.DataFrame:
        parts = dict(self.units)
        if (normal := self._known.scan.map(self.predicted.cohort.normal)).any():
            parts["scan, without the normal ones"] = self._known[~normal]
        if self._known.seen.any():
            parts["scan, without those trained on"] = self._known[~self._known.seen.astype(bool)]
        table = [
            {"by": by, "n": len(rows), "cancers": int(rows.malignant_true.sum())}
            | {metric: estimate(rows, metric, self.resamples) for metric in MALIGNANCY}
            for by, rows in parts.items()
            if len(rows)
        ]
        return pd.DataFrame(table, columns=["by", "n", "cancers", *MALIGNANCY]).set_index("by")

    @cached_property
    def operating_points(self) -> pd.DataFrame:
        return self._stacked(
            {
                unit: operating.operating_points(rows, self.sensitivity, self.resamples)
                for unit, rows in self.units.items()
            }
        )

    @property
    def cancer_rates(self) -> pd.DataFrame:
        table = [
            (
                unit,
                name,
                breakdowns.acr_range(name) if rank >= 0 else "",
                f"{own.malignant_true.sum():.0f} of {len(own)}",
                share(own, own.malignant_true, self.resamples),
            )
            for unit, rows in self.units.items()
            for name, rank in {"no nodule found": -1, **operating.RANKS}.items()
            if len(own := rows[rows["rank"] == rank])
        ]
        return pd.DataFrame(table, columns=["by", "category", "the ACR's range", "cancers", "share"]).set_index(
            ["by", "category"]
        )

    @cached_property
    def finding(self) -> pd.DataFrame:
        table = breakdowns.finding(self.rows.assign(source="one"), self.predicted.cohort, self.resamples).loc["all"]
        if count := self.rows.dice.count():
            dice = {"count": "", "of": str(count), "share": estimate(self.rows, "Dice", self.resamples)}
            table = pd.concat([pd.DataFrame([dice], pd.Index(["Dice"], name="what")), table])
        return table.rename(columns={"share": "mean or share"})

    @property
    def agreement(self) -> pd.DataFrame:
        """A nodule that was not found counts as wrong in the first kappa, and is left out of the second."""
        table, derived = [], bool(self.predicted.cohort.orientation_from_mask.any())
        for name in (*DESCRIPTORS, "category"):
            metric = "category quadratic kappa" if name == "category" else f"{name} kappa"
            labelled = self.rows.dropna(subset="circumscribed_true" if name == "margin" else f"{name}_true")
            if labelled[name].notna().any():
                found = labelled[labelled.found.ne(False) & (labelled.nodules > 0)]
                kappas = [estimate(part, metric, self.resamples) for part in (labelled, found)]
                table.append((name + ", mask-derived" * (derived and name == "orientation"), len(labelled), *kappas))
        return pd.DataFrame(table, columns=["label", "n", "kappa", "kappa, of the nodules found"]).set_index("label")

    def _rival(self, rows: pd.DataFrame, scores: bool) -> dict[str, Any]:
        least = operating.threshold_for_sensitivity(rows.malignant_true, rows.other, self.sensitivity) if scores else 1
        figures = {"n": len(rows), **operating.figures_of(rows, rows.other >= least, self.resamples)}
        return figures | ({"AUC": estimate(rows, operating.other_auc, self.resamples)} if scores else {})

    @cached_property
    def rivals(self) -> pd.DataFrame:
        """Readers' calls, and other models' scores at the chosen sensitivity."""
        table = [
            {"by": unit, "who": name, "gave": kind.strip(": "), **self._rival(rows, scores=kind == SCORE)}
            for unit in self.units
            for kind in (CALL, SCORE)
            for name, rows in self.others(kind, unit).items()
        ]
        return pd.DataFrame(table).set_index(["by", "who"]) if table else pd.DataFrame()

    @property
    def paired_tests(self) -> pd.DataFrame:
        return self._stacked(
            {
                unit: operating.paired_tests(self.others(CALL, unit), self.others(SCORE, unit), self.resamples)
                for unit in self.units
            }
        )

    def subgroups(self, columns: Sequence[str] = ()) -> pd.DataFrame:
        """By scan, for these columns and for each that has few values."""
        table, by = [], subgroup_columns(self.predicted.cohort, self.predicted.further, columns)
        if self.rows.marked.any():
            by["burnt-in marks"] = self.rows.set_index("scan").marked.map({True: "marked", False: "unmarked"})
        for column, values in by.items():
            for value, rows in self.rows.groupby(values.reindex(self.rows.scan).array, observed=True):
                known = rows[rows.scan.isin(self._known.scan)]
                figures = operating.figures_of(known, known["rank"] >= operating.BIOPSY, self.resamples)
                table.append(
                    {"column": column, "subgroup": value, "n": len(rows), "patients": rows.group.nunique()}
                    | {"cancers": int(known.malignant_true.sum()), "AUC": estimate(known, "AUC", self.resamples)}
                    | {f"{name}, from 4A": figures[name] for name in ("sensitivity", "specificity")}
                    | {"Dice": estimate(rows, "Dice", self.resamples)}
                )
        return pd.DataFrame(table).set_index(["column", "subgroup"]) if table else pd.DataFrame()

    def _summary_by(self, unit: str) -> dict[str, Any]:
        blank = Estimate(np.nan, np.nan, np.nan)
        figures = self.discrimination.loc[unit] if self.units else {}
        summary: dict[str, Any] = _numbers("auc", figures.get("AUC", blank)) | _numbers(
            "brier", figures.get("Brier score", blank)
        )
        summary["others"] = {}
        for name, row in self.rivals.iterrows():
            for column in ("sensitivity", "specificity", "AUC") if name[0] == unit else ():
                if isinstance(row.get(column), Estimate):
                    own = summary["others"].setdefault(name[1], {})
                    own |= _numbers(column.lower(), row[column]) | own  # a call comes before a score of the same name
        return summary

    def summary(self) -> dict[str, Any]:
        rows = self.rows
        counts = {"scans": len(rows), "patients": rows.group.nunique(), "with_diagnosis": len(self._known)}
        counts |= {
            "refused": int(rows.refused.sum()),
            "trained_on": int(rows.seen.sum()) if rows.seen.notna().any() else None,
        }
        dice = _numbers("dice", estimate(rows, "Dice", self.resamples))
        return counts | self._summary_by(SCAN) | dice | {"by_patient": self._summary_by(PATIENT)}
