"""Changes to a scan that should not change its answer."""

from dataclasses import replace

import cv2
import numpy as np

from sonolex.files import seed_from
from sonolex.scans.framing import resize
from sonolex.scans.reading import Scan, from_array
from sonolex.study.cohort.marks import draw_calipers
from sonolex.study.cohort.record import CohortScan
from sonolex.study.ours.augmentation import compressed

ALTERATIONS = ("calipers", "JPEG 75", "resized to 75%", "gain 10% up", "5 pixels cropped")


def altered(scan: Scan, record: CohortScan) -> dict[str, Scan]:
    """By the names in ALTERATIONS. The calipers lie across the labelled nodule."""
    draw_calipers(marked := scan.rgb.copy(), record.box, np.random.default_rng(seed_from(record.digest)))
    scans = [
        replace(scan, rgb=marked),
        replace(scan, rgb=compressed(scan.rgb[..., ::-1], 75)[..., ::-1]),
        from_array(resize(scan.rgb, record.width * 3 // 4, record.height * 3 // 4)),
        replace(scan, rgb=cv2.convertScaleAbs(scan.rgb, alpha=1.1)),
        from_array(scan.rgb[5:-5, 5:-5]),
    ]
    return dict(zip(ALTERATIONS, scans, strict=True))


def beside(scan: Scan, other: Scan) -> Scan:
    """A split screen without a gap or a header, in which the scan keeps its own coordinates."""
    height = len(scan.rgb)
    width = round(other.rgb.shape[1] * height / len(other.rgb))
    return from_array(np.hstack([scan.rgb, resize(other.rgb, width, height)]))
