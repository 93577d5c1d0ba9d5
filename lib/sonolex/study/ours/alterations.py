"""Changes to a scan that should not change its answer."""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

from sonolex.files import seed_from
from sonolex.scans.framing import resize
from sonolex.scans.reading import Scan, from_array
from sonolex.study.cohort.marks import draw_calipers
from sonolex.study.cohort.record import CohortScan
from sonolex.study.ours.augmentation import compressed

CALIPERS, UNPAINTED = "calipers", "calipers, were they not painted out"
_PLAIN: dict[str, Callable[[Scan], Scan]] = {
    "JPEG 75": lambda scan: replace(scan, rgb=compressed(scan.rgb[..., ::-1], 75)[..., ::-1]),
    "resized to 75%": lambda scan: from_array(resize(scan.rgb, *(side * 3 // 4 for side in scan.grey.shape[::-1]))),
    "gain 10% up": lambda scan: replace(scan, rgb=cv2.convertScaleAbs(scan.rgb, alpha=1.1)),
    "5 pixels cropped": lambda scan: from_array(scan.rgb[5:-5, 5:-5]),
}
ALTERATIONS = (CALIPERS, UNPAINTED, *_PLAIN)


def altered(scan: Scan, record: CohortScan) -> dict[str, Scan]:
    """The calipers lie across the labelled nodule."""
    draw_calipers(marked := scan.rgb.copy(), record.box, np.random.default_rng(seed_from(record.digest)))
    return {CALIPERS: replace(scan, rgb=marked)} | {name: alter(scan) for name, alter in _PLAIN.items()}


def beside(scan: Scan, other: Scan) -> Scan:
    """A split screen without a gap or a header, in which the scan keeps its own coordinates."""
    height = len(scan.rgb)
    width = round(other.rgb.shape[1] * height / len(other.rgb))
    return from_array(np.hstack([scan.rgb, resize(other.rgb, width, height)]))
