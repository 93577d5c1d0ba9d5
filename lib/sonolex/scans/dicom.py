"""What a DICOM file holds: its kind, its pixels as a viewer shows them, and its regions with their scales."""

import re
from pathlib import Path

import numpy as np
import pydicom
from pydicom import Dataset, uid
from pydicom.encaps import get_frame
from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_windowing, get_decoder

from sonolex.errors import InputError
from sonolex.scans.geometry import Box, Pane, box_area, share_within
from sonolex.scans.reading import STILL_WANTED, Scan, as_rgb, check_size, eight_bits, from_array

# Converters write these for any picture, so only the pixels can tell what it is.
UNSPECIFIC_MODALITIES = ("", "OT", "SC")
KINDS = {"MG": "mammogram", "MR": "MRI", "CT": "CT", "SR": "report", "DOC": "report", "SEG": "segmentation"}
# Body parts that settle whether a scan shows a breast, by the words for them. Chest or axilla settle nothing.
ORGANS = {
    "breast": ("breast", "mamma", "mama", "sein", "brust"),
    "fetus": ("fetus", "fetal"),
    **{name: (name,) for name in ("abdomen", "bladder", "brain", "carotid", "gallbladder", "heart", "kidney")},
    **{name: (name,) for name in ("liver", "neck", "ovary", "pelvis", "prostate", "scrotum", "testis", "thyroid")},
    **{name: (name,) for name in ("spleen", "uterus")},
}
# Codes of PS3.3 C.8.5.5: a region's spatial format, its data type, and its units.
TWO_DIMENSIONAL, TRACES = 1, (2, 3)
TISSUE_TYPES = (0, 1, 2)  # not stated, tissue, colour flow
CENTIMETRES = 3
COARSEST_MM = 0.25  # a wider PixelSpacing is a converter's default, such as 1 mm or 96 dots an inch


def open_dicom(path: Path) -> Dataset:
    """The data set. Its pixels stay on disk until they are asked for."""
    data = pydicom.dcmread(path, defer_size="64 KB", force=True)
    if "TransferSyntaxUID" not in data.file_meta:
        implicit = data.original_encoding[0]
        data.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
    return data


def other_kind(data: Dataset) -> str | None:
    """What the header says that the file is, unless it may be an ultrasound picture."""
    storage = uid.UID(data.get("SOPClassUID") or data.file_meta.get("MediaStorageSOPClassUID") or "").name
    modality = str(data.get("Modality") or "").upper()
    if modality not in ("US", *UNSPECIFIC_MODALITIES) and "Ultrasound" not in storage:
        return KINDS.get(modality, f"modality {modality}")
    if storage.endswith("Storage") and "Image" not in storage and "Rows" not in data:
        return "index" if "Directory" in storage else "report"
    return None


def organ(data: Dataset) -> str | None:
    regions = [item.get("CodeMeaning") for item in data.get("AnatomicRegionSequence") or []]
    words = re.findall("[a-z]+", str([data.get("BodyPartExamined"), *regions]).lower())
    return next((name for name, starts in ORGANS.items() if any(word.startswith(starts) for word in words)), None)


def frame_count(data: Dataset) -> int:
    return int(data.get("NumberOfFrames") or 1)


def decode(data: Dataset, frame: int) -> tuple[np.ndarray, str]:
    """One frame's stored values, and their photometric interpretation once decoded."""
    if "Rows" not in data:
        raise InputError("the DICOM file holds no picture")
    check_size(data.Rows, data.Columns)
    syntax, plugin = data.file_meta.TransferSyntaxUID, ""
    if syntax in uid.MPEGTransferSyntaxes:
        raise InputError(STILL_WANTED)
    # The decoder is named, for pydicom would try GDCM first, which ends the process on an irregular stream.
    if syntax in (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes):
        plugin = "pillow" if syntax == uid.JPEGBaseline8Bit else "pylibjpeg"
        data.PlanarConfiguration = 0  # it means nothing for a JPEG (PS3.5, 8.2.1)
        if b"\xff\xd9" not in get_frame(data.PixelData, frame, number_of_frames=frame_count(data)):
            raise InputError("its JPEG picture is cut short")  # pylibjpeg would make the rest up
    elif syntax in uid.JPEG2000TransferSyntaxes:
        plugin = "pillow"
    elif syntax == uid.RLELossless:
        plugin = "pydicom"
    packed = data.BitsAllocated == 1 and frame_count(data) > 1  # such frames do not start at a whole byte
    index = None if packed else frame
    # Older files may keep their bits at the top of each word.
    below = 0 if syntax.is_compressed else max((data.get("HighBit") or 0) + 1 - data.BitsStored, 0)
    options = {"raw": True, "decoding_plugin": plugin, "bits_stored": data.BitsStored + below}
    pixels, properties = get_decoder(syntax).as_array(data, index=index, **options)
    return (pixels[frame] if packed else pixels) >> below, str(properties["photometric_interpretation"])


def read_dicom(path: Path) -> Scan:
    data = open_dicom(path)
    pixels, photometric = decode(data, frame_count(data) // 2)
    if photometric == "PALETTE COLOR":
        pixels = apply_color_lut(pixels, data)
    elif pixels.ndim == 3:
        levels = pixels >> max(data.BitsStored - 8, 0) if pixels.max() > 255 else pixels
        pixels = as_rgb(levels.astype(np.uint8), labelled_ybr=photometric.startswith("YBR"))
    else:
        inverted = photometric == "MONOCHROME1" or data.get("PresentationLUTShape") == "INVERSE"
        pixels = 255 - _grey_levels(pixels, data) if inverted else _grey_levels(pixels, data)
    return Scan(from_array(pixels).rgb, _regions(data), frame_count(data), other_kind(data), organ(data))


def _grey_levels(stored: np.ndarray, data: Dataset) -> np.ndarray:
    """Through the modality table, and then the VOI table or window, to 8 bits (PS3.3 C.11)."""
    values = apply_modality_lut(stored, data)
    if tables := data.get("VOILUTSequence"):
        _, first, bits = tables[0].LUTDescriptor
        entries = tables[0].LUTData
        table = np.frombuffer(entries, "<u2") if isinstance(entries, bytes) else np.array(entries)
        # Looked up here, for pydicom's index overflows in a long table of 8-bit entries.
        return _spread(table.take(values.astype(int) - first, mode="clip"), 0, 2**bits - 1)
    if data.get("WindowCenter") is not None and np.min(data.get("WindowWidth") or 0) > 0:
        return _spread(apply_windowing(values, data), *apply_windowing(np.array([-np.inf, np.inf]), data))
    if data.BitsStored > 8 and np.ptp(stored.astype(float)) < 2**data.BitsStored / 16:
        return eight_bits(values)  # as stated it would be black, so the header counts the container's bits
    return _spread(values, *_possible_range(data, negative=stored.min() < 0))


def _possible_range(data: Dataset, negative: bool) -> tuple[float, float]:
    """The lowest and highest value that the modality table can give."""
    if tables := data.get("ModalityLUTSequence"):
        return 0, 2 ** tables[0].LUTDescriptor[2] - 1
    count = 2 ** (data.BitsStored - data.PixelRepresentation)
    low, high = sorted(apply_modality_lut(np.array([-count if negative else 0, count - 1]), data))
    return low, high


def _spread(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """The range from `low` to `high` in 256 equal steps."""
    steps = (values.astype(float) - low) * 256 / (high - low + np.sign(high - low))
    return steps.round(6).clip(0, 255).astype(np.uint8)


def _regions(data: Dataset) -> list[Pane]:
    """The regions that show tissue, or the whole picture if the header has none that fit it."""
    down, across = _pair(data.get("PixelAspectRatio")) or _pair(data.get("PixelSpacing")) or (1, 1)
    spacing = _pair(data.get("PixelSpacing"))
    plausible = (spacing[1], spacing[0]) if spacing and max(spacing) <= COARSEST_MM else None
    whole = Pane((0, 0, data.Columns, data.Rows), plausible, _aspect(across, down))
    stated = [(item, _box(item)) for item in data.get("SequenceOfUltrasoundRegions") or []]
    if any(not box_area(box) or box[2] > data.Columns + 1 or box[3] > data.Rows + 1 for _, box in stated):
        return [whole]  # the picture was cropped or resized after the header was written
    traces = [box for item, box in stated if item.get("RegionSpatialFormat") in TRACES]
    panes: list[Pane] = []
    for item, (left, top, right, bottom) in sorted(stated, key=lambda region: -box_area(region[1])):
        below = [box[1] for box in traces if top < box[1] and box[0] < right and left < box[2]]
        box = left, top, min(right, data.Columns), min(bottom, data.Rows, *below)
        # A colour box lies within the view that it belongs to.
        if _shows_tissue(item) and all(share_within(box, pane.box) < 0.5 for pane in panes):
            scale = _scale(item)
            panes.append(Pane(box, scale, _aspect(*scale)) if scale else whole._replace(box=box))
    return sorted(panes) if panes or traces else [whole]


def _box(item: Dataset) -> Box:
    left, top, right, bottom = (item.get(f"RegionLocation{name}") or 0 for name in ("MinX0", "MinY0", "MaxX1", "MaxY1"))
    return (left, top, right + 1, bottom + 1) if right and bottom else (0, 0, 0, 0)


def _shows_tissue(item: Dataset) -> bool:
    flat = item.get("RegionSpatialFormat", TWO_DIMENSIONAL) == TWO_DIMENSIONAL
    return flat and item.get("RegionDataType", 0) in TISSUE_TYPES


def _scale(item: Dataset) -> tuple[float, float] | None:
    if item.get("PhysicalUnitsXDirection") == item.get("PhysicalUnitsYDirection") == CENTIMETRES:
        return _pair([10 * abs(item.get(f"PhysicalDelta{axis}") or 0) for axis in "XY"])
    return None


def _pair(field: object) -> tuple[float, float] | None:
    """A field's two positive numbers, if it has them."""
    numbers = np.array(field or [], float).ravel()
    return (float(numbers[0]), float(numbers[1])) if len(numbers) == 2 and (numbers > 0).all() else None


def _aspect(across: float, down: float) -> float:
    if not 1 / 8 <= across / down <= 8:
        raise InputError(f"its header makes a pixel {across / down:.3g} times as wide as it is high")
    return 1.0 if abs(across / down - 1) < 0.02 else across / down
