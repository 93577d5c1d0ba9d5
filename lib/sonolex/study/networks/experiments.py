"""Train the papers' models on each protocol's splits, and collect their predictions."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import torch
from torch import Tensor

from sonolex.errors import NotRun
from sonolex.files import seed_from
from sonolex.lexicon import FINDINGS, LEXICON
from sonolex.model.bundle import WEIGHTS
from sonolex.scans.geometry import Box
from sonolex.study.cohort.splits import Split, why_no_split
from sonolex.study.cohort.table import fingerprint, scan_records, to_table
from sonolex.study.hardware import autocast, device, on_device
from sonolex.study.jobs import Job, run_jobs
from sonolex.study.loop import EVALUATION_BATCH, fit
from sonolex.study.networks.architecture import Architecture
from sonolex.study.networks.backbones import backbone_named
from sonolex.study.networks.features import BatchSource
from sonolex.study.networks.targets import Tensors, encode, value_weights
from sonolex.study.networks.weights import save_weights
from sonolex.study.run import Run

KEYS = ["model", "protocol", "repeat", "fold", "scan"]
KEPT = "test/0/0"  # the split whose weights are stored, for pictures and the bundle


class Detections(NamedTuple):
    """A detector's most confident box, for each scan in which it found any."""

    boxes: dict[str, Box]
    job: Job


def batch_source(run: Run, model: Architecture) -> BatchSource:
    profile, scans = run.profile, scan_records(run.cohort.dropna(subset="boxes"))
    return BatchSource(
        model,
        model.recipe(profile),
        scans,
        weights=profile.weights.get(model.backbone),
        seed=profile.seed,
        cache=run.cache,
    )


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


def train_and_predict(source: BatchSource, split: Split, detected: BatchSource | None, folder: Path) -> None:
    """One job. With `detected`, the test scans are also described from the detector's boxes."""
    torch.manual_seed(seed_from(source.seed, split.name))
    recipe, source = source.recipe, replace(source)  # a copy, whose remembered features are let go with it
    net = (
        source.model.build_head(source.width, recipe.dropout, LEXICON).to(device())
        if source.frozen
        else source.network()
    )
    train, validation = (source.positions(split.scans(role)) for role in ("train", "validation"))
    # Mixed, for a batch of one source alone would lack descriptors and score a smaller loss.
    validation = validation[torch.randperm(len(validation), generator=torch.Generator().manual_seed(0))]
    targets, learnt = _targets(source, train)

    def batches(index: Tensor, training: bool) -> Any:
        rows = on_device(index)
        return (source.batch(index, training),), {name: labels[rows] for name, labels in targets.items()}

    fit(net, batches, train, validation, recipe).to_csv(folder / "history.csv", index=False)
    tested = split.scans("test")
    tables = {"test-manual" if split.protocol == "test" else split.protocol: _predict(net, source, tested, learnt)}
    if detected:
        found = tested.intersection([scan.name for scan in detected.scans])
        tables["test"] = _predict(net, replace(detected), found, learnt).reindex(tested)
    pd.concat(tables, names=["protocol", "scan"]).to_csv(folder / "predictions.csv", float_format="%.5f")
    if split.name == KEPT:
        save_weights(net.state_dict(prefix="head." if source.frozen else ""), folder / WEIGHTS)


def training_job(run: Run, name: str, source: BatchSource, *, split: Split, detections: Detections | None) -> Job:
    detected, needs = None, []
    if split.protocol == "test" and source.model.framing == "whole":
        detected = source
    elif split.protocol == "test" and detections:
        boxes, needs = detections.boxes, [detections.job]
        found = [replace(scan, boxes=(boxes[scan.name],)) for scan in source.scans if scan.name in boxes]
        detected = replace(source, scans=found)
    key = [type(source.model).__name__, vars(source.model), source.recipe.model_dump(), source.key]
    key += [fingerprint(run.cohort.loc[split.roles.index]), split.name, split.roles.to_dict()]
    work = partial(train_and_predict, source, split, detected)
    return Job.keyed(run, f"{name} {split.name}", stage="training", key=key, work=work, needs=needs)


def usable_splits(run: Run, protocols: Iterable[str]) -> list[Split]:
    """Within the scans that have a box, and with some of those in each role."""
    splits = [split.within(run.cohort.dropna(subset="boxes").index) for split in run.splits(*protocols)]
    return [s for s in splits if s.roles.nunique() == 3 and not (s.protocol == "five-fold" and s.repeat)]


@dataclass
class Experiment:
    predictions: pd.DataFrame
    history: pd.DataFrame
    not_run: dict[str, str]  # each such model's reason


def _collect(jobs: Mapping[tuple[str, str, int, int], Job], file: str) -> pd.DataFrame:
    tables = [
        pd.DataFrame(dict(zip(KEYS, key, strict=False)), table.index).assign(**table)
        for key, job in jobs.items()
        for table in [pd.read_csv(job.folder / file, keep_default_na=False, na_values=[""])]
    ]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=KEYS)


def train_models(
    run: Run,
    models: Mapping[str, Architecture],
    protocols: Iterable[str],
    *,
    detections: Detections | None = None,
    required: bool = True,
) -> Experiment:
    """Run each model on each split of these protocols, unless that was done before.

    Under `test`, each is shown the radiologist's box and, if there are `detections`, the detector's.
    """
    splits = usable_splits(run, protocols)
    if required and not splits:
        raise NotRun(why_no_split(run.cohort, "This model"))
    jobs: dict[tuple[str, str, int, int], Job] = {}
    not_run = {}
    for name, model in models.items():
        source = batch_source(run, model)
        try:
            backbone_named(model.backbone).check_available(source.weights)
        except NotRun as reason:
            not_run[name] = str(reason)
            continue
        own = {
            (name, s.protocol, s.repeat, s.fold): training_job(run, name, source, split=s, detections=detections)
            for s in splits
        }
        for number, cache in enumerate(source.caches if source.frozen else ()):
            run.uses(f"{name} features {number}", cache.folder, cache.versions)
        if source.frozen and not all(job.done for job in own.values()):
            source.fill_caches()  # here, once and on all cores, for the jobs to share
        jobs |= own
    run_jobs(run, list(jobs.values()))
    return Experiment(_collect(jobs, "predictions.csv"), _collect(jobs, "history.csv"), not_run)
