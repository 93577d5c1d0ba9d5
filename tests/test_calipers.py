import numpy as np
import pytest

from sonolex.scans.calipers import measured_box, without_calipers
from sonolex.study.cohort.marks import draw_calipers
from sonolex.study.cohort.phantoms import example_phantom

GREY, BOX = example_phantom(), (120, 90, 260, 170)
WHOLE = (0, 0, *GREY.shape[::-1])


@pytest.mark.parametrize("seed", range(5))
def test_calipers_are_painted_out_and_say_what_was_measured(seed):
    draw_calipers(marked := GREY.copy(), BOX, np.random.default_rng(seed))
    before = marked.copy()
    painted, crosses = without_calipers(marked, (20, 10, *WHOLE[2:]))
    errors = [np.square(picture.astype(int) - GREY).sum() for picture in (painted, marked)]
    assert errors[0] < 0.1 * errors[1] and (marked == before).all()
    np.testing.assert_allclose(measured_box(crosses), BOX, atol=9)


def test_marks_that_are_open_in_the_middle_are_found():
    marked = GREY.copy()
    for x in (100, 200):
        marked[150, x - 8 : x + 9] = marked[142:159, x] = 240
        marked[148:153, x - 2 : x + 3] = GREY[148:153, x - 2 : x + 3]
    np.testing.assert_allclose(without_calipers(marked, WHOLE)[1], [(100, 150), (200, 150)], atol=1)


def test_a_scan_without_calipers_is_left_as_it_is():
    painted, crosses = without_calipers(GREY, WHOLE)
    assert painted is GREY and measured_box(crosses) is None
