import cv2
import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st

from sonolex.scans.framing import Window
from sonolex.scans.geometry import box_of
from sonolex.study.birads_net.network import three_channels
from sonolex.study.cohort.phantoms import example_phantom
from sonolex.study.networks.crops import Frame, ScanStack, crop
from sonolex.study.profile import Augmentation, Surround

SIZES, AROUND = torch.tensor([[380.0, 300]]), Surround(beside=0.2, above=0.2, behind=0.6)
GREY = example_phantom()


@st.composite
def boxes(draw):
    left, top = draw(st.integers(0, 370)), draw(st.integers(0, 290))
    return left, top, draw(st.integers(left + 8, 380)), draw(st.integers(top + 8, 300))


@given(boxes())
def test_a_box_that_fits_keeps_its_exact_pixels_on_zeros(box):
    result = (crop(GREY, box, "padded", 450)[0, 0] * 255).round().numpy()
    left, top, right, bottom = box_of(result > 0)
    np.testing.assert_array_equal(result[top:bottom, left:right], GREY[box[1] : box[3], box[0] : box[2]])
    assert abs(left + right - 450) <= 1 and abs(top + bottom - 450) <= 1


@given(boxes())
def test_a_larger_box_is_shrunk_in_proportion(box):
    left, top, right, bottom = box_of(crop(GREY, box, "padded", 64)[0, 0].numpy() > 0)
    sides = np.subtract(box[2:], box[:2])
    np.testing.assert_allclose([right - left, bottom - top], sides * min(64 / sides.max(), 1), atol=1)


@given(boxes())
def test_the_square_is_the_largest_that_holds_the_nodule(box):
    low, high = (corner[0].numpy() for corner in Frame("square", 64).window(torch.tensor([box]).float(), SIZES))
    assert (high - low == max(300, box[2] - box[0])).all()
    assert (low <= box[:2]).all() and (high >= box[2:]).all() and low[0] >= 0 and high[0] <= 380


@given(boxes(), st.sampled_from(["padded", "square"]))
def test_a_surround_keeps_the_nodule_in_view_and_the_crop_within_the_scan(box, framing):
    low, high = (c[0].numpy() for c in Frame(framing, 64, AROUND).window(torch.tensor([box]).float(), SIZES))
    assert (low <= np.add(box[:2], 1e-3)).all() and (high >= np.add(box[2:], -1e-3)).all()
    assert low[0] >= 0 and high[0] <= 380.001


def test_a_surround_shows_the_tissue_behind_the_nodule():
    box = torch.tensor([[100.0, 80, 150, 130]])
    assert torch.cat(Frame("padded", 64, AROUND).window(box, SIZES), 1).tolist() == [[90, 70, 160, 160]]
    assert torch.cat(Frame("square", 64, AROUND).window(box, SIZES), 1).tolist() == [[80, 70, 170, 160]]


@given(boxes())
def test_a_zoom_pasted_back_lands_on_its_nodule(box):
    mask = np.zeros(GREY.shape, np.float32)
    mask[box[1] : box[3], box[0] : box[2]] = 1
    zoom = Window.around(box, GREY.shape)
    np.testing.assert_allclose(box_of(zoom.paste(zoom.cut(mask, 224), GREY.shape) > 0.4), box, atol=2)


@pytest.mark.parametrize("name", sorted(set(Augmentation.model_fields) - {"flip"}))
def test_each_augmentation_changes_the_crop(name):
    amount = {"brightness": 20, "rotation_degrees": 10}.get(name, 0.2)
    changed = crop(GREY, (100, 80, 200, 160), "padded", 130, Augmentation(**{name: (amount, amount)}))
    assert (changed - crop(GREY, (100, 80, 200, 160), "padded", 130)).abs().mean() > 0.005


def test_a_batch_draws_each_scan_from_its_own_pixels_and_flips_about_half():
    torch.manual_seed(0)
    stack, box = ScanStack([GREY[:100, :90] // 2, GREY]), (100, 80, 200, 160)
    crops = stack.cut(
        torch.ones(40).long(), torch.tensor([box] * 40).float(), Frame("padded", 130), Augmentation(flip=True)
    )
    plain = crop(GREY, box, "padded", 130)[0]
    same, mirrored = (sum(torch.allclose(c, image, atol=1e-5) for c in crops) for image in (plain, plain.flip(-1)))
    assert same + mirrored == 40 and 10 < same < 30


def test_three_channels_match_opencv():
    channels = three_channels(torch.from_numpy(GREY)[None, None] / 255)[0].numpy() * 255
    np.testing.assert_allclose(channels, [GREY, cv2.equalizeHist(GREY), cv2.GaussianBlur(GREY, (5, 5), 0)], atol=1)
