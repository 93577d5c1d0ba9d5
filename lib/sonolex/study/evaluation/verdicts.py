"""Each paper's claims, as paired comparisons with a computed verdict."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from sonolex.study.carrilero.models import MODELS
from sonolex.study.evaluation.statistics import Estimate, difference, holm
from sonolex.study.profile import Profile

LEVEL = 0.05
NO_COST = 0.03  # the most accuracy that may be lost for "costs no accuracy" to hold


class Claim(NamedTuple):
    text: str
    better: str
    worse: str
    metric: str
    published: str
    frozen_caveat: str = ""  # why frozen encoders cannot test it fairly
    margin: float = 0.0


_PLAIN = "+0.03 over the second best in cv"
_RANDOM = "a random encoder that is never trained"
_MASKS = "only the last soft mask is trained"
CLAIMS = [
    *(
        Claim(f"Attention beats {name}", "attention", name, "mean kappa", _PLAIN)
        for name in ("vgg16", "vgg19", "resnet", "densenet", "mobilenet", "rad-densenet")
    ),
    Claim("Attention beats residual attention", "attention", "residual-attention", "mean kappa", _PLAIN, _MASKS),
    Claim("YOLO's cropping helps", "attention", "attention-no-yolo", "mean kappa", "+0.16 in cv, +0.09 on test"),
    Claim(
        "Descriptors cost no accuracy",
        "attention",
        "attention-malignancy-only",
        "accuracy",
        "not available",
        "",
        NO_COST,
    ),
    Claim(
        "Multitask learning helps",
        "birads-net",
        "birads-net-single-branch",
        "accuracy",
        "+0.025",
        "tasks share no trained features",
    ),
    Claim("Augmentation helps", "birads-net", "birads-net-no-augmentation", "accuracy", "+0.021"),
    Claim(
        "Pretraining helps", "birads-net-no-augmentation", "birads-net-no-pretraining", "accuracy", "+0.040", _RANDOM
    ),
    Claim(
        "Three channels help", "birads-net-no-pretraining", "birads-net-single-channel", "accuracy", "+0.011", _RANDOM
    ),
    Claim(
        "Square cropping helps", "birads-net-single-channel", "birads-net-no-cropping", "accuracy", "+0.018", _RANDOM
    ),
    Claim("VGG16 beats ResNet-50", "birads-net", "birads-net-resnet", "accuracy", "+0.006"),
    Claim("VGG16 beats EfficientNet-B0", "birads-net", "birads-net-efficientnet", "accuracy", "+0.033"),
]


def verdict(gap: Estimate, corrected_p: float, margin: float = 0.0) -> str:
    if not np.isfinite(gap.value):
        return "not run"
    if margin:
        decided, holds = gap.low > -margin or gap.high < -margin, gap.low > -margin
    else:
        decided, holds = corrected_p < LEVEL, gap.value > 0
    return ("holds" if holds else "does not hold") if decided else "cannot tell at this sample size"


def judge_claims(rows: pd.DataFrame, profile: Profile) -> pd.DataFrame:
    """Every claim on each source that has its labels, from rows of one protocol, under one Holm correction."""
    tests: list[tuple[Claim, str, Estimate, float]] = []
    for claim in CLAIMS:
        found = [
            (claim, source, *difference(*sides, claim.metric, profile.resamples))
            for source, scans in rows.groupby("source")
            for sides in [(scans[scans.model == claim.better], scans[scans.model == claim.worse])]
        ]
        tests += [test for test in found if np.isfinite(test[3])] or [(claim, "", Estimate(*[np.nan] * 3), np.nan)]
    table = []
    for (claim, source, gap, _), p in zip(tests, holm(test[3] for test in tests), strict=True):
        second = MODELS[claim.better].head == "branches"
        frozen = not (profile.birads_net if second else profile.first_paper).encoder_learning_rate
        unfair = frozen and claim.frozen_caveat and np.isfinite(gap.value)
        judged = (
            f"no fair test with frozen encoders: {claim.frozen_caveat}" if unfair else verdict(gap, p, claim.margin)
        )
        paper = "BI-RADS-Net" if second else "Carrilero"
        table.append((paper, claim.text, source, claim.metric, claim.published, gap, p, judged))
    columns = ["paper", "claim", "source", "metric", "the paper's gain", "our gain", "p, Holm", "verdict"]
    return pd.DataFrame(table, columns=columns).set_index(columns[:3])
