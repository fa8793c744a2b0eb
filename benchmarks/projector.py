"""The projector beside libparallelproj, and OSEM beside its own projections. LOWPET_PARALLELPROJ must be set."""

import resource

import numpy as np
import peers
import torch
from timing import HEAD_GRID, VOXEL_MM, seconds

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
        every * seconds(work, 1)
        for work in (
            lambda: peers.parallelproj_forward(ends, grid, image),
            lambda: peers.parallelproj_adjoint(ends, grid, values),
        )
    ]
    print(
        f"{grid.shape[0]} wide, {'circle' if circular else 'square'}: forward {ours[0]:.3f} s, back {ours[1]:.3f} s; "
        f"libparallelproj {theirs[0]:.1f} s, {theirs[1]:.1f} s: {sum(theirs) / sum(ours):.0f}x; "
        f"largest difference {np.abs(sinogram[views].ravel() - values).max() / values.max():.1e}"
    )


def whole_osem():
    projector = Projector(MMR, HEAD_GRID, circular=True)
    image = torch.rand(HEAD_GRID.shape)
    factors, background = torch.rand(projector.sinogram_shape) / 100, torch.rand(projector.sinogram_shape) / 4
    counts = torch.poisson(AcquisitionModel(projector, factors, background).expected(image))
    forward, back = seconds(lambda: projector.forward(image)), seconds(lambda: projector.adjoint(counts))
    alone = 7 * forward + 8 * back  # one back-projection is the sensitivity
    for psf_mm in (2.5, 4.5):
        model = AcquisitionModel(projector, factors, background, psf_mm)
        whole = seconds(lambda model=model: last(osem(model, counts, 7, 14)), 3)
        print(f"OSEM 7x14, {psf_mm} mm PSF: {whole:.2f} s; its projections alone {alone:.2f} s: {whole / alone:.2f}x")
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")


whole_osem()
against_peer(HEAD_GRID, False, 14)
against_peer(HEAD_GRID, True, 14)
against_peer(Grid((344, 344, 127), VOXEL_MM), False, 63)
