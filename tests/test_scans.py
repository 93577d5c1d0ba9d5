import struct
import zlib

import numpy as np
import pydicom
import pytest
from conftest import sonolex
from PIL import Image
from pydicom.data import get_testdata_file
from pydicom.uid import UltrasoundImageStorage, generate_uid

from sonolex.data.framing import tissue_area
from sonolex.data.marks import draw_text
from sonolex.data.phantoms import example_phantom
from sonolex.data.scans import from_array, list_scans, read_mask, read_scan
from sonolex.errors import InputError

GREY = example_phantom()


def write_dicom(path, pixels, photometric="MONOCHROME2", bits=8, **fields):
    file = pydicom.Dataset()
    file.SOPClassUID, file.SOPInstanceUID = UltrasoundImageStorage, generate_uid()
    file.set_pixel_data(pixels, photometric, bits)
    for name, value in fields.items():
        setattr(file, name, value)
    file.save_as(path, enforce_file_format=True)


def region(right, bottom):
    part = pydicom.Dataset()
    part.PhysicalUnitsXDirection = part.PhysicalUnitsYDirection = 3
    part.PhysicalDeltaX = part.PhysicalDeltaY = 0.01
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


FORMS = {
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


@pytest.mark.parametrize("inside", [1, 255, (255, 0, 0), (0, 0, 128)])
def test_masks_in_any_colour(tmp_path, inside):
    mask = GREY < 40
    Image.fromarray(np.multiply.outer(mask, inside).astype(np.uint8)).save(tmp_path / "mask.png")
    np.testing.assert_array_equal(read_mask(tmp_path / "mask.png"), mask)


@pytest.mark.parametrize(("name", "kept"), [("grey.BMP", 0), ("exif.png", 0.5), ("IM0001", 0.5), ("IM0001", 0.003)])
def test_empty_and_truncated_files_are_named(tmp_path, name, kept):
    FORMS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=name):
        read_scan(path)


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
