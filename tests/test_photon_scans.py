"""Scans made by tracking photons, with no projector: an independent test of geometry and of every correction."""

import json

import nibabel as nib
import numpy as np
import pytest
from helpers import centre_of_mass, centred_grid, load, lowpet, save
from scipy import ndimage

from lowpet.acquisition.draw import Draw
from lowpet.api.scans import open_scan

BQ_PER_ML, CENTRE_MM = 4000.0, (25.0, -15.0)


@pytest.mark.parametrize(("orientation", "bed_mm"), [("HFS", 0), ("HFP", -19), ("FFS", 40), ("FFP", 0)])
def test_points_appear_at_their_positions(photon_mc, tmp_path, orientation, bed_mm):
    affine, coordinates = centred_grid((101, 101, 81), 2.0)
    activity, points = np.zeros(coordinates.shape[1:]), [(90, 30, 60), (20, 75, 25), (45, 10, 45)]
    activity[*np.transpose(points)] = 3e7
    images = [nib.Nifti1Image(array, affine) for array in (activity, 0 * activity)]
    photon_mc.simulate(*images, tmp_path, 4.0, orientation=orientation, bed_mm=bed_mm, randoms_fraction=0.1)
    lowpet(
        "recon", tmp_path / "scan.l.hdr", "--norm", tmp_path / "norm.n.hdr", "--iterations", 1, "-o", tmp_path / "o.nii"
    )
    image, where, _ = load(tmp_path / "o.nii")
    for point in points:
        true_mm = coordinates[:, *point]
        assert np.linalg.norm(centre_of_mass(image, where, true_mm, 12) - true_mm) < 0.5


@pytest.fixture(scope="module")
def cylinder(photon_mc, tmp_path_factory):
    """18 cm of water, off centre, with a 5 cm cold rod, over long enough to decay."""
    folder = tmp_path_factory.mktemp("cylinder")
    affine, (x, y, z) = centred_grid((96, 96, 48), 2.5)
    water = (np.hypot(x - CENTRE_MM[0], y - CENTRE_MM[1]) < 90) & (abs(z) < 55)
    activity = BQ_PER_ML * water * (np.hypot(x - CENTRE_MM[0] - 50, y - CENTRE_MM[1]) > 25)
    mu = nib.load(save(folder / "mu.nii", 0.096 * water, affine))
    photon_mc.simulate(nib.Nifti1Image(activity / 100, affine), mu, folder, 900.0, seed=5)
    return folder


def reconstruct(folder, *options):
    files = folder / "scan.l.hdr", "--norm", folder / "norm.n.hdr", "--mu", folder / "mu.nii"
    lowpet("recon", *files, "--iterations", 3, *options, "-o", folder / "out.nii")
    image, (x, y, z), sidecar = load(folder / "out.nii")
    radius, to_rod = np.hypot(x - CENTRE_MM[0], y - CENTRE_MM[1]), np.hypot(x - CENTRE_MM[0] - 50, y - CENTRE_MM[1])
    warm = (abs(z) < 42) & (to_rod > 35)
    regions = {
        "all": warm & (radius < 78),
        "centre": warm & (radius < 35),
        "edge": warm & (radius > 58) & (radius < 78),
    }
    regions["rod"] = (abs(z) < 42) & (to_rod < 15)
    return {name: image[mask].mean(axis=0) / (BQ_PER_ML / 100) for name, mask in regions.items()}, sidecar, image


def test_a_cylinder_reads_its_true_concentration(cylinder):
    means, sidecar, _ = reconstruct(cylinder)
    truth = json.loads((cylinder / "truth.json").read_text())
    assert sidecar["Units"] == "Bq/mL" and sidecar["Prompts"] == [truth["prompts"]] and not sidecar["MotionFlagged"]
    assert means["all"] == pytest.approx(1, abs=0.03)
    assert means["centre"] / means["edge"] == pytest.approx(1, abs=0.04)
    assert means["rod"] < 0.2
    assert sidecar["ScatterFraction"][0] == pytest.approx(
        100 * truth["scatter"] / (truth["scatter"] + truth["trues"]), abs=1.5
    )


def test_frames_of_any_length_and_larger_voxels_read_the_same(cylinder):
    means, sidecar, _ = reconstruct(cylinder, "--frames", "0-600,600-900", "--voxel-mm", 4.2)
    assert means["all"] == pytest.approx([1, 1], abs=0.03)
    assert sidecar["FrameTimesStart"] == [0, 600] and sidecar["FrameDuration"] == [600, 300]
    assert sidecar["DecayCorrectionFactor"] == pytest.approx([2 ** (300 / 6586.2), 2 ** (750 / 6586.2)], rel=1e-3)


def test_without_scatter_correction_it_reads_high_but_has_no_bright_rim(cylinder):
    means, sidecar, image = reconstruct(cylinder, "--no-scatter", "--voxel-mm", 4.2)
    assert means["all"] > 1.12 and sidecar["Units"] == "arbitrary"
    along_axis = image.mean(axis=2)
    rim = (along_axis > 0) & ~ndimage.binary_erosion(along_axis > 0)
    assert along_axis[rim].mean() < 0.05 * along_axis.max()


def test_scatter_is_stable_with_few_counts_and_without_tails(cylinder):
    scan = open_scan(cylinder / "scan.l.hdr", cylinder / "norm.n.hdr", [cylinder / "mu.nii"])
    whole = scan.acquire().facts["ScatterFraction"][0]
    assert scan.acquire(draw=Draw(0.01, seed=1)).facts["ScatterFraction"][0] == pytest.approx(whole, rel=0.12)
    scan.tails[:] = False
    assert scan.acquire(draw=Draw(0.3, seed=1)).facts["ScatterFraction"][0] == pytest.approx(whole, rel=0.08)
