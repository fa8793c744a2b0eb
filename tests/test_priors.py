"""The differentiable projector, the fusion step, MAP-EM and kernel EM."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import PROMPT, SMALL, addresses, ball, centred_grid, load, lowpet, refused, save, timed, write_scan
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from toys import scanned

from lowpet import AcquisitionModel, Grid, Projector, denoise, reconstruct
from lowpet.acquisition.slices import slice_projector
from lowpet.acquisition.split import split_counts
from lowpet.methods import make_method
from lowpet.methods._base import Method
from lowpet.projectors.listmode.projector import EventProjector
from lowpet.recon.em import em_update, last, osem
from lowpet.recon.kernel_em import KernelMatrix, kernel_em
from lowpet.recon.map_em import de_pierro_update, map_em
from lowpet.recon.neighbours import Neighbours
from lowpet.recon.priors import QuadraticPrior
from lowpet.recon.problem import Problem
from lowpet.runtime.device import CPU
from lowpet.scanner.events import Events, TofBins
from lowpet.scanner.geometry import Geometry
from lowpet.scanner.orientation import scanner_to_ras
from lowpet.simulate.poisson import expected_scan, realisation

TINY = Grid((4, 4, 15), (6.0, 6.0, 2.0))


def problem(seed=0, device=CPU):
    return Problem.of(scanned(seed).counts(), scanned(seed).inputs.mr, 4.0, device)


@pytest.mark.parametrize("kind", ["3D", "slices", "events"])
def test_gradients_pass_gradcheck(device, kind):
    rng, projector = np.random.default_rng(0), Projector(SMALL, TINY, device=device)
    if kind == "events":
        events, timing = (
            Events.of(*rng.integers([[20], [20], [3]], size=(3, 60))),
            TofBins.of((np.array([-9, 0, 9]), 20)),
        )
        projector = EventProjector(rng.normal(0, 15, (20, 3)), TINY, events, timing, device=device)
    projector = (
        slice_projector(projector, 3).views(slice(0, 36, 9))
        if kind == "slices"
        else projector.views(slice(0, 60, 1 + 11 * (kind == "3D")))
    )
    factors, background, counts = (
        torch.tensor(rng.uniform(0.5, 1, projector.sinogram_shape), dtype=torch.float32, device=device.tensors)
        for _ in range(3)
    )
    model = AcquisitionModel(projector, factors, background, 4.0)
    image, data = (
        torch.tensor(rng.uniform(1, 2, shape), device=device.tensors, requires_grad=True)
        for shape in (projector.grid.shape, factors.shape)
    )
    # The kernels work in float32, so the steps are long.
    loose = {"eps": 2e-2, "atol": 2e-3, "rtol": 2e-3, "nondet_tol": 1e-4, "fast_mode": True}
    assert torch.autograd.gradcheck(model.expected, image, **loose)
    assert torch.autograd.gradcheck(model.adjoint, data, **loose)
    assert torch.autograd.gradcheck(lambda x: em_update(model, 20 * counts, x), image, **loose)
    torch.testing.assert_close(
        em_update(model, counts, image).float(), em_update(model, counts, image.detach().float())
    )


def test_slices_are_projected_apart_as_the_direct_planes_are(device):
    projector = Projector(SMALL, Grid((14, 14, 15), (3.0, 3.0, 2.0)), circular=True, device=device)
    image = torch.rand(projector.grid.shape, generator=torch.Generator().manual_seed(0))
    direct = projector.forward(image)[..., [9, 2, 2]] * torch.from_numpy(projector.window.on_crystals)[..., None]
    torch.testing.assert_close(slice_projector(projector, 3).forward(image[..., [9, 2, 2]]), direct)


@given(em=st.floats(0, 50), centre=st.floats(-5, 50), delta=st.sampled_from([0, 1e-6, 0.3, 1, 1e3]))
def test_fusion_maximises_the_surrogate(em, centre, delta):
    given = [torch.tensor(each, dtype=torch.float32, requires_grad=True) for each in (em, centre, float(delta))]
    (x := de_pierro_update(*given)).backward()
    x = x.item()
    assert all(each.grad.isfinite() for each in given) and x >= 0
    assert delta * x * (x - centre) + x == pytest.approx(em, abs=1e-5 * (1 + em + delta * x * (x + abs(centre))))
    assert delta * centre < 1.001 or x > 0


def matrix(neighbours):
    rows = (neighbours.starts[:, None] + np.arange(neighbours.weights.shape[2]))[:, None]
    rows, columns = np.broadcast_arrays(rows, rows + neighbours.offsets[:, None])
    return sparse.csr_array(
        (neighbours.weights.ravel().astype(float), (rows.ravel(), columns.ravel())), [neighbours.mask.size] * 2
    )


@given(seed=st.integers(0, 99), radius=st.integers(1, 2), count=st.integers(1, 26))
def test_neighbours_are_the_most_alike_and_their_transpose_is_exact(seed, radius, count):
    rng = np.random.default_rng(seed)
    guide, mask, image = (
        rng.random((12, 9, 7), np.float32),
        rng.random((12, 9, 7)) < 0.9,
        rng.random((12, 9, 7), np.float32),
    )
    found = Neighbours.most_similar(guide, mask, count, radius)
    weights, places = matrix(found), np.argwhere(found.mask)
    for place in places[::17]:
        near = places[(np.abs(places - place).max(axis=1) <= radius) & (places != place).any(axis=1)]
        alike = near[np.argsort(np.abs(guide[*near.T] - guide[*place]))[:count]]
        row = weights[[np.ravel_multi_index(place, mask.shape)]]
        assert set(row.nonzero()[1]) == set(np.ravel_multi_index(alike.T, mask.shape))
    assert (matrix(found.transposed()) != weights.T).nnz == 0
    np.testing.assert_allclose(found.sums(image).ravel(), weights @ image.ravel(), rtol=1e-5)


@pytest.mark.parametrize(("count", "beta"), [(26, 0.5), (8, 30.0)])
def test_map_em_raises_its_objective_at_every_iteration(count, beta):
    scan = problem()
    neighbours = Neighbours.most_similar(scan.mr, scan.body, count)
    weights, prior, values = (matrix(neighbours) / Neighbours.FULL).tocoo(), QuadraticPrior(neighbours).symmetric(), []
    for image in map_em(scan.model, scan.counts, prior, beta, 25, 1):
        expected, flat = scan.model.expected(image).double(), image.double().numpy().ravel()
        penalty = beta / 8 * weights.data @ (flat[weights.row] - flat[weights.col]) ** 2
        assert beta * prior.value(image) == pytest.approx(penalty, rel=1e-2, abs=1e-2)
        values.append(float((torch.xlogy(scan.counts, expected) - expected).sum()) - penalty)
    assert (np.diff(values) > 0).all()


def test_without_strength_both_are_osem_and_the_kernel_has_its_true_transpose():
    scan = problem()
    given, plain = (scan.model, scan.counts), last(osem(scan.model, scan.counts, 2, 2))
    torch.testing.assert_close(
        last(map_em(*given, QuadraticPrior(Neighbours.most_similar(scan.mr, scan.body, 8)), 0.0, 2, 2)), plain
    )
    alone, kernel = (
        KernelMatrix(Neighbours.most_similar(scan.mr / 25, scan.body, n, 2, 1, 1.0, itself=True)) for n in (1, 30)
    )
    torch.testing.assert_close(last(kernel_em(*given, alone, 2, 2)), plain, rtol=1e-4, atol=1e-5)
    other = torch.rand_like(plain)
    assert float((kernel.forward(plain) * other).sum()) == pytest.approx(
        float((plain * kernel.adjoint(other)).sum()), rel=1e-5
    )
    torch.testing.assert_close(kernel.forward(torch.ones_like(plain)), torch.ones_like(plain))


@pytest.mark.parametrize("name", ["mapem-bowsher", "kem"])
def test_every_device_gives_the_cpus_regularised_image(device, name):
    grid = Geometry(SMALL, Grid((16, 16, 15), (3.0, 3.0, 2.0)), scanner_to_ras("HFS"))
    shape, rng = grid.grid.shape, np.random.default_rng(0)
    truth, mu, mr = (
        grid.to_image(np.float32(each)) for each in (np.ones(shape), np.full(shape, 0.1), rng.random(shape))
    )
    scan = realisation(expected_scan(truth, mu, 2e4, scanner=SMALL), 0)
    settings = {"mr": mr, "register": False, "iterations": 1, "subsets": 2} | (
        {"neighbours": 9} if name == "kem" else {"beta": 1}
    )
    found, expected = (reconstruct(scan, name, device=each, **settings).data for each in (device, CPU))
    np.testing.assert_allclose(found, expected, atol=2e-3 * expected.max())


def test_split_counts_are_independent_poisson_counts():
    counts = np.random.default_rng(0).poisson(3.0, (100, 100, 10)).astype(np.float32)
    first = split_counts(counts, 0.3, 1)
    assert [first.mean(), first.var()] == pytest.approx([0.9, 0.9], rel=0.02)
    assert abs(np.corrcoef(first.ravel(), (counts - first).ravel())[0, 1]) < 0.01


@pytest.mark.parametrize("name", ["mapem-bowsher", "kem"])
def test_with_mr_they_beat_the_best_gaussian_whether_tuned_or_left_to_held_out_counts(name):
    test, errors = scanned(3), {}
    method = make_method(Method, {"method": name, "psf_mm": 4.5, "subsets": 4, "iterations": 15})
    gaussian = make_method(Method, {"method": "gaussian"}).fit([test], [], 0, CPU, None)
    for label, model in {
        "gaussian": gaussian,
        "tuned": method.fit([scanned(0)], [], 0, CPU, None),
        "own": method.untrained(),
    }.items():
        if label == "gaussian":
            image = denoise(test.inputs.pets[0], model=model)
        else:
            image = reconstruct(test.counts(), model=model, mr=test.inputs.mr, device=CPU)
        errors[label] = np.linalg.norm((image.data - test.target)[test.brain])
    assert errors["tuned"] < 0.9 * errors["gaussian"] and errors["own"] < errors["gaussian"]
    assert image.facts["ReconChosen"][0][method.strength.setting] > 0 and image.facts["ReconMethodName"] == name
    blind = method.fit([replace(scanned(0), target=None, self_supervised=True)], [], 0, CPU, None)
    assert getattr(blind.method, method.strength.setting) > 0


def test_the_command_takes_an_mr_on_any_grid(tmp_path):
    rng = np.random.default_rng(0)
    scan = write_scan(tmp_path, timed(addresses(ball((10, 0, 0), 30, 600_000, rng), rng) + PROMPT, 2))
    affine, where = centred_grid((50, 50, 50), 2.0)
    radius = np.linalg.norm(where + np.reshape([10, 0, 0], (3, 1, 1, 1)), axis=0)
    mr, spreads = save(tmp_path / "t1.nii", 100.0 * (radius < 30), affine), []
    for options in ((), ("--method", "mapem-bowsher", "--mr", mr, "--set", "beta=20")):
        lowpet("recon", scan, "--voxel-mm", 4, "--iterations", 2, "--frames", "2x1", *options, "-o", tmp_path / "o.nii")
        image, where, sidecar = load(tmp_path / "o.nii")
        inside = image[np.linalg.norm(where + np.reshape([10, 0, 0], (3, 1, 1, 1)), axis=0) < 22]
        spreads.append((inside.mean(), inside.std()))
    assert spreads[1][0] == pytest.approx(spreads[0][0], rel=0.05) and spreads[1][1] < 0.3 * spreads[0][1]
    assert sidecar["ReconMethodName"] == "mapem-bowsher" and sidecar["ReconModel"]["beta"] == 20
    out = "-o", tmp_path / "x.nii"
    assert "--mr" in refused("recon", scan, "--method", "kem", *out)
    assert "must be trained" in refused("recon", scan, "--method", "fbsem", *out)
    assert "does not use an MR" in refused("recon", scan, "--mr", mr, *out)
    assert "lowpet recon" in refused("denoise", mr, "--method", "mapem-quadratic", *out)
