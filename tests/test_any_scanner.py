"""PETSIRD scans from independent photon tracking, and the mMR's own, through the commands."""

import json

import numpy as np
import pandas as pd
import panels
import petsird
import pytest
from helpers import centre_of_mass, centred_grid, load, lowpet, refused, save, timed, write_norm, write_scan
from panels import Panels
from petsird.helpers import get_detection_efficiency
from scipy import ndimage
from studies import configure, list_scans, run

from lowpet import MMR, InputError
from lowpet.acquisition.draw import Draw
from lowpet.acquisition.event_list import EventList
from lowpet.api.scans import open_scan, read_listmode
from lowpet.scanner.events import Events
from lowpet.study.check import check_study

RING = Panels()
POINTS_MM = np.array([(60.0, -25.0, 18.0), (-31.0, 47.0, -22.0), (3.0, 8.0, 5.0)])
WATER, ROD, BQ_PER_ML, SECONDS = (12.0, -8.0, 70.0, 38.0), (47.0, -8.0, 20.0), 400.0, 60.0
IN_FILE = np.array([0, 0, RING.middle_mm])


@pytest.fixture(scope="module")
def point_events():
    rng = np.random.default_rng(1)
    return RING.detect(rng.permutation(POINTS_MM.repeat(60_000, axis=0)) + rng.normal(0, 1, (180_000, 3)), rng)


def points_in(path, *options):
    lowpet("recon", path, "--iterations", 1, *options, "-o", path.with_suffix(".nii"))
    return load(path.with_suffix(".nii"))


def worst_mm(image, where, expected_mm):
    with np.errstate(invalid="ignore"):
        return max(
            np.nan_to_num(np.linalg.norm(centre_of_mass(image, where, at, 10) - at), nan=99) for at in expected_mm
        )


def share_near(image, where, points_mm, within_mm):
    near = [np.linalg.norm(where - at[:, None, None, None], axis=0) < within_mm for at in points_mm]
    return image[np.any(near, axis=0)].sum() / image.sum()


@pytest.mark.parametrize("tof", [True, False])
def test_points_appear_where_they_are(tmp_path, point_events, tof):
    path = panels.write(
        tmp_path / "p.petsird", RING.header(tof), RING.blocks(point_events, point_events[:0], 2, timed=tof)
    )
    image, where, sidecar = points_in(path)
    assert worst_mm(image, where, (POINTS_MM + IN_FILE) * [-1, -1, 1]) < 0.5
    assert share_near(image, where, (POINTS_MM + IN_FILE) * [-1, -1, 1], 10) > 0.97
    assert sidecar.get("TimingResolution") == (266.9 if tof else None) and sidecar["PatientPosition"] == "HFS"
    if not tof:
        assert "time of flight" in refused("recon", path, "--method", "histo", "-o", tmp_path / "h.nii")
        assert "sinograms" in refused("recon", path, "--method", "fbp", "-o", tmp_path / "h.nii")


def test_a_reversed_time_of_flight_loses_the_points(tmp_path, point_events):
    expected_mm, backwards = (POINTS_MM + IN_FILE) * [-1, -1, 1], point_events * [1, 1, 1, 1, 1, 1, 1, 1, -1, 1]
    shares = []
    for events in (point_events, backwards):
        path = panels.write(tmp_path / "p.petsird", RING.header(), RING.blocks(events, events[:0], 2))
        histo, where, sidecar = points_in(path, "--method", "histo")
        assert sidecar["Units"] == "counts"
        shares.append(
            (share_near(histo, where, expected_mm[:2], 25), share_near(*points_in(path)[:2], expected_mm[:2], 10))
        )
    assert min(shares[0]) > 0.4 and max(shares[1]) < 0.7 * min(shares[0])


def code(value):
    return petsird.DICOMBasicCodeSequence(code_value=value, coding_scheme_designator="SCT")


@pytest.mark.parametrize(
    ("side", "end", "options", "to_ras"),
    [
        ("1240000", "102541007", (), np.diag([-1, 1, -1])),  # prone, feet first
        ("102536004", "", (), [[0, -1, 0], [1, 0, 0], [0, 0, 1]]),  # on the left side, so that down is left
        ("10904000", "", ("--orientation", "lpi"), np.diag([-1, -1, -1])),
    ],
)
def test_the_file_or_the_user_says_how_the_patient_lies(tmp_path, point_events, side, end, options, to_ras):
    header, events = RING.header(), point_events[::4]
    header.exam.patient_orientation.patient_orientation_modifier_code_sequence = code(side)
    header.exam.patient_orientation.patient_gantry_relationship_code_sequence = code(end)
    header.scanner.gantry_alignment = panels.shifted(2, -3, 0, 0.02)
    bed = petsird.TimeBlock.BedMovementTimeBlock(petsird.BedMovementTimeBlock(transform=panels.shifted(0, 0, 100)))
    path = panels.write(tmp_path / "p.petsird", header, (bed, *RING.blocks(events, events[:0], 2), bed))
    on_bed_mm = np.c_[POINTS_MM + IN_FILE, np.ones(3)] @ header.scanner.gantry_alignment.matrix.T - [0, 0, 100]
    assert worst_mm(*points_in(path, *options)[:2], on_bed_mm @ np.transpose(to_ras)) < 0.6
    if options:
        assert "orientation" in refused("info", path)


@pytest.fixture(scope="module")
def cylinder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cylinder")
    prompts, delayeds = panels.cylinder_scan(RING, WATER, ROD, BQ_PER_ML, SECONDS, np.random.default_rng(2))
    for name, tof in (("tof", True), ("plain", False)):
        panels.write(folder / f"{name}.petsird", RING.header(tof), RING.blocks(prompts, delayeds, SECONDS, timed=tof))
    affine, (x, y, z) = centred_grid((120, 120, 48), 1.6)
    affine[2, 3] += RING.middle_mm
    save(folder / "mu.nii", 0.096 * (np.hypot(x + WATER[0], y + WATER[1]) < WATER[2]) * (abs(z) < WATER[3]), affine)
    return folder, prompts


def reconstruct(folder, name, *options):
    files = folder / f"{name}.petsird", "--mu", folder / "mu.nii"
    lowpet("recon", *files, "--iterations", 3, "--voxel-mm", 3, *options, "-o", folder / "out.nii")
    image, (x, y, z), sidecar = load(folder / "out.nii")
    radius, to_rod, z = np.hypot(x + WATER[0], y + WATER[1]), np.hypot(x + ROD[0], y + ROD[1]), abs(z - RING.middle_mm)
    warm = (z < 30) & (to_rod > ROD[2] + 7) & (radius < WATER[2] - 8)
    regions = {"all": warm, "centre": warm & (radius < 35), "edge": warm & (radius > 48), "middle": warm & (z < 12)}
    regions |= {"ends": warm & (z > 18), "rod": (z < 30) & (to_rod < ROD[2] - 8)}
    means = {name: image[mask].mean(axis=0) / BQ_PER_ML for name, mask in regions.items()}
    smooth = ndimage.gaussian_filter(image, 2.5, axes=(0, 1, 2)) / BQ_PER_ML
    return means | {
        "error": np.sqrt(np.mean((smooth[warm & (z < 24) & (radius < 52) & (to_rod > 36)] - 1) ** 2))
    }, sidecar


def test_a_cylinder_is_uniform_at_its_true_concentration_and_time_of_flight_lowers_the_error(cylinder):
    folder, prompts = cylinder
    found = {name: reconstruct(folder, name) for name in ("tof", "plain")}
    for means, sidecar in found.values():
        assert sidecar["Units"] == "Bq/mL" and sidecar["Uncorrected"] == ["table and coils", "dead time"]
        assert [means[name] for name in ("all", "centre", "edge", "middle", "ends")] == pytest.approx([1] * 5, abs=0.03)
        scattered = prompts[:, 9].sum() / (len(prompts) - sidecar["Delayeds"][0])
        assert sidecar["ScatterFraction"][0] == pytest.approx(100 * scattered, abs=2)
    assert (
        found["tof"][0]["error"] < 0.9 * found["plain"][0]["error"]
        and found["tof"][0]["rod"] < found["plain"][0]["rod"]
    )


def test_frames_and_samples_read_the_same_and_share_one_sensitivity(cylinder, monkeypatch):
    folder, _ = cylinder
    whole = reconstruct(folder, "tof", "--no-scatter", "--iterations", 1)[0]["all"]
    monkeypatch.setattr(EventList, "_sensitivity", None)
    means, sidecar = reconstruct(folder, "tof", "--no-scatter", "--iterations", 1, "--frames", "0-20,20-60")
    assert means["all"] == pytest.approx([whole] * 2, rel=0.02) and sidecar["FrameDuration"] == [20, 40]
    scan = open_scan(folder / "tof.petsird")
    sample, again = (scan.acquire(draw=Draw(0.3, seed=1, replace=True)) for _ in range(2))
    assert sample.facts["Prompts"][0] == pytest.approx(0.3 * sum(sidecar["Prompts"]), rel=0.01)
    assert np.array_equal(sample.events.columns, again.events.columns)
    assert float(sample.randoms().mean()) == pytest.approx(0.3 * float(scan.acquire().randoms().mean()), rel=0.03)


def test_scatter_has_the_times_of_flight_that_tracked_photons_have(cylinder):
    folder, prompts = cylinder
    scan = open_scan(folder / "tof.petsird", mu=[folder / "mu.nii"], voxel_mm=3).acquire()
    scattered = prompts[prompts[:, 9] > 0]
    path = panels.write(folder / "scatter.petsird", RING.header(), RING.blocks(scattered, scattered[:0], SECONDS))
    rows = read_listmode(path).stream.read(0)
    centres_mm, bins = scan.norm.timing.bins[:, 0], np.arange(1, RING.tof_bins + 1)
    every = Events.of(*rows[:, :2].repeat(len(bins), axis=0).T, np.tile(bins, len(rows)))
    model = scan.scatter.at_events(scan.norm.outline.nodes, every, scan.norm.timing).reshape(len(rows), -1)
    model /= model.sum(axis=1, keepdims=True)
    mean_mm = model @ centres_mm[bins]
    spread_mm = np.sqrt(np.mean(model @ centres_mm[bins] ** 2 - mean_mm**2))
    assert np.polyfit(mean_mm, centres_mm[rows[:, 2]], 1)[0] == pytest.approx(1, abs=0.1)
    assert np.std(centres_mm[rows[:, 2]] - mean_mm) == pytest.approx(spread_mm, rel=0.1)


def test_the_real_excerpt_as_petsird_is_read_by_the_package_and_gives_the_same_image(data, tmp_path):
    scan, norm, path = (
        data / "mmr-brain-phantom/PET_ACQ_small.l.hdr.STIR",
        data / "mmr-nema-norm/norm.n.hdr",
        tmp_path / "e.petsird",
    )
    lowpet("convert", scan, "--norm", norm, "-o", path)
    before, after = (json.loads(lowpet("info", each, "--json")) for each in (scan, path))
    assert all(before[key] == after[key] for key in ("prompts", "delayeds", "duration_s", "orientation", "bed_mm"))
    with petsird.BinaryPETSIRDReader(str(path)) as reader:
        header = reader.read_header()
        blocks = [
            each.value for each in reader.read_time_blocks() if isinstance(each, petsird.TimeBlock.EventTimeBlock)
        ]
    prompts = [event for block in blocks for event in block.prompt_events[0][0]]
    assert len(prompts) == before["prompts"] and sum(len(b.delayed_events[0][0]) for b in blocks) == before["delayeds"]
    theirs = [
        get_detection_efficiency(header.scanner, (0, 0), event, with_calibration_factor=False)
        for event in prompts[:2000]
    ]
    events = Events.of(*np.transpose([event.detection_bins for event in prompts[:2000]]))
    np.testing.assert_allclose(read_listmode(path).detectors.efficiencies(events), theirs, rtol=1e-5)

    images = []
    for files in ((scan, "--norm", norm), (path,)):
        lowpet("recon", *files, "--method", "osem", "--voxel-mm", 4.17252, "--iterations", 2, "-o", tmp_path / "o.nii")
        image, where, _ = load(tmp_path / "o.nii")
        inside = (np.abs(where[0]) < 100) & (np.abs(where[1]) < 100)
        images.append(ndimage.gaussian_filter(image, 8 / 2.355 / np.array([4.17, 4.17, 2.03]))[inside])
    assert np.corrcoef(*images)[0, 1] > 0.98 and images[1].sum() == pytest.approx(images[0].sum(), rel=0.01)


def test_conversion_keeps_dead_time_the_bed_and_the_injection_but_no_date(tmp_path):
    rng = np.random.default_rng(0)
    events = (1 << 30) + rng.integers(4084 * 252 * 344, size=40_000)
    words = np.insert(timed(events, 5), 10, (0b101 << 29) + (np.arange(224) << 19) + 20_000)
    scan = write_scan(tmp_path, words, orientation="FFP", bed_position=-25)
    norm, path = write_norm(tmp_path, -1e-6), tmp_path / "scan.petsird"
    lowpet("convert", scan, "--norm", norm, "--stop", 4, "-o", path)
    old, new = open_scan(scan, norm, weight_kg=70, voxel_mm=8), open_scan(path, weight_kg=70, voxel_mm=8)
    np.testing.assert_allclose(new.geometry.to_ras, old.geometry.to_ras, atol=1e-2)
    facts = [each.acquire(each.listmode.frame(0, 4)).facts for each in (old, new)]
    assert facts[1]["DeadTimeCorrectionFactor"] == pytest.approx(facts[0]["DeadTimeCorrectionFactor"], rel=1e-3)
    assert (
        facts[0]["DeadTimeCorrectionFactor"][0] > 1.1
        and facts[1]["InjectionStart"] == facts[0]["InjectionStart"] == -3600
    )
    assert facts[1]["Prompts"][0] == pytest.approx(facts[0]["Prompts"][0] * MMR.is_crystal.mean() ** 2, rel=0.02)
    with petsird.BinaryPETSIRDReader(str(path), skip_completed_check=True) as reader:
        assert reader.read_header().exam.start_of_study.to_datetime().year == 2000
    assert "overwrite" in refused("convert", scan, "-o", tmp_path / "scan.l")
    assert "own efficiencies" in refused("recon", path, "--norm", norm, "-o", tmp_path / "o.nii")


@pytest.mark.parametrize("timing", [("--scanner", "timing_ps=300"), ()])
def test_a_simulated_scan_comes_back_in_its_units(tmp_path, timing):
    affine, (x, y, z) = centred_grid((70, 70, 40), 2.0)
    water = (np.hypot(x - 10, y + 5) < 55) & (abs(z) < 35)
    files = (
        save(tmp_path / "a.nii", 3000.0 * water * (1 + (x > 10)), affine),
        "--mu",
        save(tmp_path / "mu.nii", 0.096 * water, affine),
    )
    ring = [part for each in ("radius_mm=160", "rings=20", "crystals=240") for part in ("--scanner", each)]
    lowpet("simulate", *files, *ring, *timing, "--counts", "1.5M", "-o", tmp_path / "s.petsird")
    lowpet("recon", tmp_path / "s.petsird", *files[1:], "--iterations", 2, "--voxel-mm", 4, "-o", tmp_path / "o.nii")
    image, (x, y, z), sidecar = load(tmp_path / "o.nii")
    inside = (np.hypot(x - 10, y + 5) < 45) & (abs(z) < 26)
    assert [image[inside & side].mean() for side in (x < 0, x > 20)] == pytest.approx([3000, 6000], rel=0.03)
    assert sidecar["Prompts"][0] == pytest.approx(1.5e6, rel=0.01) and sidecar["Units"] == "Bq/mL"
    assert sidecar["Delayeds"][0] == pytest.approx(0.26 * 1.5e6, rel=0.01)


def test_a_study_takes_petsird_scans_and_a_described_scanner(cylinder, tmp_path):
    source, quick = cylinder[0], {"iterations": 1, "subsets": 4}
    scanner = {"radius_mm": 200, "rings": 16, "ring_pitch_mm": 8, "crystals": 160, "timing_ps": 300}
    configure(
        tmp_path,
        phantoms={"train": 1, "test": 1, "counts": "300k", "realisations": 1, "scanner": scanner},
        measured={"levels": "20%", "realisations": 1, "draw": "bootstrap", "reference": "whole-scan", "voxel_mm": 5},
        reconstructions={"plain": quick | {"method": "osem"}, "psf": quick, "histo": {}},
        methods={"gaussian": {"target": "split"}, "mapem-quadratic": {"beta": 1, **quick}},
    )
    row = {"subject": "a", "listmode": str(source / "plain.petsird"), "mu": str(source / "mu.nii"), "split": "test"}
    list_scans(tmp_path, row | {"Orientation": "hfs"})
    run(tmp_path)
    table = pd.read_csv(tmp_path / "results/metrics.csv").query("region == 'brain'").set_index(["subject", "method"])
    assert table.recovery_percent["a", "plain"] == pytest.approx(100, abs=6) and "histo" not in table.index.levels[1]
    errors = table.nrmse_percent["phantom-test-1"]
    assert max(errors["gaussian"], errors["mapem-quadratic"]) < min(errors["plain"], 60)
    assert table.recovery_percent["a", "mapem-quadratic"] == pytest.approx(100, abs=6)  # however few its updates
    assert [path.parts[-4] for path in (tmp_path / "results/images").rglob("histo.nii.gz")] == ["phantom-test-1"]
    assert "300 ps time of flight" in (tmp_path / "results/report.html").read_text()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"reconstructions": {"histo": {}}}, "needs time of flight"),
        ({"phantoms": {"test": 1, "scanner": {}}, "reconstructions": {"fbp": {}}}, "needs sinograms"),
        ({"phantoms": {"test": 1, "scanner": {"timing": 400}}}, "did you mean 'timing_ps'"),
        ({"phantoms": {"test": 1, "scanner": {"radius_mm": 100}}}, "too small for a head"),
    ],
)
def test_what_a_scanner_cannot_do_is_refused_before_the_run(tmp_path, monkeypatch, values, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        check_study({"phantoms": {"test": 1}} | values)
