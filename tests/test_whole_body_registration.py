"""A head MR and a PET image that goes on to the thighs."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from test_image import error_mm, rigid

from lowpet import Image, InputError
from lowpet.image.gaussian import blur
from lowpet.image.localisation import Localiser
from lowpet.image.registration import register
from lowpet.image.resample import resample_like, rescale
from lowpet.simulate.phantom import WHITE_MATTER_BQ_PER_ML


@pytest.fixture(scope="module")
def body(head):
    """With raised arms, a heart, a liver of the brain's size and a very hot bladder. Its z runs downwards."""
    affine = np.array([[4.0, 0, 0, -220], [0, 4, 0, -140], [0, 0, -4, 140], [0, 0, 0, 1]])
    blank = Image(np.zeros((110, 70, 250)), affine)
    places_mm = blank.world_mm(np.moveaxis(np.indices(blank.shape), 0, -1))
    uptake = resample_like(head.pet, blank).data / WHITE_MATTER_BQ_PER_ML
    for centre_mm, radii_mm, value in [
        ((0, 0, -170), (50, 50, 85), 0.4),
        ((0, 0, -520), (180, 110, 340), 0.4),
        ((-150, 0, -120), (40, 40, 250), 0.4),
        ((150, 0, -120), (40, 40, 250), 0.4),
        ((-30, 20, -350), (45, 45, 45), 4),
        ((60, 0, -480), (70, 85, 65), 3),
        ((0, 20, -740), (40, 40, 40), 60),
    ]:
        uptake[np.linalg.norm((places_mm - centre_mm) / radii_mm, axis=-1) < 1] = value
    return blank.with_data(blur(uptake, 5.0, 4.0) * np.random.default_rng(0).gamma(10, 0.1, blank.shape))


@settings(max_examples=3)
@given(degrees=st.tuples(*[st.floats(-20, 20)] * 3), shift_mm=st.tuples(*[st.floats(-1000, 1000)] * 3))
@example(degrees=(10, 0, 0), shift_mm=(60, 0, -480))  # on the liver
def test_a_head_is_found_from_any_place(head, body, degrees, shift_mm):
    start = rigid(degrees, shift_mm)
    assert error_mm(head, register(head.t1.moved(start), body).moving_to_fixed @ start) < 1.5


@pytest.mark.parametrize("shift_mm", [(0, 0, 0), (60, 0, -480)])
def test_a_body_without_the_head_is_refused(head, body, shift_mm):
    below = Image(body.data[..., 70:], rigid((0, 0, 0), (0, 0, -4 * 70)) @ body.affine)
    with pytest.raises(InputError, match="cannot align"):
        register(head.t1.moved(rigid((0, 0, 0), shift_mm)), below)


def test_a_head_that_is_turned_over_is_refused(head, body):
    with pytest.raises(InputError, match="cannot align"):
        register(head.t1.moved(rigid((0, 170, 0), (0, 0, 0))), body)


def test_only_a_pet_that_shows_much_more_than_the_mr_is_searched(head, body):
    mr, whole_body_mr = rescale(head.t1, 6.0), body.with_data(np.float32(body.data > 0.1))
    assert Localiser(mr, body).pet_is_wider
    assert not Localiser(mr, head.pet).pet_is_wider and not Localiser(whole_body_mr, body).pet_is_wider
