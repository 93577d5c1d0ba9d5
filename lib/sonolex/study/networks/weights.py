"""Pretrained weights: found in the cache, on the hub or in a user's file, and loaded strictly."""

from pathlib import Path

import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from safetensors.torch import load_file
from torch import Tensor, nn

from sonolex.errors import InputError

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def hub_file(name: str) -> Path:
    """The weights of a timm model. Once they are cached, no connection is made."""
    cached = try_to_load_from_cache(f"timm/{name}", "model.safetensors")
    try:
        return Path(cached if isinstance(cached, str) else hf_hub_download(f"timm/{name}", "model.safetensors"))
    except Exception as error:  # the hub and its HTTP client raise many types
        cause = str(error.__cause__ or error).partition("\n")[0]
        raise InputError(f"The weights timm/{name} are not cached and could not be fetched: {cause}") from error


def read_weights(path: Path) -> dict[str, Tensor]:
    """A safetensors file or a PyTorch state dict. No code in the file is run."""
    try:
        return load_file(path) if path.suffix == ".safetensors" else dict(torch.load(path, "cpu", weights_only=True))
    except Exception as error:  # both readers raise many types for a damaged file
        raise InputError(f"{path} is not a plain file of weights ({type(error).__name__}).") from error


def load_strictly(module: nn.Module, weights: dict[str, Tensor], what: object, prefix: str = "") -> None:
    """Load the tensors under `prefix`, which must be exactly the module's own."""
    try:
        module.load_state_dict({k.removeprefix(prefix): v for k, v in weights.items() if k.startswith(prefix)})
    except RuntimeError as error:
        raise InputError(f"The weights of {what} do not fit the network. {str(error)[:400]}") from None


def normalise(images: Tensor, mean: tuple[float, ...] = IMAGENET_MEAN, std: tuple[float, ...] = IMAGENET_STD) -> Tensor:
    """Images of one or three channels from 0 to 1, as a pretrained encoder expects them."""
    centred = (images - images.new_tensor(mean)[:, None, None]) / images.new_tensor(std)[:, None, None]
    return centred.contiguous(memory_format=torch.channels_last)
