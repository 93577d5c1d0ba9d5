"""Train our model's finder and outliner on one split."""

from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file

from sonolex.files import code_version, digest
from sonolex.study.cohort.splits import Split
from sonolex.study.hardware import autocast, device
from sonolex.study.jobs import Job
from sonolex.study.loop import fit
from sonolex.study.ours.networks import MaskHead, head_inputs
from sonolex.study.ours.views import Views
from sonolex.study.profile import Schedule
from sonolex.study.run import Run


def views_for(run: Run) -> Views:
    located = run.cohort[run.cohort.boxes.notna() | run.cohort.normal]
    return Views(located, run.profile.sonolex, run.profile.seed, run.cache)


def _train(views: Views, split: Split, folder: Path) -> None:
    torch.manual_seed(int(digest(views.seed, split.name)[:8], 16))
    arrays, settings, heads = views.arrays(), views.settings, torch.nn.ModuleDict()
    train, validation = (torch.tensor(views.scans.index.get_indexer(split.scans(r))) for r in ("train", "validation"))

    def batches(name: str, index: torch.Tensor, training: bool) -> Any:
        at = index.numpy(), torch.randint(settings.views if training else 1, index.shape).numpy()
        masks = torch.from_numpy(arrays[f"{name} mask"][at]).to(device()) / 255
        return head_inputs(arrays[f"{name} tokens"][at], arrays[f"{name} picture"][at]), masks

    passes: dict[str, tuple[str, Schedule]] = {
        "finder": ("scan", settings.finder),
        "outliner": ("zoom", settings.outliner),
    }
    for part, (name, schedule) in passes.items():
        heads[part] = MaskHead().to(device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
        history = fit(heads[part], partial(batches, name), train, validation, schedule, autocast())
        history.to_csv(folder / f"{part}.csv", index=False)
    save_file({name: t.cpu().contiguous() for name, t in heads.state_dict().items()}, folder / "weights.safetensors")


def heads_job(run: Run, views: Views, split: Split) -> Job:
    split = split._replace(roles=split.roles[split.roles != "test"]).within(views.scans.index)
    key = [views.key, views.settings.model_dump(include={"finder", "outliner"}), split.name, split.roles.to_dict()]
    key.append(code_version("study/ours/heads", "study/loop"))
    return Job.keyed(run, f"sonolex-heads {split.name}", key, partial(_train, views, split))
