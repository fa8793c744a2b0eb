import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.metrics import structural_similarity

from lowpet import InputError, Volume
from lowpet.evaluate.metrics import score, ssim_map
from lowpet.evaluate.table import method_rows

RNG = np.random.default_rng(0)
TRUTH = Volume(RNG.uniform(1, 3, (24, 24, 24)).astype(np.float32), np.diag([1.274, 1.274, 1.274, 1]))
REGIONS = np.zeros(TRUTH.shape, np.uint8)
REGIONS[4:20, 4:20, 4:20], REGIONS[10:13, 10:13, 10:13] = 1, 2


@given(gain=st.floats(0.5, 2), spread=st.floats(0, 0.4))
def test_bias_deviation_and_recovery_of_known_errors(gain, spread):
    table = score([TRUTH.data * (gain + sign * spread) for sign in (1, -1)], TRUTH, REGIONS)
    assert list(table.region) == ["brain", "hot lesions"]
    for row in table.itertuples():
        found = row.bias_percent, row.std_percent, row.nrmse_percent, row.recovery_percent
        assert found == pytest.approx(
            100 * np.array([abs(gain - 1), spread, np.hypot(gain - 1, spread), gain]), abs=0.01
        )


def test_regions_reach_two_voxels_beyond_their_masks():
    errors = []
    for distance in (2, 3):
        image = TRUTH.data.copy()
        image[12 + distance, 11, 11] += 1
        errors.append(score([image], TRUTH, REGIONS).set_index("region").loc["hot lesions"])
    assert errors[0].nrmse_percent > 0 == errors[1].nrmse_percent and errors[0].recovery_percent == 100


def test_ssim_is_scikit_images():
    image = TRUTH.data + RNG.normal(0, 0.4, TRUTH.shape).astype(np.float32)
    options = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False, "full": True}  # 4.5 mm FWHM here
    expected = structural_similarity(image, TRUTH.data, data_range=np.ptp(TRUTH.data), **options)[1]
    np.testing.assert_allclose(ssim_map(image, TRUTH)[6:-6, 6:-6, 6:-6], expected[6:-6, 6:-6, 6:-6], atol=2e-3)


def test_a_model_is_not_scored_on_a_subject_it_learned_from():
    image = TRUTH.with_facts(Prompts=[5], Denoising={"method": "micronet", "training_subjects": ["s1"]})
    assert len(method_rows("s2", [image], TRUTH, REGIONS)) == 2
    with pytest.raises(InputError, match="s1 cannot be a test subject"):
        method_rows("s1", [image], TRUTH, REGIONS)
