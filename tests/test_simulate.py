import numpy as np
import pytest
from scipy import ndimage, stats

from lowpet import MMR
from lowpet.corrections.pair_sums import slab_pair_sums
from lowpet.image.regions import Region
from lowpet.io.acquisitions import read_acquisition, write_acquisition
from lowpet.methods.reconstruction.em import Osem
from lowpet.runtime.device import CPU
from lowpet.simulate.poisson import count_shares, expected_scan, poisson, realisation


@pytest.fixture(scope="module")
def expected(head):
    return expected_scan(head.pet, head.mu, 3e6)


def test_a_phantom_has_a_heads_size_contrast_and_lesions(head):
    regions, litre = head.regions.data, 1e6 / head.pet.voxel_mm.prod()
    assert 1.0 < (regions > 0).sum() / litre < 1.7 and head.mu.data.max() == pytest.approx(0.13, rel=1e-3)
    for kind, count in {Region.HOT: 6, Region.COLD: 2}.items():
        labels, found = ndimage.label(regions == kind)
        diameters_mm = (np.bincount(labels.ravel())[1:] / litre * 1e6 * 6 / np.pi) ** (1 / 3)
        assert found == count and diameters_mm.min() > 4 and diameters_mm.max() < 15.5
    brain = head.pet.data[regions == Region.BRAIN].mean()
    assert head.pet.data[regions == Region.HOT].mean() > 2 * brain > 4 * head.pet.data[regions == Region.COLD].mean()
    assert 100 < head.t1.data[regions == Region.HOT].mean() < 160  # lesions do not show in the MR


def test_the_prompts_have_their_shares(expected):
    trues = float(expected.counts.sum(dtype=float) - expected.model().background.sum())
    randoms, scatter = (
        slab_pair_sums(expected.singles, MMR).sum(),
        expected.scale * expected.scatter.slab_sums(expected.norm.slab_sums(expected.geometry.scanner)).sum(),
    )
    assert np.array([trues, scatter, randoms]) / 3e6 == pytest.approx([0.46, 0.28, 0.26], abs=1e-3)


def test_a_lower_dose_has_fewer_randoms_than_a_shorter_scan():
    assert count_shares(300e6, "dose") == pytest.approx(count_shares(3e6, "time"))
    trues, scatter, randoms = count_shares(300e6 * (0.74 * 0.1 + 0.26 * 0.01), "dose")
    assert randoms / (trues + scatter) == pytest.approx(0.1 * 0.26 / 0.74)


@pytest.mark.parametrize("mean", [0.01, 0.9, 4.0, 60.0])
def test_counts_are_poisson(mean):
    counts = poisson(np.full((20, 10_000), mean), seed=1)
    levels = np.arange(100)
    np.testing.assert_allclose(
        (counts.reshape(-1, 1) <= levels).mean(axis=0), stats.poisson.cdf(levels, mean), atol=0.004
    )
    assert (counts == poisson(np.full((20, 10_000), mean), seed=1)).all() and (counts[0] != counts[1]).any()


def test_images_keep_their_units_at_every_count_level(head, expected):
    brain = ndimage.binary_dilation(head.regions.data > 0, iterations=2)
    for scan in (expected, expected_scan(head.pet, head.mu, 300e6)):
        image = Osem(iterations=3).run(realisation(scan, 1), CPU)[0]
        assert image.same_grid(head.pet) and image.facts["Units"] == "Bq/mL"
        assert image.data[brain].sum() == pytest.approx(head.pet.data[brain].sum(), rel=0.03)


def test_an_acquisition_survives_its_file(expected, tmp_path):
    scan = realisation(expected, 2)
    write_acquisition(scan, tmp_path / "scan.counts")
    read = read_acquisition(tmp_path / "scan.counts")
    assert np.array_equal(read.counts, scan.counts) and read.facts == scan.facts
    assert read.model().background.equal(scan.model().background) and read.model().factors.equal(scan.model().factors)
