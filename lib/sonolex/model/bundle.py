"""A bundle: a folder with a trained model's weights as safetensors and all else as JSON. Loading runs no code."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from safetensors.torch import save_file
from torch import Tensor

from sonolex.errors import InputError
from sonolex.files import PACKAGE, check_format, check_ours, read_json, replacing, write_json
from sonolex.lexicon import CATEGORIES, FINDINGS
from sonolex.model.locator import Locator
from sonolex.model.pipeline import SonolexModel
from sonolex.model.readout import Readout
from sonolex.model.risk import RiskModel
from sonolex.study.carrilero.category import CategoryModel
from sonolex.study.hardware import device
from sonolex.study.networks.weights import load_strictly, read_weights
from sonolex.study.ours.networks import BLOCKS, ENCODER, MaskHead, token_encoder

if TYPE_CHECKING:
    from sonolex.study.carrilero.pipeline import FirstPaperModel

FORMAT = 2
SETTINGS, WEIGHTS = "bundle.json", "weights.safetensors"
SHIPPED = PACKAGE / "bundle"
LEXICON = {name: list(values) for name, values in {**FINDINGS, "category": CATEGORIES}.items()}
TOKENS = {"hub": f"timm/{ENCODER}", "blocks": list(BLOCKS)}


def save_bundle(folder: Path, settings: dict[str, Any], parts: dict[str, dict[str, Tensor]]) -> None:
    check_ours(folder, SETTINGS)
    tensors = {f"{part}.{name}": t.cpu().contiguous() for part, own in parts.items() for name, t in own.items()}
    with replacing(folder) as partial:
        write_json(partial / SETTINGS, {"format": FORMAT, **settings, "lexicon": LEXICON})
        save_file(tensors, partial / WEIGHTS)


def locator_from(weights: dict[str, Tensor], preprocessing: dict[str, Any]) -> Locator:
    heads = []
    for name in ("finder", "outliner"):
        heads.append(MaskHead().eval().to(device(), memory_format=torch.channels_last))  # type: ignore[call-overload]
        load_strictly(heads[-1], weights, f"the {name}", f"{name}.")
    return Locator(token_encoder(), heads[0], heads[1], **preprocessing)


def _sonolex(settings: dict[str, Any], weights: dict[str, Tensor]) -> SonolexModel:
    if settings["encoder"] != TOKENS:
        raise ValueError("it was made for another encoder")
    arrays = {name.removeprefix("readout."): t.numpy() for name, t in weights.items() if name.startswith("readout.")}
    return SonolexModel(
        locator_from(weights, settings["preprocessing"]),
        Readout(arrays),
        gate=weights["gate.weights"].numpy(),
        risk=settings["risk"] and RiskModel(**settings["risk"]),
        threshold=settings["threshold"],
        unfound=settings["unfound"],
        phantoms=settings["trained_on"]["phantoms"],
    )


def _first_paper(settings: dict[str, Any], weights: dict[str, Tensor]) -> Any:
    from sonolex.study.carrilero.models import MODELS, Network
    from sonolex.study.carrilero.pipeline import FirstPaperModel, yolo

    detector, net = yolo.build(settings["detector"]["backbone"]), Network(MODELS["attention"])
    load_strictly(detector, weights, "the detector", "detector.")
    if settings["encoder"] == "own":
        load_strictly(net, weights, "the attention model", "attention.")
    else:
        net.encoder.load_pretrained()
        load_strictly(net.head, weights, "the attention model", "attention.head.")
    return FirstPaperModel(
        detector.to(device()).eval(),
        settings["detector"]["size"],
        settings["detector"]["threshold"],
        net.to(device(), memory_format=torch.channels_last).eval(),  # type: ignore[call-overload]
        settings["crop_size"],
        settings["learnt"],
        category=settings["category"] and CategoryModel(**settings["category"]),
        unfound=settings["unfound"],
        phantoms=settings["trained_on"]["phantoms"],
        gatekeeper=load_bundle(),  # type: ignore[arg-type]
    )


def load_bundle(folder: str | Path | None = None) -> "SonolexModel | FirstPaperModel":
    """The model in a bundle, by default the shipped one. It stays in memory until its files change."""
    folder = Path(folder or SHIPPED).resolve()
    if not all((folder / name).is_file() for name in (SETTINGS, WEIGHTS)):
        raise InputError(f"{folder} is not a bundle: it needs {SETTINGS} and {WEIGHTS}.")
    return _load(folder, tuple((folder / name).stat().st_mtime_ns for name in (SETTINGS, WEIGHTS)))


@lru_cache(maxsize=3)
def _load(folder: Path, _modified: tuple[int, ...]) -> Any:
    try:
        settings = read_json(folder / SETTINGS)
        check_format(settings["format"], FORMAT, folder)
        if settings["lexicon"] != LEXICON:
            raise ValueError("it was made for another lexicon")
        weights = read_weights(folder / WEIGHTS)
        if settings["format"] == 1:
            from sonolex.model.migration import from_format_1

            settings = from_format_1(settings, weights)
        return {"sonolex": _sonolex, "first-paper": _first_paper}[settings["model"]](settings, weights)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{folder} is a damaged bundle ({type(error).__name__}: {error}).") from error
