"""The first paper's system from end to end: YOLO, the attention model, the regression and the rules."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from sonolex.description.nodule import Assessment, Nodule
from sonolex.lexicon import FINDINGS
from sonolex.model.pipeline import SonolexModel
from sonolex.scans.framing import in_square_pixels
from sonolex.scans.reading import Box, Pane, Scan, inside
from sonolex.study.carrilero import yolo
from sonolex.study.carrilero.category import CategoryModel
from sonolex.study.carrilero.models import Network, decide
from sonolex.study.carrilero.nodule import PaperNodule
from sonolex.study.hardware import autocast, device
from sonolex.study.networks.crops import crop


@dataclass
class FirstPaperModel:
    detector: nn.Module
    detector_size: int
    threshold: float
    net: Network
    crop_size: int
    learnt: list[str]  # the outputs that had labels
    category: CategoryModel | None
    unfound: float  # the share of cancers among scans in which it finds nothing
    phantoms: bool  # whether it learnt from nothing else
    gatekeeper: SonolexModel  # the paper has no check that a picture is a scan, so ours is borrowed

    @torch.inference_mode()
    def nodule(self, scan: Scan, pane: Pane, found: np.ndarray) -> Nodule:
        left, top, right, bottom = box = found[:4].round().astype(int).tolist()
        grey, stretch = in_square_pixels(scan)
        image = crop(grey, box * stretch, "padded", self.crop_size).to(device())
        with autocast():
            outputs = self.net.probabilities(self.net(image))
        chances = {name: outputs[name].cpu().numpy() for name in self.learnt}
        values = {name: decide(self.net.model, name, chances[name])[0] for name in FINDINGS if name in chances}
        return PaperNodule(
            box,
            [[left, top], [right - 1, top], [right - 1, bottom - 1], [left, bottom - 1]],
            float(found[4]),
            values,
            {name: dict(zip(FINDINGS[name], chances[name][0].tolist(), strict=True)) for name in values},
            regression=self.category,
            from_image=round(float(chances["malignant"][0]), 4) if "malignant" in chances else None,
            size_mm=pane.size_mm(box),
        )

    def _detect(self, scan: Scan, pane: Pane) -> np.ndarray:
        """Rows of left, top, right, bottom and confidence."""
        found = yolo.detect(self.detector, inside(scan.grey, pane.box), self.detector_size)
        return found[found[:, 4] >= self.threshold] + (*pane.box[:2], *pane.box[:2], 0)

    def assess(self, scan: Scan, box: Box | None = None) -> Assessment:
        views, other_panes = self.gatekeeper.views(scan, box)
        nodules = [
            self.nodule(scan, view.pane, found)
            for view in views
            for found in (np.array([[*box, 1.0]]) if box else self._detect(scan, view.pane))
        ]
        unfound = self.unfound if views and "malignant" in self.learnt else None
        return Assessment(sorted(nodules, key=lambda nodule: -nodule.confidence), unfound, len(views), other_panes)
