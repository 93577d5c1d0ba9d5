"""The README and the model card give the figures of reports/. `--record-figures` copies them there."""

import json
import re
from functools import cache

import pandas as pd
import pytest
from conftest import ROOT

from sonolex.model.bundle import SHIPPED
from sonolex.study.evaluation.statistics import Estimate

SOURCES = {"breast": "BrEaST", "uclm": "BUS-UCLM", "busi": "BUSI"}
NUMBER = r"(-?\d+(?:[.,]\d+)*)"
FIGURE = r"\d\.\d\d|\d%|\d of \d"
NOT_IN_REPORTS = ["95% interval", "within 2%", "Python 3.11"]


@cache
def table(name):
    return pd.read_csv(ROOT / f"reports/tables/{name}.csv", dtype={"category": "str"})


def row(name, **where):
    rows = table(name)
    for column, value in where.items():
        rows = rows[rows[column] == value]
    (found,) = rows.to_dict("records")
    return found


def interval(own, metric):
    return str(Estimate(own[metric], own[f"{metric} low"], own[f"{metric} high"]))


def counted(name, source, what):
    own = row(name, source=source, what=what)
    return f"{own['count']:g} of {own['of']:g}"


def line(*cells):
    return "| " + " | ".join(map(str, cells)) + " |"


def left_out(source, *shares):
    own = row("headline-external", source=source)
    flagged = counted("sonolex-finding-external", source, "normal scans flagged")
    return interval(own, "AUC"), interval(own, "Dice"), *(f"{own[share]:.0%}" for share in shares), flagged


def readme():
    for source, name in SOURCES.items():
        yield line(name, *left_out(source, "cancers at 4A or above"))
    for label, model, protocol in (
        ("**Sonolex** | only pixels", "sonolex", "automatic"),
        ("**Sonolex** | the radiologist's box", "sonolex", "five-fold"),
        ("Our reproduction of Carrilero-Mardones et al. | the radiologist's box", "attention", "five-fold"),
        ("Our reproduction of BI-RADS-Net | the radiologist's box", "birads-net", "five-fold"),
    ):
        own = row("headline", source="breast", model=model, protocol=protocol)
        yield line(label, interval(own, "mean kappa without halo"), interval(own, "AUC"))
    yield f"own category has AUC {row('radiologist-auc', source='breast')['AUC']:.3f}."


def card_tables():
    for source, name in SOURCES.items():
        nodules = row("headline-external", source=source)["n"]
        yield line(name, nodules, *left_out(source, "cancers at 4A or above", "benign nodules spared"))
        own = row("sonolex", source=source, protocol="automatic")
        cells = [interval(own, metric) for metric in ("mean kappa", "category quadratic kappa", "AUC", "Dice")]
        missed = counted("sonolex-finding", source, "cancers not found")
        yield line(name + ", unmarked" * (source != "breast"), own["n"], *cells, missed)
        for protocol in ("external", "automatic"):
            own, harsh = (row(t, source=source, protocol=protocol) for t in ("sonolex-calibration", "sonolex-harsh"))
            fit = f"{own['calibration slope']:.2f} | {own['calibration intercept']:.2f} | {own['Brier score']:.3f}"
            yield line(name, f"`{protocol}`", fit, f"{harsh['AUC, misses ranked as wrong']:.3f}")
    rates = table("sonolex-categories").fillna({"model: cancers": "0 of 0"}).set_index(["category", "source"])
    for category, own in rates.groupby("category"):
        own = own.droplevel(0)
        ours, theirs = own["model: cancers"], own["radiologist: cancers"]
        yield line(category, own["the ACR's range"].iloc[0], ours.breast, theirs.breast, ours.uclm, ours.busi)
    for change, words in {
        "gain 10% up": "Gain 10% up",
        "JPEG 75": "JPEG 75",
        "resized to 75%": "Resized to 75%",
        "calipers": "Calipers across the nodule",
        "5 pixels cropped": "5 pixels cropped on every side",
    }.items():
        own = row("sonolex-steadiness", change=change, source="all")
        yield line(words, f"{own['category changes']:.0%}", f"{own['biopsy call changes']:.0%}")


def card_sentences():
    missed = row("sonolex-finding-external", source="all", what="cancers not found")
    yield f"Of the {missed['of']:g} cancers, {missed['count']:g} were not localised"
    flagged = row("sonolex-finding", source="all", what="normal scans flagged")
    yield f"It flags {flagged['share']:.0%} of their {flagged['of']:g} normal scans"
    ours, theirs = (
        row("sonolex-safety", source="breast", what=what)["share"]
        for what in ("benign nodules in category 2 or 3", "the same, by the radiologist")
    )
    yield f"It puts {ours:.0%} of BrEaST's benign nodules in category 2 or 3, and the radiologists {theirs:.0%}"
    calipers, joined = row("sonolex-steadiness", change="calipers", source="all"), row("sonolex-split", source="all")
    yield f"Calipers change the mean probability by {calipers['mean change of probability']:.3f}"
    yield f"{joined['category changes']:.0%} of {joined['n']} `test` nodules change"
    splits = table("sonolex-splits").query("source == 'breast'")
    yield "mean kappa {:.3f} and {:.3f}, and AUC {:.3f} and {:.3f}".format(*splits["mean kappa"], *splits.AUC)
    unfound = row("sonolex-unfound", source="breast")
    yield f"in BrEaST, {unfound['cancers']} of {unfound['scans']} such scans"
    low = table("sonolex-categories").query("source == 'breast' and category == '3'").iloc[0]
    yield f"for BrEaST's {low['model: cancers']} in category 3, the 95% interval reaches {low['model: share high']:.0%}"
    yield f"is weak** (kappa {row('sonolex-descriptors', source='breast', finding='echogenicity')['kappa']:.2f})"
    sizes = table("sonolex-subgroups").query("source == 'breast' and by == 'size'").AUC
    yield "AUC is {:.2f} up to 10 mm, {:.2f} up to 20 mm and {:.2f} above".format(*sizes)
    organs = table("sonolex-organs").set_index("organ").refused
    yield f"refuses {organs.thyroid} thyroids, {organs.fetal} fetal heads and {organs.liver} livers"
    refused = row("sonolex-finding-external", source="all", what="scans refused")
    yield f"Of {refused['of']:,.0f} breast scans at left-out hospitals it refused {refused['count']:g}"
    phantoms = row("phantoms-read", descriptor="all five")
    yield f"It reads {phantoms['read as drawn']:.0%} of {phantoms['n']} as drawn"


def card():
    yield from (*card_tables(), *card_sentences())
    counts = table("label-counts").query("label == 'pathology'").set_index("value").sum(axis=1, numeric_only=True)
    yield f"of which {counts.malignant / (counts.malignant + counts.benign):.0%} are malignant"
    bundle = json.loads((SHIPPED / "bundle.json").read_text())
    yield f"This bundle's is {bundle['threshold']:.3f}"
    yield f"no nodule found** gets {bundle['unfound']:.0%}"


def pattern(passage, any_numbers=False):
    """Lines may break anywhere."""
    parts = re.split(NUMBER, passage)
    words = [r"\s+".join(map(re.escape, re.split(r"\s+", part))) for part in parts]
    return "".join(NUMBER if any_numbers and place % 2 else part for place, part in enumerate(words))


def recorded(text, passages):
    """A table's rows may differ only in their numbers, so each takes the next place that fits."""
    done = set()
    for passage in passages:
        found = next(m for m in re.finditer(pattern(passage, True), text) if text.count("\n", 0, m.end()) not in done)
        numbers = iter(re.findall(NUMBER, passage))
        text = text[: found.start()] + re.sub(NUMBER, lambda _, n=numbers: next(n), found[0]) + text[found.end() :]
        done |= {text.count("\n", 0, found.start())} if passage.startswith("|") else set()
    return text


@pytest.mark.parametrize(("name", "passages"), [("README.md", readme), ("docs/model-card.md", card)])
def test_every_figure_is_the_reports(name, passages, request):
    if request.config.getoption("--record-figures"):
        (ROOT / name).write_text(recorded((ROOT / name).read_text(), passages()))
    text = (ROOT / name).read_text()
    for passage in passages():
        text, count = re.subn(pattern(passage), "", text, count=1)
        assert count, f"{name} should read: {passage}"
    for words in NOT_IN_REPORTS:
        text = re.sub(pattern(words), "", text)
    assert [own for own in text.splitlines() if re.search(FIGURE, own)] == []
