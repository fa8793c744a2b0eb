import json

import numpy as np
import pytest
from helpers import centred_grid, load, lowpet, refused, save
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import RigidTransform, Rotation

from lowpet import Image, InputError
from lowpet.formats.images import read_image
from lowpet.image.gaussian import blur, smooth
from lowpet.image.masks import brain_from_pet, foreground
from lowpet.image.nlm import guided_nlm
from lowpet.image.registration import register
from lowpet.image.resample import resample, rescale
from lowpet.projectors.psf import apply_psf
from lowpet.runtime.tensors import as_tensor

shapes = st.tuples(st.integers(1, 9), st.integers(1, 9), st.integers(1, 70))


@given(shape=shapes, fwhm_mm=st.floats(0, 15))
def test_the_psf_is_scipys_gaussian(device, shape, fwhm_mm):
    image, voxel_mm = np.random.default_rng(0).random((2, *shape), np.float32), (1.0, 3.0, 2.0)
    expected = ndimage.gaussian_filter(image, [0, *(fwhm_mm / 2.35482 / np.array(voxel_mm))], mode="constant")
    np.testing.assert_allclose(apply_psf(as_tensor(image), fwhm_mm, voxel_mm, device).cpu(), expected, atol=1e-5)


@given(shape=shapes, fwhm_mm=st.floats(0, 30))
def test_smoothing_keeps_a_uniform_image(shape, fwhm_mm):
    np.testing.assert_allclose(smooth(np.full(shape, 7.0), fwhm_mm, (1, 2, 3)), 7, rtol=1e-5)


@given(shape=shapes, omega=st.floats(0.02, 5), widths=st.tuples(*[st.sampled_from([1, 3, 5, 7])] * 3))
def test_nlm_follows_its_definition(device, shape, omega, widths):
    image, guide = np.random.default_rng(1).random((2, *shape))
    expected = np.empty(shape)
    for j in np.ndindex(shape):
        box = tuple(slice(max(at - width // 2, 0), at + width // 2 + 1) for at, width in zip(j, widths, strict=True))
        expected[j] = np.average(image[box], weights=np.exp(-((guide[box] - guide[j]) ** 2) / (2 * omega**2)))
    np.testing.assert_allclose(guided_nlm(image, guide, omega, np.array(widths), device), expected, atol=2e-5)


@given(angles=st.tuples(*[st.floats(-180, 180)] * 3), voxel_mm=st.floats(0.7, 4), fortran=st.booleans())
def test_resampling_keeps_a_linear_field(angles, voxel_mm, fortran):
    affine, coordinates = centred_grid((30, 28, 26), (2.0, 2.5, 3.0))
    field = np.tensordot([1.0, -2.0, 0.5], coordinates, 1)
    turn = np.eye(4)
    turn[:3, :3] = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
    source = Image(np.asfortranarray(field) if fortran else field, affine)
    found = resample(source, (6, 5, 4), turn @ centred_grid((6, 5, 4), voxel_mm)[0])
    np.testing.assert_allclose(
        found.data, found.world_mm(np.moveaxis(np.indices(found.shape), 0, -1)) @ [1, -2, 0.5], atol=1e-3
    )


def test_masks_ignore_empty_space_and_find_the_brain(head):
    padded = head.pet.with_data(np.pad(head.pet.data, 40))
    assert foreground(padded).sum() == pytest.approx(foreground(head.pet).sum(), rel=1e-3)
    found, true = brain_from_pet(head.pet), head.regions.data > 0
    assert 2 * (found & true).sum() / (found.sum() + true.sum()) > 0.9


def rigid(degrees, shift_mm):
    return RigidTransform.from_components(shift_mm, Rotation.from_rotvec(degrees, degrees=True)).as_matrix()


@pytest.fixture(scope="module")
def pair(head):
    """A noisy T1 with a bias field, on a grid of its own, and a blurred, noisy PET."""
    rng = np.random.default_rng(3)
    mr = rescale(head.t1, np.array([1.2, 1.2, 1.6])).reoriented(np.eye(4)[:, [1, 2, 0, 3]])
    bias = 1 + 0.2 * np.linspace(-1, 1, mr.shape[0])[:, None, None]
    pet = rng.poisson(blur(head.pet.data, 5.0, head.pet.voxel_mm) / 8000)
    return mr.with_data(np.abs(mr.data * bias + rng.normal(0, 6, mr.shape))), head.pet.with_data(pet.astype(np.float32))


def error_mm(head, transform):
    brain = head.pet.world_mm(np.argwhere(head.regions.data)[::200])
    return np.linalg.norm(brain @ transform[:3, :3].T + transform[:3, 3] - brain, axis=1).mean()


@pytest.mark.parametrize(
    "start",
    [
        rigid((0, 0, 0), (0, 0, 0)),
        rigid((9, -9, 8), (17, 17, -17)),
        rigid((-15, 0, 0), (0, -30, 0)),
        rigid((0, 5, 0), (300, 0, 90)),
    ],
)
def test_registration_undoes_a_movement(head, pair, start):
    assert error_mm(head, register(pair[0].moved(start), pair[1]).moving_to_fixed @ start) < 0.5


def test_register_command_is_repeatable_and_draws(head, pair, tmp_path):
    start = rigid((5, 5, -8), (10, -12, 4))
    mr, pet = (
        save(tmp_path / "mr.nii", pair[0].data, start @ pair[0].affine),
        save(tmp_path / "pet.nii", pair[1].data, pair[1].affine),
    )
    for name in "ab":
        lowpet("register", mr, "--to", pet, "-o", tmp_path / f"{name}.nii")
    image, _, sidecar = load(tmp_path / "a.nii")
    assert sidecar == json.loads((tmp_path / "b.json").read_text()) and (tmp_path / "a.png").stat().st_size > 50_000
    assert error_mm(head, np.array(sidecar["MovingToFixedRAS"]) @ start) < 0.5
    assert np.corrcoef(image.ravel(), head.t1.data.ravel())[0, 1] > 0.98


def test_registration_fails_loudly(pair, tmp_path):
    mr, pet = pair
    with pytest.raises(InputError, match="cannot align"):
        register(mr.moved(rigid((0, 170, 0), (0, 0, 0))), pet)
    noise = save(tmp_path / "noise.nii", np.random.default_rng(0).random(mr.shape), mr.affine)
    assert "cannot align" in refused(
        "register", noise, "--to", save(tmp_path / "pet.nii", pet.data, pet.affine), "-o", tmp_path / "o.nii"
    )
    assert not list(tmp_path.glob("o.*"))


def test_a_real_aligned_pair_with_little_in_common_stays_in_place(data, caplog):
    mr, pet = (read_image(data / "pet-t1-sarcoma" / name) for name in ("MR_T1_image.nii.gz", "PET_image.nii.gz"))
    np.testing.assert_array_equal(register(mr, pet).moving_to_fixed, np.eye(4))
    assert "was kept" in caplog.text
