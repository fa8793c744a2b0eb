"""The projector beside libparallelproj, and OSEM beside its own projections. LOWPET_PARALLELPROJ must be set."""

from dataclasses import replace

import numpy as np
import peers
import torch
from timing import HEAD_GRID, VOXEL_MM, row, seconds

from lowpet import MMR, AcquisitionModel, Grid, Projector
from lowpet.recon.em import last, osem

rng = np.random.default_rng(0)


def against_peer(grid, circular, every):
    """The peer is timed on one view in `every`, and only on the lines that cross the grid."""
    projector, views = Projector(MMR, grid, circular=circular), slice(every // 2, None, every)
    image = rng.random(grid.shape, np.float32) * (projector.support & grid.disc(290.0))[..., None]
    sinogram = projector.forward(image)
    ours = seconds(lambda: projector.forward(image)), seconds(lambda: projector.adjoint(sinogram))
    ends = peers.line_ends_mm(projector, views)
    values = peers.parallelproj_forward(ends, grid, image)
    theirs = [
        every * seconds(work, 0)
        for work in (
            lambda: peers.parallelproj_forward(ends, grid, image),
            lambda: peers.parallelproj_adjoint(ends, grid, values),
        )
    ]
    difference = np.abs(sinogram[views].ravel() - values).max() / values.max()
    stage = "Forward and back" + ", in the circle" * circular
    row(stage, grid.shape, sum(ours), "libparallelproj", sum(theirs), f"Equal within {difference:.0e}")
    return theirs


def whole_osem(peer_s):
    projector = Projector(MMR, HEAD_GRID, circular=True)
    image = torch.rand(HEAD_GRID.shape)
    factors, background = torch.rand(projector.sinogram_shape) / 100, torch.rand(projector.sinogram_shape) / 4
    counts = torch.poisson(AcquisitionModel(projector, factors, background).expected(image))
    forward, back = seconds(lambda: projector.forward(image)), seconds(lambda: projector.adjoint(counts))
    alone = 7 * forward + 8 * back  # one back-projection is the sensitivity
    model = AcquisitionModel(projector, factors, background, 2.5)
    whole = seconds(lambda: last(osem(replace(model), counts, 7, 14)), 3)  # a new model has no sensitivity yet
    note = f"{whole / alone:.2f} times our projections alone"
    row("OSEM 7x14 with PSF", HEAD_GRID.shape, whole, "Its projections alone", np.dot(peer_s, [7, 8]), note)


against_peer(Grid((64, 64, 127), VOXEL_MM), False, 14)
against_peer(HEAD_GRID, False, 14)
against_peer(Grid((344, 344, 127), VOXEL_MM), False, 63)
whole_osem(against_peer(HEAD_GRID, True, 14))
