"""A bundle: a folder with a trained model's weights as safetensors and all else as JSON. Loading runs no code."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from sonolex.errors import InputError
from sonolex.files import PACKAGE, check_format, check_ours, read_json, replacing, write_json
from sonolex.lexicon import Lexicon
from sonolex.model.migration import migrate
from sonolex.model.runtime import Weights

FORMAT = 3
SETTINGS, WEIGHTS = "bundle.json", "weights.safetensors"
SHIPPED = PACKAGE / "bundle"


@dataclass(frozen=True)
class TrainedOn:
    profile: str
    phantoms: bool  # whether it learnt from nothing else
    scans: dict[str, int]  # by source


@dataclass(frozen=True)
class BundleSettings:
    """What each kind of model stores."""

    model: str  # the kind
    trained_on: TrainedOn
    unfound: float  # the share of cancers among scans in which it finds nothing
    lexicon: Lexicon


Kind = TypeVar("Kind", bound=BundleSettings)


@contextmanager
def reporting_damage(folder: Path) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError, SafetensorError, msgspec.ValidationError) as error:
        raise InputError(f"{folder} is a damaged bundle ({type(error).__name__}: {error}).") from error


@dataclass
class Bundle:
    folder: Path
    stored: dict[str, Any]  # the JSON, in today's format
    weights: Weights

    def settings(self, kind: type[Kind]) -> Kind:
        with reporting_damage(self.folder):
            return msgspec.convert(self.stored, kind)


def read_arrays(file: Path) -> dict[str, np.ndarray]:
    """Read and not mapped, for Windows cannot rename or replace a folder while a file in it is mapped."""
    return safetensors.numpy.load(file.read_bytes())


def read_bundle(folder: Path) -> Bundle:
    with reporting_damage(folder):
        stored = read_json(folder / SETTINGS)
        check_format(stored["format"], FORMAT, folder)
        weights = read_arrays(folder / WEIGHTS)
        if stored["format"] < FORMAT:
            stored = migrate(stored, weights)
    return Bundle(folder, stored, weights)


def save_bundle(folder: Path, settings: BundleSettings, weights: Weights) -> None:
    check_ours(folder, SETTINGS)
    with replacing(folder) as partial:
        write_json(partial / SETTINGS, {"format": FORMAT, **asdict(settings)})
        arrays = {name: np.asarray(array, order="C") for name, array in weights.items()}
        (partial / WEIGHTS).write_bytes(safetensors.numpy.save(arrays))
