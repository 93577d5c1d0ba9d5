import io
import struct
import zlib

import numpy as np
import pydicom
import pytest
from conftest import sonolex
from PIL import Image
from pydicom.data import get_testdata_file
from pydicom.encaps import encapsulate
from pydicom.uid import JPEGBaseline8Bit, UltrasoundImageStorage, generate_uid

from sonolex.errors import InputError
from sonolex.scans.folders import list_scans
from sonolex.scans.panes import tissue_area
from sonolex.scans.reading import from_array, read_scan
from sonolex.study.cohort.marks import draw_text
from sonolex.study.cohort.phantoms import example_phantom

GREY = example_phantom()


def write_dicom(path, pixels, photometric="MONOCHROME2", bits=8, **fields):
    file = pydicom.Dataset()
    file.SOPClassUID, file.SOPInstanceUID = UltrasoundImageStorage, generate_uid()
    file.set_pixel_data(pixels, photometric, bits)
    for name, value in fields.items():
        setattr(file, name, value)
    file.save_as(path, enforce_file_format=True)


def region(right, bottom, left=0, top=0, cm=(0.01, 0.01), spatial_format=1):
    part = pydicom.Dataset()
    part.RegionLocationMinX0, part.RegionLocationMinY0, part.RegionSpatialFormat = left, top, spatial_format
    part.PhysicalUnitsXDirection = part.PhysicalUnitsYDirection = 3
    part.PhysicalDeltaX, part.PhysicalDeltaY = cm
    part.RegionLocationMaxX1, part.RegionLocationMaxY1 = right, bottom
    return [part]


def with_palette(path):
    picture = Image.fromarray(255 - GREY)
    picture.putpalette([255 - level for level in range(256) for _ in range(3)])
    picture.save(path)


def turned(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(GREY)).save(path, exif=exif)


def table(first, entries, bits):
    item = pydicom.Dataset()
    item.add_new("LUTDescriptor", "US", [len(entries), first, bits])
    item.add_new("LUTData", "OW", np.asarray(entries, "<u2").tobytes())
    return [item]


def write_jpeg(path, photometric="YBR_FULL_422", edit=bytes, **fields):
    Image.fromarray(GREY).convert("RGB").save(stream := io.BytesIO(), "JPEG", quality=95, subsampling=1)
    write_dicom(path, np.dstack([GREY] * 3), "RGB", **fields)
    file = pydicom.dcmread(path)
    file.file_meta.TransferSyntaxUID, file.PhotometricInterpretation = JPEGBaseline8Bit, photometric
    file.PixelData = encapsulate([edit(stream.getvalue())])
    file.save_as(path, enforce_file_format=True)


DEEP = GREY.astype(np.uint16)
YBR = np.dstack([GREY, *[np.full_like(GREY, 128)] * 2])
FORMS = {
    "no suffix": lambda path: Image.fromarray(GREY).save(path, "PNG"),
    "lossless.webp": lambda path: Image.fromarray(GREY).save(path, lossless=True),
    "ybr.png": lambda path: Image.fromarray(YBR).save(path),
    "ybr called rgb.dcm": lambda path: write_dicom(path, YBR, "RGB"),
    "rgb called ybr.dcm": lambda path: write_dicom(path, np.dstack([GREY] * 3), "YBR_FULL"),
    "plain window.dcm": lambda path: write_dicom(path, GREY, WindowCenter=128, WindowWidth=256),
    "high bits.dcm": lambda path: write_dicom(path, DEEP * 256, bits=16, BitsStored=12, HighBit=15),
    "signed.dcm": lambda path: write_dicom(path, GREY.astype(np.int16) * 16, bits=16),
    "14 bit.dcm": lambda path: write_dicom(path, DEEP * 64, bits=14),
    "deep inverted.dcm": lambda path: write_dicom(path, 4095 - DEEP * 16, "MONOCHROME1", bits=12),
    "window.dcm": lambda path: write_dicom(path, DEEP + 1000, bits=16, WindowCenter=1128, WindowWidth=256),
    "rescaled.dcm": lambda path: write_dicom(
        path, DEEP * 2 + 50, bits=16, RescaleSlope=0.5, RescaleIntercept=-25, WindowCenter=128, WindowWidth=256
    ),
    "voi table.dcm": lambda path: write_dicom(
        path, 555 - DEEP, bits=12, VOILUTSequence=table(300, range(255, -1, -1), 8)
    ),
    "modality table.dcm": lambda path: write_dicom(
        path, 255 - GREY, ModalityLUTSequence=table(0, np.arange(255, -1, -1) * 257, 16)
    ),
    "grey.BMP": lambda path: Image.fromarray(GREY).save(path),
    "rgba é ü.PNG": lambda path: Image.fromarray(GREY).convert("RGBA").save(path),
    "grey and alpha.png": lambda path: Image.fromarray(GREY).convert("LA").save(path),
    "palette.png": with_palette,
    "exif.png": turned,
    "16 bit.png": lambda path: Image.fromarray(GREY.astype(np.uint16) * 257).save(path),
    "12 bit.tif": lambda path: Image.fromarray(GREY.astype(np.uint16) * 16).save(path),
    "float.tiff": lambda path: Image.fromarray(GREY.astype(np.float32) / 255).save(path),
    "IM0001": lambda path: write_dicom(path, GREY),
    "inverted.dcm": lambda path: write_dicom(path, 255 - GREY, "MONOCHROME1"),
    "deep.dcm": lambda path: write_dicom(path, GREY.astype(np.uint16) * 16, bits=12),
    "clip.DCM": lambda path: write_dicom(path, np.stack([GREY * 0, GREY, GREY // 2])),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_lossless_form_gives_the_same_pixels(tmp_path, name):
    FORMS[name](tmp_path / name)
    assert list_scans(tmp_path) == [tmp_path / name]
    np.testing.assert_array_equal(read_scan(tmp_path / name).grey, GREY)


@pytest.mark.parametrize("name", ["palette", "rgb_color", "ybr_color", "jpeg2k"])
def test_real_ultrasound_dicom_is_mostly_grey_on_black(name):
    rgb = read_scan(get_testdata_file(f"examples_{name}.dcm", download=False)).rgb
    assert rgb.dtype == np.uint8 and rgb.max() > 150
    assert np.median(np.ptp(rgb, axis=2)) < 10 and np.median(rgb) < 60


def test_pixel_size_is_trusted_only_if_its_region_fits(tmp_path):
    write_dicom(tmp_path / "fits", GREY, SequenceOfUltrasoundRegions=region(379, 299))
    write_dicom(tmp_path / "resized", GREY, SequenceOfUltrasoundRegions=region(800, 600))
    assert read_scan(tmp_path / "fits").pixel_mm == pytest.approx(0.1)
    assert read_scan(tmp_path / "resized").pixel_mm is None


@pytest.mark.parametrize(
    "options",
    [
        {"photometric": "RGB"},
        {"photometric": "RGB", "edit": lambda stream: stream[:2] + stream[20:]},  # nor a JFIF segment
        {"edit": lambda stream: stream.replace(b"\xff\xdb", b"\0\0\0\xff\xdb", 1)},
        {"PlanarConfiguration": 1},
    ],
)
def test_an_irregular_jpeg_is_the_same_grey_scan(tmp_path, options):
    write_jpeg(tmp_path / "a.dcm", **options)
    assert abs(read_scan(tmp_path / "a.dcm").rgb - DEEP[..., None].astype(int)).max() < 10


def test_half_a_jpeg_is_refused(tmp_path):
    write_jpeg(tmp_path / "a.dcm", edit=lambda stream: stream[: len(stream) // 2])
    with pytest.raises(InputError, match="cut short"):
        read_scan(tmp_path / "a.dcm")


@pytest.mark.parametrize(("spacing", "expected"), [([1, 1], None), ([0.07, 0.07], 0.07)])
def test_a_converters_pixel_spacing_is_no_scale(tmp_path, spacing, expected):
    write_dicom(tmp_path / "a.dcm", GREY, PixelSpacing=spacing)
    assert read_scan(tmp_path / "a.dcm").pixel_mm == expected


@pytest.mark.parametrize(("name", "kept"), [("grey.BMP", 0), ("exif.png", 0.5), ("IM0001", 0.5), ("IM0001", 0.003)])
def test_empty_and_truncated_files_are_named(tmp_path, name, kept):
    FORMS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=name):
        read_scan(path)


@pytest.mark.slow
@pytest.mark.parametrize("side", [9_000, 60_000])
def test_a_huge_picture_is_refused_under_a_memory_cap(tmp_path, side):
    resource = pytest.importorskip("resource")
    Image.new("L", (8, 8)).save(path := tmp_path / "huge.png")
    header = b"IHDR" + struct.pack(">II", side, side) + path.read_bytes()[24:29]
    path.write_bytes(path.read_bytes()[:12] + header + struct.pack(">I", zlib.crc32(header)) + path.read_bytes()[33:])
    (tmp_path / "manifest.csv").write_text("image,patient\nhuge.png,1\n")
    done = sonolex("check", tmp_path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30)))
    assert done.returncode == 1 and "64 megapixels" in done.stderr


@pytest.mark.parametrize("pixels", [np.zeros(5), np.zeros((0, 5)), np.zeros((3, 9, 9)), np.full((9, 9), np.nan)])
def test_arrays_that_are_no_picture(pixels):
    with pytest.raises(InputError):
        from_array(pixels)


@pytest.mark.parametrize("background", [0, 30, 255])
def test_the_tissue_is_found_inside_a_scanners_screen(background):
    screen = np.full((600, 800), background, np.uint8)
    draw_text(screen[:100], np.random.default_rng(0))
    screen[150:450, 200:580] = GREY
    assert tissue_area(screen) == (200, 150, 580, 450)
