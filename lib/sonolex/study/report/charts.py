"""Figures of results. Each returns None when the data has nothing for it to show."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_curve

from sonolex.lexicon import CATEGORIES, FINDINGS
from sonolex.study.carrilero.category import CategoryModel, Chances
from sonolex.study.evaluation.metrics import MISSED, label_pairs
from sonolex.study.evaluation.statistics import estimate
from sonolex.study.report.names import model_name, readers_name, source_name


def panels(count: int, columns: int, width: float = 3.2, height: float = 3.0) -> tuple[Figure, list[Any]]:
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure(figsize=(max(width * columns, 7), height * rows + 0.6), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, number + 1) for number in range(count)]


def flow(cohort: pd.DataFrame) -> Figure:
    """What cleaning dropped and why, step by step."""

    def counted(scans: pd.DataFrame) -> str:
        return ", ".join(f"{source_name(source)} {n}" for source, n in scans.source.value_counts(sort=False).items())

    kept, dropped = cohort[cohort.dropped.isna()], list(cohort.groupby("dropped"))
    figure, (axes,) = panels(1, 1, 8, 0.62 * len(dropped) + 2.4)
    axes.set(xlim=(0, 1), ylim=(len(dropped) + 3, -0.6))
    axes.axis("off")

    def box(x: float, y: float, words: str, colour: str, start: tuple[float, float] | None) -> None:
        frame = {"boxstyle": "round,pad=0.5", "facecolor": colour, "edgecolor": "0.4"}
        arrow = start and {"arrowstyle": "<-", "color": "0.3"}
        axes.annotate(words, start or (x, y), (x, y), ha="center", va="center", bbox=frame, arrowprops=arrow)

    box(0.25, 0, f"{len(cohort)} scans read\n{counted(cohort)}", "#dcebf5", None)
    for step, (reason, scans) in enumerate(dropped, start=1):
        box(0.72, step, f"{len(scans)} dropped: {reason}\n{counted(scans)}", "#fbe9d0", (0.25, step))
    end = len(dropped) + 1
    box(0.25, end, f"{len(kept)} kept, in {kept.group.nunique()} groups\n{counted(kept)}", "#dcebf5", (0.25, 0.45))
    for x, words, scans in ((0.25, "may be evaluated", ~kept.train_only), (0.72, "for training only", kept.train_only)):
        box(x, end + 1.4, f"{scans.sum()} {words}\n{counted(kept[scans])}".strip(), "#d9f0e6", (0.25, end + 0.45))
    return figure


def curves(table: pd.DataFrame, x: str, columns: Sequence[str], label: str, by: str | None = None) -> Figure | None:
    """Lines over `x`, with the range across splits as a band. One panel for each value of `by`."""
    if table.empty:
        return None
    parts = list(table.groupby(by, sort=False)) if by else [("", table)]
    figure, axes = panels(len(parts), 3)
    for ax, (name, part) in zip(axes, parts, strict=True):
        long = part.melt(x, list(columns), "curve", label)
        sns.lineplot(long, x=x, y=label, hue="curve", style="curve", errorbar=("pi", 100), ax=ax)
        ax.set_title(readers_name(by, name))
        ax.get_legend().set_title(None)
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def confusions(rows: pd.DataFrame, names: Sequence[str]) -> Figure | None:
    pairs = {name: pair for name in names if (pair := label_pairs(rows, name))[0].notna().any()}
    if not pairs:
        return None
    figure, axes = panels(len(pairs), 3, 3.6, 3.4)
    for ax, (name, (truth, predicted)) in zip(axes, pairs.items(), strict=True):
        counts = pd.crosstab(truth.to_numpy(), predicted.to_numpy())
        seen = {*counts.index, *counts.columns}
        values = dict.fromkeys([*FINDINGS.get(name, CATEGORIES), *sorted(seen - {MISSED}), MISSED])
        order = [value for value in values if value in seen]
        counts = counts.reindex(index=[v for v in order if v in counts.index], columns=order, fill_value=0)
        shares = counts.div(counts.sum(axis=1), axis=0)
        sns.heatmap(shares, annot=counts, fmt="d", cmap="Blues", vmin=0, vmax=1, cbar=False, ax=ax)
        ax.set(title=f"{name} (n = {truth.notna().sum()})", xlabel="predicted", ylabel="reference")
        ax.set_xticks(np.arange(len(order)) + 0.5, order, rotation=35, ha="right")
        ax.tick_params(axis="y", rotation=0)
    return figure


def roc_and_calibration(rows: pd.DataFrame, models: Sequence[str]) -> Figure | None:
    rows = rows[rows.model.isin(models) & rows.malignant_true.notna() & (rows.repeat == 0)]
    sources = [(name, part) for name, part in rows.groupby("source") if part.malignant_true.nunique() == 2]
    if not sources:
        return None
    figure, axes = panels(2 * len(sources), 2, 4.8, 3.9)
    for (source, part), roc, calibration in zip(sources, axes[::2], axes[1::2], strict=True):
        for number, (model, own) in enumerate(part.groupby("model", sort=False)):
            truth, scores = own.malignant_true, own.p_malignant.fillna(0)
            look = {"linestyle": ["-", "--", "-.", ":"][number % 4], "color": f"C{number}"}
            roc.plot(
                *roc_curve(truth, scores)[:2],
                label=f"{model_name(model)} (AUC {estimate(own, 'AUC').value:.3f})",
                **look,
            )
            observed, predicted = calibration_curve(truth, scores, n_bins=6, strategy="quantile")
            calibration.plot(predicted, observed, marker="o", **look)
        n = f"{source_name(source)} (n = {part.scan.nunique()})"
        roc.set(title=f"ROC, {n}", xlabel="1 − specificity", ylabel="sensitivity")
        calibration.set(title=f"Calibration, {n}", xlabel="predicted probability", ylabel="share malignant")
        roc.legend(loc="lower right")
        for ax in (roc, calibration):
            ax.plot([0, 1], [0, 1], color="0.8", zorder=0)
    return figure


def forest(table: pd.DataFrame, metrics: Sequence[str]) -> Figure | None:
    """Estimates with their intervals, from a summary by source and model."""
    cells = [(source, m, part.droplevel(0)) for source, part in table.groupby(level=0) for m in metrics]
    cells = [(source, m, part) for source, m, part in cells if any(np.isfinite(e.value) for e in part[m])]
    if not cells:
        return None
    models = list(dict.fromkeys(table.index.get_level_values(1)))
    figure, axes = panels(len(cells), len(cells), 2.6, 0.26 * len(models) + 1.3)
    for ax, (source, metric, part) in zip(axes, cells, strict=True):
        value, low, high = np.array(part[metric].tolist()).T
        places = [models.index(model) for model in part.index]
        ax.hlines(places, low, high, color="C0")
        ax.plot(value, places, "o", color="C0")
        ax.set(
            title=f"{source_name(source)} (n = {part.n.max()})",
            xlabel=f"{metric},\n95% interval",
            ylim=(len(models) - 0.5, -0.5),
        )
        ax.set_yticks(range(len(models)), list(map(model_name, models)) if ax is axes[0] else [""] * len(models))
        ax.grid(axis="x", color="0.92")
    return figure


def case_weights(model: CategoryModel, case: Chances) -> Figure:
    """The first paper's Fig. 3: the weights of one case's descriptors for its first and second category."""
    terms = [(name, value) for name, chances in case.items() for value in chances]
    figure, (ax,) = panels(1, 1, 7, 3.2)
    for place, category, look in zip(("first", "second"), model.ranked(case), ("oC3", "sC0"), strict=False):
        weights = np.array(model.weights[model.categories.index(category)])[[model.terms.index(term) for term in terms]]
        ax.plot(weights, [f"{name}: {value}" for name, value in terms], look, label=f"{place}: BI-RADS {category}")
    ax.axvline(0, color="0.8", zorder=0)
    ax.set(xlabel="weight in the regression", ylabel="the case's descriptors (n = 1 case)")
    ax.legend()
    return figure


def probability_bars(cases: Mapping[str, pd.Series]) -> Figure | None:
    """BI-RADS-Net's Fig. 1: every branch's output for each case."""
    if not cases:
        return None
    figure, axes = panels(len(cases), 2, 5, 5.5)
    for ax, (title, row) in zip(axes, cases.items(), strict=True):
        bars = {"tumour class: malignant": row.p_malignant, "likelihood of malignancy": row.likelihood}
        bars |= {key[2:].replace(" ", ": ", 1): p for key, p in row.dropna().items() if key.startswith("p ")}
        branches = pd.factorize(pd.Series([label.split(":")[0] for label in bars]))[0]
        ax.barh(list(bars), list(bars.values()), color=[f"C{branch}" for branch in branches])
        ax.set(title=title, xlim=(0, 1), xlabel="predicted probability", ylim=(len(bars) - 0.4, -0.6))
    return figure
