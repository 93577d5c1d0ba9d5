"""Our model's encoder, DINOv2-S: where its weights come from, and how it is loaded."""

import os
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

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
_HOW_TO_GET = f"Its {FILE} is https://huggingface.co/{REPOSITORY}/resolve/{REVISION}/{FILE}"

Array = TypeVar("Array", bound=Any)  # of NumPy or of PyTorch


def mask_size(size: int) -> int:
    return size // PATCH * UPSCALE


def less_their_mean(tokens: Array) -> Array:
    """Each picture's tokens less its mean token, which is much the scanner's."""
    return tokens - tokens.mean((1, 2), keepdims=True)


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


@cache
def load_encoder(file: Path) -> Graph:
    """From square 8-bit pictures to tokens of shape (pictures, rows, columns, features)."""
    return Graph(GRAPHS / "encoder.onnx", encoder_weights(file), file)
