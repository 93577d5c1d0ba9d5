"""Train our model's finder and outliner on one split."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from sonolex.files import seed_from
from sonolex.model.bundle import WEIGHTS
from sonolex.study.cache import entry_name
from sonolex.study.cohort.record import CohortScan
from sonolex.study.cohort.splits import Split
from sonolex.study.cohort.table import scan_records
from sonolex.study.hardware import device, fast_dtype
from sonolex.study.jobs import Job
from sonolex.study.loop import fit
from sonolex.study.networks.weights import save_weights
from sonolex.study.ours.networks import MaskHead
from sonolex.study.ours.tokens import TokenCache
from sonolex.study.run import Run


def locatable(cohort: pd.DataFrame) -> pd.DataFrame:
    """The scans of which it is known where their nodules are, if they have any."""
    return cohort[cohort.boxes.notna() | cohort.normal]


def _train(tokens: TokenCache, train: list[CohortScan], validation: list[CohortScan], seed: int, folder: Path) -> None:
    torch.manual_seed(seed)
    scans, settings, heads = [*train, *validation], tokens.settings, nn.ModuleDict()
    positions = torch.arange(len(scans)).split([len(train), len(validation)])

    def batches(name: str, index: Tensor, training: bool) -> Any:
        views = torch.randint(settings.views if training else 1, index.shape).tolist()
        read = [tokens.read(scans[i], name, view) for i, view in zip(index.tolist(), views, strict=True)]
        seen, pictures, masks = (torch.from_numpy(np.stack(arrays)).to(device()) for arrays in zip(*read, strict=True))
        return (seen.to(fast_dtype()), pictures), masks / 255

    for part, name, schedule in (("finder", "scan", settings.finder), ("outliner", "zoom", settings.outliner)):
        heads[part] = MaskHead().to(device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
        history = fit(heads[part], partial(batches, name), positions[0], positions[1], schedule)
        history.to_csv(folder / f"{part}.csv", index=False)
    save_weights(heads.state_dict(), folder / WEIGHTS)


def heads_job(run: Run, tokens: TokenCache, split: Split) -> Job:
    train, validation = (scan_records(locatable(run.cohort.loc[split.scans(role)])) for role in ("train", "validation"))
    seed = seed_from(tokens.seed, split.name)
    key = [tokens.store.folder.name, tokens.settings.model_dump(include={"finder", "outliner"}), seed]
    key += [list(map(entry_name, scans)) for scans in (train, validation)]
    work = partial(_train, tokens, train, validation, seed)
    return Job.keyed(run, f"sonolex-heads {split.name}", stage="heads", key=key, work=work)
