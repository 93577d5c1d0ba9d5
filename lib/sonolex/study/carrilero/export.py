"""Put a run's trained models into bundles."""

import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd
from safetensors.torch import load_file

from sonolex.files import check_ours, read_json, replacing
from sonolex.lexicon import FINDINGS
from sonolex.model.bundle import SETTINGS, WEIGHTS, save_bundle
from sonolex.study.carrilero.detection import detection_split, detector_job
from sonolex.study.carrilero.regression import fit_split
from sonolex.study.cohort.table import BOX
from sonolex.study.networks.experiments import kept_job
from sonolex.study.ours.risk import unfound_probability
from sonolex.study.run import Run


def provenance(run: Run, scans: Any) -> dict[str, Any]:
    counts = run.cohort.source[scans].value_counts().sort_index()
    return {"profile": run.profile.name, "phantoms": run.phantoms, "scans": counts.to_dict()}


def export_sonolex(run: Run, trained: Path) -> Path:
    check_ours(folder := run.outputs / "bundles/sonolex", SETTINGS)
    with replacing(folder) as partial:
        shutil.copytree(trained, partial)
    return folder


def export_first_paper(run: Run) -> Path:
    """YOLO, the attention model and the regression of the first `test` split."""
    detector, attention, split = detector_job(run).folder, kept_job(run, "attention").folder, run.splits("test")[0]
    labels = run.cohort.loc[split.scans("train")].dropna(subset=BOX)
    detection, boxes = read_json(detector / "detector.json"), pd.read_csv(detector / "boxes.csv")
    found = boxes.scan[boxes.confidence >= detection["threshold"]]
    regression = fit_split(run.cohort, split)
    settings = {
        "model": "first-paper",
        "trained_on": provenance(run, split.scans("train", "validation")),
        "encoder": "timm/vgg16.tv_in1k" if run.profile.first_paper.cached_views else "own",
        "detector": detection,
        "crop_size": run.profile.first_paper.size,
        "learnt": [name for name in (*FINDINGS, "malignant") if labels[name].notna().any()],
        "category": regression and asdict(regression),
        "unfound": unfound_probability(run.cohort.loc[detection_split(run).scans("validation").difference(found)]),
    }
    parts = {"detector": load_file(detector / WEIGHTS), "attention": load_file(attention / WEIGHTS)}
    save_bundle(folder := run.outputs / "bundles/first-paper", settings, parts)
    return folder
