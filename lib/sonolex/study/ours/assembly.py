"""Complete our model around a trained finder and outliner, and save it as a bundle."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from sonolex.lexicon import LEXICON
from sonolex.model.bundle import WEIGHTS, TrainedOn, read_arrays, save_bundle
from sonolex.model.encoder import encoder_file
from sonolex.model.locator import Locator, Preprocessing
from sonolex.model.measures import Features, measure
from sonolex.model.pipeline import EncoderName, Pipeline, SonolexSettings
from sonolex.model.readout import Readout
from sonolex.model.risk import RiskModel
from sonolex.model.runtime import Weights
from sonolex.scans.panes import find_panes
from sonolex.study.cohort.table import scan_records, unfound_probability
from sonolex.study.ours.gate import fit_gate
from sonolex.study.ours.readout import MeasuredNodules, ReadoutInputs, fit_readout
from sonolex.study.ours.risk import fit_risk
from sonolex.study.ours.testing import FOUND, LabelledScan
from sonolex.study.ours.tokens import TokenCache
from sonolex.study.ours.views import scan_views

READOUT_VIEWS = 4
THRESHOLDS = 0.5, 0.7
ABLATIONS = {
    "one mean over the zoom, no regions": ReadoutInputs(regions=False),
    "no tokens from the zoom": ReadoutInputs(zoom=False),
    "no tokens from the whole scan": ReadoutInputs(scan=False),
    "no geometry or echo measures": ReadoutInputs(measures=False),
    "no augmented views in the readout": ReadoutInputs(views=1),
}


def _measure_nodules(tokens: TokenCache, nodules: pd.DataFrame, locator: Locator) -> MeasuredNodules:
    """Inside the outlines that the outliner draws, as they will be measured in use."""
    count = min(READOUT_VIEWS, tokens.settings.views)

    def features() -> Iterator[Features]:
        for nodule in scan_records(nodules):
            zoom, scan = (tokens.read(nodule, name, slice(count)) for name in ("zoom", "scan"))
            chances = locator.outliner(zoom.tokens, zoom.picture)
            for number, view in enumerate(scan_views(nodule, count, tokens.seed)):
                yield measure(view.grey, view.window, chances[number], zoom.tokens[number], scan.tokens[number])

    return MeasuredNodules.gather(nodules, count, features())


def _fit_describer(nodules: MeasuredNodules, inputs: ReadoutInputs) -> tuple[Readout, RiskModel | None]:
    readout, held_out = fit_readout(nodules, inputs)
    readings = [readout.read(evidence) for evidence in held_out]
    log_odds = None if readings[0].log_odds is None else np.array([reading.log_odds for reading in readings])
    return readout, fit_risk(nodules.labels, [reading.values for reading in readings], log_odds)


def _detection(locator: Locator, validation: pd.DataFrame) -> tuple[float, float]:
    """The threshold, and the probability of malignancy for a scan that stays below it.

    The threshold is the highest within THRESHOLDS that loses no validation nodule: a miss is the worse error.
    """
    lowest, threshold = THRESHOLDS
    confidences = []
    for labelled in map(LabelledScan.read, scan_records(validation)):
        scan = labelled.scan
        candidates = [locator.candidates(locator.first_pass(scan.grey, pane))[0] for pane in find_panes(scan)]
        best = max(candidates, key=lambda candidate: candidate.confidence)
        confidences.append(best.confidence)
        if labelled.record.boxes and labelled.overlap(best.outline) >= FOUND:
            threshold = max(min(threshold, math.floor(best.confidence * 1000) / 1000), lowest)
    return threshold, unfound_probability(validation[np.array(confidences) < threshold])


@dataclass
class Assembly:
    """All that one split's model learns from, which is nothing of its test part."""

    tokens: TokenCache
    scans: pd.DataFrame
    validation: pd.Index  # those of them that the finder and outliner were not trained on
    heads: Path
    trained_on: TrainedOn

    @cached_property
    def _weights(self) -> Weights:
        return read_arrays(self.heads / WEIGHTS)

    @cached_property
    def _locator(self) -> Locator:
        settings = self.tokens.settings
        preprocessing = Preprocessing(settings.scan_size, settings.zoom_size, settings.mirror)
        return Locator.load(self._weights, preprocessing, encoder_file())

    @cached_property
    def _nodules(self) -> MeasuredNodules:
        return _measure_nodules(self.tokens, self.scans.dropna(subset="boxes"), self._locator)

    def save(self, folder: Path) -> None:
        readout, risk = _fit_describer(self._nodules, ReadoutInputs())
        threshold, unfound = _detection(self._locator, self.scans.loc[self.validation])
        settings = SonolexSettings(
            model="sonolex",
            trained_on=self.trained_on,
            unfound=unfound,
            lexicon=LEXICON,
            encoder=EncoderName(),
            preprocessing=self._locator.preprocessing,
            threshold=threshold,
            risk=risk,
        )
        weights = {**self._weights, "gate.weights": fit_gate(self.tokens, scan_records(self.scans)).weights}
        save_bundle(folder, settings, weights | {f"readout.{name}": a for name, a in readout.to_arrays().items()})

    def ablations(self, model: Pipeline) -> dict[str, Pipeline]:
        """The same model with other readouts."""
        fitted = {name: _fit_describer(self._nodules, inputs) for name, inputs in ABLATIONS.items()}
        return {
            name: replace(model, readout=readout, settings=replace(model.settings, risk=risk))
            for name, (readout, risk) in fitted.items()
        }
