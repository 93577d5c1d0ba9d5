"""Complete our model on each split, save it as a bundle, and evaluate that bundle on the split's test scans."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
import torch
from safetensors.torch import load_file

from sonolex.assessment import bundle
from sonolex.assessment.exports import provenance
from sonolex.assessment.nodules import Nodule
from sonolex.assessment.regression import fit_ordinal, fit_scores, stated
from sonolex.assessment.sonolex_model import Assessment, SonolexModel
from sonolex.data.cohort import BOX, fingerprint, lines
from sonolex.data.marks import draw_calipers
from sonolex.data.scans import Scan, read_mask, read_scan
from sonolex.data.splits import Split
from sonolex.errors import NotRun
from sonolex.lexicon import DESCRIPTORS
from sonolex.models.locator import Locator, mask_chances
from sonolex.models.measures import Features, measure
from sonolex.models.readout import SCORES, Readout
from sonolex.run import Run
from sonolex.storage import code_version
from sonolex.training import gate
from sonolex.training.jobs import Job, run_jobs
from sonolex.training.locating import heads_job, views_for
from sonolex.training.readout import Design, fit_readout
from sonolex.training.views import Views, scan_views

CODE = [*gate.CODE, "training/readout", "models/readout", "models/measures", "models/locator", "data/overlays"]
CODE += [f"assessment/{name}" for name in ("automatic", "sonolex_model", "bundle", "category", "regression", "nodules")]
FOUND = 0.3  # the Dice from which an outline has found the labelled nodule
READOUT_VIEWS = 4
ABLATIONS = {
    "one mean over the zoom, no regions": Design(regions=False),
    "no tokens from the zoom": Design(zoom=False),
    "no tokens from the whole scan": Design(scan=False),
    "no geometry or echo measures": Design(measures=False),
    "no augmented views in the readout": Design(views=1),
}
NO_ZOOM, WITH_IMAGE = "outline from the first pass alone", "category reads the image too"


def _truth(row: Any) -> np.ndarray | None:
    return read_mask(lines(row.masks)[0]) if lines(row.masks) else None


def overlap(outline: Any, row: Any, mask: np.ndarray | None) -> float:
    """Dice with the labelled nodule: of the outline and its mask or, if it has only a box, of the two boxes."""
    drawn, points = np.zeros((int(row.height), int(row.width)), np.uint8), np.array(outline, np.int32)
    if mask is None:
        mask = np.zeros(drawn.shape, bool)
        mask[int(row.top) : int(row.bottom), int(row.left) : int(row.right)] = True
        cv2.rectangle(drawn, cv2.boundingRect(points), 1, -1)
    cv2.fillPoly(drawn, [points], 1)
    return 2 * np.count_nonzero(drawn & mask) / (np.count_nonzero(drawn) + np.count_nonzero(mask))


def _row(assessment: Assessment | None, row: Any, mask: np.ndarray | None) -> dict[str, Any]:
    """A scan's predictions. The reference only picks which of the reported nodules, if any, is the labelled one."""
    nodules, probability = assessment or ([], None)
    found = {"scan": row.Index, "p_malignant": probability, "nodules": len(nodules), "refused": assessment is None}
    nodule: Nodule | None = nodules[0] if nodules else None
    if pd.notna(row.left):
        overlaps = [overlap(each.outline, row, mask) for each in nodules]
        best = max(overlaps, default=0)
        nodule = nodules[overlaps.index(best)] if best >= FOUND else None
        found |= {"dice": best if mask is not None else None, "found": nodule is not None}
        found["found first"] = nodule is not None and nodule is nodules[0]
    if nodule:
        found |= nodule.descriptors | {"category": nodule.category, "disagreement": nodule.disagreement}
        found |= {f"p {name} {value}": p for name, chances in nodule.chances.items() for value, p in chances.items()}
    return found


def _features(views: Views, scans: pd.DataFrame, locator: Locator) -> list[list[Features]]:
    """The training nodules, measured inside the outlines that the outliner draws, as they will be in use."""
    arrays, count, features = views.arrays(), min(READOUT_VIEWS, views.settings.views), []
    for i, row in zip(views.scans.index.get_indexer(scans.index), scans.itertuples(), strict=True):
        zoom, picture, scan = (arrays[name][i, :count] for name in ("zoom tokens", "zoom picture", "scan tokens"))
        chances, drawn = mask_chances(locator.outliner, zoom, picture), scan_views(row, count, views.seed)
        features.append([measure(v.grey, v.window, chances[n], zoom[n], scan[n]) for n, v in enumerate(drawn)])
    return features


def _fit_describer(
    features: list[list[Features]], scans: pd.DataFrame, design: Design
) -> tuple[Readout, Any, np.ndarray]:
    """The readout, the category model, and the held-out evidence.

    The category learns from the radiologist's descriptors and from predicted ones: after a correction it reads both.
    """
    readout, evidence = fit_readout(features, scans, design)
    graded = (scans.category.notna() & scans[list(DESCRIPTORS)].notna().any(axis=1)).to_numpy()
    cases = stated(scans[graded], list(DESCRIPTORS))
    for chances in map(readout.chances, evidence[graded]):
        cases.append({n: dict(zip(DESCRIPTORS[n], p, strict=True)) for n, p in chances.items() if n in DESCRIPTORS})
    predicted = slice(graded.sum(), None)
    return readout, fit_ordinal(cases, list(scans.category[graded]) * 2, predicted) if cases else None, evidence


def _threshold(locator: Locator, scans: pd.DataFrame) -> float:
    """The middle of the confidences that do best in validation, where a miss weighs three times a false alarm."""
    grid, found, flagged = np.linspace(0.5, 0.85, 15), [], []
    for row in scans.itertuples():
        best = locator.candidates(locator.look(read_scan(row.path).grey))[0]
        if row.normal:
            flagged.append(best.confidence >= grid)
        elif overlap(best.outline, row, _truth(row)) >= FOUND:
            found.append(best.confidence >= grid)
    merit = np.mean(found or [grid < 0], 0) - np.mean(flagged or [grid < 0], 0) / 3
    return round(float(np.median(grid[merit == merit.max()])), 3)


def _category_from_image(evidence: np.ndarray, scans: pd.DataFrame) -> Any:
    """An ordinal model that reads the image's own category and malignancy scores beside the descriptors' scores."""
    graded = scans.category.notna().to_numpy()
    return fit_scores(evidence[graded, : len(SCORES)], list(scans.category[graded])) if graded.any() else None


def _complete(views: Views, cohort: pd.DataFrame, split: Split, heads: Path, about: Any, folder: Path) -> None:
    weights = load_file(heads / bundle.WEIGHTS)
    preprocessing = views.settings.model_dump(include={"scan_size", "zoom_size", "mirror"})
    locator, known = bundle.locator_from(weights, preprocessing), split.within(views.scans.index)
    nodules = cohort.loc[known.scans("train", "validation")].dropna(subset=BOX)
    features = _features(views, nodules, locator)
    readout, category, evidence = _fit_describer(features, nodules, Design())
    probe = gate.fit_gate(views, views.scans.index.get_indexer(known.scans("train", "validation")))
    settings = {"model": "sonolex", "trained_on": about, "encoder": bundle.TOKENS, "preprocessing": preprocessing}
    settings["threshold"] = _threshold(locator, cohort.loc[known.scans("validation")])
    parts = {
        name: {k.split(".", 1)[1]: t for k, t in weights.items() if k.startswith(name)}
        for name in ("finder", "outliner")
    }
    parts["readout"] = {name: torch.from_numpy(array) for name, array in readout.arrays.items()}
    bundle.save_bundle(folder / "bundle", settings, category, parts | {"gate": {"weights": torch.from_numpy(probe)}})

    model = bundle.load_bundle(folder / "bundle")
    assert isinstance(model, SonolexModel)
    variants, with_image = {}, None
    if split.protocol == "five-fold":
        for name, design in ABLATIONS.items():
            other, its_category, _ = _fit_describer(features, nodules, design)
            variants[name] = replace(model, readout=other, category=its_category)
        with_image = _category_from_image(evidence, nodules)
    rows = [
        found
        for row in cohort.loc[split.scans("test")].itertuples()
        for found in _evaluate(model, variants, with_image, row, split.protocol)
    ]
    pd.DataFrame(rows).to_csv(folder / "predictions.csv", index=False, float_format="%.5f")


def _evaluate(
    model: SonolexModel, variants: dict[str, SonolexModel], with_image: Any, row: Any, protocol: str
) -> list[dict[str, Any]]:
    """One scan's rows: from its pixels alone, from the radiologist's box, and under each ablation."""
    scan, mask, rows = read_scan(row.path), _truth(row), []
    automatic, boxed = {"five-fold": ("automatic", "five-fold"), "test": ("test", "test-manual")}.get(
        protocol, (protocol, None)
    )

    def add(protocol: str, variant: str | None, assessment: Assessment | None) -> None:
        rows.append({"protocol": protocol, "variant": variant, **_row(assessment, row, mask)})

    look = model.locator.look(scan.grey)
    candidates, passes = model.locator.candidates(look), model.is_b_mode(scan, look)
    add(automatic, None, reported := model.report(candidates) if passes else None)
    if row.normal or pd.isna(row.left):
        return rows
    box = np.array([getattr(row, side) for side in BOX])
    if boxed:
        nodule = model.nodule(model.locator.in_box(look, box))
        add(boxed, None, ([nodule], nodule.p_malignant))
    if protocol == "test":
        marked = scan.rgb.copy()
        draw_calipers(marked, tuple(box), np.random.default_rng(int(row.digest[:8], 16)))
        add(automatic, "calipers", model.assess(Scan(marked)))
    if variants and reported:
        for name, variant in variants.items():
            add(automatic, name, variant.report(candidates))
        if model.locator.mirror:
            add(automatic, "no mirror image", replace(model, locator=replace(model.locator, mirror=False)).assess(scan))
        rough = [look.outline(region) for region in look.regions()][: len(reported[0])]
        rows.append({"protocol": automatic, "variant": NO_ZOOM, "scan": row.Index})
        rows[-1]["dice"] = None if mask is None else max((overlap(each, row, mask) for each in rough), default=0)
        if with_image:
            best = max(candidates, key=lambda candidate: overlap(candidate.outline, row, mask))
            graded = with_image(model.readout.evidence(best.features)[: len(SCORES)])
            rows.append(rows[0] | {"variant": WITH_IMAGE, "category": graded if rows[0]["found"] else None})
    return rows


@dataclass
class Evaluation:
    predictions: pd.DataFrame
    variants: pd.DataFrame  # ablations, and the scans with calipers drawn on
    history: pd.DataFrame
    bundles: dict[str, Path]  # by split


def train_sonolex(run: Run, protocols: tuple[str, ...] = ("five-fold", "test", "external", "final")) -> Evaluation:
    """Train and evaluate our model on the first repeat of each protocol."""
    views, located = views_for(run), run.cohort.boxes.notna()
    splits = [s for s in run.splits(*protocols) if s.repeat == 0 and located[s.scans("train")].sum() > 1]
    splits = [split for split in splits if split.scans("validation").isin(views.scans.index).any()]
    if not splits:
        raise NotRun("Our model needs scans with masks or boxes to learn from.")
    heads, jobs = [heads_job(run, views, split) for split in splits], []
    for split, first in zip(splits, heads, strict=True):
        about = provenance(run, split.scans("train", "validation"))
        key = [first.folder.name, views.settings.mirror, fingerprint(run.cohort), split.roles.dropna().to_dict(), about]
        work = partial(_complete, views, run.cohort, split, first.folder, about)
        jobs.append(Job.keyed(run, f"sonolex {split.name}", [*key, code_version(*CODE)], work))
    if not all(job.done for job in jobs):
        views.arrays(), gate.generated(views)
        run_jobs(heads, run.profile.compute, "Finders and outliners")
        run_jobs(jobs, run.profile.compute, "Describers")
    tables = [
        pd.read_csv(
            job.folder / "predictions.csv", dtype={"category": "str"}, keep_default_na=False, na_values=[""]
        ).assign(model="sonolex", repeat=0, fold=split.fold)
        for split, job in zip(splits, jobs, strict=True)
        if split.protocol != "final"
    ]
    if not tables:
        raise NotRun("The data is too small to hold any scans out.")
    rows = pd.concat(tables, ignore_index=True)
    curves = [
        pd.read_csv(job.folder / f"{part}.csv").assign(part=part) for job in heads for part in ("finder", "outliner")
    ]
    bundles = {split.name: job.folder / "bundle" for split, job in zip(splits, jobs, strict=True)}
    return Evaluation(rows[rows.variant.isna()], rows[rows.variant.notna()], pd.concat(curves), bundles)
