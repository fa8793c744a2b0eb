"""What `denoise` promises of every network, whatever its weights: clear features stay, and masks hold."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from helpers import centred_grid
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

from lowpet import Image
from lowpet.api.denoising import denoise, denoise_with_uncertainty
from lowpet.image.gaussian import smooth
from lowpet.image.masks import support
from lowpet.methods._denoiser import Estimate, Model
from lowpet.methods.denoising.gaussian import Gaussian
from lowpet.methods.denoising.micronet import Micronet
from lowpet.methods.denoising.nlm import Nlm
from lowpet.methods.keepnet import Keepnet
from lowpet.runtime.device import CPU

VOXEL_MM = 2.25
AFFINE, COORDINATES = centred_grid((60, 68, 56), VOXEL_MM)
BRAIN = np.linalg.norm(COORDINATES / np.reshape([62, 72, 58], (3, 1, 1, 1)), axis=0) < 1
GREY = smooth(np.random.default_rng(0).normal(size=BRAIN.shape), 14.0, VOXEL_MM) > 0
UPTAKE = BRAIN * (0.7 + 0.6 * GREY) + 0.02
MR = Image(np.float32(BRAIN * (150 - 50 * GREY)), AFFINE)
FROM_LESION_MM = np.linalg.norm(COORDINATES - np.reshape([10, -8, 5], (3, 1, 1, 1)), axis=0)


def scan(contrast=None, size_mm=20.0, noise=0.3, kind="counts", seed=0):
    """A head with a ball. `noise` is a voxel's standard deviation at an uptake of 1, before any filter."""
    truth = UPTAKE if contrast is None else np.where(size_mm / 2 > FROM_LESION_MM, contrast, UPTAKE)
    mean, rng = smooth(truth, 4.5, VOXEL_MM).astype(float), np.random.default_rng(seed)
    noisy = rng.normal(mean, noise) if kind == "signed" else rng.gamma(mean / noise**2, noise**2)
    return Image(smooth(noisy, 5.0 * (kind == "filtered"), VOXEL_MM), AFFINE)


def stand_in(answer):
    """A model whose network makes `answer(pet)`, and is sure of it."""

    class StandIn(Keepnet):
        def estimate(self, inputs, model, device):
            image = np.float32(answer(inputs.pets[0].data))
            return Estimate(image, 0 * image)

    return Model(StandIn(), uses_mr=True)


@cache
def untrained_micronet():
    torch.manual_seed(0)
    weights = {name: values.numpy() for name, values in Micronet().build().state_dict().items()}
    return Model(Micronet(), uses_mr=True, weights=weights)


def level(pet):
    return np.median(smooth(pet, 10.0, VOXEL_MM)[BRAIN])


NETWORKS = {
    "zeros": lambda: stand_in(np.zeros_like),
    "not a number": lambda: stand_in(lambda pet: pet * np.nan),
    "healthy brain": lambda: stand_in(lambda pet: UPTAKE * level(pet)),
    "heavy smoothing": lambda: stand_in(lambda pet: smooth(pet, 20.0, VOXEL_MM)),
    "shell": lambda: stand_in(lambda pet: 4 * np.abs(smooth(pet, 5.0, VOXEL_MM) - smooth(pet, 14.0, VOXEL_MM))),
    "random weights": untrained_micronet,
}


@pytest.fixture(scope="module")
def keepnet():
    return Keepnet().untrained()


def assert_kept(pet, out, size_mm, noise):
    """The ball's core, the ball with its blur, and a shell round it each hold the input's activity.

    That is within a tenth, or else within what noise could explain: 8 standard errors, where the guard acts from 4.5
    of a smoothed image whose best width may be a factor of 1.4 from the region's.
    """
    radius_mm, unit = size_mm / 2, level(pet.data)
    regions = (0, max(radius_mm - 3, 3)), (0, radius_mm + 4), (radius_mm + 6, radius_mm + 14)
    for inner_mm, outer_mm in regions:
        region = (inner_mm <= FROM_LESION_MM) & (outer_mm > FROM_LESION_MM)
        before, after = (float(each.data[region].mean() / unit) for each in (pet, out))
        error = noise * np.sqrt(max(before, 1) / region.sum())
        assert after == pytest.approx(before, abs=max(0.1 * abs(before), 8 * error, 0.15)), (inner_mm, outer_mm)


def powers(low, high):
    return st.floats(np.log(low), np.log(high)).map(np.exp)


@settings(max_examples=40)
@given(
    network=st.sampled_from(list(NETWORKS)),
    contrast=powers(2, 10_000) | st.just(0.0),
    size_mm=powers(5, 60),
    noise=powers(0.05, 2),
    kind=st.sampled_from(["counts", "signed", "filtered"]),
    unit=powers(1e-12, 1e12),
    mr_shift=st.sampled_from([0, 9]),
)
@example(network="healthy brain", contrast=2, size_mm=20, noise=0.3, kind="counts", unit=1, mr_shift=0)
@example(network="healthy brain", contrast=0, size_mm=20, noise=0.3, kind="counts", unit=1, mr_shift=0)
@example(network="healthy brain", contrast=3, size_mm=30, noise=3.5, kind="counts", unit=1, mr_shift=0)
@example(network="zeros", contrast=10_000, size_mm=5, noise=1, kind="counts", unit=1, mr_shift=0)
@example(network="shell", contrast=10_000, size_mm=60, noise=1, kind="signed", unit=1, mr_shift=0)
def test_a_clear_lesion_survives_any_network(network, contrast, size_mm, noise, kind, unit, mr_shift):
    pet = scan(contrast, size_mm, noise, kind)
    pet, mr = pet.with_data(pet.data * np.float32(unit)), MR.with_data(np.roll(MR.data, mr_shift, 0))
    out = denoise([pet], mr, NETWORKS[network](), CPU, align=False)
    assert np.isfinite(out.data).all() and (kind == "signed" or out.data.min() >= 0)
    assert_kept(pet, out, size_mm, noise)
