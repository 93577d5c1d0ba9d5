"""YOLOv8 through ultralytics. Only this module imports it, after turning off all that goes online."""

import atexit
import io
import os
import shutil
import tempfile
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import cv2
import matplotlib
import numpy as np
import torch
import yaml
from PIL import Image
from torch import Tensor, nn

from sonolex.errors import InputError
from sonolex.progress import progress
from sonolex.study.hardware import autocast, device
from sonolex.study.networks.backbones import BACKBONES
from sonolex.study.networks.features import RESIDENT
from sonolex.study.networks.weights import load_strictly, read_weights
from sonolex.study.profile import Yolo

_config = Path(tempfile.mkdtemp(prefix="sonolex-yolo-"))
atexit.register(shutil.rmtree, _config, ignore_errors=True)
(_config / "Ultralytics").mkdir()
shutil.copy(Path(matplotlib.get_data_path()) / "fonts/ttf/DejaVuSans.ttf", _config / "Ultralytics/Arial.ttf")
os.environ.pop("ULTRALYTICS_API_KEY", None)
os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false", ULTRALYTICS_SAFE_LOAD="1")
os.environ["YOLO_CONFIG_DIR"] = str(_config)
_threads = torch.get_num_threads(), cv2.getNumThreads()
_open_picture, _threads_were_set = Image.open, "OMP_NUM_THREADS" in os.environ

import ultralytics  # noqa: E402
from ultralytics.models.yolo.detect import DetectionTrainer  # noqa: E402
from ultralytics.nn.tasks import DetectionModel, load_checkpoint, yaml_model_load  # noqa: E402
from ultralytics.utils.nms import non_max_suppression  # noqa: E402

ultralytics.settings.update({name: False for name, value in ultralytics.settings.items() if value is True})
cv2.setNumThreads(_threads[1])
Image.open = _open_picture  # its own takes any file that is no picture for HEIF, and fails otherwise
if not _threads_were_set:
    os.environ.pop("OMP_NUM_THREADS", None)  # it sets 1, which every process started from here would inherit

LOADERS = 2  # on a GPU; its own eight would overflow a container's shared memory

# YOLOv8n's neck and head on the last three stages of ResNet-18.
RESNET18 = yaml.safe_load("""
backbone:
- [-1, 1, TorchVision, [512, resnet18, null, true, 2, true]]
- [0, 1, Index, [128, 6]]
- [0, 1, Index, [256, 7]]
- [0, 1, Index, [512, 8]]
- [-1, 1, SPPF, [256, 5]]
head:
- [-1, 1, nn.Upsample, [null, 2, nearest]]
- [[-1, 2], 1, Concat, [1]]
- [-1, 1, C2f, [128]]
- [-1, 1, nn.Upsample, [null, 2, nearest]]
- [[-1, 1], 1, Concat, [1]]
- [-1, 1, C2f, [64]]
- [-1, 1, Conv, [64, 3, 2]]
- [[-1, 7], 1, Concat, [1]]
- [-1, 1, C2f, [128]]
- [-1, 1, Conv, [128, 3, 2]]
- [[-1, 4], 1, Concat, [1]]
- [-1, 1, C2f, [256]]
- [[10, 13, 16], 1, Detect, [1]]
""")


class Detector(DetectionModel):
    def loss(self, batch: dict[str, Any], preds: Any = None) -> Any:
        if preds is None:  # ultralytics has no bfloat16 on the CPU, and its check of float16 goes online
            with autocast():
                preds = self.predict(batch["img"].contiguous(memory_format=torch.channels_last))
            preds = {
                "boxes": preds["boxes"].float(),
                "scores": preds["scores"].float(),
                "feats": [level.float() for level in preds["feats"]],
            }
        return super().loss(batch, preds)


def build(backbone: str) -> nn.Module:
    layout = RESNET18 | {"nc": 1} if backbone == "resnet18" else yaml_model_load("yolov8n.yaml")
    return Detector(layout, nc=1, verbose=False).to(memory_format=torch.channels_last)


def _pretrain(model: Any, backbone: str, weights: Path | None) -> None:
    if weights:
        own, given = model.state_dict(), load_checkpoint(str(weights))[0].state_dict()
        # COCO's class branch has 80 outputs, and is the one part that cannot be kept.
        kept = {name: tensor for name, tensor in given.items() if ".cv3." not in name}
        load_strictly(model, kept | {name: tensor for name, tensor in own.items() if ".cv3." in name}, weights)
    elif backbone == "resnet18":
        layers = {"conv1": 0, "bn1": 1, "layer1": 4, "layer2": 5, "layer3": 6, "layer4": 7}
        stored = read_weights(BACKBONES["resnet18"].weights_file(None))
        given = {tuple(name.split(".", 1)): tensor for name, tensor in stored.items()}
        renamed = {f"{layers[layer]}.{rest}": tensor for (layer, rest), tensor in given.items() if layer != "fc"}
        load_strictly(model.model[0].m, renamed, "ResNet-18")


def train(dataset: Path, settings: Yolo, weights: Path | None, seed: int) -> tuple[dict[str, Tensor], list[Any]]:
    """Train on an exported data set. Returns the best epoch's weights, by validation, and each epoch's figures."""
    if weights and settings.backbone != "yolov8n":
        raise InputError("weights.yolo is a YOLOv8n checkpoint, so set yolo.backbone to yolov8n.")
    best: dict[str, Tensor] = {}
    history = []
    bar = progress(None, "YOLO", total=settings.epochs, unit="epoch")

    class Trainer(DetectionTrainer):
        def get_model(self, *_: Any, **__: Any) -> nn.Module:
            torch.set_num_threads(_threads[0])  # ultralytics would leave a core idle
            model = build(settings.backbone)
            _pretrain(model, settings.backbone, weights)
            return model

        def save_model(self) -> bool:  # its own checkpoints are pickles with absolute paths
            if self.fitness >= self.best_fitness:
                best.update({name: t.cpu().contiguous().clone() for name, t in self.ema.ema.state_dict().items()})
            figures = {"AP50": self.metrics["metrics/mAP50(B)"], "AP50-95": self.metrics["metrics/mAP50-95(B)"]}
            history.append({"epoch": self.epoch + 1, **figures})
            bar.update()
            return False

        def final_eval(self) -> None:
            bar.close()

    pixels = 3 * settings.size**2 * len(list(dataset.parent.glob("images/*/*.png")))
    options = {
        **{"model": "yolov8n.yaml", "data": str(dataset), "project": str(dataset.parent), "pretrained": False},
        **{"imgsz": settings.size, "epochs": settings.epochs, "batch": settings.batch, "nbs": settings.batch},
        **{"optimizer": "AdamW", "lr0": settings.learning_rate, "warmup_epochs": 1, "warmup_bias_lr": 0.0},
        # The paper's augmentation is YOLOv8's own: scaling, colour and mosaic.
        **{"scale": 0.5, "hsv_v": 0.4, "mosaic": 1.0, "close_mosaic": settings.epochs // 4},
        **{"amp": False, "device": "0" if device().type == "cuda" else device().type, "workers": LOADERS},
        **{"seed": seed, "plots": False, "cache": "ram" if pixels <= RESIDENT else False, "patience": 0},
    }
    with redirect_stdout(io.StringIO()):
        Trainer(overrides=options).train()
    return best, history


def shrink(grey: np.ndarray, size: int) -> np.ndarray:
    shape = [max(round(side * size / max(grey.shape)), 1) for side in grey.shape[::-1]]
    return cv2.resize(grey, shape, interpolation=cv2.INTER_AREA)


@torch.inference_mode()
def detect(model: nn.Module, grey: np.ndarray, size: int) -> np.ndarray:
    """Rows of left, top, right, bottom and confidence, in the scan's own pixels and in falling confidence."""
    small = shrink(grey, size)
    padded = np.pad(small, [(16, 16 + -side % 32) for side in small.shape], constant_values=114)
    image = torch.from_numpy(padded).to(device()).expand(1, 3, -1, -1) / 255
    found = non_max_suppression(model(image), 0.001, 0.5, max_det=30, max_time_img=60)[0][:, :5].cpu().numpy()
    found[:, :4] = ((found[:, :4] - 16) * max(grey.shape) / size).clip(0, np.tile(grey.shape[::-1], 2))
    return found[(found[:, 2:4] - found[:, :2]).min(axis=1) >= 2]
