"""Closer looks at our model's held-out predictions: finding, subgroups, calipers, safety and corrections."""

from pathlib import Path

import numpy as np
import pandas as pd

from sonolex.assessment.bundle import SETTINGS
from sonolex.assessment.category import CategoryModel, certain
from sonolex.assessment.metrics import mean
from sonolex.assessment.statistics import estimate, summarise
from sonolex.lexicon import DESCRIPTORS, HEADLINE, REASSURING
from sonolex.storage import read_json


def _shares(rows: pd.DataFrame, flags: dict[str, pd.Series], resamples: int) -> pd.DataFrame:
    """By source and for all, the share of each flag among the rows in which it is not missing."""
    rows, table = rows.assign(**{name: flag.astype(float) for name, flag in flags.items()}), []
    for source, part in [*rows.groupby("source"), ("all", rows)]:
        for name in [name for name in flags if part[name].notna().any()]:
            share = estimate(part, lambda r, weights, name=name: mean(r[name], weights), resamples)  # type: ignore[misc]
            table.append((source, name, int(part[name].sum()), part[name].count(), share))
    return pd.DataFrame(table, columns=["source", "what", "count", "of", "share"]).set_index(["source", "what"])


def finding(rows: pd.DataFrame, cohort: pd.DataFrame, resamples: int) -> pd.DataFrame:
    normal = rows.scan.map(cohort.normal)
    rows = rows.assign(**{name: np.nan for name in ("found", "found first") if name not in rows})
    flags = {
        "nodules found": rows.found,
        "found as the first nodule": rows["found first"],
        "scans with further nodules reported": (rows.nodules > 1).where(~normal),
        "normal scans flagged": (rows.nodules > 0).where(normal),
        "scans refused as not B-mode": rows.refused,
    }
    return _shares(rows, flags, resamples)


def reassured_cancers(rows: pd.DataFrame, resamples: int) -> pd.DataFrame:
    """What becomes of the cancers that do not get a category that leads to biopsy."""
    cancer, low = rows.malignant_true == 1, rows.category.isin(REASSURING)
    warned = rows.get("disagreement", low).astype(float) == 1
    flags = {
        "cancers in category 2 or 3": low.where(cancer),
        "cancers in category 2 or 3 without a warning": (low & ~warned).where(cancer),
        "cancers in scans with no nodule reported": (rows.nodules == 0).where(cancer),
        "benign nodules in category 2 or 3 that are warned of": warned.where(low & (rows.malignant_true == 0)),
    }
    return _shares(rows, flags, resamples)


def subgroups(rows: pd.DataFrame, cohort: pd.DataFrame, metrics: list[str], resamples: int) -> pd.DataFrame:
    """By nodule size, tissue composition and age, where known, leaving out subgroups of fewer than ten."""
    size = np.maximum(cohort.right - cohort.left, cohort.bottom - cohort.top) * cohort.pixel_mm
    bands = {
        "size": pd.cut(size, [0, 10, 20, np.inf], labels=["up to 10 mm", "10 to 20 mm", "over 20 mm"]),
        "tissue": cohort.tissue,
        "age": pd.cut(cohort.age, [0, 45, 60, np.inf], labels=["up to 45", "46 to 60", "over 60"]),
    }
    parts = [rows.assign(by=by, subgroup=band[rows.scan].array).sort_values("subgroup") for by, band in bands.items()]
    table = summarise(pd.concat(parts, ignore_index=True), ["source", "by", "subgroup"], metrics, resamples)
    return table[table.n >= 10]


def caliper_effect(plain: pd.DataFrame, marked: pd.DataFrame) -> pd.DataFrame:
    """How the answers on the same scans differ once calipers are drawn across the nodule."""
    table = []
    for source, after in marked.groupby("source"):
        after = after.set_index("scan")
        before = plain.set_index("scan").loc[after.index]
        shift = after.p_malignant - before.p_malignant
        changes = {
            "mean change of probability": shift.mean(),
            "mean absolute change": shift.abs().mean(),
            "call at 0.5 changes": ((after.p_malignant >= 0.5) != (before.p_malignant >= 0.5)).mean(),
            "category changes": (after.category.fillna("") != before.category.fillna("")).mean(),
            "change of Dice": (after.dice - before.dice).mean(),
        }
        table.append({"source": source, "n": len(after), **changes})
    return pd.DataFrame(table).set_index("source") if table else pd.DataFrame()


def corrections(rows: pd.DataFrame, bundles: dict[str, Path]) -> pd.DataFrame:
    """Agreement on the category as the radiologist sets ever more descriptors, the model's least certain first."""
    rows, steps = rows.dropna(subset=["category", "category_true"]), []
    models = {n: CategoryModel(**read_json(bundles[f"five-fold/0/{n}"] / SETTINGS)["category"]) for n in set(rows.fold)}
    for row in rows.to_dict("records"):
        names = [name for name in DESCRIPTORS if pd.notna(row.get(f"p {name} {DESCRIPTORS[name][0]}"))]
        chances = {name: {value: row[f"p {name} {value}"] for value in DESCRIPTORS[name]} for name in names}
        doubted = sorted(set(names) & set(HEADLINE), key=lambda name: max(chances[name].values()))
        for count in range(len(HEADLINE) + 1):
            corrected = chances | certain({name: row[f"{name}_true"] for name in doubted[:count]})
            steps.append(row | {"descriptors corrected": count, "category": models[row["fold"]].ranked(corrected)[0]})
    if not steps:
        return pd.DataFrame()
    return summarise(pd.DataFrame(steps), ["descriptors corrected"], ["category quadratic kappa", "category accuracy"])
