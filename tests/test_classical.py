"""FBP, total variation and Richardson-Lucy, against geometry and scikit-image."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from skimage import restoration

from lowpet import MMR, Grid, Projector
from lowpet.acquisition.model import AcquisitionModel
from lowpet.image.gaussian import blur, gaussian_taps
from lowpet.image.richardson_lucy import deconvolved
from lowpet.image.total_variation import total_variation
from lowpet.recon.fbp import fbp

GRID = Grid((72, 72, MMR.slices), (2.5, 2.5, MMR.slice_mm), (40.0, -25.0))
X, Y, Z = np.meshgrid(*map(GRID.axis_mm, range(3)), indexing="ij")


def scanned(lengths_mm):
    """FBP of exact line integrals, worked out from the crystals' positions, with gaps, a norm and a background."""
    projector = Projector(MMR, GRID, circular=True)
    window, integrals = projector.window, np.empty(projector.sinogram_shape, np.float32)
    first, second = MMR.ring_xy_mm(window.crystals)
    z_mm = (MMR.plane_slice - (MMR.slices - 1) / 2) * MMR.slice_mm
    rise_mm = MMR.plane_ring_difference * MMR.ring_pitch_mm
    for view in range(MMR.views):
        middle = [*((first + second)[view].T[..., None] / 2), z_mm]
        along = [*((second - first)[view].T[..., None]), rise_mm]
        length = np.sqrt(sum(part**2 for part in along))
        integrals[view] = lengths_mm(middle, [part / length for part in along])
    factors = torch.rand(integrals.shape, generator=torch.Generator().manual_seed(0)) + 0.5
    factors *= torch.from_numpy(window.on_crystals)[..., None]
    model = AcquisitionModel(projector, factors, 3 * factors)
    return fbp(model, factors * (torch.from_numpy(integrals) + 3), hann=False).numpy()


def ball(centre_mm, radius_mm):
    def lengths_mm(middle, along):
        apart = [c - m for c, m in zip(centre_mm, middle, strict=True)]
        miss = sum(a**2 for a in apart) - sum(a * u for a, u in zip(apart, along, strict=True)) ** 2
        return 2 * np.sqrt(np.maximum(radius_mm**2 - miss, 0))

    return lengths_mm


def distance_mm(centre_mm):
    return np.sqrt((X - centre_mm[0]) ** 2 + (Y - centre_mm[1]) ** 2 + (Z - centre_mm[2]) ** 2)


def test_fbp_gives_a_balls_concentration_and_keeps_a_far_point_in_its_slices():
    large, small = (25.0, -10.0, -45.0), (85.0, -70.0, 50.0)
    image = scanned(lambda *line: ball(large, 50)(*line) + 10 * ball(small, 5)(*line))
    inside = image[distance_mm(large) < 40]
    assert inside.mean() == pytest.approx(1, abs=0.02) and inside.std() < 0.03
    assert abs(image[(distance_mm(large) > 60) & (distance_mm(small) > 30)].mean()) < 0.005
    near = image * (distance_mm(small) < 9)
    assert [(near * axis).sum() / near.sum() for axis in (X, Y, Z)] == pytest.approx(small, abs=0.5)
    # So far off the axis, this holds only if oblique lines are rebinned to the right slices.
    assert image[distance_mm(small) < 2.5].mean() > 8


@pytest.mark.parametrize("weight", [0.1, 0.5])
def test_total_variation_is_scikit_images(weight):
    rng = np.random.default_rng(0)
    image = np.kron(rng.random((3, 4, 3)), np.ones((6, 5, 7))) + rng.normal(0, 0.2, (18, 20, 21))
    expected = restoration.denoise_tv_chambolle(image, weight, eps=0, max_num_iter=3000)
    np.testing.assert_allclose(total_variation(image, 2 * weight, 2.0, 400), expected, atol=0.01)
    assert np.std(total_variation(image, 2 * weight, 2.0) - expected) < 0.01


@given(shape=st.tuples(*[st.integers(1, 9)] * 3), weight=st.floats(0.01, 3), seed=st.integers(0, 99))
def test_total_variation_keeps_the_sum_and_lowers_the_variation(shape, weight, seed):
    image = np.random.default_rng(seed).random(shape, np.float32)
    out = total_variation(image, weight, (1.0, 2.0, 3.0))
    assert out.sum() == pytest.approx(image.sum(), rel=1e-4) and out.std() <= image.std() + 1e-6


def test_richardson_lucy_is_scikit_images_in_any_units():
    truth = np.pad(np.random.default_rng(0).random((8, 9, 7), np.float32), 12)
    image = blur(truth, 4.5, 2.0)
    kernel = np.einsum("i,j,k->ijk", *gaussian_taps(4.5, 2.0))
    expected = restoration.richardson_lucy(image.astype(float), kernel, 20, clip=False, filter_epsilon=1e-9)
    np.testing.assert_allclose(deconvolved(image * 5000, 4.5, 2.0, 20) / 5000, expected, atol=2e-3)
    assert np.linalg.norm(expected - truth) < np.linalg.norm(image - truth)
