"""Score YOLO's boxes against the radiologist's."""

from typing import Any

import numpy as np
import pandas as pd

from sonolex.study.carrilero.detection import hits, nodule_count


def _average_precision(found: pd.DataFrame, scans: pd.DataFrame, overlap: float) -> float:
    """COCO's: the best precision at or beyond each of 101 levels of recall, averaged."""
    correct = hits(found, scans, overlap)[found.confidence.sort_values(ascending=False).index].cumsum().to_numpy()
    recall, precision = correct / nodule_count(scans), correct / (np.arange(len(correct)) + 1)
    return float(np.mean([precision[recall >= level].max(initial=0) for level in np.linspace(0, 1, 101)]))


def detection_scores(found: pd.DataFrame, scans: pd.DataFrame, threshold: float) -> pd.DataFrame:
    """By source and for all of them. Precision, recall and false finds count boxes from the threshold up."""
    rows: dict[str, dict[str, Any]] = {}
    for source, part in [*scans.groupby("source"), ("all", scans)]:
        boxes, nodules = found[found.scan.isin(part.index)], nodule_count(part)
        sure = boxes[boxes.confidence >= threshold]
        false = sure.scan[sure.scan.isin(part.index[part.normal])]
        rows[source] = {"scans": len(part), "nodules": nodules}
        if nodules:
            hit = hits(sure, part)
            precisions = [_average_precision(boxes, part, overlap) for overlap in np.linspace(0.5, 0.95, 10)]
            rows[source] |= {"precision": hit.mean(), "recall": hit.sum() / nodules}
            rows[source] |= {"AP50": precisions[0], "AP50-95": np.mean(precisions)}
        rows[source] |= {"normal scans": part.normal.sum(), "flagged": false.nunique(), "false finds": len(false)}
    return pd.DataFrame(rows.values(), pd.Index(rows, name="source"))
