"""The device and precision that networks run in."""

import ctypes
import platform
from functools import cache

import torch

if platform.libc_ver()[0] == "glibc":
    # glibc hands each freed activation back to the kernel and faults it in again, which can double a network's time.
    M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
    ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 256 * 2**20)
    ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 64 * 2**20)


@cache
def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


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
