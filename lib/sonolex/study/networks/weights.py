"""Weights as PyTorch holds them: read without running code, and loaded strictly."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from sonolex.errors import InputError
from sonolex.study.hardware import constant


def read_weights(path: Path) -> dict[str, Tensor]:
    """A safetensors file or a PyTorch state dict. No code in the file is run."""
    try:
        return load_file(path) if path.suffix == ".safetensors" else dict(torch.load(path, "cpu", weights_only=True))
    except Exception as error:  # both readers raise many types for a damaged file
        raise InputError(f"{path} is not a plain file of weights ({type(error).__name__}).") from error


def as_tensors(arrays: Mapping[str, np.ndarray]) -> dict[str, Tensor]:
    return {name: torch.tensor(array) for name, array in arrays.items()}


def save_weights(weights: Mapping[str, Tensor], file: Path) -> None:
    save_file({name: tensor.cpu().contiguous() for name, tensor in weights.items()}, file)


def load_strictly(module: nn.Module, weights: dict[str, Tensor], what: object, prefix: str = "") -> None:
    """Load the tensors under `prefix`, which must be exactly the module's own."""
    try:
        module.load_state_dict({k.removeprefix(prefix): v for k, v in weights.items() if k.startswith(prefix)})
    except RuntimeError as error:
        raise InputError(f"The weights of {what} do not fit the network. {str(error)[:400]}") from None


def normalise(images: Tensor, mean: tuple[float, ...], std: tuple[float, ...]) -> Tensor:
    """Images of one or three channels from 0 to 1, as a pretrained encoder expects them."""
    centred = (images - constant(mean, images)[:, None, None]) / constant(std, images)[:, None, None]
    return centred.contiguous(memory_format=torch.channels_last)
