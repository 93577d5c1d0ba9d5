"""One job: search a model's settings on one split, and predict that split's test scans."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from sonolex.files import seed_from
from sonolex.lexicon import CATEGORIES, FINDINGS
from sonolex.model.bundle import WEIGHTS
from sonolex.study.cohort.splits import Split
from sonolex.study.cohort.table import to_table
from sonolex.study.hardware import autocast, device, on_device
from sonolex.study.loop import EVALUATION_BATCH, fit
from sonolex.study.networks.architecture import Network
from sonolex.study.networks.features import BatchSource
from sonolex.study.networks.targets import Tensors, encode, value_weights
from sonolex.study.networks.weights import save_weights

KEPT = "test/0/0"  # the split whose weights are stored, for pictures and the bundle
LOSS = "validation loss"


@dataclass
class Trained:
    settings: dict[str, Any]  # one combination of the search
    net: Any
    history: pd.DataFrame


@torch.inference_mode()
def _predict(net: Any, source: BatchSource, scans: pd.Index, learnt: Collection[str]) -> pd.DataFrame:
    """Each scan's values and probabilities, for the outputs that had any label to learn from."""
    if scans.empty:
        return pd.DataFrame(index=scans)
    with autocast():
        batches = source.positions(scans).split(EVALUATION_BATCH)
        parts = [net.probabilities(net(source.batch(index, training=False))) for index in batches]
    columns = {}
    for name in [name for name in parts[0] if name in learnt]:
        chances = torch.cat([part[name] for part in parts]).float().cpu().numpy()
        if name in FINDINGS:
            columns[name] = net.decide(name, chances)
            columns |= {f"p {name} {value}": chances[:, i] for i, value in enumerate(FINDINGS[name])}
        elif name == "category":
            columns[name] = pd.Index(CATEGORIES)[chances.argmax(1)].to_numpy()
        else:
            columns["p_malignant" if name == "malignant" else name] = chances
    return pd.DataFrame(columns, scans)


def _targets(source: BatchSource, train: Tensor) -> tuple[Tensors, list[str]]:
    """Every scan's labels, with weights from those of the training scans, and the outputs that these can teach."""
    targets = encode(to_table(source.scans))
    seen = {name: labels[train] for name, labels in targets.items()}
    for name, weights in value_weights(seen, source.recipe.balance).items():
        targets[f"weight {name}"] = torch.ones(len(source.scans)).index_copy(0, train, weights)
    learnt = [name for name, labels in seen.items() if not labels.isnan().all()]
    return {name: labels.to(device()) for name, labels in targets.items()}, learnt


def _train(source: BatchSource, settings: dict[str, Any], split: Split, targets: Tensors) -> Trained:
    torch.manual_seed(seed_from(source.seed, split.name))
    source = source.with_settings(settings)  # a copy, whose remembered features are let go with it
    net = source.learner()
    train, validation = (source.positions(split.scans(role)) for role in ("train", "validation"))
    # Mixed, for a batch of one source alone would lack descriptors and score a smaller loss.
    validation = validation[torch.randperm(len(validation), generator=torch.Generator().manual_seed(0))]

    def batches(index: Tensor, training: bool) -> Any:
        rows = on_device(index)
        return (source.batch(index, training),), {name: labels[rows] for name, labels in targets.items()}

    history = fit(net, batches, train, validation, source.recipe)
    net.zero_grad()  # it may be kept while other candidates train
    return Trained(settings, net, history)


def _search(source: BatchSource, split: Split, targets: Tensors) -> tuple[Trained, pd.DataFrame]:
    """The candidate with the least validation loss, and each one's loss."""
    best, losses = None, list[float]()
    for settings in source.candidates:
        trained = _train(source, settings, split, targets)
        losses.append(trained.history.validation.min())
        if best is None or losses[-1] < best.history.validation.min():
            best = trained
    assert best
    kept = [settings == best.settings for settings in source.candidates]
    return best, pd.DataFrame(source.candidates).assign(**{LOSS: losses}, kept=kept)


def train_and_predict(source: BatchSource, split: Split, detected: BatchSource | None, folder: Path) -> None:
    """With `detected`, the test scans are also described from the detector's boxes."""
    targets, learnt = _targets(source, source.positions(split.scans("train")))
    best, search = _search(source, split, targets)
    search.to_csv(folder / "search.csv", index=False)
    best.history.to_csv(folder / "history.csv", index=False)
    shown = {"test-manual": source, "test": detected} if split.protocol == "test" else {split.protocol: source}
    tables = {
        protocol: _predict(best.net, own.with_settings(best.settings), split.scans("test"), learnt)
        for protocol, own in shown.items()
        if own
    }
    pd.concat(tables, names=["protocol", "scan"]).to_csv(folder / "predictions.csv", float_format="%.5f")
    if split.name == KEPT:
        save_weights(best.net.state_dict(prefix="" if isinstance(best.net, Network) else "head."), folder / WEIGHTS)


def kept_source(source: BatchSource, folder: Path) -> BatchSource:
    """With the settings that a finished job kept."""
    return source.with_settings(source.candidates[pd.read_csv(folder / "search.csv").kept.argmax()])
