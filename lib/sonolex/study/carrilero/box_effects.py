"""What the first paper's pipeline loses by taking YOLO's box in place of the radiologist's, and where."""

import pandas as pd
import torch
from torchvision.ops import box_iou

from sonolex.study.cohort.table import BOX
from sonolex.study.evaluation.metrics import OUTPUTS
from sonolex.study.networks.experiments import Detections

OVERLAP = 0.5
RADIOLOGIST, MOST_CONFIDENT = "the radiologist's", "YOLO's most confident"


def ways_of_boxing(rows: pd.DataFrame, cohort: pd.DataFrame, detections: Detections) -> pd.DataFrame:
    """One model's test rows for each `box` that it could be given, with the `outcome` of YOLO's."""
    manual, detected = rows[rows.protocol == "test-manual"], rows[rows.protocol == "test"]
    scans = manual.scan.unique()
    found = torch.tensor([detections.boxes[scan] for scan in scans]).reshape(-1, 4)
    overlap = box_iou(found, torch.tensor(cohort.loc[scans, BOX].to_numpy(float))).diagonal().numpy()
    outcomes = pd.Series("elsewhere, or too loose", scans).mask(overlap >= OVERLAP, "on the labelled nodule")
    sure = detected.scan.isin(detections.found)
    ways = {
        RADIOLOGIST: manual,
        MOST_CONFIDENT: detected,
        "YOLO's, and no answer below its threshold": detected.assign(**detected[OUTPUTS].where(sure, axis=0)),
    }
    return pd.concat(
        [own.assign(box=box, outcome=own.scan.map(outcomes)) for box, own in ways.items()], ignore_index=True
    )
