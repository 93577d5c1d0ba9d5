"""Read scans and masks, whatever their file format, as 8-bit pixels."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageOps

from sonolex.errors import InputError

MAX_PIXELS = 64_000_000
SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".dcm", ".dicom"}

Box = tuple[int, int, int, int]  # left, top, right, bottom; the last two are exclusive


@dataclass
class Scan:
    rgb: np.ndarray
    pixel_mm: float | None = None
    frames: int = 1  # of a clip, the middle frame is read

    @cached_property
    def grey(self) -> np.ndarray:
        return cv2.cvtColor(self.rgb, cv2.COLOR_RGB2GRAY)


def is_dicom(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM" or path.suffix.lower() in (".dcm", ".dicom")


def list_scans(folder: Path) -> list[Path]:
    """The pictures in and below a folder, without hidden files."""
    visible = (
        path
        for path in folder.rglob("*")
        if path.is_file() and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
    return sorted(p for p in visible if p.suffix.lower() in SUFFIXES or (p.name != "DICOMDIR" and is_dicom(p)))


def read_scan(path: Path | str) -> Scan:
    path = Path(path)
    try:
        if path.stat().st_size == 0:
            raise InputError("the file is empty")
        with warnings.catch_warnings(action="ignore"):  # pydicom's warnings quote header fields
            return _read_dicom(path) if is_dicom(path) else _read_picture(path)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except FileNotFoundError:
        raise InputError(f"{path}: no such file") from None
    except Image.DecompressionBombError:
        raise InputError(f"{path}: the picture is larger than 64 megapixels") from None
    except Image.UnidentifiedImageError:
        raise InputError(f"{path}: not a PNG, JPEG, BMP, TIFF or DICOM picture") from None
    except Exception as error:  # decoders raise many types for a damaged file
        raise InputError(f"{path}: cannot be read ({error})") from None


def from_array(pixels: np.ndarray) -> Scan:
    """A scan from grey, RGB or RGBA pixels: integers of up to 16 bits, or floats from 0 to 1."""
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4) or not pixels.size or pixels.dtype.kind not in "buif":
        raise InputError(f"expected height × width numbers in 1, 3 or 4 channels, got shape {pixels.shape}")
    _check_size(*pixels.shape[:2])
    if pixels.shape[2] == 4:  # what is transparent counts as black
        pixels = pixels[..., :3] * (pixels[..., 3:] > 0) if pixels[..., 3].any() else pixels[..., :3]
    if pixels.dtype != np.uint8:
        if not np.isfinite(pixels).all():
            raise InputError("some pixels are not finite numbers")
        values = pixels - min(pixels.min(), 0) * 1.0
        if pixels.dtype.kind in "fb" and values.max() <= 1:
            values = values * 255
        # 10- and 12-bit scans are stored in 16-bit files, so the depth is read from the values.
        depth = next((bits for bits in (8, 10, 12) if values.max() < 2**bits), 16)
        pixels = (values.round() // 2 ** (depth - 8)).clip(0, 255).astype(np.uint8)
    return Scan(np.ascontiguousarray(pixels if pixels.shape[2] == 3 else pixels.repeat(3, axis=2)))


def read_mask(path: Path | str) -> np.ndarray:
    """True inside the nodule, for masks of 0 and 1, of 0 and 255, or in colour on black."""
    strength = np.maximum.reduce(cv2.split(read_scan(path).rgb))
    return strength > strength.max() // 4


def box_of(mask: np.ndarray) -> Box:
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return left, top, left + width, top + height


def _check_size(height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise InputError(f"the picture is {width} × {height}, larger than 64 megapixels")


def _read_picture(path: Path) -> Scan:
    with Image.open(path, formats=["PNG", "JPEG", "BMP", "TIFF"]) as file:
        _check_size(file.height, file.width)
        frames = getattr(file, "n_frames", 1) if file.format == "TIFF" else 1
        if frames > 1:
            file.seek(frames // 2)
        picture = ImageOps.exif_transpose(file)
    if picture.mode[0] not in "IF" and picture.mode not in ("L", "RGB", "RGBA"):
        picture = picture.convert("RGBA")
    return Scan(from_array(np.asarray(picture)).rgb, frames=frames)


def _read_dicom(path: Path) -> Scan:
    import pydicom  # only DICOM files wait for this import

    header = pydicom.dcmread(path, stop_before_pixels=True, force=True)
    if "Rows" not in header:
        raise InputError("the DICOM file holds no picture")
    _check_size(header.Rows, header.Columns)
    frames = int(header.get("NumberOfFrames") or 1)
    pixels = pydicom.pixels.pixel_array(path, index=frames // 2)
    if header.PhotometricInterpretation == "PALETTE COLOR":
        pixels = pydicom.pixels.apply_color_lut(pixels, header)
    elif header.PhotometricInterpretation == "MONOCHROME1":
        pixels = (2**header.BitsStored - 1 - pixels.astype(np.int64)).clip(0)
    return Scan(from_array(pixels).rgb, _pixel_mm(header), frames)


def _pixel_mm(header: Any) -> float | None:
    """The side of a pixel, if pixels are square and the header is consistent with the picture."""
    spacings = [
        (10 * abs(region.PhysicalDeltaX), 10 * abs(region.PhysicalDeltaY))
        for region in header.get("SequenceOfUltrasoundRegions", [])
        if region.get("PhysicalUnitsXDirection") == region.get("PhysicalUnitsYDirection") == 3  # centimetres
        and region.get("RegionLocationMaxX1", np.inf) <= header.Columns  # if not, the picture was resized since
        and region.get("RegionLocationMaxY1", np.inf) <= header.Rows
    ] or [header.get("PixelSpacing") or (0, 0)]
    sides = np.array(spacings, dtype=float).ravel()
    return float(sides[0]) if sides[0] > 0 and np.allclose(sides, sides[0], rtol=0.02) else None
