"""Train our model's finder or outliner on one split."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional as F

from sonolex.files import seed_from
from sonolex.model.runtime import Weights
from sonolex.study.cache import entry_name
from sonolex.study.cohort.record import CohortScan
from sonolex.study.cohort.splits import Split
from sonolex.study.cohort.table import scan_records
from sonolex.study.hardware import on_device
from sonolex.study.jobs import Job
from sonolex.study.loop import fit
from sonolex.study.networks.weights import as_tensors, load_strictly
from sonolex.study.ours.learner import Learner
from sonolex.study.ours.view_cache import Part, ViewCache, is_zoomed
from sonolex.study.run import Run


def locatable(cohort: pd.DataFrame) -> pd.DataFrame:
    """The scans of which it is known where their nodules are, if they have any."""
    return cohort[cohort.boxes.notna() | cohort.normal]


def _paste(tokens: Tensor, small: Tensor, masks: Tensor, share: float) -> tuple[Tensor, Tensor, Tensor]:
    """Give some of a batch's normal scans the nodule of the scan before them, with a collar of its tissue."""
    chosen = ((masks.amax((1, 2)) == 0) & (torch.rand(len(masks), device=masks.device) < share))[:, None, None]
    given = masks.roll(1, 0) * chosen
    weight = F.avg_pool2d(F.max_pool2d(given[:, None], 9, 1, 4), 3, 1, 1)

    def mixed(batch: Tensor) -> Tensor:
        """Pictures or tokens."""
        new = F.interpolate(weight, batch.shape[1:3], mode="bilinear")[:, 0]
        return batch.float().lerp(batch.float().roll(1, 0), new if batch.ndim == 3 else new[..., None].round())

    return mixed(tokens), mixed(small), masks + given


def _fit(views: ViewCache, learner: Learner, train: list[CohortScan], validation: list[CohortScan]) -> pd.DataFrame:
    part = learner.part
    scans, settings = [*train, *validation], views.schedule(part)

    def batches(index: Tensor, training: bool) -> Any:
        numbers = torch.randint(views.settings.views if training else 1, index.shape).tolist()
        read = [views.read(scans[i], part, number) for i, number in zip(index.tolist(), numbers, strict=True)]
        tokens, small, masks = (on_device(torch.from_numpy(np.stack(a))) for a in zip(*read, strict=True))
        masks = masks / 255
        if training and settings.pasted:
            tokens, small, masks = _paste(tokens, small, masks, settings.pasted)
        return (tokens, small), masks

    positions = torch.arange(len(scans)).split([len(train), len(validation)])
    return fit(learner, batches, positions[0], positions[1], settings)


def _train(
    views: ViewCache, part: Part, train: list[CohortScan], validation: list[CohortScan], seed: int, folder: Path
) -> None:
    torch.manual_seed(seed)
    learner = Learner(part)
    _fit(views, learner, train, validation).to_csv(folder / "history.csv", index=False)
    learner.save(folder)


def tune_finder(views: ViewCache, weights: Weights, scans: list[CohortScan], folder: Path, *, centred: bool) -> None:
    """Train a bundle's finder further. There are too few scans to spare any, so their plain views pick the epoch."""
    torch.manual_seed(views.seed)
    learner = Learner("finder")
    learner.centred = centred
    load_strictly(learner, as_tensors(weights), "the bundle", prefix="finder.")
    _fit(views, learner, scans, scans)
    learner.save(folder)


def _learnt_from(scans: pd.DataFrame, part: Part) -> list[CohortScan]:
    records = scan_records(locatable(scans))
    kept = [scan for scan in records if part == "finder" or is_zoomed(scan)]
    return kept or records


def heads_job(run: Run, views: ViewCache, split: Split, part: Part) -> Job:
    train, validation = (_learnt_from(run.cohort.loc[split.scans(role)], part) for role in ("train", "validation"))
    seed, settings = seed_from(views.seed, split.name), views.schedule(part)
    key = [views.store.folder.name, settings.model_dump(), seed]
    key += [list(map(entry_name, scans)) for scans in (train, validation)]
    work = partial(_train, views, part, train, validation, seed)
    return Job.keyed(run, f"sonolex-{part} {split.name}", stage="heads", key=key, work=work)
