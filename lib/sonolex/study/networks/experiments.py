"""Train the papers' models on each protocol's splits, and collect their predictions."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from safetensors.torch import load_file, save_file

from sonolex.errors import NotRun
from sonolex.files import code_version, digest, read_json
from sonolex.lexicon import FINDINGS
from sonolex.study.carrilero.detection import detector_job
from sonolex.study.carrilero.models import MODELS, Network, build_head, decide
from sonolex.study.cohort.splits import Split, why_no_split
from sonolex.study.cohort.table import BOX, fingerprint
from sonolex.study.hardware import autocast, device
from sonolex.study.jobs import Job, run_jobs
from sonolex.study.loop import EVALUATION_BATCH, fit
from sonolex.study.networks.encoders import check_available
from sonolex.study.networks.features import Inputs
from sonolex.study.networks.targets import encode, value_weights
from sonolex.study.run import Run

CODE = [
    "lexicon",
    "study/networks/experiments",
    "study/loop",
    "study/carrilero/attention",
    "study/birads_net/network",
    "study/networks/targets",
]
KEYS = ["model", "protocol", "repeat", "fold", "scan"]
KEPT = "test/0/0"  # the split whose weights are stored, for pictures and the bundle


def inputs_for(run: Run, name: str) -> Inputs:
    model, profile = MODELS[name], run.profile
    recipe = profile.birads_net if model.head == "branches" else profile.first_paper
    weights = {str(key): file for key, file in profile.weights.items()}.get(model.backbone)
    return Inputs(model, recipe, run.cohort.dropna(subset=BOX), weights, profile.seed, run.cache)


@torch.inference_mode()
def predict(net: Any, inputs: Inputs, scans: pd.Index, learnt: Iterable[str]) -> pd.DataFrame:
    """Each scan's values and probabilities, for the outputs that had any label to learn from."""
    if scans.empty:
        return pd.DataFrame(index=scans)
    with autocast():
        batches = torch.tensor(inputs.scans.index.get_indexer(scans)).split(EVALUATION_BATCH)
        parts = [net.probabilities(net(inputs.batch(index, False))) for index in batches]
    columns = {}
    for name in [name for name in parts[0] if name in learnt]:
        chances = torch.cat([part[name] for part in parts]).float().cpu().numpy()
        if name in FINDINGS:
            columns[name] = decide(inputs.model, name, chances)
            columns |= {f"p {name} {value}": chances[:, i] for i, value in enumerate(FINDINGS[name])}
        else:
            columns["p_malignant" if name == "malignant" else name] = chances
    return pd.DataFrame(columns, scans)


def train_and_predict(inputs: Inputs, split: Split, detected: Inputs | None, folder: Path) -> None:
    """One job. With `detected`, the test scans are also described from YOLO's boxes."""
    torch.manual_seed(int(digest(inputs.seed, split.name)[:8], 16))
    recipe, inputs = inputs.recipe, replace(inputs)  # a copy, whose mapped features are let go with it
    net = build_head(inputs.model, recipe.dropout).to(device()) if inputs.frozen else inputs.network()
    train, validation = (torch.tensor(inputs.scans.index.get_indexer(split.scans(r))) for r in ("train", "validation"))
    # Mixed, for a batch of one source alone would lack descriptors and score a smaller loss.
    validation = validation[torch.randperm(len(validation), generator=torch.Generator().manual_seed(0))]
    targets = encode(inputs.scans)
    seen = {name: labels[train] for name, labels in targets.items()}
    for name, weights in value_weights(seen, recipe.balance).items():
        targets[f"weight {name}"] = torch.ones(len(inputs.scans)).index_copy(0, train, weights)
    targets = {name: labels.to(device()) for name, labels in targets.items()}

    def batches(index: torch.Tensor, training: bool) -> Any:
        rows = index.to(device())
        return (inputs.batch(index, training),), {name: labels[rows] for name, labels in targets.items()}

    fit(net, batches, train, validation, recipe, autocast()).to_csv(folder / "history.csv", index=False)
    learnt, tested = [name for name, labels in seen.items() if not labels.isnan().all()], split.scans("test")
    tables = {"test-manual" if split.protocol == "test" else split.protocol: predict(net, inputs, tested, learnt)}
    if detected:
        found = tested.intersection(detected.scans.index)
        tables["test"] = predict(net, replace(detected), found, learnt).reindex(tested)
    pd.concat(tables, names=["protocol", "scan"]).to_csv(folder / "predictions.csv", float_format="%.5f")
    if split.name == KEPT:
        state = {("head." if inputs.frozen else "") + k: v.cpu().contiguous() for k, v in net.state_dict().items()}
        save_file(state, folder / "weights.safetensors")


def _yolo_boxes(run: Run, inputs: Inputs, split: Split) -> tuple[Inputs | None, str]:
    """The test scans with YOLO's most confident box, where it has one above its threshold."""
    if inputs.model.framing == "whole":
        return inputs, ""
    try:
        job = detector_job(run)
    except NotRun:
        return None, ""
    if not job.done:
        run.require("02_yolo_detection")
    boxes = pd.read_csv(job.folder / "boxes.csv").drop_duplicates("scan").set_index("scan")
    boxes = boxes[boxes.confidence >= read_json(job.folder / "detector.json")["threshold"]]
    scans = inputs.scans.loc[split.scans("test").intersection(boxes.index)]
    return replace(inputs, scans=scans.assign(**boxes.loc[scans.index, BOX].round())), job.folder.name


def _job(run: Run, name: str, inputs: Inputs, split: Split) -> Job:
    detected, detector = _yolo_boxes(run, inputs, split) if split.protocol == "test" else (None, "")
    key = [asdict(inputs.model), inputs.recipe.model_dump(), inputs.key, fingerprint(inputs.scans), detector]
    key += [split.name, split.roles.to_dict(), code_version(*CODE)]
    return Job.keyed(run, f"{name} {split.name}", key, partial(train_and_predict, inputs, split, detected))


@dataclass
class Results:
    predictions: pd.DataFrame
    history: pd.DataFrame
    not_run: dict[str, str] = field(default_factory=dict)


def train_models(run: Run, names: Iterable[str], protocols: Iterable[str], required: bool = True) -> Results:
    """Run each model on each split of these protocols, unless that was done before."""
    located = run.cohort.dropna(subset=BOX).index
    splits = [split.within(located) for split in run.splits(*protocols)]
    splits = [split for split in splits if split.roles.nunique() == 3]
    if required and not splits:
        raise NotRun(why_no_split(run.cohort, "This model"))
    jobs: dict[tuple[str, str, int, int], Job] = {}
    not_run = {}
    for name in names:
        inputs = inputs_for(run, name)
        try:
            check_available(inputs.model.backbone, inputs.weights)
        except NotRun as reason:
            not_run[name] = str(reason)
            continue
        mine = {(name, s.protocol, s.repeat, s.fold): _job(run, name, inputs, s) for s in splits}
        if inputs.frozen and not all(job.done for job in mine.values()):
            for number in range(inputs.views):
                replace(inputs).view(number)  # on a copy, so that the scans it reads are not sent with each job
        jobs |= mine
    run_jobs(list(jobs.values()), run.profile.compute)

    def collect(file: str) -> pd.DataFrame:
        tables = [
            pd.DataFrame(dict(zip(KEYS, key, strict=False)), table.index).assign(**table)
            for key, job in jobs.items()
            for table in [pd.read_csv(job.folder / file, keep_default_na=False, na_values=[""])]
        ]
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=KEYS)

    return Results(collect("predictions.csv"), collect("history.csv"), not_run)


def kept_job(run: Run, name: str) -> Job:
    """A model's finished job on the first `test` split, whose folder has what it learnt."""
    inputs = inputs_for(run, name)
    splits = [split.within(inputs.scans.index) for split in run.splits("test") if split.name == KEPT]
    if not splits or splits[0].roles.nunique() < 3:
        raise NotRun(why_no_split(run.cohort, "The first paper's `test` protocol"))
    job = _job(run, name, inputs, splits[0])
    if not job.done:
        run.require("03_attention_model")
    return job


def trained_network(run: Run, name: str) -> Network:
    net = inputs_for(run, name).network()
    net.load_state_dict(net.state_dict() | load_file(kept_job(run, name).folder / "weights.safetensors"))
    return net.eval()
