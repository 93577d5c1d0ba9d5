"""Load a bundle of either kind as something that assesses scans."""

from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from sonolex.description.assessment import Assessment, assess
from sonolex.errors import InputError
from sonolex.model.bundle import SETTINGS, SHIPPED, WEIGHTS, BundleSettings, read_bundle
from sonolex.model.encoder import encoder_file
from sonolex.model.pipeline import Pipeline
from sonolex.scans.geometry import Box
from sonolex.scans.reading import Scan


class Assessor(NamedTuple):
    assess: Callable[[Scan, Box | None, bool], Assessment]  # and whether to override a refusal
    settings: BundleSettings
    pipeline: Pipeline | None = None  # if it is our model


def load_assessor(folder: str | Path | None = None, encoder: str | Path | None = None) -> Assessor:
    """The model in a bundle, by default the shipped one. It stays in memory until its files change."""
    folder = Path(folder or SHIPPED).expanduser().resolve()
    if not all((folder / name).is_file() for name in (SETTINGS, WEIGHTS)):
        raise InputError(f"{folder} is not a bundle: it needs {SETTINGS} and {WEIGHTS}.")
    modified = tuple((folder / name).stat().st_mtime_ns for name in (SETTINGS, WEIGHTS))
    return _load(folder, encoder_file(encoder), modified)


@lru_cache(maxsize=3)
def _load(folder: Path, encoder: Path, _modified: tuple[int, ...]) -> Assessor:
    bundle = read_bundle(folder)
    if bundle.settings(BundleSettings).model == "first-paper":
        from sonolex.study.carrilero.pipeline import FirstPaperPipeline

        theirs = FirstPaperPipeline.load(bundle, gatekeeper=Pipeline.load(read_bundle(SHIPPED), encoder))
        return Assessor(theirs.assess, theirs.settings)
    ours = Pipeline.load(bundle, encoder)
    return Assessor(partial(assess, ours), ours.settings, ours)
