"""One scan of the cohort: what a source says of it, and what its files add."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from sonolex.errors import InputError
from sonolex.lexicon import CATEGORIES, DESCRIPTORS, FINDINGS
from sonolex.scans.geometry import Box

# The values that each label may take. A margin may be of several kinds, so each kind also has a flag.
_LABELS: dict[str, Collection[str | float]] = {
    **FINDINGS,
    "category": CATEGORIES,
    **dict.fromkeys(DESCRIPTORS["margin"], (0, 1)),
}


@dataclass(frozen=True, kw_only=True)
class CohortScan:
    path: Path
    source: str = ""
    image: str = ""  # its name within the source
    patient: str | None = None
    masks: tuple[Path, ...] = ()  # the labelled nodule's comes first
    boxes: tuple[Box, ...] = ()  # of every finding, in the same order; where there are masks, measured from them
    labels: Mapping[str, str | float] = field(default_factory=dict)  # findings, the margin's flags and the category
    malignant: bool | None = None
    normal: bool = False  # it shows no nodule
    external: bool = False
    simple_cyst: bool = False
    age: float | None = None
    tissue: str | None = None
    pixel_mm: float | None = None
    # From its files:
    orientation_from_mask: bool = False
    width: int = 0
    height: int = 0
    digest: str = ""

    def __post_init__(self) -> None:
        for name, value in self.labels.items():
            if value not in _LABELS.get(name, ()):
                raise InputError(f"{self.path}: {name}={value!r} is no label of the lexicon")

    @property
    def name(self) -> str:
        return f"{self.source}/{self.image}"

    @property
    def box(self) -> Box:
        """The labelled nodule's."""
        return self.boxes[0]
