"""Where the attention model looks: its attention, Grad-CAM and Integrated Gradients, and checks on all three."""

from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from captum.attr import IntegratedGradients, LayerGradCam
from scipy.stats import spearmanr
from torch import Tensor, nn
from torch.nn import functional as F

from sonolex.lexicon import DESCRIPTORS
from sonolex.progress import progress
from sonolex.scans.framing import in_square_pixels, resize
from sonolex.scans.masks import read_mask
from sonolex.scans.reading import read_scan
from sonolex.study.carrilero.export import attention_job, trained_attention
from sonolex.study.cohort.record import CohortScan
from sonolex.study.cohort.table import fingerprint, scan_records
from sonolex.study.hardware import autocast, device
from sonolex.study.jobs import Job, run_jobs
from sonolex.study.networks.crops import crop
from sonolex.study.run import Run

STEPS = 12  # of Integrated Gradients, each a pass through the whole network
INTEGRATED = 3  # nodules that get them


def nodule_crop(scan: CohortScan, size: int, mask: bool = False) -> Tensor:
    picture, box = in_square_pixels(read_scan(scan.path), scan.box)
    if mask:
        picture = resize(read_mask(scan.masks[0]) * np.uint8(255), *picture.shape[::-1])
    return crop(picture, box, "padded", size).to(device())


def attention_map(net: Any, image: Tensor) -> np.ndarray:
    return attributions(net, image, [])["attention", "all"]


def attributions(
    net: Any, image: Tensor, names: list[str], integrate: bool = False
) -> dict[tuple[str, str], np.ndarray]:
    """Maps by method and descriptor, each for the value that the network predicts."""
    net.requires_grad_(False)
    with torch.no_grad(), autocast():
        grid = net.features(image).float()
    maps = {("attention", "all"): net.head.pool.attend(grid)[1].view(grid.shape[2:])}
    layer = nn.Identity()  # stands for the encoder's last layer, which need not run again for each descriptor

    def from_image(name: str, images: Tensor) -> Tensor:
        with autocast():
            return net(images)[name]

    for name in names:
        value = net.head(grid)[name].argmax().item()
        camera = LayerGradCam(lambda x, name=name: net.head(layer(x * 1))[name], layer)
        maps["Grad-CAM", name] = camera.attribute(grid.clone().requires_grad_(), value, relu_attributions=True)[0, 0]
        if integrate:
            paths = IntegratedGradients(partial(from_image, name))
            by_pixel = paths.attribute(image, target=value, n_steps=STEPS, internal_batch_size=4).abs()
            maps["Integrated Gradients", name] = F.adaptive_avg_pool2d(by_pixel, 4 * grid.shape[-1])[0, 0]
    return {key: heat.detach().float().cpu().numpy() for key, heat in maps.items()}


def _randomised(net: nn.Module) -> nn.Module:
    copy = deepcopy(net)
    for layer in copy.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight)
    return copy


def _explain(run: Run, scans: pd.DataFrame, folder: Path) -> None:
    torch.manual_seed(run.profile.seed)
    net, size, rows = trained_attention(run), run.profile.first_paper.size, []
    control = _randomised(net)
    for number, scan in enumerate(progress(scan_records(scans), "Attributions")):
        image, mask = nodule_crop(scan, size), nodule_crop(scan, size, mask=True)
        maps, controls = (attributions(n, image, list(DESCRIPTORS), number < INTEGRATED) for n in (net, control))
        if number == 0:
            np.savez(folder / "example.npz", **{": ".join(key): heat for key, heat in maps.items()})  # type: ignore[arg-type]
        for key, heat in maps.items():
            nodule, box = (F.adaptive_avg_pool2d(m, heat.shape)[0, 0].cpu().numpy() for m in (mask, (image > 0) * 1.0))
            pair = heat[box > 0], controls[key][box > 0]  # all maps agree on the padding, so it is left out
            figures = {
                "share on the nodule": (heat * nodule).sum() / heat.sum() if heat.any() else np.nan,
                "nodule's share of the crop": nodule.mean(),
                "nodule's share of the box": min(nodule.sum() / max(box.sum(), 1e-6), 1),
                "rank correlation with random weights": spearmanr(*pair)[0] if all(map(np.ptp, pair)) else np.nan,
            }
            rows.append({"method": key[0], "descriptor": key[1], **figures})
    by_method = pd.DataFrame(rows).groupby(["method", "descriptor"])
    by_method.size().to_frame("n").join(by_method.mean()).to_csv(folder / "shares.csv")


def explain(run: Run, scans: pd.DataFrame) -> tuple[dict[str, np.ndarray], pd.DataFrame]:
    """The first nodule's maps, and each method's mean figures over all the nodules."""
    work = partial(_explain, run, scans)
    job = Job.keyed(
        run, "attribution", stage="attribution", key=[fingerprint(scans)], work=work, needs=[attention_job(run)]
    )
    run_jobs(run, [job], "Attribution job")
    return dict(np.load(job.folder / "example.npz")), pd.read_csv(job.folder / "shares.csv", index_col=[0, 1])
