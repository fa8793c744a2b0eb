"""An unrolled network, whatever its weights, leaves the scanner's last slices to the counts."""

import numpy as np
import pytest
import torch
from helpers import world
from toys import RING

from lowpet import Grid
from lowpet.learn.networks.primal_dual import PrimalDual
from lowpet.learn.networks.unrolled import Admm, Residual, Shared, Shrinkage, Stepwise, Windowed
from lowpet.learn.unrolling import UnrolledProblem, Unrolling, reconstruct
from lowpet.recon.problem import Problem
from lowpet.runtime.device import CPU
from lowpet.scanner.geometry import Geometry
from lowpet.scanner.orientation import scanner_to_ras
from lowpet.simulate.poisson import expected_scan, realisation

# Each with whether it works on rebinned slices.
NETWORKS = {
    "fbsem": (lambda: Shared(Residual(3, 2, 2, 6), 6, 1.0), False),
    "fbsem 2D": (lambda: Shared(Residual(2, 2, 2, 6), 6, 1.0), True),
    "transem": (lambda: Shared(Windowed(8, 6), 6, 1.0), True),
    "bcd-net": (lambda: Stepwise(lambda: Shrinkage(27), 3, 1.0, learned=False), False),
    "mapem-net": (lambda: Admm(2, 1, 1.0), False),
    "lpd": (lambda: PrimalDual(1, 2), True),
}


@pytest.fixture(scope="module")
def cylinder():
    """It runs through the whole scanner."""
    geometry = Geometry(RING, Grid((28, 28, 23), (3.0, 3.0, 2.0)), scanner_to_ras("HFS"))
    blank = geometry.to_image(np.zeros(geometry.grid.shape, np.float32))
    inside = np.linalg.norm(world(blank.shape, blank.affine)[:2], axis=0) < 30
    truth, mu = (blank.with_data(np.float32(inside * each)) for each in (1000, 0.096))
    return truth, Problem.of(realisation(expected_scan(truth, mu, 3e6, scanner=RING), 0), None, 4.5, CPU)


@pytest.mark.parametrize("name", NETWORKS)
def test_the_last_slices_read_right_under_a_network_that_is_wrong_there(cylinder, name):
    (truth, problem), (build, flat) = cylinder, NETWORKS[name]
    torch.manual_seed(0)
    network, run = build(), UnrolledProblem(problem.rebinned(3) if flat else problem, Unrolling(flat, 6, 4))

    def wrong(part, inputs, output):
        """Three times the uptake: in 3D in the last two slices, and in 2D in all."""
        output = output.clone()
        output[..., slice(None) if flat else [0, 1, -2, -1]] = 3
        return output

    for part in getattr(network, "networks", [getattr(network, "network", network)]):
        part.register_forward_hook(wrong)
    image = problem.result(reconstruct(network, run))
    found = image.sum((0, 1)) / truth.data.sum((0, 1))
    # The rebinned model has no blur along the axis, so it sees the 30 % that leaves the last slice as missing.
    assert found[[0, -1]] == pytest.approx(0.75 if flat else 1, abs=0.15)
    assert run.network_share[6:-6].min() == 1
