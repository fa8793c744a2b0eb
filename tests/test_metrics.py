import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.metrics import structural_similarity

from lowpet import Image, InputError
from lowpet.evaluate.metrics import Scorer, ssim_map
from lowpet.evaluate.summary import ranked, unbiased
from lowpet.evaluate.table import method_rows

RNG = np.random.default_rng(0)
TRUTH = Image(RNG.uniform(1, 3, (24, 24, 24)).astype(np.float32), np.diag([1.274, 1.274, 1.274, 1]))
REGIONS = np.zeros(TRUTH.shape, np.uint8)
REGIONS[4:20, 4:20, 4:20], REGIONS[10:13, 10:13, 10:13] = 1, 2


@given(gain=st.floats(0.5, 2), spread=st.floats(0, 0.4))
def test_bias_deviation_and_recovery_of_known_errors(gain, spread):
    table = Scorer(TRUTH, REGIONS)([TRUTH.data * (gain + sign * spread) for sign in (1, -1)], [TRUTH.data] * 2)
    assert list(table.region) == ["brain", "hot lesions"]
    for row in table.itertuples():
        assert row.activity_percent == pytest.approx(100 * gain, abs=0.01)
        found = row.bias_percent, row.std_percent, row.nrmse_percent, row.recovery_percent, row.consistency_percent
        assert found == pytest.approx(
            100 * np.array([abs(gain - 1), spread, np.hypot(gain - 1, spread), gain, np.hypot(gain - 1, spread)]),
            abs=0.01,
        )


def test_regions_reach_two_voxels_beyond_their_masks():
    errors = []
    for distance in (2, 3):
        image = TRUTH.data.copy()
        image[12 + distance, 11, 11] += 1
        errors.append(Scorer(TRUTH, REGIONS)([image]).set_index("region").loc["hot lesions"])
    assert errors[0].nrmse_percent > 0 == errors[1].nrmse_percent and errors[0].recovery_percent == 100
    assert errors[0].activity_percent > 100 == errors[1].activity_percent


def test_ssim_is_scikit_images():
    image = TRUTH.data + RNG.normal(0, 0.4, TRUTH.shape).astype(np.float32)
    options = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False, "full": True}  # 4.5 mm FWHM here
    expected = structural_similarity(image, TRUTH.data, data_range=np.ptp(TRUTH.data), **options)[1]
    np.testing.assert_allclose(
        ssim_map(image, TRUTH, np.ptp(TRUTH.data))[6:-6, 6:-6, 6:-6], expected[6:-6, 6:-6, 6:-6], atol=2e-3
    )


def test_a_model_is_not_scored_on_a_subject_it_learned_from():
    image = TRUTH.with_facts(Prompts=[5], Denoising={"method": "micronet", "training_subjects": ["s1"]})
    names, scorers = {"level": "5", "sampling": "poisson", "method": "m"}, {"truth": Scorer(TRUTH, REGIONS)}
    assert len(method_rows(names | {"subject": "s2"}, [image], [], scorers)) == 2
    with pytest.raises(InputError, match="s1 cannot be a test subject"):
        method_rows(names | {"subject": "s1"}, [image], [], scorers)


def test_recovery_by_size_and_the_observers_auc():
    regions = np.ones((60, 60, 60), np.uint8)
    regions[5:7, 5:7, 5:7] = regions[30:36, 30:36, 30:36] = 2
    truth = Image(np.where(regions == 2, 4, 1).astype(np.float32), np.diag([2.0, 2, 2, 1]))
    image = truth.data.copy()
    image[:10, :10, :10] = 0.5  # the small lesion is gone: it is rated below all but its own cube
    image[55, 55, 5:60:10] = 9  # six of the 216 cubes hold a false lesion
    row = Scorer(truth, regions)([image]).set_index("region").loc["hot lesions"]
    assert (row.recovery_small_percent, row.recovery_large_percent) == (12.5, 100)
    assert row.detection_auc == pytest.approx((1 - 6 / 216) / 2, abs=0.005)


def test_few_realisations_give_the_true_bias_and_deviation_once_corrected():
    images = [TRUTH.data * np.float32(1.1 + RNG.normal(0, 0.3, TRUTH.shape)) for _ in range(2)]
    row = unbiased(Scorer(TRUTH, REGIONS)(images)).iloc[0]
    assert (row.bias_percent, row.std_percent) == pytest.approx((10, 30), abs=1)


def test_the_ranking_has_students_intervals_and_paired_falls():
    errors = {"plain": [40, 50, 60], "good": [20, 25, 30]}
    rows = pd.DataFrame(
        {"method": method, "subject": subject, "region": "brain", "nrmse_percent": error}
        for method, values in errors.items()
        for subject, error in enumerate(values)
    )
    table = ranked(rows)
    assert list(table.index) == ["good", "plain"] and dict(table.fall_percent.brain.loc["good"]) == {
        "mean": 50,
        "half": 0,
    }
    assert dict(table.nrmse_percent.brain.loc["plain"]) == pytest.approx(
        {"mean": 50, "half": 4.303 * 10 / 3**0.5}, rel=1e-3
    )
