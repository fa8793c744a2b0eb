"""Mu-maps against scans made by tracking photons: right ones stay, a moved head's is realigned, others are refused."""

from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from helpers import centred_grid, timed
from scipy.spatial.transform import Rotation

from lowpet import Image
from lowpet.formats.heads import read_head
from lowpet.formats.siemens.files import read_norm, read_petlink
from lowpet.image.masks import bounding_box
from lowpet.image.resample import rescale
from lowpet.recon.measured import MeasuredScan
from lowpet.recon.mu_check.maps import ScanMaps
from lowpet.runtime.errors import InputError
from lowpet.runtime.warnings import recording
from lowpet.simulate.anatomy import Tissue, synthseg_tissues
from lowpet.simulate.phantom import tissue_table

AFFINE, (X, Y, Z) = centred_grid((80, 80, 64), 4.0)
COUCH = Image(np.float32(0.08) * (abs(X) < 150) * (abs(Y + 140) < 10), AFFINE)


def rigid(shift_mm, degrees=(0, 0, 0)):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_rotvec(degrees, degrees=True).as_matrix(), shift_mm
    return matrix


def error_mm(transform, movement):
    """What is left of a movement after a transform, on average over a brain."""
    points_mm = np.stack([X, Y, Z, X * 0 + 1])[:, np.hypot(np.hypot(X, Y), Z) < 70]
    return np.linalg.norm((np.array(transform) @ movement - np.eye(4)) @ points_mm, axis=0).mean()


@pytest.fixture(scope="module")
def scans(photon_mc, data, tmp_path_factory):
    """A head's map, and scans of it by the part that has uptake."""
    labels = synthseg_tissues(read_head("synthseg", 6, data / "heads/training_seg_06.nii.gz")).reoriented()
    box = bounding_box(labels.data > 0)
    labels = Image(labels.data[box], labels.affine @ rigid([part.start for part in box]))
    uptake, _, per_cm = tissue_table("fdg").T
    skin = np.arange(len(uptake)) == Tissue.SKIN
    mu, *parts = (rescale(labels.with_data(each[labels.data]), 2.0) for each in (per_cm, uptake * ~skin, uptake * skin))
    folder, events = tmp_path_factory.mktemp("head"), []
    for part in parts:
        photon_mc.simulate(*(nib.Nifti1Image(each, mu.affine) for each in (1800 * part.data, mu.data)), folder, 1.0)
        words = np.fromfile(folder / "scan.l", "<u4")
        events.append(words[words < 1 << 31])
    listmode = read_petlink(folder / "scan.l.hdr").with_norm(read_norm(folder / "norm.n.hdr"))
    both = np.random.default_rng(0).permutation(np.concatenate(events))
    chosen = {"fdg": both, "brain": events[0], "few": both[:126_000], "hardly any": both[:5000]}
    return mu, {name: replace(listmode, words=timed(each, 2)) for name, each in chosen.items()}, both


@pytest.mark.parametrize("name", ["fdg", "brain", "few"])
def test_a_right_map_is_left_exactly_alone(scans, name):
    mu, listmodes, _ = scans
    checked, trusted = (ScanMaps.checked(listmodes[name], [mu], trust) for trust in (False, True))
    assert checked.facts["MuMapCheck"]["Result"] == "fits" and checked.facts["MuMapToScanRAS"] == [np.eye(4).tolist()]
    assert np.array_equal(checked.mu.per_cm, trusted.mu.per_cm)


def test_a_moved_head_is_realigned_and_the_table_stays(scans):
    mu, listmodes, _ = scans
    with recording() as warnings:
        maps = ScanMaps.checked(listmodes["fdg"], [COUCH, mu.moved(movement := rigid((12, -6, 7)))], False)
    assert error_mm(maps.facts["MuMapToScanRAS"][0], movement) < 1 and "realigned" in warnings[0]
    right = ScanMaps.checked(listmodes["fdg"], [COUCH, mu], True).mu
    centres_mm = [
        each.volume.world_mm(np.average(np.argwhere(each.per_cm), 0, each.per_cm[each.per_cm != 0]))
        for each in (maps.mu, right)
    ]
    assert np.linalg.norm(np.subtract(*centres_mm)) < 1


WRONG = {
    "cut short": lambda mu: [mu.with_data(mu.data[..., :-15])],
    "same thing twice": lambda mu: [mu, COUCH, rescale(mu, 4.0)],
    "added twice": lambda mu: [mu.with_data(2 * mu.data)],
    "upside down": lambda mu: [mu.with_data(mu.data[..., ::-1])],
    "another object": lambda mu: [Image(np.float32(0.096) * (np.hypot(X, Y) < 130), AFFINE)],
    "no patient": lambda mu: [COUCH],
}


@pytest.mark.parametrize("cause", WRONG)
def test_a_wrong_map_is_refused_with_its_cause(scans, cause):
    mu, listmodes, _ = scans
    with pytest.raises(InputError, match=f"{cause}.*--trust-mu"):
        MeasuredScan.prepare(listmodes["fdg"], None, WRONG[cause](mu))


def test_a_moved_map_is_refused_if_the_skin_has_no_uptake(scans):
    mu, listmodes, _ = scans
    with pytest.raises(InputError, match="shifted"):
        MeasuredScan.prepare(listmodes["brain"], None, [mu.moved(rigid((15, 0, 0)))])


def test_a_map_that_fits_one_frame_of_a_moving_head_stays_and_follows(scans):
    """Moving each event by two rings moves the head along the axis."""
    mu, listmodes, events = scans
    scanner, half = listmodes["fdg"].scanner, len(events) // 2
    plane = events[half:] % (1 << 30) // (scanner.views * scanner.radial_bins)
    kept = scanner.ring_pairs[:, plane].max(axis=0) < scanner.rings - 2
    later = events[half:][kept] + np.uint32(2 * scanner.views * scanner.radial_bins)
    listmode = replace(listmodes["fdg"], words=np.append(timed(events[:half], 1), timed(later, 1, 1)))
    maps, movement = ScanMaps.checked(listmode, [mu], False), rigid((0, 0, -2 * scanner.ring_pitch_mm))
    assert maps.in_frame(listmode.frame(0, 1), np.eye(4)).facts["MuMapToScanRAS"] == [np.eye(4).tolist()]
    followed, found = (
        maps.in_frame(listmode.frame(1, 2), each).facts["MuMapToScanRAS"][0] for each in (movement, None)
    )
    np.testing.assert_allclose(followed, movement, atol=1e-6)
    assert error_mm(found, np.linalg.inv(movement)) < 1.5


def test_the_sidecar_says_what_was_checked_and_that_the_table_is_absent(scans):
    mu, listmodes, _ = scans
    with recording() as warnings:
        scan = MeasuredScan.prepare(listmodes["hardly any"], None, [mu], voxel_mm=10)
    assert scan.uncorrected == ["table and coils"] and scan.quantitative
    assert "not checked: too few counts" in warnings[0] and "table and coils" in warnings[1]
    maps = [mu.with_data(mu.data[..., ::-1]), COUCH]
    scan = MeasuredScan.prepare(listmodes["few"], None, maps, voxel_mm=10, scatter=False, trust_mu=True)
    facts = scan.acquire().facts
    assert facts["Uncorrected"] == ["scatter", "dead time"] and facts["MuMapCheck"]["Result"] == "trusted"
