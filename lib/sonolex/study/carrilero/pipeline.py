"""The first paper's system from end to end: YOLO, the attention model, the regression and the rules."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import nn

from sonolex.description.assessment import Assessment, assessment_of
from sonolex.description.nodule import Nodule
from sonolex.model.bundle import Bundle, BundleSettings
from sonolex.model.pipeline import Pipeline
from sonolex.scans.framing import in_square_pixels
from sonolex.scans.geometry import Box, Pane, inside
from sonolex.scans.reading import Scan
from sonolex.study.carrilero import yolo
from sonolex.study.carrilero.category import CategoryModel
from sonolex.study.carrilero.detection import DetectorSettings
from sonolex.study.carrilero.models import ATTENTION
from sonolex.study.carrilero.nodule import PaperNodule
from sonolex.study.hardware import autocast, device
from sonolex.study.networks.architecture import Network
from sonolex.study.networks.crops import crop
from sonolex.study.networks.weights import as_tensors, load_strictly
from sonolex.study.profile import Surround

OWN_ENCODER = "own"


@dataclass(frozen=True)
class FirstPaperSettings(BundleSettings):
    encoder: str  # the hub's repository, or OWN_ENCODER if the bundle holds a fine-tuned one
    detector: DetectorSettings
    crop_size: int
    learnt: list[str]  # the outputs that had labels
    category: CategoryModel | None
    # The defaults are those of a bundle that does not name them.
    surround: dict[str, float] = field(default_factory=dict)
    skipped_blocks: int = 1


@dataclass
class FirstPaperPipeline:
    settings: FirstPaperSettings
    detector: nn.Module
    net: Network
    gatekeeper: Pipeline  # the paper has no check that a picture is a scan, so ours is borrowed

    @classmethod
    def load(cls, bundle: Bundle, gatekeeper: Pipeline) -> "FirstPaperPipeline":
        settings, weights = bundle.settings(FirstPaperSettings), as_tensors(bundle.weights)
        detector = yolo.build(settings.detector.backbone)
        net = Network(ATTENTION, lexicon=settings.lexicon, skipped_blocks=settings.skipped_blocks)
        load_strictly(detector, weights, "the detector", prefix="detector.")
        if settings.encoder == OWN_ENCODER:
            load_strictly(net, weights, "the attention model", prefix="attention.")
        else:
            net.encoder.load_pretrained()
            load_strictly(net.head, weights, "the attention model", prefix="attention.head.")
        net = net.to(device(), memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
        return cls(settings, detector.to(device()).eval(), net, gatekeeper)

    @torch.inference_mode()
    def nodule(self, scan: Scan, pane: Pane, found: np.ndarray) -> Nodule:
        left, top, right, bottom = box = found[:4].round().astype(int).tolist()
        grey, square_box = in_square_pixels(scan, (left, top, right, bottom))
        image = crop(grey, square_box, "padded", self.settings.crop_size, surround=Surround(**self.settings.surround))
        with autocast():
            outputs = self.net.probabilities(self.net(image.to(device())))
        chances, findings = (
            {name: outputs[name].cpu().numpy() for name in self.settings.learnt},
            self.settings.lexicon.findings,
        )
        values = {name: self.net.decide(name, chances[name])[0] for name in findings if name in chances}
        return PaperNodule(
            box=box,
            outline=[[left, top], [right - 1, top], [right - 1, bottom - 1], [left, bottom - 1]],
            confidence=float(found[4]),
            values=values,
            chances={
                name: dict(zip(findings[name].by_name, chances[name][0].tolist(), strict=True)) for name in values
            },
            lexicon=self.settings.lexicon,
            size_mm=pane.size_mm(box),
            regression=self.settings.category,
            from_image=round(float(chances["malignant"][0]), 4) if "malignant" in chances else None,
        )

    def _detect(self, scan: Scan, pane: Pane) -> np.ndarray:
        """Rows of left, top, right, bottom and confidence."""
        found = yolo.detect(self.detector, inside(scan.grey, pane.box), self.settings.detector.size)
        return found[found[:, 4] >= self.settings.detector.threshold] + (*pane.box[:2], *pane.box[:2], 0)

    def assess(self, scan: Scan, box: Box | None = None, anyway: bool = False) -> Assessment:
        admitted = self.gatekeeper.views(scan, box, anyway)
        nodules = [
            self.nodule(scan, view.pane, found)
            for view in admitted.views
            for found in (np.array([[*box, 1.0]]) if box else self._detect(scan, view.pane))
        ]
        return assessment_of(nodules, admitted, self.settings.unfound if "malignant" in self.settings.learnt else None)
