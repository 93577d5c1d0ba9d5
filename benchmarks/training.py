"""One fold of fine-tuning, against a usual float32 DataLoader loop, and a check that device and CPU agree.

Usage: training.py RUN_FOLDER DATA [EPOCHS] [SIZE]. The run folder needs the output of notebook 01 under `paper`.
"""

import sys
import tempfile
from copy import deepcopy
from pathlib import Path

import pandas as pd
import torch
from timing import timed
from torch.utils.data import DataLoader, Dataset

from sonolex.scans.reading import read_scan
from sonolex.study.birads_net.models import BiradsNet
from sonolex.study.carrilero.models import ATTENTION
from sonolex.study.cohort.table import BOX, to_table
from sonolex.study.evaluation.comparison import difference
from sonolex.study.evaluation.metrics import with_reference
from sonolex.study.hardware import autocast, device, device_name
from sonolex.study.networks.crops import PLAIN, crop
from sonolex.study.networks.experiments import batch_source, usable_splits
from sonolex.study.networks.features import BatchSource
from sonolex.study.networks.targets import encode, value_weights
from sonolex.study.networks.training import train_and_predict
from sonolex.study.profile import Search
from sonolex.study.run import Run

MODELS = {"attention": ATTENTION, "birads-net": BiradsNet()}
LOADERS = 4


class Crops(Dataset):
    """Decodes and augments each scan on the CPU, every time."""

    def __init__(self, source: BatchSource, scans: pd.Index, training: bool) -> None:
        self.frame, self.scans = source.frame, to_table(source.scans).loc[scans]
        self.change = source.recipe.augmentation if training else PLAIN
        self.targets = encode(self.scans)
        self.targets |= {f"weight {k}": w for k, w in value_weights(self.targets, source.recipe.balance).items()}

    def __len__(self) -> int:
        return len(self.scans)

    def __getitem__(self, i: int) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
        row = self.scans.iloc[i]
        framing, size, surround = self.frame
        image = crop(read_scan(row.path).grey, row[BOX], framing, size, self.change, surround=surround)[0]
        return image, {name: labels[i] for name, labels in self.targets.items()}


def plain(run: Run, name: str) -> pd.DataFrame:
    source, split = batch_source(run, MODELS[name]), usable_splits(run, ["five-fold"])[0]
    recipe, net = source.recipe, source.network().to(memory_format=torch.contiguous_format)
    groups = [{"params": net.encoder.parameters(), "lr": recipe.encoder_learning_rate}]
    groups.append({"params": [*net.stem.parameters(), *net.head.parameters()]})
    optimiser = torch.optim.AdamW(groups, recipe.learning_rate, weight_decay=recipe.weight_decay)
    options = {"num_workers": LOADERS, "persistent_workers": True, "pin_memory": device().type == "cuda"}
    train, validation, test = (
        DataLoader(Crops(source, split.scans(role), first), recipe.batch, first, drop_last=first, **options)
        for role, first in (("train", True), ("validation", False), ("test", False))
    )
    for _ in range(recipe.epochs):
        for loader in (train, validation):
            for images, targets in loader:
                with torch.set_grad_enabled(loader is train):
                    outputs = net.train(loader is train)(images.to(device()))
                    loss = net.loss(outputs, {key: labels.to(device()) for key, labels in targets.items()})
                if loader is train:
                    optimiser.zero_grad()
                    loss.backward()
                    optimiser.step()
                loss.item()
    with torch.no_grad():
        chances = torch.cat([net.probabilities(net(images.to(device())))["malignant"] for images, _ in test])
    return pd.DataFrame({"scan": split.scans("test"), "p_malignant": chances.cpu(), "repeat": 0})


def ours(run: Run, name: str) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        train_and_predict(batch_source(run, MODELS[name]), usable_splits(run, ["five-fold"])[0], None, Path(folder))
        return pd.read_csv(Path(folder) / "predictions.csv").assign(repeat=0)


@torch.no_grad()
def device_against_cpu(source: BatchSource) -> float:
    """The largest gap between any probability on the fast path and in float32 on the CPU."""
    net, rows = source.network().eval(), to_table(source.scans[:8])
    with autocast():
        fast = net.probabilities(net(source.crops(torch.arange(len(rows)), False)))
    images = torch.stack([image for image, _ in Crops(source, rows.index, False)])
    exact = net.probabilities(deepcopy(net).cpu()(images))
    return max(float((fast[name].cpu() - exact[name]).abs().max()) for name in exact)


def main(folder: str, data: str, epochs: str = "10", size: str = "") -> None:
    run = Run.open("paper", data, folder)
    change = {"epochs": int(epochs), "stop_after": None, "search": Search()} | ({"size": int(size)} if size else {})
    recipes = {key: getattr(run.profile, key).model_copy(update=change) for key in ("first_paper", "birads_net")}
    run.profile = run.profile.model_copy(update=recipes)
    for name in MODELS:
        fast = timed(lambda name=name: ours(run, name))
        gap = device_against_cpu(batch_source(run, MODELS[name]))
        print(f"{name}: {device_name()} and CPU differ by at most {gap:.4f}")
        assert gap < 0.05
        usual = timed(lambda name=name: plain(run, name))
        change_in_auc = difference(*(with_reference(t.result, run.cohort) for t in (fast, usual)), "AUC", 1000).estimate
        print(f"{name}: fast {fast}; plain {usual}; ratio {usual.seconds / fast.seconds:.1f}×; AUC gap {change_in_auc}")


if __name__ == "__main__":
    main(*sys.argv[1:])
