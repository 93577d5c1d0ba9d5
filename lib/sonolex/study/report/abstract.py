"""The paragraphs of the report's abstract. Each has its caveat, and is empty if the run has none of its figures."""

import pandas as pd

from sonolex.study.evaluation.agreement import RADIOLOGISTS
from sonolex.study.evaluation.statistics import summarise
from sonolex.study.profile import Profile
from sonolex.study.report import phrases
from sonolex.study.report.names import model_name, readers_name, source_name

DESIGNED_ON = ("breast", "uclm")
MODELS = ("sonolex", "attention", "birads-net")


def _sentence(template: str, *parts: str) -> str:
    return template.format(*parts) + " " if all(parts) else ""


def left_out(rows: pd.DataFrame, cohort: pd.DataFrame, resamples: int) -> str:
    """From our model's rows under `external`, normal scans among them."""
    normal = rows.scan.map(cohort.normal).astype(bool)
    table = summarise(rows[~normal], ["source"], ["AUC", "cancers at 4A or above"], resamples)
    if not (auc := phrases.by_source(table, "AUC")):
        return ""
    flagged = f"{(rows.nodules[normal] > 0).sum()} of {normal.sum()}" if normal.any() else ""
    in_view = phrases.listed(source_name(name) for name in DESIGNED_ON if name in table.index)
    return (
        f"From pixels alone, at a hospital that it was not trained on, Sonolex has an AUC for cancer of {auc}. "
        + _sentence(
            "The share of cancers that it finds and sends to biopsy is {}.",
            phrases.by_source(table, "cancers at 4A or above", ".0%"),
        )
        + _sentence("It also reports a nodule in {} normal scans.", flagged)
        + _sentence("Its design was chosen with {} in view, so the figures there are somewhat optimistic.", in_view)
    ).strip()


def _each_model(headline: pd.DataFrame, metric: str) -> str:
    """With the radiologist's box, such as "in BrEaST, 0.899 for Sonolex and 0.839 for BI-RADS-Net"."""
    parts = []
    for source in headline.index.unique("source"):
        where = {"source": source, "protocol": "five-fold"}
        figures = {model: phrases.figure(headline, metric, ".3f", model=model, **where) for model in MODELS}
        if words := phrases.listed(f"{figure} for {model_name(model)}" for model, figure in figures.items() if figure):
            parts.append(f"in {source_name(source)}, {words}")
    return "; ".join(parts)


def describing(headline: pd.DataFrame, profile: Profile) -> str:
    if not (kappas := _each_model(headline, "mean kappa without halo")):
        return ""
    splits = (
        f" Sonolex's figures are the mean of {profile.sonolex.repeats} splits into five folds. The papers' models have "
        "the first, as do the paired tests."
    )
    return (
        "Given the radiologist's box, the mean kappa over the four descriptors that all models give is, "
        f"{kappas}. "
        + _sentence(
            "From pixels alone, Sonolex reaches {}.",
            phrases.by_source(headline, "mean kappa without halo", protocol="automatic"),
        )
        + "This is agreement with one reading of each scan, at a hospital that the models learnt from."
        + splits * (profile.sonolex.repeats > 1)
    )


def diagnosing(headline: pd.DataFrame, profile: Profile) -> str:
    if not (aucs := _each_model(headline, "AUC")):
        return ""
    caveat = " In this profile the papers' encoders are wholly or mostly frozen. Fine-tuned, they may do better."
    return f"With that box the AUC is, {aucs}." + caveat * (not profile.first_paper.trains_whole_encoder)


def radiologists(headline: pd.DataFrame, reader: pd.DataFrame) -> str:
    """`reader` has the AUC of the radiologist's category."""
    between = RADIOLOGISTS.iloc[0]
    ours = headline[headline.index.get_level_values("source").isin(reader.index)]
    return (
        f"In published work on other scans, kappa between radiologists is {between.min():.2f} to {between.max():.2f}, "
        "so no model should be expected to come near 1. "
        + _sentence("Here, the radiologists' own category has an AUC of {}.", phrases.by_source(reader, "AUC"))
        + _sentence(
            "From pixels alone, Sonolex has {}. It sees one still picture, where they may have known more.",
            phrases.by_source(ours, "AUC", protocol="automatic"),
        )
    ).strip()


def claims(judged: pd.DataFrame, profile: Profile) -> str:
    """From a table of `judge_claims`."""
    counts = [
        f"Of {len(own)} tests for {readers_name('paper', paper)}, {phrases.verdicts(own)}."
        for paper, own in judged.groupby("paper", sort=False)
    ]
    caveat = (
        "Each claim is tested on every source that has its labels. These are not the papers' own scans or labels, "
        "and “cannot tell” means that the sample is too small for a difference of that size, not that there is none."
    )
    skipped = f"This profile leaves out {len(profile.left_out)} models, and notebooks 04 and 05 name them."
    return " ".join([*counts, caveat, *[skipped] * bool(profile.left_out)])
