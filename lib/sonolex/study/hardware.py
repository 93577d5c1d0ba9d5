"""The device and precision that networks run in."""

import platform
from functools import cache

import torch


@cache
def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def device_name() -> str:
    if device().type == "cuda":
        return torch.cuda.get_device_name()
    return f"CPU ({platform.machine()}, {torch.backends.cpu.get_cpu_capability()})"


@cache
def fast_dtype() -> torch.dtype:
    """bfloat16 where the hardware computes in it, which doubles the speed. Emulated, it would be slower."""
    if device().type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def autocast(enabled: bool = True) -> torch.autocast:
    return torch.autocast(device().type, torch.bfloat16, enabled and fast_dtype() == torch.bfloat16)
