import numpy as np
import pytest

from sonolex.scans.panes import find_panes
from sonolex.scans.reading import from_array
from sonolex.study.cohort.phantoms import draw_labels, draw_scan


def phantom(seed, **labels):
    rng = np.random.default_rng(seed)
    return draw_scan(rng, draw_labels(rng, seed % 2 == 0) | labels)[0]


def boxes(screen):
    return [pane.box for pane in find_panes(from_array(screen.astype(np.uint8)))]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("gap", "shade"), [(0, 0), (2, 255), (30, 0)])
def test_two_views_side_by_side(seed, gap, shade):
    screen = np.pad(np.hstack([phantom(seed), np.full((300, gap), shade), phantom(seed + 9)[:, :300]]), 40)
    np.testing.assert_allclose(boxes(screen), [(40, 40, 420, 340), (420 + gap, 40, 720 + gap, 340)], atol=2)


def test_four_views_and_a_mirror_image():
    assert len(boxes(np.block([[np.pad(phantom(2 * row + column), 5) for column in (0, 1)] for row in (0, 1)]))) == 4
    assert boxes(np.hstack([phantom(0), phantom(0)[:, ::-1]])) == [(0, 0, 380, 300), (380, 0, 760, 300)]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("shade", [0, 0.2, 0.6])
def test_the_sharp_edge_of_a_shadow_is_no_seam(seed, shade):
    scan = phantom(seed, posterior="combined").astype(float)
    scan[40:, 150:240] *= shade
    assert len(boxes(scan)) == 1


@pytest.mark.parametrize("seed", range(6))
def test_a_dense_shadow_is_no_gap(seed):
    scan = phantom(seed, posterior="shadowing").astype(float)
    scan[25:] *= 1 - np.exp(-(((np.arange(380) - 190) / 45) ** 6))
    assert len(boxes(scan)) == 1
