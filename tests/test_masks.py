import cv2
import numpy as np
import pydicom
import pytest
from PIL import Image
from test_scans import write_dicom

from sonolex.errors import InputError
from sonolex.scans.masks import read_findings, read_mask

NODULE, OTHER = (cv2.circle(np.zeros((151, 203), np.uint8), *disc, 1, -1) for disc in (((60, 50), 20), ((150, 90), 35)))
RIM = cv2.dilate(NODULE, np.ones((7, 7), np.uint8)) - NODULE


def saved(folder, pixels, name="mask.png"):
    Image.fromarray(pixels.astype(np.uint8)).save(folder / name)
    return folder / name


@pytest.mark.parametrize("inside", [1, 255, (255, 0, 0), (0, 0, 128), (0, 0, 0, 255), (255, 0, 0, 100)])
def test_masks_in_any_colour(tmp_path, inside):
    np.testing.assert_array_equal(read_mask(saved(tmp_path, np.multiply.outer(NODULE, inside))), NODULE)


@pytest.mark.parametrize("name", ["mask.png", "mask.jpg"])
def test_a_soft_edge_is_no_second_label(tmp_path, name):
    (found,) = read_findings(saved(tmp_path, cv2.GaussianBlur(NODULE * 255, (0, 0), 1), name)).findings
    assert (found != NODULE).sum() < 40


@pytest.mark.parametrize(
    ("pixels", "expected"),
    [
        (NODULE + 2 * OTHER, [NODULE, OTHER]),
        (100 * NODULE + 255 * OTHER, [NODULE, OTHER]),
        (255 * np.dstack([NODULE, OTHER, 0 * OTHER]), [NODULE, OTHER]),
        (NODULE + OTHER, [OTHER, NODULE]),
    ],
)
def test_findings_stay_apart_by_label_and_then_by_size(tmp_path, pixels, expected):
    np.testing.assert_array_equal(read_findings(saved(tmp_path, pixels)).findings, expected)


def test_segments_stay_apart_and_in_their_order(tmp_path):
    write_dicom(path := tmp_path / "mask.dcm", np.stack([OTHER, NODULE]), SegmentSequence=[pydicom.Dataset()])
    file = pydicom.dcmread(path)
    file.PerFrameFunctionalGroupsSequence = [pydicom.Dataset(), pydicom.Dataset()]
    for group, number in zip(file.PerFrameFunctionalGroupsSequence, (2, 1), strict=True):
        group.SegmentIdentificationSequence = [pydicom.Dataset()]
        group.SegmentIdentificationSequence[0].ReferencedSegmentNumber = number
    file.BitsAllocated, file.BitsStored, file.HighBit = 1, 1, 0
    file.PixelData = pydicom.pixels.pack_bits(np.stack([OTHER, NODULE]))
    file.save_as(path)
    np.testing.assert_array_equal(read_findings(path).findings, [NODULE, OTHER])


@pytest.mark.parametrize(
    ("pixels", "cause"),
    [
        (NODULE + 255 * RIM, "labels that touch"),
        (255 - 255 * NODULE, "all four corners"),
        (255 * cv2.rectangle(NODULE.copy(), (2, 2), (200, 148), 1), "frame"),
        (cv2.GaussianBlur(100 * NODULE + 255 * OTHER, (0, 0), 1), "several labels"),
    ],
)
def test_an_ambiguous_mask_is_refused(tmp_path, pixels, cause):
    with pytest.raises(InputError, match=cause):
        read_findings(saved(tmp_path, pixels))
