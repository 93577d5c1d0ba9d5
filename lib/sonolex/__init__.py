"""Explainable breast-ultrasound diagnosis, for research. Not a medical device."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sonolex.description.result import Description, describe
    from sonolex.errors import InputError
    from sonolex.scans.duplicates import find_duplicates

__all__ = ["Description", "InputError", "describe", "find_duplicates"]

# Imported on first use, so that `sonolex --help` does not wait for PyTorch.
_HOMES = {
    "Description": "description.result",
    "InputError": "errors",
    "describe": "description.result",
    "find_duplicates": "scans.duplicates",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sonolex' has no attribute {name!r}")
    return getattr(import_module(f"sonolex.{_HOMES[name]}"), name)
