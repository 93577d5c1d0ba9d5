"""What a result was computed with: the commit, the libraries and the device."""

import json
import platform
import shutil
import subprocess
from functools import cache
from importlib.metadata import distribution, version
from typing import Any

from sonolex.files import PACKAGE

LIBRARIES = ["sonolex", "torch", "torchvision", "timm", "onnxruntime", "ultralytics-opencv-headless", "captum"]
LIBRARIES += ["scikit-learn", "opencv-python-headless", "numpy", "pandas", "papermill"]


def commit() -> str:
    """Of a checkout, with "-dirty" if it has been edited, or of an installation from a git URL."""
    if (PACKAGE.parents[1] / ".git").exists() and shutil.which("git"):
        command = ["git", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
        return (
            subprocess.run(command, cwd=PACKAGE, capture_output=True, text=True, check=False).stdout.strip()
            or "unknown"
        )
    origin = json.loads(distribution("sonolex").read_text("direct_url.json") or "{}")
    return origin.get("vcs_info", {}).get("commit_id", "unknown")[:12]


def library_versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES}


@cache
def environment() -> dict[str, str]:
    from sonolex.study.hardware import device_name, fast_dtype

    precision = str(fast_dtype()).removeprefix("torch.")
    return {"commit": commit(), "device": device_name(), "precision": precision, **library_versions()}


def differences(environments: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A row for each group of jobs, with the entries of its environment on which not all agree. No rows if all do."""
    found = [group["environment"] for group in environments]
    names = dict.fromkeys(name for own in found for name in own)
    differing = [name for name in names if len({own.get(name) for own in found}) > 1]
    return [
        {"jobs": group["jobs"], "models": group["models"]} | {name: own.get(name, "unknown") for name in differing}
        for group, own in zip(environments, found, strict=True)
        if differing
    ]
