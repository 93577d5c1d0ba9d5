"""The device and precision that networks run in."""

import os
import platform
import sys
from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor

from sonolex.errors import InputError

SETTING = "SONOLEX_DEVICE"  # a variable, so that kernels, workers and Slurm's jobs all inherit it
DEVICES = ("cpu", "cuda", "mps")


def _fault(kind: str) -> str | None:
    """Why nothing can be computed there. A GPU that PyTorch sees may still be too old for its kernels."""
    try:
        torch.ones(2, device=kind).sum().item()
    except (AssertionError, RuntimeError) as error:
        return str(error).partition("\n")[0]
    return None


@cache
def device() -> torch.device:
    """The one that the user names, or else an NVIDIA GPU that works, or else the CPU."""
    if named := os.environ.get(SETTING):
        if named not in DEVICES:
            raise InputError(f"{named!r} is no device. Use {', '.join(DEVICES)}.")
        if fault := _fault(named):
            raise InputError(f"The device {named} cannot be used: {fault}")
        return torch.device(named)
    if not torch.cuda.is_available():
        return torch.device("cpu")
    if fault := _fault("cuda"):
        print(f"The GPU cannot be used, so the CPU is: {fault}", file=sys.stderr)
    return torch.device("cpu" if fault else "cuda")


def device_name() -> str:
    if device().type == "cuda":
        return torch.cuda.get_device_name()
    if device().type == "mps":
        return "Apple GPU"
    return f"CPU ({platform.machine()}, {torch.backends.cpu.get_cpu_capability()})"


def gpu_memory() -> dict[str, int]:
    """The bytes of each NVIDIA GPU in use, by the name that CUDA_VISIBLE_DEVICES knows it by."""
    count = torch.cuda.device_count() if device().type == "cuda" else 0
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",") if visible else list(map(str, range(count)))
    return {names[number]: torch.cuda.get_device_properties(number).total_memory for number in range(count)}


@cache
def fast_dtype() -> torch.dtype:
    """bfloat16 where the hardware computes in it, which doubles the speed. Emulated, it would be slower."""
    if device().type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device().type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def autocast() -> torch.autocast:
    return torch.autocast(device().type, torch.bfloat16, fast_dtype() == torch.bfloat16)


def on_device(tensor: Tensor) -> Tensor:
    """Without waiting for an NVIDIA GPU to finish its last step."""
    return tensor.to(device(), non_blocking=device().type == "cuda")


def constant(values: Sequence[float], like: Tensor) -> Tensor:
    """Made on the device, for a step that copies from the host cannot be recorded."""
    return torch.stack([like.new_full((), value) for value in values])
