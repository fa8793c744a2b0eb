"""Estimating a scan's scatter, which depends on the image that it helps to correct."""

from dataclasses import replace

import numpy as np
import torch

from lowpet.acquisition.data import Acquisition
from lowpet.acquisition.listmode import Tally
from lowpet.corrections.scatter.estimate import Scatter, fit_to_tails
from lowpet.corrections.scatter.single import SingleScatter
from lowpet.image.image import Image
from lowpet.recon.em import last
from lowpet.recon.aml import aml
from lowpet.corrections.attenuation import WATER_PER_CM
from lowpet.corrections.scatter.outside import scatter_from_outside
from lowpet.image.resample import resample
from lowpet.runtime.progress import progress
from lowpet.scanner.grid import Grid

_OUTSIDE_SHARE = 0.7
_ROUNDS = 3
_VOXEL_MM = 6.0
_FEWEST_COUNTS = 30_000  # in a subset, for voxels of that size


def with_scatter(acquisition: Acquisition, found: Tally, tails: np.ndarray) -> Acquisition:
    """Alternate a coarse reconstruction with scatter simulation, scaled to the prompts in the tails.

    `tails` marks the rays that miss the object.
    """
    mu = acquisition.mu
    assert mu is not None
    geometry, scanner, window = acquisition.geometry, acquisition.geometry.scanner, acquisition.geometry.window
    grid = Grid.around(scanner, geometry.grid.centre_mm, geometry.grid.radius_mm, _VOXEL_MM)
    rough = acquisition.rough()
    counts, efficiency = torch.from_numpy(rough.counts), rough.efficiency()
    model = rough.model(grid=grid, efficiency=efficiency)
    randoms, all_efficiencies = model.background, acquisition.norm.slab_sums(scanner)
    all_randoms = found.randoms(acquisition.norm.randoms_slab_sums(acquisition.singles, scanner))
    in_window = window.holds.reshape(tails.shape)
    single = SingleScatter(scanner, mu.volume)
    sensitivity, modelled = model.sensitivity * (acquisition.scale / rough.scale), 0.0

    outside = scatter_from_outside(scanner, mu.volume)
    outside_slabs = np.reshape([acquisition.scale * part.slab_sums(all_efficiencies) for part in outside], (-1, *all_randoms.shape))
    tissue = torch.from_numpy(resample(mu.volume, grid.shape, grid.affine).data > WATER_PER_CM / 2)
    seen_tissue = max(float(sensitivity[tissue].sum()), 1e-30)

    for _ in progress(range(_ROUNDS), "scatter"):
        image = last(aml(model, counts, 2, 14))
        activity = Image(image.numpy(), grid.affine)
        scatter = Scatter.simulated(scanner, single, activity)
        slabs = acquisition.scale * scatter.slab_sums(all_efficiencies)
        trues = float((image * sensitivity).sum())
        level = _OUTSIDE_SHARE * max(trues, 0) / seen_tissue
        guesses = level * outside_slabs
        # The image has absorbed the scatter not yet modelled; trues and scatter together must explain the same counts.
        balance = (trues + modelled) / max(trues + slabs[in_window].sum() + guesses[:, in_window].sum(), 1e-30)
        by_slab, by_end = (balance * f for f in fit_to_tails(
            *(part[tails] for part in (balance * slabs, found.overview, all_randoms)), balance * guesses[:, tails]))
        print(balance,by_slab/balance,by_end/balance)
        scatter, slabs = scatter.scaled(by_slab), slabs * by_slab + np.tensordot(by_end, guesses, 1)
        scatter = replace(scatter, nodes=sum((np.float32(level * f) * part.nodes for f, part in zip(by_end, outside)), scatter.nodes))
        before, modelled = modelled, float(slabs[in_window].sum())
        model = replace(model, background=rough.scattered(scatter).mul_(efficiency).add_(randoms))

    if sigma_mm := acquisition.timing_sigma_mm:
        scatter = scatter.timed(single, activity, sigma_mm)
    facts = {
        "ScatterFraction": [float(100 * slabs.sum() / max(slabs.sum() + max(trues + before - modelled, 0), 1e-30))],
        "ScatterTailScale": [float(by_slab.mean() / balance) if balance else 1.0],
    }
    return replace(acquisition, scatter=scatter, facts=acquisition.facts | facts)
