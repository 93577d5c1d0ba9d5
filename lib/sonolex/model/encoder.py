"""Our model's encoder, DINOv2-S: where its weights come from, and how a bundle's fine-tuning changes them."""

import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from safetensors import safe_open

from sonolex.errors import InputError
from sonolex.files import file_digest
from sonolex.model.hub import FILE, cached_file, hub_file
from sonolex.model.runtime import GRAPHS, Graph, Weights

REPOSITORY = "timm/vit_small_patch14_dinov2.lvd142m"
REVISION = "4610ca143709d58a633b6397a74412c2c3842454"
SHA256 = "04d27f3400d059fc0cfd7d17dd1909a75bf3ea8fb3eeb48b97cb99e57ee20081"
BLOCKS = (6, 9)  # whose tokens are read
PATCH = 14
UPSCALE = 4  # a mask has this many pixels a token, each way
_PARTS = ("cls_token", "pos_embed", "patch_embed.", *(f"blocks.{number}." for number in range(max(BLOCKS))))
ADAPTED = {"qkv": "attn.qkv", "proj": "attn.proj", "fc1": "mlp.fc1", "fc2": "mlp.fc2"}  # the layers of each block
_HOW_TO_GET = f"Its {FILE} is https://huggingface.co/{REPOSITORY}/resolve/{REVISION}/{FILE}"

Array = TypeVar("Array", bound=Any)  # of NumPy or of PyTorch


def mask_size(size: int) -> int:
    return size // PATCH * UPSCALE


def encoder_file(folder: str | Path | None = None) -> Path:
    """In the folder that the user names, or else from the hub."""
    if not (named := folder or os.environ.get("SONOLEX_ENCODER")):
        advice = (
            f"Without a network, name a folder that holds the encoder, by --encoder or SONOLEX_ENCODER. {_HOW_TO_GET}"
        )
        return hub_file(REPOSITORY, REVISION, advice)
    file = Path(named).expanduser().resolve() / FILE
    if not file.is_file():
        raise InputError(f"{named} is no folder with the encoder. {_HOW_TO_GET}")
    return file


def encoder_weights(file: Path) -> Weights:
    """Of the blocks that are used. The hub's client checks its own downloads, and any other file is checked here."""
    if file != cached_file(REPOSITORY, REVISION) and file_digest(file) != SHA256:
        raise InputError(f"{file} is damaged, or is not the encoder that the model was trained with. {_HOW_TO_GET}")
    with safe_open(file, "numpy") as stored:
        return {name: stored.get_tensor(name) for name in stored.keys() if name.startswith(_PARTS)}  # noqa: SIM118


def adapted(weights: Mapping[str, Array], adapters: Mapping[str, Array]) -> dict[str, Array]:
    """The weights after fine-tuning, which is stored as two thin matrices for each linear layer (LoRA)."""
    changes = {
        f"blocks.{number}.{layer}.weight": change
        for short, layer in ADAPTED.items()
        for number, change in enumerate(adapters[f"{short}_up"] @ adapters[f"{short}_down"])
    }
    return {**weights, **{name: weights[name] + change for name, change in changes.items()}}


@cache
def _frozen_encoder(file: Path) -> Graph:
    return Graph(GRAPHS / "encoder.onnx", encoder_weights(file), file)


def load_encoder(file: Path, adapters: Weights) -> Graph:
    """From square 8-bit pictures to tokens of shape (pictures, rows, columns, features)."""
    if not adapters:
        return _frozen_encoder(file)
    weights = adapted(encoder_weights(file), {name: array.astype(np.float32) for name, array in adapters.items()})
    return Graph(GRAPHS / "encoder.onnx", weights, file)
