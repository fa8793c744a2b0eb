"""What `denoise` promises of every network, whatever its weights: clear features stay, and masks hold."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from helpers import centred_grid
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation
from toys import TEST

from lowpet import Image
from lowpet.image.gaussian import smooth
from lowpet.image.masks import support
from lowpet.image.resample import rescale
from lowpet.methods._denoiser import Estimate, Model
from lowpet.methods._denoising import run_denoiser, run_with_uncertainty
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
    return np.median(smooth(pet, 10.0, VOXEL_MM)[BRAIN & (pet != 0)])


NETWORKS = {
    "zeros": lambda: stand_in(np.zeros_like),
    "not a number": lambda: stand_in(lambda pet: pet * np.nan),
    "healthy brain": lambda: stand_in(lambda pet: UPTAKE * level(pet)),
    "heavy smoothing": lambda: stand_in(lambda pet: smooth(pet, 20.0, VOXEL_MM)),
    "shell": lambda: stand_in(lambda pet: 4 * np.abs(smooth(pet, 5.0, VOXEL_MM) - smooth(pet, 14.0, VOXEL_MM))),
    "random weights": untrained_micronet,
}


@cache
def keepnet():
    return Keepnet().untrained()


def assert_kept(pet, out, size_mm, noise, undone_mm=0.0):
    """The ball's core, the ball with its blur, and a shell round it each hold the input's activity.

    That is within a tenth, or else within what noise could explain: 8 standard errors, where the guard acts from 4.5
    of a smoothed image whose best width may be a factor of 1.4 from the region's. The edge of a very hot ball counts
    as noise too, so the shell may be off by a further 0.02 % of the ball's value. For an output that has undone
    some blur, the input may lie anywhere between it and its blurred self.
    """
    radius_mm, unit = size_mm / 2, level(pet.data)
    least, blurred = 0.15 + 2e-4 * float(pet.data.max() / unit), smooth(out.data, undone_mm, VOXEL_MM)
    regions = (0, max(radius_mm - 3, 3)), (0, radius_mm + 4), (radius_mm + 6, radius_mm + 14)
    for inner_mm, outer_mm in regions:
        region = (inner_mm <= FROM_LESION_MM) & (outer_mm > FROM_LESION_MM)
        before, *ends = (float(each[region].mean() / unit) for each in (pet.data, out.data, blurred))
        after = np.clip(before, *sorted(ends))
        error = noise * np.sqrt(max(before, 1) / region.sum())
        assert after == pytest.approx(before, abs=max(0.1 * abs(before), 8 * error, least)), (inner_mm, outer_mm)


def drawn(count, **ranges):
    """Seeded cases. A list gives one of its items, and a pair a number between the two, evenly in the logarithm."""
    rng = np.random.default_rng(0)

    def one(each):
        return each[rng.integers(len(each))] if isinstance(each, list) else float(np.exp(rng.uniform(*np.log(each))))

    return [tuple(map(one, ranges.values())) for _ in range(count)]


ANY = {"noise": (0.05, 2), "kind": ["counts", "signed", "filtered"], "unit": (1e-12, 1e12), "mr_shift": [0, 9]}


@pytest.mark.parametrize(
    ("network", "contrast", "size_mm", "noise", "kind", "unit", "mr_shift"),
    [
        *drawn(20, network=list(NETWORKS), contrast=(2, 10_000), size_mm=(5, 60), **ANY),
        # A smaller defect cannot be told from the blur that a network may undo.
        *drawn(5, network=list(NETWORKS), contrast=[0], size_mm=(10, 60), **ANY),
        ("healthy brain", 2, 20, 0.3, "counts", 1, 0),
        ("healthy brain", 0, 20, 0.3, "counts", 1, 0),
        ("healthy brain", 3, 30, 3.5, "counts", 1, 0),
        ("zeros", 0, 16.7, 0.135, "filtered", 1, 0),
        ("zeros", 10_000, 5, 1, "counts", 1, 0),
        ("shell", 10_000, 60, 1, "signed", 1, 0),
    ],
)
def test_a_clear_lesion_survives_any_network(network, contrast, size_mm, noise, kind, unit, mr_shift):
    pet = scan(contrast, size_mm, noise, kind)
    pet, mr = pet.with_data(pet.data * np.float32(unit)), MR.with_data(np.roll(MR.data, mr_shift, 0))
    out = run_denoiser([pet], mr, NETWORKS[network](), CPU, align=False)
    assert np.isfinite(out.data).all() and (kind == "signed" or out.data.min() >= 0)
    assert_kept(pet, out, size_mm, noise, undone_mm=0.0 if contrast else 4.5)  # a defect may be as cold as it truly is


@pytest.mark.parametrize(
    ("contrast", "size_mm", "noise", "unit"),
    [(54, 20, 0.4, 1), *drawn(2, contrast=(2, 10_000), size_mm=(5, 60), noise=(0.1, 2), unit=(1e-6, 1e6))],
)
def test_keepnet_keeps_a_lesion_and_its_interval_holds_it(contrast, size_mm, noise, unit):
    pet = scan(contrast, size_mm, noise)
    pet = pet.with_data(pet.data * np.float32(unit))
    out, half_width = run_with_uncertainty([pet], MR, keepnet(), CPU, align=False)
    assert_kept(pet, out, size_mm, noise, undone_mm=4.5)
    core = max(size_mm / 2 - 3, 3) > FROM_LESION_MM
    assert np.mean(np.abs(out.data - contrast * unit)[core] <= half_width.data[core]) > 0.6 or size_mm < 12
    assert np.median(half_width.data[BRAIN & (size_mm / 2 + 15 < FROM_LESION_MM)]) < unit
    if contrast > 30 and size_mm > 10:
        assert out.facts["Denoising"]["guard"][0]["bypassed_ml"] > np.pi / 6 * size_mm**3 / 1e3


@pytest.mark.parametrize("litres", [0.2, 0.6])
def test_a_hot_lesion_survives_in_a_small_object(litres):
    ball = np.linalg.norm(COORDINATES, axis=0) < 62 * litres ** (1 / 3)
    pet = scan(300, 12)
    pet = pet.with_data(pet.data * ball)
    assert_kept(pet, run_denoiser([pet], None, NETWORKS["shell"](), CPU), 12, noise=0.3)


@pytest.mark.parametrize(("noise", "kind"), [(0.2, "counts"), (1.5, "counts"), (1.0, "signed"), (0.5, "filtered")])
def test_the_guard_leaves_a_right_answer_alone(noise, kind):
    out = run_denoiser([scan(noise=noise, kind=kind)], None, stand_in(lambda pet: UPTAKE), CPU)
    assert np.abs(out.data - UPTAKE).sum() < 1e-3 * UPTAKE.sum()
    assert out.facts["Denoising"]["guard"][0]["restored_percent"] < 0.1


def test_the_interval_widens_and_the_sidecar_tells_where_the_guard_acts():
    out, half_width = run_with_uncertainty([scan(3, 20)], None, stand_in(lambda pet: UPTAKE), CPU)
    core, record = FROM_LESION_MM < 7, out.facts["Denoising"]["guard"][0]
    assert np.mean(np.abs(out.data - 3)[core] < half_width.data[core]) > 0.8
    assert np.mean(half_width.data[BRAIN & (FROM_LESION_MM > 40)] > 0) < 0.01
    assert 4 < record["restored_ml"] < 60 and record["restored_percent"] > 0.5 and record["bypassed_ml"] == 0


def test_filters_and_networks_that_are_asked_to_be_raw_are_not_guarded():
    pet, model = scan(100), NETWORKS["zeros"]()
    filtered = run_denoiser([pet], None, Gaussian(fwhm_mm=12).untrained(), CPU)
    np.testing.assert_allclose(filtered.data, smooth(pet.data, 12.0, VOXEL_MM), rtol=1e-5)
    raw = replace(model, method=model.method.model_copy(update={"conserve_mm": 0}))
    for out in run_denoiser([pet], None, raw, CPU), run_denoiser([pet], None, model, CPU, guard=False):
        assert not out.data.any() and out.facts["Denoising"]["guard"] is filtered.facts["Denoising"]["guard"] is None


@pytest.mark.parametrize(("kind", "resampled"), [("counts", False), ("signed", False), ("counts", True)])
def test_with_fewer_counts_than_it_knows_keepnet_keeps_a_large_lesion(kind, resampled):
    """The noise is that of 0.3 M counts. Resampling to the network's voxels hides it, so only the guard is left.

    Otherwise it is smoothed by 13 mm, which takes a fifth off the core.
    """
    zoom = np.diag([1 if resampled else 0.93] * 3 + [1])
    pet = scan(3, 35, noise=5, kind=kind).moved(zoom)
    out, core = run_denoiser([pet], MR.moved(zoom), keepnet(), CPU, align=False), FROM_LESION_MM < 14
    assert resampled or "noisier" in out.facts["Denoising"]["fallback"][0] == out.facts["Warnings"][0]
    assert out.data[core].mean() == pytest.approx(pet.data[core].mean(), rel=0.15 if resampled else 0.25)
    assert out.data.sum() == pytest.approx(pet.data.sum(), rel=0.02)


@pytest.mark.parametrize("network", ["keepnet", "random weights"])
def test_negative_voxels_do_not_raise_the_mean(network):
    pet = scan(noise=1.5, kind="signed")
    out = run_denoiser([pet], MR, keepnet() if network == "keepnet" else untrained_micronet(), CPU, align=False)
    air = ~ndimage.binary_dilation(BRAIN, iterations=6)
    assert out.facts["Denoising"]["fallback"] == [None] and pet.data.clip(min=0)[air].mean() > 0.5
    assert out.data[~air].mean() == pytest.approx(pet.data[~air].mean(), rel=0.02)
    assert out.data[air].mean() == pytest.approx(pet.data[air].mean(), abs=0.015)


def test_the_fallback_smooths_by_what_it_says():
    affine, coordinates = centred_grid((70, 60, 60), 4.0)
    nodule = np.linalg.norm(coordinates, axis=0) < 5
    body = Image(np.random.default_rng(0).gamma(25 * smooth(1 + 5.0 * nodule, 5.0, 4.0), 0.04).astype("f4"), affine)
    out = run_denoiser([body], None, keepnet(), CPU)
    said_mm = float(re.fullmatch(r".*smoothed by (\S+) mm instead", out.facts["Denoising"]["fallback"][0])[1])
    expected = ndimage.gaussian_filter(body.data, said_mm / 2.355 / 4.0, mode="nearest")
    np.testing.assert_allclose(out.data, expected, rtol=0.01)


@pytest.mark.parametrize("network", ["keepnet", "keepnet's fallback", "random weights"])
def test_a_masked_image_keeps_its_activity_in_its_mask(network):
    pet = rescale(scan(), 8.0 if "fallback" in network else 2.6)
    mask = np.linalg.norm(pet.world_mm(np.indices(pet.shape).T).T, axis=0) < 55
    mask[::7] = False  # gaps as narrow as sulci
    pet, model = pet.with_data(pet.data * mask), keepnet() if "keepnet" in network else untrained_micronet()
    out = run_denoiser([pet], MR, model, CPU, align=False)
    assert not out.data[~mask].any() and out.data.sum() == pytest.approx(pet.data.sum(), rel=0.01)


@pytest.mark.parametrize("mean", [0.3, 1.0, 5.0])
def test_zeros_that_noise_leaves_are_no_mask(mean):
    found = support(np.random.default_rng(0).poisson(mean * BRAIN * (1 + 20 * GREY)))
    assert found[ndimage.binary_erosion(BRAIN, iterations=3)].mean() > 0.995
    assert not found[~ndimage.binary_dilation(BRAIN)].any()


def test_nor_are_those_of_a_clipped_image():
    clipped = smooth(scan(noise=1.5, kind="signed").data, 3.0, VOXEL_MM).clip(min=0)
    assert np.mean(clipped[BRAIN] == 0) > 0.05 and support(clipped)[BRAIN].mean() > 0.995


def test_a_ragged_mask_is_a_mask():
    mask = BRAIN & (np.abs(smooth(np.random.default_rng(1).normal(size=BRAIN.shape), 6.0, VOXEL_MM)) < 0.03)
    found = support(scan().data * mask)
    assert found[mask].all() and found[~mask].sum() < 0.002 * mask.sum()


@settings(max_examples=30)
@given(
    shape=st.tuples(*[st.sampled_from([1, 2, 7, 24])] * 3),
    voxel_mm=st.sampled_from([0.5, 3.0, 20.0]),
    fill=st.sampled_from(["zeros", "ones", "negative", "one voxel", "noise"]),
)
def test_odd_images_give_finite_results(shape, voxel_mm, fill):
    noise = np.random.default_rng(0).normal(size=shape)
    data = {"zeros": 0 * noise, "ones": noise**0, "negative": -np.abs(noise), "one voxel": noise == noise.max()}
    pet = Image(data.get(fill, noise).astype("f4"), np.diag([voxel_mm] * 3 + [1]))
    with np.errstate(divide="raise", invalid="raise", over="raise"):
        images = run_with_uncertainty([pet], None, NETWORKS["heavy smoothing"](), CPU)
    assert all(np.isfinite(image.data).all() for image in images)


@pytest.mark.parametrize(("contrast", "shift_mm", "degrees"), [(None, (2, -2, 2), 0), (1000, (0, 1, 2), 3)])
def test_an_mr_that_is_a_few_mm_off_is_aligned(contrast, shift_mm, degrees):
    pet, model, off = scan(contrast), Nlm(omega=0.5).untrained(), np.eye(4)
    off[:3, :3], off[:3, 3] = Rotation.from_euler("z", degrees, degrees=True).as_matrix(), shift_mm
    out, unaligned = (run_denoiser([pet], MR.moved(off), model, CPU, align=align) for align in (True, False))
    left = np.array(out.facts["MovingToFixedRAS"]) @ off - np.eye(4)
    assert np.linalg.norm(left[:3, :3] @ COORDINATES[:, BRAIN] + left[:3, 3:], axis=0).max() < 1
    assert "out of place" in out.facts["Warnings"][0] and "MovingToFixedRAS" not in unaligned.facts
    after, before = (np.abs(each.data - UPTAKE)[BRAIN & (FROM_LESION_MM > 30)].mean() for each in (out, unaligned))
    assert after < 0.8 * before


@pytest.mark.parametrize("small", [False, True])
def test_a_well_placed_mr_is_left_exactly_alone(small):
    """In the small ball, registration finds a false peak 26 mm away."""
    pet, mr, model = scan(), MR, Nlm(omega=0.5).untrained()
    if small:
        pet, mr = TEST.inputs.pets[0], TEST.inputs.mr
        pet = Image(np.pad(pet.data, 10), pet.affine @ (np.eye(4) - np.outer([10, 10, 10, 0], [0, 0, 0, 1])))
    out, given = (run_denoiser([pet], mr, model, CPU, align=align) for align in (True, False))
    np.testing.assert_array_equal(out.data, given.data)
    assert "MovingToFixedRAS" not in out.facts and not out.facts["Warnings"]
