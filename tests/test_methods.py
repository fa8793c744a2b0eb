"""The registry, training, inference, model files and `lowpet denoise`."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import load, lowpet, refused, save
from safetensors.numpy import save_file
from toys import AFFINE, COORDINATES, INSIDE, TEST, TRAIN, VALIDATION, error

from lowpet import Image, InputError
from lowpet.io.models import read_model, write_model
from lowpet.methods._denoising import run_denoiser
from lowpet.methods.denoising.gaussian import Gaussian
from lowpet.methods.denoising.micronet import Micronet
from lowpet.methods.denoising.nlm import Nlm
from lowpet.methods.denoising.tv import TotalVariation
from lowpet.runtime.device import CPU

QUICK = Micronet(steps=300, patch=14, batch=4)


@pytest.fixture(scope="module")
def model():
    return QUICK.fit(TRAIN, VALIDATION, 0, CPU, None)


@pytest.mark.parametrize("kind", [Gaussian, Nlm, TotalVariation])
def test_a_tuned_filter_is_at_its_optimum(kind):
    tuned = kind().fit([TEST], [], 0, CPU, None)
    best = getattr(tuned.method, kind.strength.setting)
    errors = [
        error(kind(**{kind.strength.setting: best * factor}).apply(TEST.inputs, tuned, CPU)) for factor in (1, 0.7, 1.4)
    ]
    assert errors[0] <= min(errors) + 1e-3 and errors[0] < error(TEST.inputs.pets[0].data) and tuned.subjects == ("s3",)


def test_the_network_learns_on_every_device(device):
    trained = QUICK.fit(TRAIN, VALIDATION, 0, device, None)
    smoothed = Gaussian().fit(TRAIN, [], 0, CPU, None)
    assert error(run_denoiser(TEST.inputs.pets, TEST.inputs.mr, trained, device).data) < 0.8 * error(
        run_denoiser(TEST.inputs.pets[:1], None, smoothed, CPU).data
    )
    assert trained.subjects == ("s0", "s1", "s2") and trained.training["device"] == device.card


def test_a_time_budget_stops_whole_volume_training():
    assert Micronet(steps=10**6, minutes=1e-9, patch=None).fit(TRAIN, VALIDATION, 0, CPU, None).training["steps"] == 1


def test_a_model_file_describes_itself(model, tmp_path):
    write_model(model, path := tmp_path / "model.safetensors")
    read = read_model(path)
    assert (read.method, read.subjects, read.training, read.uses_mr) == (QUICK, model.subjects, model.training, True)
    np.testing.assert_array_equal(
        *(run_denoiser(TEST.inputs.pets, TEST.inputs.mr, each, CPU).data for each in (model, read))
    )
    for metadata, message in (({"lowpet": '{"format": 2}'}, "upgrade lowpet"), (None, "not a whole lowpet model")):
        save_file(model.weights, path, metadata)
        with pytest.raises(InputError, match=message):
            read_model(path)


def test_denoising_follows_units_axis_order_and_empty_space(model):
    def padded(voxels):
        shift = np.eye(4)
        shift[:3, 3] = -voxels
        return [Image(np.pad(pet.data, voxels), pet.affine @ shift) for pet in TEST.inputs.pets]

    mr, turn = TEST.inputs.mr, np.eye(4)[:, [2, 0, 1, 3]] * [-1, 1, -1, 1]
    expected = run_denoiser(padded(10), mr, model, CPU).data
    changed = [pet.with_data(pet.data / 1e4).reoriented(turn) for pet in padded(20)]
    found = run_denoiser(changed, mr.with_data(mr.data * 7), model, CPU)
    assert found.same_grid(changed[0]) and found.data.min() >= 0 and not found.data[0].any()
    np.testing.assert_allclose(1e4 * found.reoriented().data[10:-10, 10:-10, 10:-10], expected, atol=1)


def test_denoise_command(model, tmp_path):
    write_model(model, weights := tmp_path / "model.safetensors")
    pet, out = save(tmp_path / "pet.nii", TEST.inputs.pets[0].data[..., None] * [1, 2], AFFINE), tmp_path / "out.nii.gz"
    mr = save(tmp_path / "mr.nii", TEST.inputs.mr.data, AFFINE)
    for options, name in {
        ("--method", "gaussian"): "gaussian",
        ("--mr", mr, "--method", "nlm", "--set", "omega=0.5"): "nlm",
        ("--mr", mr, "--model", weights): "micronet",
    }.items():
        lowpet("denoise", pet, *options, "-o", out)
        image, _, sidecar = load(out)
        assert sidecar["Denoising"]["method"] == name and error(image[..., 0]) < error(TEST.inputs.pets[0].data)
        np.testing.assert_allclose(image[..., 1], 2 * image[..., 0], atol=1)
    lowpet("denoise", pet, "--method", "gaussian", "--set", "fwhm_mm=0", "-o", out)
    np.testing.assert_array_equal(load(out)[0][..., 0], TEST.inputs.pets[0].data)

    write_model(
        replace(model, method=QUICK.model_copy(update={"single_image_share": 0})), strict := tmp_path / "s.safetensors"
    )
    elsewhere = save(tmp_path / "far.nii", TEST.inputs.mr.data, AFFINE + np.eye(4, k=3) * 500)
    for options, message in {
        ("--method", "nlm"): "needs an MR",
        ("--method", "micronet"): "--model",
        ("--method", "osem"): "works from the counts",
        ("--method", "magic"): "not a denoiser; choose from",
        ("--set", "fwhm_mm=3"): "keepnet, the default method: fwhm_mm: unknown key",
        ("--method", "gaussian", "--set", "fwhm=3"): "did you mean 'fwhm_mm'",
        ("--mr", mr, "--model", strict): "--psf-pet",
        ("--method", "gaussian", "--set", "fwhm_mm=["): "valid number",
        ("--method", "tv", "--uncertainty", tmp_path / "u.nii"): "gives no uncertainty",
        ("--uncertainty", tmp_path / "no.nii.gz"): "would overwrite the output",
        ("--mr", elsewhere): "does not cover",
    }.items():
        assert message in refused("denoise", pet, *options, "-o", tmp_path / "no.nii")
    for name in ("pet.nii", "pet.nii.gz"):
        assert "would overwrite" in refused("denoise", pet, "-o", tmp_path / name)


def test_a_network_keeps_the_activity_of_an_unfamiliar_image(model):
    unfamiliar = [
        pet.with_data(pet.data + np.float32(9000) * INSIDE * (COORDINATES[0] > 0)) for pet in TEST.inputs.pets
    ]
    unchecked = replace(model, method=QUICK.model_copy(update={"conserve_mm": 0}))
    kept, free = (
        run_denoiser(unfamiliar, TEST.inputs.mr, each, CPU).data.sum() / unfamiliar[0].data.sum()
        for each in (model, unchecked)
    )
    assert abs(kept - 1) < 0.03 < abs(free - 1)
