"""Our model's parts together: from a scan's pixels to the candidates that pass as nodules."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from sonolex.errors import InputError
from sonolex.model.bundle import Bundle, BundleSettings, reporting_damage
from sonolex.model.encoder import BLOCKS, REPOSITORY
from sonolex.model.gate import Admitted, Gate
from sonolex.model.locator import Candidate, FirstPass, Locator, Preprocessing
from sonolex.model.readout import Readout
from sonolex.model.risk import RiskModel
from sonolex.model.runtime import part
from sonolex.scans.geometry import Box, pane_around
from sonolex.scans.panes import check_box, find_panes
from sonolex.scans.reading import Scan

FURTHER = 0.8  # the least confidence for a second or later nodule of a view


@dataclass(frozen=True)
class EncoderName:
    hub: str = REPOSITORY
    blocks: tuple[int, ...] = BLOCKS


@dataclass(frozen=True)
class SonolexSettings(BundleSettings):
    model: Literal["sonolex"]
    encoder: EncoderName
    preprocessing: Preprocessing
    threshold: float  # the least confidence of a nodule
    risk: RiskModel | None  # None if there was neither pathology nor a category to learn from


@dataclass
class Pipeline:
    settings: SonolexSettings
    locator: Locator
    readout: Readout
    gate: Gate

    @classmethod
    def load(cls, bundle: Bundle, encoder: Path) -> "Pipeline":
        settings = bundle.settings(SonolexSettings)
        if settings.encoder != EncoderName():
            raise InputError(f"{bundle.folder} was made for another encoder, {settings.encoder.hub}.")
        with reporting_damage(bundle.folder):
            readout = Readout.from_arrays(part(bundle.weights, "readout"), settings.lexicon)
            gate = Gate(**part(bundle.weights, "gate"))
            locator = Locator.load(bundle.weights, settings.preprocessing, encoder)
        return cls(settings, locator, readout, gate)

    def first_passes(self, scan: Scan) -> list[FirstPass]:
        return [self.locator.first_pass(scan.grey, pane) for pane in find_panes(scan)]

    def views(self, scan: Scan, box: Box | None = None, anyway: bool = False) -> Admitted:
        """The first pass over each B-mode pane, or over the one with a reader's box."""
        admitted = self.gate.admit(scan, [] if scan.other_kind and not anyway else self.first_passes(scan), anyway)
        if box is None or not admitted.views:
            return admitted
        check_box(box, pane := pane_around(box, [view.pane for view in admitted.views]), scan.grey)
        return admitted._replace(views=[view for view in admitted.views if view.pane == pane], other_panes=0)

    def reported(self, candidates: list[Candidate]) -> list[Candidate]:
        """Those that pass as nodules, of one view's candidates in falling confidence."""
        best, *others = candidates
        if best.confidence < self.settings.threshold:
            return []
        return [best, *(other for other in others if other.confidence >= max(self.settings.threshold, FURTHER))]
