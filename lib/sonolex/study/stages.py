"""The versions that the stages declare in stages.toml, which stand for their code in every key."""

import tomllib
from pathlib import Path
from typing import Any

from sonolex.errors import InputError

Versions = dict[str, int]  # by stage


def _declared() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


STAGES = _declared()


def versions_of(stage: str) -> Versions:
    """Its own, and those of all the stages before it."""
    earlier = {
        name: version for before in STAGES[stage].get("after", []) for name, version in versions_of(before).items()
    }
    return earlier | {stage: STAGES[stage]["version"]}


def are_current(versions: Versions) -> bool:
    """By the files on disk, which a running kernel may lag behind."""
    declared = _declared()
    return all(name in declared and declared[name]["version"] == version for name, version in versions.items())


def check_current(versions: Versions) -> None:
    """Code that was imported since an edit, here or in a worker, must not store its results under the old key."""
    if not are_current(versions):
        raise InputError("Sonolex's code has changed since this kernel started. Restart the kernel.")
