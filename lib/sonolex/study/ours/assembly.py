"""Complete our model around its trained networks and scores, and save it as a bundle."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from sonolex.lexicon import LEXICON
from sonolex.model.bundle import WEIGHTS, TrainedOn, read_arrays, save_bundle
from sonolex.model.encoder import encoder_file
from sonolex.model.locator import SURE, Locator, Preprocessing
from sonolex.model.pipeline import EncoderName, Pipeline, SonolexSettings
from sonolex.model.readout import Readout
from sonolex.model.risk import RiskModel
from sonolex.model.runtime import Weights, part
from sonolex.scans.panes import find_panes
from sonolex.study.cohort.table import scan_records, unfound_probability
from sonolex.study.ours.readout import FULL, READOUTS, with_outputs
from sonolex.study.ours.risk import fit_risk
from sonolex.study.ours.testing import FOUND, LabelledScan

THRESHOLDS = 0.6, SURE  # at a left-out hospital, a lower one only flagged more normal scans
MAY_LOSE = 0.02  # of the validation nodules that are outlined


def threshold_for(outlined: Sequence[float]) -> float:
    """From the confidences of rightly outlined nodules, the highest within THRESHOLDS that loses at most MAY_LOSE."""
    kept = sorted(outlined)[int(MAY_LOSE * len(outlined)) :]
    return float(np.clip(math.floor(min(kept, default=1) * 1000) / 1000, *THRESHOLDS))


def _detection(locator: Locator, validation: pd.DataFrame) -> tuple[float, float]:
    """The threshold, and the probability of malignancy for a scan that stays below it."""
    confidences, outlined = [], []
    for labelled in map(LabelledScan.read, scan_records(validation)):
        scan = labelled.scan
        candidates = [locator.candidates(locator.first_pass(scan.grey, pane))[0] for pane in find_panes(scan)]
        best = max(candidates, key=lambda candidate: candidate.confidence)
        confidences.append(best.confidence)
        if labelled.record.boxes and labelled.overlap(best.outline) >= FOUND:
            outlined.append(best.confidence)
    threshold = threshold_for(outlined)
    return threshold, unfound_probability(validation[np.array(confidences) < threshold])


@dataclass
class Assembly:
    """All that one split's model learns from, which is nothing of its test part."""

    preprocessing: Preprocessing
    scans: pd.DataFrame
    validation: pd.Index  # those of them that the finder and outliner were not trained on
    heads: Sequence[Path]
    scores: Path
    trained_on: TrainedOn

    @cached_property
    def _scores(self) -> Weights:
        return read_arrays(self.scores / WEIGHTS)

    def _describer(self, name: str) -> tuple[Readout, RiskModel | None]:
        arrays, nodules = part(self._scores, name), self.scans.dropna(subset="boxes")
        readout = with_outputs(Readout.from_arrays(arrays, LEXICON), arrays["evidence"], nodules, READOUTS[name])
        return readout, fit_risk(nodules, [readout.read(views[0]) for views in arrays["evidence"]])

    def save(self, folder: Path) -> None:
        weights = {name: array for head in self.heads for name, array in read_arrays(head / WEIGHTS).items()}
        locator = Locator.load(weights, self.preprocessing, encoder_file())
        threshold, unfound = _detection(locator, self.scans.loc[self.validation])
        readout, risk = self._describer(FULL)
        settings = SonolexSettings(
            model="sonolex",
            trained_on=self.trained_on,
            unfound=unfound,
            lexicon=LEXICON,
            encoder=EncoderName(),
            preprocessing=self.preprocessing,
            threshold=threshold,
            risk=risk,
        )
        parts = {"gate": part(self._scores, "gate"), "readout": readout.to_arrays()}
        save_bundle(
            folder, settings, weights | {f"{p}.{name}": a for p, own in parts.items() for name, a in own.items()}
        )

    def ablations(self, model: Pipeline) -> dict[str, Pipeline]:
        """The same model with the other readouts that were scored."""
        fitted = {name: self._describer(name) for name in READOUTS if name != FULL and part(self._scores, name)}
        return {
            name: replace(model, readout=readout, settings=replace(model.settings, risk=risk))
            for name, (readout, risk) in fitted.items()
        }
