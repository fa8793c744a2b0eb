"""The shipped denoiser, on an anatomy that it never met, and the parts that make it."""

import numpy as np
import pytest
import torch
from helpers import centred_grid, load, lowpet, save
from hypothesis import given
from hypothesis import strategies as st

from lowpet import Image
from lowpet.evaluate.metrics import Scorer, scored_brain
from lowpet.evaluate.realisation import Realisation
from lowpet.evaluate.robustness import robustness_rows
from lowpet.formats.images import read_image
from lowpet.image.gaussian import smooth
from lowpet.image.regions import Region
from lowpet.image.resample import resample_like, rescale
from lowpet.methods._denoiser import Example, Inputs
from lowpet.methods._denoising import run_denoiser, run_with_uncertainty
from lowpet.methods.keepnet import Keepnet
from lowpet.methods.keepnet.phantoms import Head
from lowpet.methods.keepnet.scans import varied_scans
from lowpet.methods.keepnet.training import _moved
from lowpet.methods.reconstruction.em import Osem
from lowpet.runtime.device import CPU
from lowpet.simulate.poisson import expected_scan, realisation
from lowpet.study.anatomy import head_for


@pytest.fixture(scope="module")
def model():
    return Keepnet().untrained()


@pytest.fixture(scope="module")
def pet(head):
    return Osem().run(realisation(expected_scan(head.pet, head.mu, 10e6), 0), CPU)[0]


@pytest.fixture(scope="module")
def scorer(head):
    return Scorer(head.pet, head.regions.data)


@pytest.fixture(scope="module")
def gaussian(pet, scorer):
    """The best width's NRMSE in each region."""
    return np.min([scorer([smooth(pet.data, mm, pet.voxel_mm)]).nrmse_percent for mm in (3, 4, 5, 6, 7)], axis=0)


def fallback(image):
    return image.facts["Denoising"]["fallback"][0]


def test_the_weights_are_small_and_never_met_a_test_head(model):
    assert Keepnet.shipped.stat().st_size < 10e6
    assert set(model.subjects) == {*(f"phantom-train-{n}" for n in range(1, 10)), "phantom-validation-1"}


def test_it_beats_smoothing_on_brain_and_lesions_whatever_the_mr_does(head, pet, model, gaussian):
    table = robustness_rows(Realisation([pet], None, model, CPU), head.t1, head.pet, head.regions.data, 0).set_index(
        "condition"
    )
    usual = table.loc["as given"].set_index("region")
    assert (usual.nrmse_percent < gaussian * [0.65, 0.9, 1]).all()
    assert usual.recovery_percent["brain"] == pytest.approx(100, abs=3) and usual.mr_lesion_percent["brain"] < 20
    assert 85 < usual.coverage_percent["brain"] < 97
    for condition in ("MR 3 mm off", "no MR"):
        assert (table.loc[condition].nrmse_percent[:2] < gaussian[:2]).all()


def test_the_command_serves_a_series_on_other_voxels_axes_and_units(head, pet, scorer, gaussian, tmp_path):
    other = rescale(pet, np.array([2.7, 2.7, 3.3])).reoriented(np.eye(4)[:, [2, 0, 1, 3]] * [-1, 1, -1, 1])
    series = save(tmp_path / "pet.nii", other.data[..., None] * [1e-4, 3e-4], other.affine)
    mr, spread = save(tmp_path / "t1.nii", 7 * head.t1.data, head.t1.affine), tmp_path / "spread.nii"
    lowpet("denoise", series, "--mr", mr, "--uncertainty", spread, "-o", tmp_path / "out.nii")
    (image, _, sidecar), half_width = load(tmp_path / "out.nii"), load(spread)[0]
    affine = read_image(tmp_path / "out.nii", series=True).affine
    assert (sidecar["Denoising"]["method"], sidecar["Denoising"]["fallback"]) == ("keepnet", [None, None])
    assert image.shape == half_width.shape == (*other.shape, 2) and np.allclose(affine, other.affine, atol=1e-4)
    assert image.min() >= 0 and image[..., 0].sum() == pytest.approx(1e-4 * other.data.sum(), rel=0.01)
    for data in (image, half_width):
        np.testing.assert_allclose(data[..., 1], 3 * data[..., 0], atol=0.01)
    assert scorer([resample_like(Image(1e4 * image[..., 0], affine), pet).data]).nrmse_percent[0] < 0.9 * gaussian[0]


def test_an_mr_that_does_not_match_is_left_out_and_it_says_so(head, pet, model, caplog):
    image = run_denoiser([pet], head.t1.with_data(head.t1.data[:, ::-1].copy()), model, CPU)
    assert "MR does not match" in fallback(image) and "MR does not match" in caplog.text
    assert not image.facts["Denoising"]["uses_mr"]
    np.testing.assert_array_equal(image.data, run_denoiser([pet], None, model, CPU).data)


def test_input_that_it_does_not_know_is_only_smoothed(pet, model):
    affine, coordinates = centred_grid((60, 60, 60), 2.0)
    ball = np.linalg.norm(coordinates, axis=0) < 55
    sparse = np.random.default_rng(0).poisson(0.01 * ball).astype(np.float32)
    for cause, image in {
        "not a head's": Image(np.float32(1 + ball), affine * [2, 2, 2, 1]),
        "noisier": Image(sparse, affine),
        "smoother": Image(smooth(ball, 25.0, 2.0), affine),
        "voxels of 8": rescale(pet, 8.0),
    }.items():
        out, half_width = run_with_uncertainty([image], None, model, CPU)
        assert cause in fallback(out) and out.data.sum() == pytest.approx(image.data.sum(), rel=0.03)
        assert 0 <= out.data.min() <= out.data.max() <= 1.001 * image.data.max() and half_width.data.max() > 0
    assert not run_denoiser([pet.with_data(0 * pet.data)], None, model, CPU).data.any()


def test_a_real_tumour_keeps_its_uptake(model, data):
    pet, mr, mask = (
        read_image(data / f"pet-t1-sarcoma/{name}.nii.gz") for name in ("PET_image", "MR_T1_image", "PET_mask")
    )
    images = pet.data, run_denoiser([pet], mr, model, CPU).data
    before, after = (image[mask.data > 0] for image in images)
    peaks = [smooth(image, 8.0, pet.voxel_mm)[mask.data > 0].max() for image in images]
    assert (after.mean(), peaks[1]) == pytest.approx((before.mean(), peaks[0]), rel=0.03)
    assert after.max() == pytest.approx(before.max(), rel=0.03)


def test_fine_tuning_moves_the_shipped_model_towards_a_new_target(head, pet, model):
    target, brain = smooth(head.pet.data, 8.0, pet.voxel_mm), scored_brain(head.regions.data)
    own = [Example("own", Inputs((pet,)), target, brain)]
    tuned = Keepnet(weights="fine-tuned", steps=8, patch=20, batch=2, learning_rate=1e-3).fit(own, own, 0, CPU, None)
    before, after = (np.std((run_denoiser([pet], None, each, CPU).data - target)[brain]) for each in (model, tuned))
    assert after < 0.9 * before and tuned.subjects == ("own", *model.subjects)
    assert run_denoiser([pet], head.t1, tuned, CPU).facts["Denoising"]["uses_mr"]


def test_a_varied_scan_shows_its_own_truth_and_hides_its_mr_lesions(data):
    rng = np.random.default_rng(4)
    head = Head.of(*head_for("synthseg", 3, [str(data / "heads/training_seg_03.nii.gz")], rng))
    scan = next(varied_scans(head, rng, CPU))
    regions, truth = scan["regions"].data, scan["truth"].data
    assert all(image.same_grid(scan["truth"]) for image in scan.values()) and set(np.unique(regions)) == set(Region)
    assert scan["pet"].data.sum() == pytest.approx(truth.sum(), rel=0.08)
    brain, hot, cold, hidden = (truth[regions == kind].mean() for kind in list(Region)[1:])
    assert cold < 0.6 * brain < hot / 2 and hidden == pytest.approx(brain, rel=0.3)


@given(corner=st.tuples(*[st.floats(1, 4)] * 3))
def test_a_patch_between_voxels_is_exact_for_a_quadratic(corner):
    def bowl(places):
        return places[0] ** 2 - 2 * places[1] + places[2] * places[0]

    found = _moved(torch.tensor(bowl(np.indices((12, 12, 12))))[None], np.array(corner), 5)[0]
    np.testing.assert_allclose(found, bowl(np.indices((5, 5, 5)) + np.reshape(corner, (3, 1, 1, 1))), atol=1e-3)
