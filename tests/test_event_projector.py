import os

import numpy as np
import peers
import pytest
import torch
from conftest import need
from helpers import SMALL
from hypothesis import given
from hypothesis import strategies as st

from lowpet import Grid, InputError
from lowpet.acquisition.cylinder import Cylinder
from lowpet.corrections.norm import Norm
from lowpet.corrections.pair_sums import pair_sums
from lowpet.projectors.listmode.projector import EventProjector
from lowpet.scanner.events import Events, TofBins
from lowpet.scanner.rays import Window
from lowpet.simulate.poisson import uneven_norm

GRID = Grid((23, 18, 31), (3.0, 3.0, 3.0), (5.0, -4.0))
EDGES_MM, FWHM_MM = np.linspace(-170, 170, 18), 45.0
TIMING = TofBins.of((EDGES_MM, FWHM_MM))


def lines(seed, count=400, timed=True):
    """Between points on a sphere, so at every slope."""
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(60, 3))
    timing = rng.integers(5, 14, count) * (rng.random(count) < 0.8) if timed else None
    return 90 * points / np.linalg.norm(points, axis=1, keepdims=True), Events.of(
        *rng.integers(60, size=(2, count)), timing
    )


@given(seed=st.integers(0, 1000), circular=st.booleans())
def test_the_adjoint_is_the_transpose_and_the_fused_pass_is_both(device, seed, circular):
    points, events = lines(seed)
    projector = EventProjector(points, GRID, events, TIMING, circular=circular, device=device)
    generator = torch.Generator().manual_seed(seed)
    image, (data, factors, extra) = (
        torch.rand(GRID.shape, generator=generator),
        torch.rand((3, 400, 1, 1), generator=generator),
    )
    forward, back = projector.forward(image), projector.adjoint(data)
    assert float((forward.double() * data).sum()) == pytest.approx(float((back.double() * image).sum()), rel=1e-5)
    wanted = projector.adjoint(factors * data / (factors * forward + extra))
    np.testing.assert_allclose(
        projector.adjoint_of_ratio(image, data, factors, extra), wanted, atol=1e-5 * float(wanted.max())
    )
    np.testing.assert_allclose(projector.views(slice(2, None, 7)).forward(image), forward[2::7])


def test_a_blob_gives_its_known_integrals_and_its_bins_add_up(device):
    points, events = lines(1, timed=False)
    events, centre, sigma = events[events.first != events.second], np.array([8.0, -6.0, 10.0]), 7.0
    where = np.stack(np.meshgrid(*map(GRID.axis_mm, range(3)), indexing="ij"), -1)
    blob = np.exp(-((where - centre) ** 2).sum(-1) / (2 * sigma**2))
    a, b = points[events.first], points[events.second]
    way = (b - a) / np.linalg.norm(b - a, axis=1, keepdims=True)
    along = ((centre - (a + b) / 2) * way).sum(axis=1)
    exact = (
        sigma * np.sqrt(2 * np.pi) * np.exp(-(((centre - (a + b) / 2) ** 2).sum(axis=1) - along**2) / (2 * sigma**2))
    )
    projector = EventProjector(points, GRID, events, TIMING, device=device)
    whole = projector.forward(blob).ravel()
    np.testing.assert_allclose(whole, exact, atol=0.035 * exact.max())
    bins = np.stack(
        [
            projector.of(Events.of(events.first, events.second, 0 * events.timing + n)).forward(blob).ravel()
            for n in range(1, 18)
        ]
    )
    np.testing.assert_allclose(bins.sum(axis=0), whole, atol=2e-3 * whole.max())
    seen = exact > 0.2 * exact.max()
    np.testing.assert_allclose(TIMING.bins[1:, 0] @ bins[:, seen] / whole[seen], along[seen], atol=0.3)


@pytest.mark.parametrize("timed", [False, True])
def test_it_equals_libparallelproj(timed):
    need(os.environ.get("LOWPET_PARALLELPROJ"), "LOWPET_PARALLELPROJ")
    points, events = lines(2, timed=False)
    events = events[events.first != events.second]
    bins = np.random.default_rng(0).integers(-3, 4, len(events)).astype(np.int16)
    events = Events.of(events.first, events.second, (bins + 9) * timed)
    image = np.pad(np.random.default_rng(0).random(np.subtract(GRID.shape, 4), np.float32), 2)
    ends = np.ascontiguousarray(points[np.stack(events.columns[:2])], np.float32)
    theirs = peers.parallelproj_forward(ends, GRID, image, (20.0, FWHM_MM / 2.3548, bins) if timed else None)
    ours = EventProjector(points, GRID, events, TIMING).forward(image).ravel()
    np.testing.assert_allclose(ours, theirs, atol=(1e-2 if timed else 1e-4) * theirs.max())


def test_no_events_and_impossible_ones(device):
    points, events = lines(0)
    empty = EventProjector(points, GRID, events[:0], device=device)
    assert empty.forward(np.ones(GRID.shape)).shape == (0, 1, 1) and not empty.adjoint(np.ones((0, 1, 1))).any()
    with pytest.raises(InputError, match="does not have"):
        EventProjector(points, GRID, events)


def test_a_cylinder_as_crystals_has_the_efficiencies_of_its_sinogram():
    rng, norm = np.random.default_rng(0), uneven_norm(SMALL)
    parts = {
        name: rng.uniform(0.5, 1.5, getattr(norm, name).shape).astype(np.float32)
        for name in ("geometric", "interference", "axial")
    }
    norm, cylinder = Norm(**vars(norm) | parts), Cylinder(SMALL)
    detectors = cylinder.detectors(norm)
    ends = cylinder.crystal_at[SMALL.ring_pairs[:, None, None], SMALL.bin_crystals[..., None]]
    each = detectors.efficiencies(Events.of(*ends.clip(min=0).reshape(2, -1))).reshape(ends.shape[1:]) * (
        ends >= 0
    ).all(axis=0)
    sinogram = each @ (SMALL.ring_pair_plane[:, None] == np.arange(SMALL.planes))
    np.testing.assert_allclose(sinogram, norm.sinogram(Window.full(SMALL)), rtol=1e-5)
    x = detectors.pairs.crystal
    assert x @ detectors.partners(x) / 2 == pytest.approx(pair_sums(norm.crystal, Window.full(SMALL)).sum(), rel=1e-5)
    assert detectors.slab_sums(detectors.scanner).sum() == pytest.approx(sinogram.sum(), rel=0.02)
