"""`lowpet recon` on scans that the tests write: units, dead time, the grid, frames and motion."""

import numpy as np
import pytest
from helpers import (
    PROMPT,
    addresses,
    ball,
    centre_of_mass,
    centred_grid,
    load,
    lowpet,
    points_from,
    refused,
    save,
    timed,
    write_norm,
    write_scan,
)
from scipy.spatial.transform import Rotation

from lowpet import Image
from lowpet.api.scans import open_scan
from lowpet.corrections.norm import Norm
from lowpet.scanner.rings import MMR

QUICK = "--iterations", 1, "--subsets", 4, "--voxel-mm", 4


@pytest.fixture(scope="module")
def events():
    rng = np.random.default_rng(0)
    return addresses(ball((20, -10, 5), 25, 300_000, rng), rng) + PROMPT


@pytest.fixture
def inputs(tmp_path):
    """A norm, and a mu-map that is a speck of water beside the source."""
    affine, coordinates = centred_grid((12, 12, 12), 4.0)
    speck = np.linalg.norm(coordinates - 14, axis=0) < 5
    return (
        "--norm",
        write_norm(tmp_path, paralysing=-1.116e-6),
        "--mu",
        save(tmp_path / "mu.nii", 0.096 * speck, affine),
    )


def recon(header, *options):
    lowpet("recon", header, *QUICK, *options, "-o", header.parent / "out.nii")
    return load(header.parent / "out.nii")


def test_dead_time_calibration_factor_and_suv(tmp_path, events, inputs):
    plain, _, sidecar = recon(write_scan(tmp_path, timed(events, 2)), *inputs)
    assert (
        sidecar["Units"] == "Bq/mL"
        and sidecar["Uncorrected"] == ["table and coils", "dead time"]
        and "SUVFactor" not in sidecar
    )
    assert "SUV needs" in refused("recon", tmp_path / "scan.l.hdr", *inputs, "--suv", "-o", tmp_path / "suv.nii")

    suv, _, sidecar = recon(tmp_path / "scan.l.hdr", *inputs, "--suv", "--weight-kg", 70, "--calibration-factor", 1.1)
    dose_at_start_bq = 2e8 * 2 ** (-3600 / 6586.2)  # the injection's time zone is an hour ahead
    assert sidecar["Units"] == "g/mL" and suv.sum() == pytest.approx(
        1.1 * plain.sum() * 70e3 / dose_at_start_bq, rel=1e-4
    )

    singles = (0b101 << 29) + (np.arange(224) << 19) + 200_000 // 8
    busy, _, sidecar = recon(write_scan(tmp_path, np.append(timed(events, 2), singles)), *inputs)
    assert sidecar["Uncorrected"] == ["table and coils"] and busy.sum() / plain.sum() == pytest.approx(
        np.exp(2e5 * 1.116e-6), rel=1e-3
    )


def test_dead_time_belongs_to_its_bucket():
    norm = Norm.ideal(MMR)
    norm.paralysing_s[:] = -1e-6
    rates = np.zeros(224)
    rates[28 * 2 + 1] = 1e5
    rings, crystals = np.nonzero(norm.with_dead_time(rates).crystal < norm.crystal)
    assert (set(rings), set(crystals)) == (set(range(16, 24)), set(range(19, 36)) - {27})


def test_the_same_counts_later_mean_more_activity_at_the_start(tmp_path, events, inputs):
    nuclide, waited = {"isotope_name": None, "halflife": 100}, np.append(timed([], 100), timed(events, 2, start_s=100))
    early = recon(write_scan(tmp_path, timed(events, 2), **nuclide), *inputs)[0]
    late = recon(write_scan(tmp_path, waited, **nuclide, branching=0.485), *inputs, "--start", 100)[0]
    assert late.sum() / early.sum() == pytest.approx(4, rel=1e-3)


def test_it_says_what_is_uncorrected(tmp_path, events, caplog):
    sidecar = recon(write_scan(tmp_path, timed(events, 2)))[2]
    assert sidecar["Units"] == "arbitrary" and sidecar["Device"].startswith(("cpu", "cuda"))
    assert "not corrected for normalisation, calibration, attenuation, scatter" in caplog.text


@pytest.mark.parametrize("count", [0, 1, 100])
def test_almost_no_events_give_a_finite_image(tmp_path, events, inputs, count):
    image = recon(write_scan(tmp_path, timed(events[:count], 1)), *inputs, "--voxel-mm", 8)[0]
    assert np.isfinite(image).all() and (count > 0 or not image.any())


def test_the_grid_is_small_but_holds_a_faint_far_source(tmp_path, events):
    assert open_scan(write_scan(tmp_path, timed(events, 1))).geometry.grid.shape[0] < 56
    rng = np.random.default_rng(1)
    faint = addresses(ball((-200, 150, 0), 6, 1500, rng), rng) + PROMPT
    image, coordinates, _ = recon(write_scan(tmp_path, timed(np.append(events, faint), 1)), "--iterations", 2)
    assert np.linalg.norm(centre_of_mass(image, coordinates, (200, -150, 0), 25) - (200, -150, 0)) < 3


def test_frames_hold_their_own_events_and_an_empty_one_is_zero(tmp_path, events):
    words = np.concatenate([timed(events[:20_000], 1), timed([], 1, 1), timed(events[20_000:], 2, 2)])
    header = write_scan(tmp_path, words)
    series, _, sidecar = recon(header, "--frames", "2x1, 2-4")
    assert sidecar["Prompts"] == [20_000, 0, len(events) - 20_000] and not series[..., 1].any()
    np.testing.assert_allclose(series[..., 2], recon(header, "--start", 2)[0], rtol=1e-5)
    assert "the scan runs from 0 s to 4 s" in refused("recon", header, "--frames", "0-4,4-5", "-o", tmp_path / "no.nii")


def test_kept_iterations_end_in_the_image(tmp_path, events):
    header = write_scan(tmp_path, timed(events, 1))
    first, final = recon(header)[0], recon(header, "--iterations", 3, "--keep", 1, "--keep", 3)[0]
    np.testing.assert_allclose(load(tmp_path / "out_iterates.nii.gz")[0], np.stack([first, final], -1), rtol=1e-5)


def test_a_moved_head_is_flagged_and_realigned(tmp_path, head):
    rng, movement = np.random.default_rng(2), np.eye(4)
    movement[:3, :3], movement[:3, 3] = Rotation.from_rotvec((4, 0, -3), degrees=True).as_matrix(), (6, -3, 4)
    halves = [
        addresses(points_from(pet, 2.5e6, rng), rng)[:800_000] + PROMPT for pet in (head.pet, head.pet.moved(movement))
    ]
    header = write_scan(tmp_path, timed(np.concatenate(halves), 20))
    assert recon(header, "--stop", 10)[2]["MotionFlagged"] is False
    blurred = recon(header)[2]
    assert blurred["MotionFlagged"] and blurred["CentreOfMassShift"] == pytest.approx(np.linalg.norm([6, 3, 4]), abs=2)

    series, coordinates, sidecar = recon(header, "--frames", "2x10", "--realign-to", 1)
    brain = head.pet.world_mm(np.argwhere(head.regions.data)[::500])
    left = np.array(sidecar["FrameToReferenceRAS"][1]) @ movement - np.eye(4)
    assert np.linalg.norm(brain @ left[:3, :3].T + left[:3, 3], axis=1).mean() < 1
    centres = [centre_of_mass(series[..., n], coordinates, (0, 0, 0), 1e3) for n in (0, 1)]
    assert np.linalg.norm(centres[0] - centres[1]) < 0.7
    total, _, sidecar = load(tmp_path / "out_sum.nii.gz")
    assert total.sum() == pytest.approx(series.mean(axis=3).sum(), rel=1e-3) and sidecar["FrameDuration"] == [20]


def test_only_the_patients_mu_map_follows_a_movement(tmp_path, events):
    affine, (x, y, z) = centred_grid((60, 60, 20), 4.0)
    patient, table = 0.1 * (np.hypot(np.hypot(x, y), z) < 30), 0.05 * (abs(y + 100) < 6)
    maps = [save(tmp_path / f"{n}.nii", part, affine) for n, part in enumerate((patient, table))]
    movement = np.eye(4)
    movement[1, 3] = 12
    scan = open_scan(write_scan(tmp_path, timed(events, 1)), mu=maps, scatter=False)
    mu = scan.acquire(follow=lambda _: movement).mu.volume.moved(scan.geometry.to_ras)
    anterior_mm = Image(mu.data, mu.affine).world_mm(np.moveaxis(np.indices(mu.shape), 0, -1))[..., 1]
    assert np.average(anterior_mm, weights=mu.data * (anterior_mm > -60)) == pytest.approx(12, abs=0.3)
    assert np.average(anterior_mm, weights=mu.data * (anterior_mm < -60)) == pytest.approx(-100, abs=0.3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--start", 2, "--stop", 1), "start < stop"),
        (("--subsets", 0), "subsets: found 0"),
        (("--psf-mm", "nan"), "psf_mm"),
        (("--voxel-mm", "nan"), "voxel"),
        (("--calibration-factor", "nan"), "calibration"),
        (("--method", "gaussian"), "works on images"),
        (("--frames", "0-2,1-3"), "starts before"),
        (("--norm", "missing.hdr"), "missing.hdr: no such file"),
    ],
)
def test_bad_options_get_a_message_and_no_output(tmp_path, events, options, message):
    assert message in refused("recon", write_scan(tmp_path, timed(events, 3)), *options, "-o", tmp_path / "out.nii")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["scan.l", "scan.l.hdr"]
