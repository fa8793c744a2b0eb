import os

import numpy as np
import peers
import pytest
import torch
from conftest import need
from helpers import SMALL, SMALL_GRID
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import lowpet
from lowpet import MMR, Grid, InputError, Projector

VOXEL_MM = (2.08626, 2.08626, 2.03125)


def dot(a, b):
    return np.vdot(np.asarray(a, float), np.asarray(b, float))


@given(
    shape=st.tuples(st.integers(1, 24), st.integers(1, 24)),
    voxel_mm=st.tuples(st.floats(1, 9), st.floats(1, 9)),
    centre_mm=st.tuples(st.floats(-70, 70), st.floats(-70, 70)),
    circular=st.booleans(),
)
def test_adjoint_is_the_transpose_on_any_grid(device, shape, voxel_mm, centre_mm, circular):
    grid = Grid((*shape, SMALL.slices), (*voxel_mm, SMALL.slice_mm), centre_mm)
    projector = Projector(SMALL, grid, circular=circular, device=device).views(slice(None, None, 3))
    rng = np.random.default_rng(0)
    x, y = rng.random(grid.shape), rng.random(projector.sinogram_shape)
    assert dot(projector.forward(x), y) == pytest.approx(dot(x, projector.adjoint(y)), rel=1e-5)


def test_adjoint_at_the_scanners_size():
    projector = lowpet.Projector(lowpet.MMR, lowpet.Grid((128, 128, 127), VOXEL_MM))
    rng = np.random.default_rng(0)
    x, y = rng.random(projector.grid.shape, np.float32), rng.random(projector.sinogram_shape, np.float32)
    assert dot(projector.forward(x), y) == pytest.approx(dot(x, projector.adjoint(y)), rel=1e-5)


def test_a_gaussian_blob_gives_its_analytic_line_integrals(device):
    grid, centre, sigma = Grid((48, 44, 127), VOXEL_MM, (60.0, -90.0)), np.array([62.0, -91.0, 30.0]), 10.0
    offsets = np.meshgrid(*(grid.axis_mm(axis) - centre[axis] for axis in range(3)), indexing="ij")
    projector, views = Projector(MMR, grid, device=device), slice(3, None, 31)
    found = projector.views(views).forward(np.exp(-sum(d**2 for d in offsets) / (2 * sigma**2)))
    start, end = peers.line_ends_mm(projector, views)
    miss = np.linalg.norm(np.cross(centre - start, end - start), axis=1) / np.linalg.norm(end - start, axis=1)
    expected = sigma * np.sqrt(2 * np.pi) * np.exp(-(miss**2) / (2 * sigma**2))
    assert np.abs(found.ravel() - expected).max() < 0.012 * expected.max()


def test_equal_to_joseph_written_line_by_line(device):
    image = np.random.default_rng(1).random(SMALL_GRID.shape)
    projector = Projector(SMALL, SMALL_GRID, device=device)
    to_index, expected = np.linalg.inv(SMALL_GRID.affine), []
    for start, end in peers.line_ends_mm(projector, slice(None, None, 5)).swapaxes(0, 1).astype(float):
        a, way = to_index[:3, :3] @ start + to_index[:3, 3], to_index[:3, :3] @ (end - start)
        axis = int(abs(way[1]) >= abs(way[0]) * (1 - 1e-6))
        points = a + np.outer((np.arange(14) - a[axis]) / way[axis], way)
        samples = ndimage.map_coordinates(image, points.T, order=1, mode="grid-constant")
        expected.append(samples.sum() * np.linalg.norm(end - start) / abs(way[axis]))
    np.testing.assert_allclose(projector.forward(image)[::5].ravel(), expected, atol=1e-4 * max(expected))


@pytest.mark.parametrize("grid", [Grid((128, 128, 127), VOXEL_MM), Grid((90, 70, 127), (6.0, 6.0, 2.03125), (9, 5))])
def test_equal_to_libparallelproj(device, grid):
    need(os.environ.get("LOWPET_PARALLELPROJ"), "LOWPET_PARALLELPROJ")
    whole, views, rng = Projector(MMR, grid, device=device), slice(0, None, 63), np.random.default_rng(2)
    projector, ends = whole.views(views), peers.line_ends_mm(whole, views)
    x, y = rng.random(grid.shape, np.float32), rng.random(projector.sinogram_shape, np.float32)
    x *= grid.disc(290.0, (0.0, 0.0))[..., None]
    forward, back = peers.parallelproj_forward(ends, grid, x), peers.parallelproj_adjoint(ends, grid, y)
    assert np.abs(projector.forward(x).ravel() - forward).max() < 1e-4 * forward.max()
    assert np.abs(projector.adjoint(y) - back)[x > 0].max() < 1e-4 * back.max()


def test_the_circle_changes_nothing_inside_it(device):
    circular = Projector(SMALL, SMALL_GRID, circular=True, device=device)
    square = Projector(SMALL, SMALL_GRID, window=circular.window)
    image = np.random.default_rng(3).random(SMALL_GRID.shape)
    expected = square.forward(image * circular.support[..., None])
    np.testing.assert_allclose(circular.forward(image), expected, atol=1e-4)
    assert Projector(SMALL, SMALL_GRID).forward(image * circular.support[..., None]).sum() == pytest.approx(
        expected.sum()
    )


def test_returns_the_kind_given_with_its_batch_axes(device):
    projector, images = Projector(SMALL, SMALL_GRID, device=device), torch.rand(2, 1, *SMALL_GRID.shape)
    batched, single = projector.forward(images), projector.forward(np.asfortranarray(images[1, 0].numpy()))
    assert isinstance(batched, torch.Tensor) and isinstance(single, np.ndarray)
    np.testing.assert_array_equal(batched[1, 0], single)
    assert projector.adjoint(batched).shape == images.shape


def test_wrong_shapes_are_refused():
    with pytest.raises(InputError, match="127"):
        Projector(MMR, Grid((8, 8, 8), VOXEL_MM))
    with pytest.raises(InputError, match=r"\(14, 14, 15\)"):
        Projector(SMALL, SMALL_GRID).forward(np.ones((15, 14, 14)))
    with pytest.raises(InputError, match="voxel size"):
        Grid((8, 8, 8), (1, 0, 1))
