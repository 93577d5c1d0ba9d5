"""The figures of an evaluation. Each is None when the labels do not allow it."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_curve

from sonolex.scans.reading import read_scan
from sonolex.study.cohort.further import CALL, SCORE
from sonolex.study.cohort.table import diagnosis, scan_records
from sonolex.study.evaluation.operating import BIOPSY, figures_of
from sonolex.study.own.evaluation import Evaluation
from sonolex.study.report.charts import panels
from sonolex.study.report.galleries import Picture, gallery

MARKERS, LINES = "s^vDPX<>", ("--", "-.", ":")


def _with_both_classes(evaluation: Evaluation) -> dict[str, pd.DataFrame]:
    return {unit: rows for unit, rows in evaluation.units.items() if rows.malignant_true.nunique() == 2}


def _point(rows: pd.DataFrame, positive: pd.Series) -> tuple[float, float]:
    figures = figures_of(rows, positive, resamples=0)
    return 1 - figures["specificity"].value, figures["sensitivity"].value


def roc_figure(evaluation: Evaluation) -> Figure | None:
    """Other models are curves, and readers are points."""
    if not (units := _with_both_classes(evaluation)):
        return None
    figure, axes = panels(len(units), 2, 4.6, 4.2)
    for ax, (unit, rows) in zip(axes, units.items(), strict=True):
        ax.plot([0, 1], [0, 1], color="0.8")
        drawn = {"Sonolex": ax.plot(*roc_curve(rows.malignant_true, rows.p_malignant)[:2], color="C0")}
        drawn["Sonolex, from 4A"] = ax.plot(*_point(rows, rows["rank"] >= BIOPSY), "o", color="C0")
        for number, (name, own) in enumerate(evaluation.others(SCORE, unit).items()):
            if own.malignant_true.nunique() == 2:
                curve = roc_curve(own.malignant_true, own.other)[:2]
                drawn[f"{name}, scores"] = ax.plot(*curve, LINES[number % len(LINES)], color=f"C{len(drawn) - 1}")
        for number, (name, own) in enumerate(evaluation.others(CALL, unit).items()):
            marker = MARKERS[number % len(MARKERS)]
            drawn[f"{name}, calls"] = ax.plot(*_point(own, own.other == 1), marker, color=f"C{len(drawn) - 1}")
        ax.set(title=f"By {unit} (n = {len(rows)})", xlabel="1 − specificity", ylabel="sensitivity")
        ax.legend([lines[0] for lines in drawn.values()], list(drawn), loc="lower right")
    return figure


def calibration_figure(evaluation: Evaluation) -> Figure | None:
    if not (units := _with_both_classes(evaluation)):
        return None
    figure, axes = panels(len(units), 2, 4.6, 3.6)
    for ax, (unit, rows) in zip(axes, units.items(), strict=True):
        bins = min(max(len(rows) // 20, 2), 10)
        observed, predicted = calibration_curve(rows.malignant_true, rows.p_malignant, n_bins=bins, strategy="quantile")
        ax.plot([0, 1], [0, 1], color="0.8")
        ax.plot(predicted, observed, "o-", color="C0")
        ax.set(title=f"By {unit} (n = {len(rows)})", xlabel="predicted probability", ylabel="share malignant")
    return figure


def worst_cases(evaluation: Evaluation, each: int = 4) -> Figure | None:
    """The least suspected cancers, the most suspected other scans, and then the worst outlines."""
    rows, cohort = evaluation.rows.set_index("scan"), evaluation.predicted.cohort
    worst = [*rows[rows.malignant_true == 1].nsmallest(each, "p_malignant").index]
    worst += [*rows[rows.malignant_true == 0].nlargest(each, "p_malignant").index]
    worst += [*rows.dice.astype(float).drop(worst).dropna().nsmallest(each).index]
    pictures, truth = [], diagnosis(cohort).fillna("no diagnosis")
    for scan in scan_records(cohort.loc[worst]):
        row = rows.loc[scan.name]
        said = [
            f"{words} {row[name]:.2f}"
            for name, words in (("p_malignant", "p"), ("dice", "Dice"))
            if pd.notna(row[name])
        ]
        title = f"{scan.image[-40:]}\n{', '.join([truth[scan.name], *said])}"
        pictures.append(Picture(title, read_scan(scan.path).grey, reference=np.array(scan.boxes), found=row.outlines))
    return gallery(pictures)
