"""Fit the two checks on a picture's mean token: that it is a B-mode scan, and that it is one of a breast."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn.linear_model import LogisticRegression

from sonolex.model.encoder import REVISION
from sonolex.model.gate import Gate
from sonolex.progress import progress
from sonolex.scans.framing import resize, working_copy
from sonolex.scans.geometry import Pane
from sonolex.scans.panes import tissue_area
from sonolex.study.cache import Cache
from sonolex.study.cohort.phantoms import draw_labels, draw_scan
from sonolex.study.cohort.record import CohortScan
from sonolex.study.ours.decoys import draw_decoy
from sonolex.study.ours.learner import Learner
from sonolex.study.ours.view_cache import ViewCache
from sonolex.study.ours.views import MILD, PLAIN, scan_views

DECOYS, PHANTOMS = 175, 20
AT_ONCE = 16  # scans
MARGIN = 1.0  # in log odds: real scans lie far on their side, and unfamiliar pictures near the middle
ORGAN_MARGIN = -2.5  # here the doubt goes to the picture, for it may be a breast on an unfamiliar scanner
VIEWS = [0, PLAIN, *range(MILD, MILD + 4)]  # altered ones too, or the checks would learn the scanners


@dataclass(frozen=True)
class Refusable:
    """What the checks learn to refuse: generated pictures, and scans of other organs."""

    views: ViewCache
    organs: list[CohortScan]

    @cached_property
    def store(self) -> Cache:
        settings, organs = self.views.settings, [scan.digest for scan in self.organs]
        key = settings.scan_size, settings.finder.tuned, self.numbers, self.views.seed, organs, REVISION
        return Cache.keyed(self.views.root, "decoys", *key)

    @property
    def numbers(self) -> list[int]:
        return [number for number in VIEWS if number < self.views.settings.views]

    def _shown(self, grey: np.ndarray) -> np.ndarray:
        size = self.views.settings.scan_size
        shown = self.views.as_shown("finder", resize(grey, size, size)[None])[0]
        if self.views.settings.finder.tuned:
            return shown
        return shown.mean((0, 1), np.float32, keepdims=True)  # of tokens, the mean will do

    def fill(self) -> None:
        if self.store.has("all"):
            return
        rng = np.random.default_rng(self.views.seed)
        generated = {
            "decoys": [draw_decoy(rng, number) for number in range(DECOYS)],
            # These pass, so that the model can be tried without data.
            "phantoms": [draw_scan(rng, draw_labels(rng, number % 2 == 0))[0] for number in range(PHANTOMS)],
        }
        shown = {
            kind: np.array([self._shown(working_copy(grey, Pane(tissue_area(grey)))) for grey in pictures])
            for kind, pictures in generated.items()
        }
        organs = [
            self._shown(view.grey)
            for scan in progress(self.organs, "Other organs")
            for view in scan_views(scan, self.numbers, self.views.seed)
        ]
        self.store.write("all", shown | ({"organs": np.array(organs)} if organs else {}))

    def mean_tokens(self, finder: Learner, kind: str) -> np.ndarray:
        return finder.mean_tokens(self.store.read("all", [kind])[0])


def _probe(passing: np.ndarray, refused: np.ndarray, margin: float) -> np.ndarray:
    x = np.concatenate([passing, refused])
    probe = LogisticRegression(C=0.01, max_iter=1000).fit(x - x.mean(0), np.arange(len(x)) < len(passing))
    return np.r_[probe.coef_[0], probe.intercept_ - margin - probe.coef_[0] @ x.mean(0)].astype(np.float32)


def fit_gate(refusable: Refusable, scans: Sequence[CohortScan], finder: Learner) -> Gate:
    read, numbers, means = refusable.views.read, refusable.numbers, [refusable.mean_tokens(finder, "phantoms")]
    for start in range(0, len(scans), AT_ONCE):
        shown = [read(scan, "finder", number).shown for scan in scans[start : start + AT_ONCE] for number in numbers]
        means.append(finder.mean_tokens(np.stack(shown)))
    breast = np.concatenate(means)
    b_mode = _probe(breast, refusable.mean_tokens(finder, "decoys"), MARGIN)
    if not refusable.organs:
        return Gate(b_mode)
    # One probe for all organs would learn what most of them share, which is the outline of a fan.
    others = refusable.mean_tokens(finder, "organs")
    organ = np.repeat([scan.source for scan in refusable.organs], len(numbers))
    return Gate(b_mode, np.stack([_probe(breast, others[organ == name], ORGAN_MARGIN) for name in np.unique(organ)]))
