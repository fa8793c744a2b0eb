"""The default reconstruction where OSEM reads high, and scatter from beyond the scanner's ends."""

import shutil
from dataclasses import replace
from functools import cache

import nibabel as nib
import numpy as np
import pytest
import torch
from helpers import centred_grid, save, world
from hypothesis import given, settings
from hypothesis import strategies as st
from test_em import make_model, make_truth, noisy

from lowpet import MMR, Grid, Image
from lowpet.acquisition import event_list
from lowpet.acquisition.cylinder import Cylinder
from lowpet.api.scans import open_scan
from lowpet.corrections.norm import Norm
from lowpet.corrections.scatter.estimate import OUTSIDE_SHARE, Scatter, fit_to_tails
from lowpet.corrections.scatter.outside import scatter_from_outside
from lowpet.corrections.scatter.single import SingleScatter
from lowpet.methods.reconstruction.aml import Aml
from lowpet.methods.reconstruction.em import Osem
from lowpet.recon.aml import aml
from lowpet.recon.em import last, osem
from lowpet.runtime.device import CPU
from lowpet.runtime.warnings import recording
from lowpet.scanner.geometry import Geometry
from lowpet.scanner.orientation import scanner_to_ras
from lowpet.scanner.rings import SLABS, plain_cylinder
from lowpet.simulate.events import EventSimulator
from lowpet.simulate.poisson import expected_scan, realisation

RING = plain_cylinder(150.0, 12, 6.0, 144, 300.0)
SCANNER = Cylinder(RING).detectors(Norm.ideal(RING)).scanner
GEOMETRY = Geometry(SCANNER, Grid.around(SCANNER, (0, 0), 72, 3.0), scanner_to_ras("HFS"))
BLANK = GEOMETRY.to_image(np.zeros(GEOMETRY.grid.shape, np.float32))
X, Y, Z = world(BLANK.shape, BLANK.affine)
WATER, DISTANCE = np.hypot(X, Y) < 60, np.sqrt((X - 22.5) ** 2 + (Y - 1.5) ** 2 + Z**2)
# Activity, water, prompts and realisations. The first has as many counts in a mL as 0.3 M give in 30 cm of water.
PHANTOMS = {
    "uniform": (WATER, WATER, 15_000, 6),
    "lesion": (WATER + 99 * (DISTANCE < 10), WATER, 50_000, 1),
    "point": (DISTANCE < 1, np.hypot(X, Y) < 6, 10_000, 1),
}


@cache
def scans(name, kind):
    activity, water, counts, number = PHANTOMS[name]
    images, stored = [BLANK.with_data(np.float32(each)) for each in (activity, 0.096 * water)], {}
    if kind == "sinograms":
        expected = expected_scan(*images, counts, scanner=replace(RING, timing_ps=None))
        return [realisation(expected, seed) for seed in range(number)]
    if kind == "untimed":
        return [replace(each, events=each.events.untimed()) for each in scans(name, "timed")]

    def store(name, make):
        return stored[name] if name in stored else stored.setdefault(name, make())

    simulator = EventSimulator(*images, counts, RING)
    return [replace(simulator.realisation(seed), store=store) for seed in range(number)]


KINDS = pytest.mark.parametrize("kind", ["sinograms", "untimed", "timed"])


@KINDS
def test_few_counts_read_true_where_osem_reads_high(kind):
    inside, found = (np.hypot(X, Y) < 45) & (abs(Z) < 24), scans("uniform", kind)
    assert np.mean([Aml().run(scan, CPU)[0].data[inside].mean() for scan in found]) == pytest.approx(1, abs=0.03)
    with recording() as warnings:
        assert Osem().run(found[0], CPU)[0].facts["CountExcess"][0] > 0.08
    assert "aml" in warnings[0]


@KINDS
def test_a_very_hot_lesion_keeps_its_activity_and_has_no_halo(kind):
    activity, (scan,) = PHANTOMS["lesion"][0], scans("lesion", kind)
    image, plain = (method.run(scan, CPU)[0].data for method in (Aml(), Osem()))
    assert image[DISTANCE < 18].sum() == pytest.approx(activity[DISTANCE < 18].sum(), rel=0.04)
    assert image[DISTANCE < 7].mean() == pytest.approx(plain[DISTANCE < 7].mean(), rel=0.05)
    assert image[(DISTANCE > 18) & (DISTANCE < 30)].mean() == pytest.approx(1, abs=0.25)


@KINDS
def test_a_point_in_air_stays_a_point(kind):
    image = Aml().run(*scans("point", kind), CPU)[0].data
    assert image[DISTANCE < 7].sum() == pytest.approx(1, abs=0.08)
    assert abs(image[(DISTANCE >= 7) & (DISTANCE < 20)].sum()) < 0.05


@pytest.fixture(scope="module")
def events():
    return scans("uniform", "timed")[0]


def test_every_device_gives_the_cpus_image(device, events):
    counts = noisy(make_model(CPU).expected(make_truth(make_model(CPU))) / 300)
    few = replace(events, events=events.events[::40], counts=events.counts[::40].copy(), scale=events.scale / 40)
    for make, data in [
        (lambda on: make_model(on).scaled(1 / 300), counts),
        (lambda on: few.model(2.5, on, Grid((12, 12, 23), (12.0, 12.0, 3.0))), torch.from_numpy(few.counts)),
    ]:
        expected, found = (last(aml(make(on), data.to(on.tensors), 2, 2)).cpu() for on in (CPU, device))
        assert (found - expected).abs().max() < 1e-3 * expected.max()


def test_a_batch_is_its_members(events):
    model = make_model(CPU).scaled(0.01)
    sinograms = noisy(model.expected(make_truth(model)) * torch.tensor([0.001, 1]).reshape(2, 1, 1, 1))
    weights = torch.from_numpy(events.counts) * torch.tensor([1, 30]).reshape(2, 1, 1, 1)
    for each, batch in [(model, sinograms), (events.model(), weights)]:
        for found, counts in zip(last(aml(each, batch, 2, 3)), batch, strict=True):
            torch.testing.assert_close(found, last(aml(each, counts, 2, 3)), rtol=1e-3, atol=1e-4 * found.abs().max())


@pytest.mark.parametrize("number", [0, 1, 100])
@pytest.mark.parametrize("background", [0.0, 1.0])
def test_an_empty_frame_gives_zeros_and_a_few_events_a_finite_image(events, number, background):
    model = make_model(CPU, background=1e-4 * background)
    means = model.forward(make_truth(model)).double()
    drawn = np.random.default_rng(0).multinomial(number, (means / means.sum()).ravel())
    few = replace(events, events=events.events[:number], counts=events.counts[:number], mu=None, scatter=None)
    few = replace(few, singles=few.singles * np.float32(background / 100))
    for each, counts in [(model, torch.tensor(drawn).float().reshape(means.shape)), (few.model(), few.counts)]:
        image = last(aml(each, torch.as_tensor(counts), 2, 14))
        assert image.isfinite().all() and bool(image.any()) == bool(number)


@settings(max_examples=10)
@given(exponent=st.integers(-8, 8))
def test_the_units_of_activity_do_not_matter(events, exponent):
    model = make_model(CPU).scaled(0.01)
    for each, counts in [(model, noisy(model.expected(make_truth(model)))), (events.model(), events.counts)]:
        lines = each.all_lines and replace(each.all_lines, sensitivity=lambda: each.sensitivity * 10.0**exponent)  # noqa: B023
        other = replace(each, factors=each.factors * 10.0**exponent, all_lines=lines)
        expected, found = (last(aml(one, torch.as_tensor(counts), 2, 2)) for one in (each, other))
        assert (found * 10.0**exponent - expected).abs().max() < 1e-3 * expected.max()


def test_with_many_counts_it_is_osem():
    model = make_model(CPU).scaled(100)
    counts = noisy(model.expected(make_truth(model)))
    expected = last(osem(model, counts, 7, 6))
    assert (last(aml(model, counts, 7, 6)) - expected).norm() < 0.005 * expected.norm()


def test_a_long_cylinder_of_tracked_photons_reads_true_with_few_counts(photon_mc, tmp_path):
    affine, (x, y, _) = centred_grid((28, 28, 42), 8.0)
    water = np.hypot(x, y) < 100
    mu = nib.load(save(tmp_path / "mu.nii", 0.096 * water, affine))
    photon_mc.simulate(nib.Nifti1Image(500.0 * water, affine), mu, tmp_path, 0.9)
    scan = open_scan(tmp_path / "scan.l.hdr", tmp_path / "norm.n.hdr", [tmp_path / "mu.nii"], voxel_mm=4.2)
    image = Aml(iterations=3).run(scan.acquire(), CPU)[0]
    x, y, z = world(image.shape, image.affine)
    assert image.facts["Prompts"][0] < 200_000
    assert image.data[(np.hypot(x, y) < 85) & (abs(z) < 80)].mean() == pytest.approx(500, rel=0.03)
    assert image.data[(np.hypot(x, y) < 85) & (abs(z) > 90)].mean() == pytest.approx(500, rel=0.08)


def test_scatter_from_outside_is_that_of_a_body_that_goes_on_at_one_end():
    affine, (x, y, z) = centred_grid((24, 24, 50), 10.0)
    water = (np.hypot(x, y) < 110) & (z > -80)
    mu, activity = np.float32(0.096 * water), np.float32(water * (1 + 9 * (np.hypot(x - 30, y) < 40)))
    beyond = Scatter.simulated(MMR, SingleScatter(MMR, Image(mu, affine)), Image(activity * (z > 130), affine))
    seen = [Image(part[..., 12:-12].copy(), centred_grid((24, 24, 26), 10.0)[0]) for part in (mu, activity)]
    (found,) = scatter_from_outside(MMR, *seen)
    assert np.abs(found.nodes - beyond.nodes).sum() < 0.15 * beyond.nodes.sum()
    assert scatter_from_outside(MMR, seen[0].with_data(seen[0].data * (z[..., 12:-12] < 100)), seen[1]) == []


@given(seed=st.integers(0, 1000), overall=st.floats(0.7, 1.3), beyond=st.floats(0, 3))
def test_full_tails_give_the_scatter_from_outside_and_none_leave_what_is_believed(seed, overall, beyond):
    expected, outside = 1e4 * np.random.default_rng(seed).random((2, 200, SLABS))
    outside, randoms = (outside * 0.3 ** np.arange(SLABS))[None], np.full_like(expected, 100)
    prompts = overall * expected + beyond * outside[0] + randoms
    by_slab, by_end = fit_to_tails(expected, outside, prompts, randoms)
    assert by_slab == pytest.approx(overall, abs=0.01) and by_end == pytest.approx(beyond, abs=0.01)
    by_slab, by_end = fit_to_tails(expected[:0], outside[:, :0], prompts[:0], randoms[:0])
    assert by_slab == pytest.approx(1) and by_end == pytest.approx(OUTSIDE_SHARE)


@pytest.mark.parametrize("source", ["projectors/listmode/cpu.py", "projectors/listmode/cuda.cu", "scanner/events.py"])
def test_a_stored_sensitivity_is_not_used_after_the_code_has_changed(events, source, tmp_path, monkeypatch):
    names = []

    def store(name, make):
        names.append(name)
        return np.ones(events.geometry.grid.shape, np.float32)

    original = event_list._PACKAGE
    for copy, added in {"same": "", "changed": "\n\n"}.items():
        shutil.copytree(original, tmp_path / copy, ignore=shutil.ignore_patterns("__pycache__"))
        with (tmp_path / copy / source).open("a") as file:
            file.write(added)
    for package in (original, tmp_path / "same", tmp_path / "changed"):
        monkeypatch.setattr(event_list, "_PACKAGE", package)
        assert replace(events, store=store).model().sensitivity.any()
    assert names[0] == names[1] != names[2]
