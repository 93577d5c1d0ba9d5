"""Labels as tensors, and losses that skip the unknown ones."""

import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional as F

from sonolex.lexicon import CATEGORIES, DESCRIPTORS, FINDINGS

Tensors = dict[str, Tensor]


def encode(cohort: pd.DataFrame) -> Tensors:
    """One-hot rows for the findings and the category, and numbers for the rest. Unknown is NaN."""
    columns = {name: cohort[name] for name in ("malignant", *DESCRIPTORS["margin"])}
    columns["likelihood"] = cohort.category.map({name: c.likelihood for name, c in CATEGORIES.items()})
    for name, values in (FINDINGS | {"category": tuple(CATEGORIES)}).items():
        columns[name] = pd.DataFrame({v: (cohort[name] == v).astype(float).where(cohort[name].notna()) for v in values})
    return {name: torch.tensor(column.to_numpy(float), dtype=torch.float32) for name, column in columns.items()}


def value_weights(targets: Tensors, balance: float) -> Tensors:
    """For each scan and finding, how much it weighs: more for rarer values, and 1 on average."""
    weights = {}
    for name in FINDINGS:
        raw = (targets[name] * targets[name].nansum(0).clamp(min=1) ** -balance).sum(1)
        weights[name] = (raw / raw.nanmean()).nan_to_num()
    return weights


def known_mean(losses: Tensor, target: Tensor) -> Tensor:
    known = ~target.reshape(len(target), -1)[:, 0].isnan()
    return (losses * known).sum() / known.sum().clamp(min=1)


def cross_entropy(logits: Tensor, target: Tensor, weight: Tensor | float = 1.0) -> Tensor:
    return known_mean(-(logits.log_softmax(1) * target.nan_to_num()).sum(1) * weight, target)


def binary_cross_entropy(logits: Tensor, target: Tensor, weight: Tensor | float = 1.0) -> Tensor:
    losses = F.binary_cross_entropy_with_logits(logits, target.nan_to_num(), reduction="none")
    return known_mean(losses.reshape(len(target), -1).mean(1) * weight, target)


def squared_error(value: Tensor, target: Tensor) -> Tensor:
    return known_mean((value - target.nan_to_num()) ** 2, target)


def two_classes(flag: Tensor) -> Tensor:
    return torch.stack([1 - flag, flag], 1)
