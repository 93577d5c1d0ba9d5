"""Arrays that are computed once for each scan, and read back a view at a time."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import safe_open

from sonolex.files import digest, replacing
from sonolex.study.cohort.record import CohortScan
from sonolex.study.stages import Versions, check_current, versions_of


def entry_name(scan: CohortScan) -> str:
    return f"{scan.digest}-{digest(scan.boxes)[:8]}"


@dataclass(frozen=True)
class Cache:
    """A file for each entry, so that a new scan costs only its own, and memory does not grow with the cohort."""

    folder: Path
    versions: Versions

    @classmethod
    def keyed(cls, root: Path, stage: str, *key: Any) -> "Cache":
        return cls(root / f"{stage}-{digest(versions_of(stage), *key)}", versions_of(stage))

    def _file(self, entry: str) -> Path:
        return self.folder / f"{entry}.safetensors"

    def has(self, entry: str) -> bool:
        return self._file(entry).exists()

    def write(self, entry: str, arrays: Mapping[str, np.ndarray]) -> None:
        check_current(self.versions)
        with replacing(self._file(entry)) as partial:
            partial.write_bytes(safetensors.numpy.save({name: np.ascontiguousarray(a) for name, a in arrays.items()}))

    def read(self, entry: str, names: Iterable[str], rows: int | slice = slice(None)) -> list[np.ndarray]:
        with safe_open(self._file(entry), "numpy") as stored:
            return [stored.get_slice(name)[rows] for name in names]
