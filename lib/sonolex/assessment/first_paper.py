"""The first paper's system from end to end: YOLO, the attention model, the regression and the rules."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from sonolex.assessment.category import CategoryModel
from sonolex.assessment.nodules import Nodule, size_in_mm
from sonolex.assessment.sonolex_model import Assessment, SonolexModel
from sonolex.data.crops import crop
from sonolex.data.scans import Scan
from sonolex.hardware import autocast, device
from sonolex.lexicon import FINDINGS
from sonolex.models import yolo
from sonolex.models.catalogue import Network, decide


@dataclass
class FirstPaperModel:
    detector: nn.Module
    detector_size: int
    threshold: float
    net: Network
    crop_size: int
    learnt: list[str]  # the outputs that had labels
    category: CategoryModel | None
    gatekeeper: SonolexModel  # the paper has no check that a picture is a scan, so ours is borrowed

    @torch.inference_mode()
    def nodule(self, scan: Scan, found: np.ndarray) -> Nodule:
        left, top, right, bottom = box = found[:4].round().astype(int).tolist()
        image = crop(scan.grey, box, "padded", self.crop_size).to(device())
        with autocast():
            outputs = self.net.probabilities(self.net(image))
        chances = {name: outputs[name].cpu().numpy() for name in self.learnt}
        values = {name: decide(self.net.model, name, chances[name])[0] for name in FINDINGS if name in chances}
        return Nodule(
            box,
            [[left, top], [right - 1, top], [right - 1, bottom - 1], [left, bottom - 1]],
            float(found[4]),
            round(float(chances["malignant"][0]), 4) if "malignant" in chances else None,
            values,
            {name: dict(zip(FINDINGS[name], chances[name][0].tolist(), strict=True)) for name in values},
            self.category,
            size_in_mm(box, scan.pixel_mm),
            first_paper=True,
        )

    def assess(self, scan: Scan, box: Sequence[float] | None = None) -> Assessment | None:
        if not self.gatekeeper.is_b_mode(scan, look := self.gatekeeper.locator.look(scan.grey)):
            return None
        if box is None:
            left, top, right, bottom = look.area
            found = yolo.detect(self.detector, scan.grey[top:bottom, left:right], self.detector_size)
            found = found[found[:, 4] >= self.threshold] + (left, top, left, top, 0)
        else:
            found = np.array([[*box, 1.0]])
        nodules = [self.nodule(scan, row) for row in found]
        return nodules, max((n.p_malignant or 0 for n in nodules), default=0.0) if "malignant" in self.learnt else None
