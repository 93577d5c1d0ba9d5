"""Train YOLO on the first paper's training part, and match its boxes to the radiologist's."""

import tempfile
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import torch
import yaml
from safetensors.torch import save_file
from torchvision.ops import box_iou
from tqdm import tqdm

from sonolex.errors import NotRun
from sonolex.files import code_version, file_digest, read_json, write_json
from sonolex.scans.reading import CODE, read_scan
from sonolex.study.cohort.splits import Split, why_no_split
from sonolex.study.cohort.table import BOX, all_boxes, fingerprint
from sonolex.study.hardware import device
from sonolex.study.jobs import Job, run_jobs
from sonolex.study.profile import Profile
from sonolex.study.run import Run


def detection_split(run: Run) -> Split:
    """The first `test` split, without the scans whose nodules nobody located."""
    located = run.cohort.index[run.cohort.boxes.notna() | run.cohort.normal]
    for split in run.splits("test")[:1]:
        if all(run.cohort.boxes[split.scans(role)].notna().any() for role in ("train", "validation", "test")):
            return split.within(located)
    raise NotRun(why_no_split(run.cohort, "YOLO"))


def hits(found: pd.DataFrame, cohort: pd.DataFrame, overlap: float = 0.5) -> pd.Series:
    """Whether each box finds a nodule that no more confident box has found."""
    hit = pd.Series(False, found.index)
    for scan, boxes in found.sort_values("confidence", ascending=False).groupby("scan"):
        truth = torch.tensor(all_boxes(cohort.loc[scan]))
        overlaps = box_iou(torch.tensor(boxes[BOX].to_numpy(float)), truth).numpy()
        for index, row in zip(boxes.index, overlaps, strict=True):
            if row.max(initial=0) >= overlap:
                hit[index] = True
                overlaps[:, row.argmax()] = 0
    return hit


def nodule_count(cohort: pd.DataFrame) -> int:
    return sum(len(all_boxes(row)) for row in cohort.itertuples())


def _export(cohort: pd.DataFrame, split: Split, size: int, folder: Path) -> Path:
    """PNG copies in ultralytics' layout, for it writes beside the files that it reads."""
    from sonolex.study.carrilero.yolo import shrink

    for role in ("train", "validation"):
        for kind in ("images", "labels"):
            (folder / kind / role).mkdir(parents=True)
        for number, row in enumerate(cohort.loc[split.scans(role)].itertuples()):
            cv2.imwrite(folder / "images" / role / f"{number}.png", shrink(read_scan(row.path).grey, size))
            boxes = all_boxes(row) / ([row.width, row.height] * 2)
            centred = np.c_[np.zeros(len(boxes)), (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]]
            np.savetxt(folder / "labels" / role / f"{number}.txt", centred, "%.6f")
    layout = {"path": str(folder), "train": "images/train", "val": "images/validation", "names": ["nodule"]}
    (folder / "data.yaml").write_text(yaml.safe_dump(layout))
    return folder / "data.yaml"


def _train(cohort: pd.DataFrame, split: Split, profile: Profile, folder: Path) -> None:
    from sonolex.study.carrilero import yolo

    settings = profile.yolo
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        dataset = _export(cohort, split, settings.size, Path(scratch))
        weights, history = yolo.train(dataset, settings, profile.weights.get("yolo"), profile.seed)
    model = yolo.build(settings.backbone).to(device()).eval()
    model.load_state_dict(weights)
    rows = [
        (scan, *box)
        for scan in tqdm(split.scans("validation", "test"), "Detecting", delay=2)
        for box in yolo.detect(model, read_scan(cohort.path[scan]).grey, settings.size).tolist()
    ]
    found = pd.DataFrame(rows, columns=["scan", *BOX, "confidence"]).round(4)
    tuning = found[found.scan.isin(split.scans("validation"))].sort_values("confidence", ascending=False)
    nodules = nodule_count(cohort.loc[split.scans("validation")])
    f1 = 2 * hits(tuning, cohort).cumsum() / (np.arange(len(tuning)) + 1 + nodules)
    threshold = float(tuning.confidence[f1.idxmax()]) if f1.any() else 0.25
    save_file(weights, folder / "weights.safetensors")
    found.to_csv(folder / "boxes.csv", index=False)
    pd.DataFrame(history).to_csv(folder / "history.csv", index=False)
    write_json(folder / "detector.json", {"backbone": settings.backbone, "size": settings.size, "threshold": threshold})


def detector_job(run: Run) -> Job:
    split, profile = detection_split(run), run.profile
    cohort = run.cohort.loc[split.roles.index]
    weights = profile.weights.get("yolo")
    key = [profile.yolo.model_dump(), profile.seed, weights and file_digest(weights), fingerprint(cohort)]
    key += [list(split.roles), code_version("study/carrilero/yolo", "study/carrilero/detection", *CODE)]
    return Job.keyed(run, "yolo", key, partial(_train, cohort, split, profile))


def train_detector(run: Run) -> tuple[pd.DataFrame, float, pd.DataFrame]:
    """YOLO's boxes on the test part, the confidence with the best F1 in validation, and the learning curve."""
    job = detector_job(run)
    run_jobs([job], run.profile.compute.model_copy(update={"workers": 1}), "YOLO job")
    found = pd.read_csv(job.folder / "boxes.csv")
    found = found[found.scan.isin(detection_split(run).scans("test"))]
    return found, read_json(job.folder / "detector.json")["threshold"], pd.read_csv(job.folder / "history.csv")
