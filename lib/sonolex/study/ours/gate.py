"""Fit the check that a picture is a B-mode scan: a linear probe on its mean token."""

from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from sonolex.files import code_version, digest
from sonolex.scans.framing import resize, working_copy
from sonolex.scans.panes import tissue_area
from sonolex.scans.reading import Pane
from sonolex.study.cohort.phantoms import draw_labels, draw_scan
from sonolex.study.networks.features import cached_arrays
from sonolex.study.ours.decoys import draw_decoy
from sonolex.study.ours.networks import token_encoder
from sonolex.study.ours.views import Views

CODE = ["study/ours/gate", "study/ours/decoys", "study/cohort/phantoms"]
DECOYS, PHANTOMS = 175, 20
MARGIN = 1.0  # in log odds: real scans lie far on their side, and unfamiliar pictures near the middle


def generated(views: Views) -> dict[str, np.ndarray]:
    """Mean tokens of pictures to refuse, and of phantoms, which pass so that the model can be tried without data."""

    def compute(folder: Path) -> None:
        rng, size = np.random.default_rng(views.seed), views.settings.scan_size
        pictures = {
            "decoys": [draw_decoy(rng, number) for number in range(DECOYS)],
            "phantoms": [draw_scan(rng, draw_labels(rng, number % 2 == 0))[0] for number in range(PHANTOMS)],
        }
        for name, drawn in pictures.items():
            shown = (resize(working_copy(grey, Pane(tissue_area(grey))), size, size)[None] for grey in drawn)
            np.save(folder / name, np.concatenate([token_encoder()(picture).mean((1, 2)) for picture in shown]))

    return cached_arrays(views.cache / f"decoys-{digest(views.key, code_version(*CODE))}", compute)


def fit_gate(views: Views, positions: np.ndarray) -> np.ndarray:
    """Weights and bias."""
    tokens, others = views.arrays()["scan tokens"], generated(views)
    scans = np.concatenate([*(tokens[i, ::2].mean((1, 2), np.float32) for i in positions), others["phantoms"]])
    x, y = np.concatenate([scans, others["decoys"]]), np.arange(len(scans) + DECOYS) < len(scans)
    probe = LogisticRegression(C=0.01, max_iter=1000).fit(x - x.mean(0), y)
    return np.r_[probe.coef_[0], probe.intercept_ - MARGIN - probe.coef_[0] @ x.mean(0)].astype(np.float32)
