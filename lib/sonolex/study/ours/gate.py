"""Fit the check that a picture is a B-mode scan: a linear probe on its mean token."""

from collections.abc import Iterable

import numpy as np
from sklearn.linear_model import LogisticRegression

from sonolex.model.encoder import REVISION
from sonolex.model.gate import Gate
from sonolex.scans.framing import resize, working_copy
from sonolex.scans.geometry import Pane
from sonolex.scans.panes import tissue_area
from sonolex.study.cache import Cache
from sonolex.study.cohort.phantoms import draw_labels, draw_scan
from sonolex.study.cohort.record import CohortScan
from sonolex.study.ours.decoys import draw_decoy
from sonolex.study.ours.networks import training_tokens
from sonolex.study.ours.tokens import TokenCache

DECOYS, PHANTOMS = 175, 20
MARGIN = 1.0  # in log odds: real scans lie far on their side, and unfamiliar pictures near the middle


def generated_cache(tokens: TokenCache) -> Cache:
    return Cache.keyed(tokens.root, "decoys", tokens.settings.scan_size, tokens.seed, REVISION)


def generated_tokens(tokens: TokenCache) -> list[np.ndarray]:
    """Mean tokens of pictures to refuse, and of phantoms, which pass so that the model can be tried without data."""
    cache, size = generated_cache(tokens), tokens.settings.scan_size

    def mean_token(grey: np.ndarray) -> np.ndarray:
        return training_tokens(resize(working_copy(grey, Pane(tissue_area(grey))), size, size)[None])[0].mean((0, 1))

    if not cache.has("generated"):
        rng = np.random.default_rng(tokens.seed)
        decoys = [mean_token(draw_decoy(rng, number)) for number in range(DECOYS)]
        phantoms = [mean_token(draw_scan(rng, draw_labels(rng, n % 2 == 0))[0]) for n in range(PHANTOMS)]
        cache.write("generated", {"decoys": np.array(decoys), "phantoms": np.array(phantoms)})
    return cache.read("generated", ["decoys", "phantoms"])


def fit_gate(tokens: TokenCache, scans: Iterable[CohortScan]) -> Gate:
    decoys, phantoms = generated_tokens(tokens)
    unmirrored = (tokens.read(scan, "scan", slice(None)).tokens[::2].mean((1, 2), np.float32) for scan in scans)
    x = np.concatenate([*unmirrored, phantoms, decoys])
    probe = LogisticRegression(C=0.01, max_iter=1000).fit(x - x.mean(0), np.arange(len(x)) < len(x) - len(decoys))
    return Gate(np.r_[probe.coef_[0], probe.intercept_ - MARGIN - probe.coef_[0] @ x.mean(0)].astype(np.float32))
